//! C that is compiled and opened at run time, so that building this crate needs none.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use libloading::Library;

use crate::binary::output;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/peers");

/// Compiles a source file to a shared library, which stays loaded until the process exits.
pub fn compile(
    source: &str,
    flags: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<&'static Library> {
    // A new path each time, or `dlopen` would return an earlier library.
    let folder = tempfile::tempdir()?;
    let name = Path::new(source).with_extension("so");
    let library = folder.path().join(name.file_name().unwrap_or_default());
    let mut clang = Command::new("clang-19");
    clang.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&library);
    output(clang.arg(Path::new(SOURCES).join(source)).args(flags))?;
    // SAFETY: the library is our own, and its constructors only set up its own memory.
    Ok(Box::leak(Box::new(unsafe { Library::new(&library)? })))
}
