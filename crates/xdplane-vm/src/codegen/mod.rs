//! Lowers the IR to Cranelift, which selects instructions and allocates registers.
//!
//! Generated code reaches an address that the program controls only through `Lowering::address`. It
//! has no instruction that can trap: division is guarded and atomic accesses are aligned, whatever
//! the analysis or a pass has concluded.

mod arithmetic;
mod calls;
mod entry;
mod lowering;
mod map_calls;
mod memory;
mod services;
mod session;
mod tail_calls;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};

pub(crate) use entry::BatchLoop;
pub(crate) use session::{Programs, Session, Targets};

use crate::error::LoadError;
use crate::ir::{Form, Function, Symbol};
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

/// `optimise` says whether Cranelift's own optimiser runs too.
pub(crate) fn compile(
    function: Function,
    name: String,
    optimise: bool,
) -> Result<MachineCode, LoadError> {
    let context = run_cranelift(function, optimise, false)?;
    let buffer = &context.compiled_code().ok_or_else(|| failed("no code"))?.buffer;
    let names = context.func.params.user_named_funcs();
    let relocations = buffer.relocs().iter().map(|relocation| match relocation.target {
        FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => Ok(Relocation {
            offset: relocation.offset as usize,
            symbol: tail_calls::symbol_named(&names[name]),
            is_branch: relocation.kind != Reloc::Abs8,
        }),
        _ => Err(failed(relocation)),
    });
    Ok(MachineCode {
        name,
        bytes: buffer.data().to_vec(),
        relocations: relocations.collect::<Result<_, _>>()?,
    })
}

/// The code that [`compile`] gives, as assembly text.
pub(crate) fn assembly(function: Function, optimise: bool) -> Result<String, LoadError> {
    let text =
        run_cranelift(function, optimise, true)?.take_compiled_code().and_then(|it| it.vcode);
    text.ok_or_else(|| failed("no code"))
}

fn run_cranelift(
    mut function: Function,
    optimise: bool,
    wants_text: bool,
) -> Result<Context, LoadError> {
    if matches!(function.form, Form::Target { program } if program >= PackedSite::PROGRAMS) {
        let limit = PackedSite::PROGRAMS;
        return Err(LoadError::Limit(format!("an engine has room for {limit} programs")));
    }
    let (isa, mut context) = (host_isa(optimise)?, Context::new());
    // The confinement of addresses depends on these, so they are not taken over from the passes.
    function.update_bits();
    lowering::lower(&function, &mut context.func, isa.default_call_conv());
    drop(function);
    context.set_disasm(wants_text);
    context.compile(&*isa, &mut Default::default()).map_err(|error| failed(error.inner))?;
    Ok(context)
}

pub(crate) fn host_isa(optimise: bool) -> Result<OwnedTargetIsa, LoadError> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if optimise { "speed" } else { "none" }),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        // Cranelift needs them for a jump to another function.
        ("preserve_frame_pointers", "true"),
        // A huge program's spills could step over the guard page of the thread's stack.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failed)?;
    }
    cranelift_native::builder().map_err(failed)?.finish(settings::Flags::new(flags)).map_err(failed)
}

pub(crate) fn failed(error: impl std::fmt::Debug) -> LoadError {
    LoadError::Jit(format!("{error:?}"))
}
