//! Host code that is built and opened at run time, so that building this crate needs no C.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use libloading::Library;

use super::clang;

/// A C file among this module's sources.
pub fn source(name: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/peers")).join(name)
}

/// Builds a shared library from a source or an object. It stays loaded until the process exits.
pub fn compile(
    name: &str,
    input: &Path,
    flags: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<&'static Library> {
    let mut clang = Command::new("clang-19");
    clang.args(["-O2", "-shared", "-fPIC"]).arg(input).args(flags);
    let library = clang::build(&mut clang, &format!("{name}.so"))?;
    // SAFETY: the library's constructors only set up its own memory.
    Ok(Box::leak(Box::new(unsafe { Library::new(library.as_os_str())? })))
}
