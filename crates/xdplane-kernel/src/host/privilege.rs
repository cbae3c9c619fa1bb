//! Tells a lack of privilege from the kernel's other refusals, which share its error numbers.

use xdplane_abi::Insn;
use xdplane_abi::asm::{Imm, assemble};
use xdplane_abi::program_type::LoadType;
use xdplane_abi::verdict::xdp;

use crate::sys::{self, ProgramRequest};
use crate::{Errno, Error, Result};

/// The smallest program that returns `code`.
pub fn returning(code: u32) -> Vec<Insn> {
    assemble(|asm| {
        asm.mov(0, Imm(code as i32));
        asm.exit();
    })
}

/// Checks that this thread can load XDP programs, by loading the smallest one.
///
/// Capabilities alone would not tell: a user namespace or a seccomp filter also stands in the way.
pub fn probe() -> Result<()> {
    require_linux()?;
    let request =
        ProgramRequest { name: "probe", insns: &returning(xdp::PASS), ..ProgramRequest::default() };
    match sys::load_program(&request, &mut []) {
        Ok(_) => Ok(()),
        Err(errno) if errno.is_denial() => Err(Error::Privilege(errno)),
        Err(errno) => {
            let hint = Some("the jit and interp backends work without it");
            Err(Error::with_hint("load any XDP program into this kernel", errno, hint))
        }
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
pub fn probe_type(load_type: LoadType) -> bool {
    // Every type may return 1.
    let (insns, load_type) = (&returning(1), Some(load_type));
    let request = ProgramRequest { insns, load_type, ..ProgramRequest::default() };
    sys::load_program(&request, &mut []).is_ok()
}
