//! Turns the IR into machine code, with the batch loop around it.
//!
//! There are two code generators: our own in `x86`, and `cranelift` for every other processor. Both
//! reach an address that the program controls only as `confinement` says. Their code has no
//! instruction that can trap: division is guarded and atomic accesses are aligned, whatever the
//! analysis or a pass has concluded.

mod confinement;
mod cranelift;
mod map_calls;
mod services;
mod session;
mod x86;

pub(crate) use cranelift::host_isa;
pub(crate) use session::{BatchLoop, Programs, Session, Targets};

use crate::error::LoadError;
use crate::ir::{Form, Function, Symbol};
use crate::runtime::{CodeGenerator, Resources};
use session::PackedSite;

/// A compiled function that has no address yet.
#[derive(Debug)]
pub(crate) struct MachineCode {
    /// For profilers.
    pub name: String,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// A place in the code that refers to a symbol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub offset: usize,
    pub symbol: Symbol,
    /// Whether it is the operand of a call or jump. If not, it is a 64-bit address.
    pub is_branch: bool,
}

pub(crate) fn compile(
    function: Function,
    name: String,
    resources: &Resources,
) -> Result<MachineCode, LoadError> {
    let function = checked(function)?;
    let (bytes, relocations) = match resources.code_generator {
        CodeGenerator::X86 => x86::compile(&function, resources.arena.base().addr()),
        CodeGenerator::Cranelift => cranelift::compile(&function)?,
    };
    Ok(MachineCode { name, bytes, relocations })
}

/// The code that [`compile`] gives, as assembly text.
pub(crate) fn assembly(function: Function, resources: &Resources) -> Result<String, LoadError> {
    let function = checked(function)?;
    match resources.code_generator {
        CodeGenerator::X86 => Ok(x86::assembly(&function, resources.arena.base().addr())),
        CodeGenerator::Cranelift => cranelift::assembly(&function),
    }
}

fn checked(mut function: Function) -> Result<Function, LoadError> {
    if matches!(function.form, Form::Target { program } if program >= PackedSite::PROGRAMS) {
        let limit = PackedSite::PROGRAMS;
        return Err(LoadError::Limit(format!("an engine has room for {limit} programs")));
    }
    // The confinement of addresses depends on these, so they are not taken over from the passes.
    function.update_bits();
    Ok(function)
}

pub(crate) fn failed(error: impl std::fmt::Debug) -> LoadError {
    LoadError::Jit(format!("{error:?}"))
}
