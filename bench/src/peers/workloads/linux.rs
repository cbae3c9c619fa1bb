//! The sources of Linux's selftests, from Debian's packages. They are not part of this repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::binary::output;
use crate::peers::clang;

/// Unpacks these files of a version into one folder, unless they are there. Returns the folder.
pub fn unpack(version: &str, files: &[&str]) -> Result<PathBuf> {
    let folder = clang::built(&format!("linux-{version}"))?;
    let is_there =
        |file: &&str| Path::new(file).file_name().is_some_and(|it| folder.join(it).exists());
    if !files.iter().all(is_there) {
        let package = format!("linux-source-{version}");
        let archive = format!("/usr/src/{package}.tar.xz");
        ensure!(Path::new(&archive).exists(), "it needs Debian's {package}");
        fs::create_dir_all(&folder)?;
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--transform=s,.*/,,", "--file", &archive]).current_dir(&folder);
        tar.args(files.iter().map(|file| format!("{package}/tools/testing/selftests/bpf/{file}")));
        output(&mut tar)?;
    }
    Ok(folder)
}
