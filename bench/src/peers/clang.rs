//! Runs clang, and keeps what it builds in `target/peers` for anyone who wants to inspect it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempPath;

use crate::binary::output;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");
const BUILT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/peers");

/// The version of the eBPF instruction set to compile for.
#[derive(Clone, Copy)]
pub enum Cpu {
    /// Clang 19's default, which has no 32-bit registers.
    V1,
    V3,
}

/// The source of one of the benchmark's own programs.
pub fn program(name: &str) -> PathBuf {
    Path::new(PROGRAMS).join(name)
}

/// A path in the folder for everything that is built or unpacked.
pub fn built(name: &str) -> Result<PathBuf> {
    fs::create_dir_all(BUILT)?;
    Ok(Path::new(BUILT).join(name))
}

pub fn include_flags() -> [String; 2] {
    [PROGRAMS, BUILT].map(|folder| format!("-I{folder}"))
}

/// Compiles a program to an eBPF object, with the flags of Linux's selftests.
pub fn for_ebpf(source: &Path, cpu: Cpu) -> Result<TempPath> {
    let version = match cpu {
        Cpu::V1 => "v1",
        Cpu::V3 => "v3",
    };
    let (arch, mut clang) = (std::env::consts::ARCH, Command::new("clang-19"));
    clang.args(["-target", "bpf", "-O2", "-g", "-w", "-c"]).arg(source).args(include_flags());
    clang.args([format!("-mcpu={version}"), format!("-D__{arch}__")]);
    clang.arg(format!("-idirafter/usr/include/{arch}-linux-gnu"));
    let stem = source.file_stem().unwrap_or_default().display();
    build(&mut clang, &format!("{stem}-{version}.o"))
}

/// Returns the output under a path of its own, which another run cannot overwrite.
pub fn build(clang: &mut Command, name: &str) -> Result<TempPath> {
    let path = tempfile::Builder::new().suffix(&format!("-{name}")).tempfile()?.into_temp_path();
    output(clang.arg("-o").arg(&path))?;
    fs::copy(&path, built(name)?)?;
    Ok(path)
}
