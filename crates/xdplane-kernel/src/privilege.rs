//! Tells a lack of privilege from the kernel's other refusals, which share its error numbers.

use crate::opcodes::{EXIT, MOVE_IMMEDIATE, immediate};
use crate::sys::{self, ProgramRequest};
use crate::{Errno, Error, Result};

/// `r0 = 2; exit`
pub const PASS: [[u8; 8]; 2] = [[0xb7, 0, 0, 0, 2, 0, 0, 0], [0x95, 0, 0, 0, 0, 0, 0, 0]];

/// Checks that this thread can load XDP programs, by loading the smallest one.
///
/// Capabilities alone would not tell: a user namespace or a seccomp filter also stands in the way.
pub fn probe() -> Result<()> {
    require_linux()?;
    let request = ProgramRequest { name: "probe", insns: &PASS, ..ProgramRequest::default() };
    match sys::load_program(&request, &mut []) {
        Ok(_) => Ok(()),
        Err(errno) if errno.is_denial() => Err(Error::Privilege(errno)),
        Err(errno) => Err(Error::System {
            action: "load any XDP program into this kernel".into(),
            errno,
            hint: Some("the jit and interp back ends work without it".into()),
        }),
    }
}

pub fn require_linux() -> Result<()> {
    if cfg!(target_os = "linux") { Ok(()) } else { Err(Error::NeedsLinux) }
}

/// Replaces the error of a failed load if no program at all would have loaded.
pub fn explain(error: Error) -> Error {
    match error.errno() {
        Some(errno) if errno.is_denial() || errno == Errno::ENOSYS => {
            probe().err().unwrap_or(error)
        }
        _ => error,
    }
}

/// Whether this kernel has a type of program, and lets this process load one.
pub fn probe_type(other: crate::ProgramType) -> bool {
    // Every type may return 1.
    let insns = [immediate(MOVE_IMMEDIATE, 0, 1), immediate(EXIT, 0, 0)].map(|it| it.to_bytes());
    let request = ProgramRequest { insns: &insns, other: Some(other), ..ProgramRequest::default() };
    sys::load_program(&request, &mut []).is_ok()
}
