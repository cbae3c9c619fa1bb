//! C that is compiled and opened at run time, so that building this crate needs none.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::binary::output;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/peers");

/// It stays open until the process ends.
pub struct Library(*mut c_void);

impl Library {
    pub fn compile(source: &str, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self> {
        // A new path each time, or `dlopen` would hand back an earlier library.
        let folder = tempfile::tempdir()?;
        let library = folder
            .path()
            .join(Path::new(source).with_extension("so").file_name().unwrap_or_default());
        let mut clang = Command::new("clang-19");
        clang.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&library);
        output(clang.arg(Path::new(SOURCES).join(source)).args(flags))?;
        let path = CString::new(library.as_os_str().as_bytes())?;
        // SAFETY: the path is a string, and the library is our own.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        if handle.is_null() {
            // SAFETY: after a failure `dlerror` gives a string.
            let why = unsafe { CStr::from_ptr(libc::dlerror()) };
            bail!("{}", why.to_string_lossy());
        }
        Ok(Self(handle))
    }

    /// # Safety
    /// `Function` must be a pointer to a function of that one's type.
    pub unsafe fn function<Function>(&self, name: &CStr) -> Result<Function> {
        // SAFETY: the handle is open, and the name is a string.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        ensure!(!address.is_null(), "the library has no {name:?}");
        // SAFETY: the caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}
