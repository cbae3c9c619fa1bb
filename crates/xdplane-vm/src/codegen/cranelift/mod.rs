//! Lowers the IR to Cranelift, for the processors that have no code generator of their own here.

mod arithmetic;
mod calls;
mod entry;
mod lowering;
mod memory;
mod tail_calls;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};

use super::{Relocation, failed};
use crate::error::LoadError;
use crate::ir::Function;

/// Cranelift's own optimiser takes quadratic time, and finds little that the passes have left. So a
/// function with more instructions than this goes without it.
const MOST_OPTIMISED: usize = 9_000;

pub(super) fn compile(function: &Function) -> Result<(Vec<u8>, Vec<Relocation>), LoadError> {
    let context = run(function, false)?;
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
    Ok((buffer.data().to_vec(), relocations.collect::<Result<_, _>>()?))
}

pub(super) fn assembly(function: &Function) -> Result<String, LoadError> {
    run(function, true)?
        .take_compiled_code()
        .and_then(|it| it.vcode)
        .ok_or_else(|| failed("no code"))
}

fn run(function: &Function, wants_text: bool) -> Result<Context, LoadError> {
    let (isa, mut context) =
        (host_isa(function.insts().count() <= MOST_OPTIMISED)?, Context::new());
    lowering::lower(function, &mut context.func, isa.default_call_conv());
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
