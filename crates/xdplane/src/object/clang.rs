//! Compiles C with the clang that is installed.

use crate::types::bail;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use crate::{Error, ErrorKind, Result};

/// Debian installs some versions only as `clang-N`.
const VERSIONS: std::ops::RangeInclusive<u32> = 12..=40;

/// The object's bytes. Clang's own messages go straight to standard error.
pub(crate) fn compile(source: &Path) -> Result<Vec<u8>> {
    let chosen = env::var_os("XDPLANE_CLANG").filter(|name| !name.is_empty());
    let usual = VERSIONS.rev().map(|version| format!("clang-{version}"));
    let names: Vec<OsString> = match &chosen {
        Some(name) => vec![name.clone()],
        None => ["clang".into()].into_iter().chain(usual).map(OsString::from).collect(),
    };
    // An unsearchable folder in PATH turns "not found" into "permission denied".
    let is_absent =
        |kind| matches!(kind, io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
    for name in names {
        match command(&name, source).output() {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(_) => return Err(Error::new(ErrorKind::BadFile, refusal())),
            Err(cause) if is_absent(cause.kind()) && chosen.is_none() => {}
            Err(cause) => {
                bail!(Io, "cannot run {}: {cause}", name.display());
            }
        }
    }
    bail!(
        Unsupported,
        "compiling it needs clang; install that and libbpf's headers (libbpf-dev or libbpf-devel), \
         or set XDPLANE_CLANG"
    )
}

fn command(clang: &OsString, source: &Path) -> Command {
    let arch = env::consts::ARCH;
    let libbpf_arch = if arch == "aarch64" { "arm64" } else { "x86" };
    let mut command = Command::new(clang);
    command
        .args(["-target", "bpf", "-mcpu=v3", "-O2", "-g", "-c", "-o", "-"])
        // Without the first, glibc's headers ask for their 32-bit half.
        .args([format!("-D__{arch}__"), format!("-D__TARGET_ARCH_{libbpf_arch}")])
        // Where Debian keeps asm/types.h. Fedora has it on the usual path.
        .args(["-idirafter", &format!("/usr/include/{arch}-linux-gnu")])
        .args(env::var("XDPLANE_CFLAGS").unwrap_or_default().split_whitespace())
        .stdin(Stdio::null())
        .stderr(Stdio::inherit());
    // Clang takes such a name for an option, or for a file of options.
    match source.as_os_str().as_encoded_bytes().first() {
        Some(b'-' | b'@') => command.arg(Path::new(".").join(source)),
        _ => command.arg(source),
    };
    command
}

fn refusal() -> &'static str {
    match Path::new("/usr/include/bpf/bpf_helpers.h").exists() {
        true => "clang could not compile it",
        false => "clang could not compile it; libbpf's headers are in libbpf-dev or libbpf-devel",
    }
}
