//! Compiles a program to machine code that has no address yet.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};

use super::plan::Plan;
use super::runtime::Site;
use super::scout::Route;
use super::translator::Translator;
use super::{layout, parameters};
use crate::analysis::Analysis;
use crate::{LoadError, Options};

/// The two ways into a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Called from Rust, with the batch loop around it.
    Batch,
    /// Reached by a tail call, for one packet. `program` is its id.
    Target { program: u32 },
}

/// What only a generation knows. A `u32` names a program array, and then one of its slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    /// The program in a slot. Its address is zero if there is none.
    Slot(u32, u32),
    /// The addresses of all the slots' programs.
    Table(u32),
    /// Goes on to the program in the slot whose index and address are its last two arguments.
    Choice(u32),
}

/// A place in the code that refers to a symbol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hole {
    pub offset: usize,
    pub symbol: Symbol,
    /// Whether it is the operand of a call or jump. If not, it is a 64-bit address.
    pub is_branch: bool,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub bytes: Vec<u8>,
    pub holes: Vec<Hole>,
}

impl Function {
    pub(crate) fn new(
        analysis: &Analysis<'_>,
        options: Options,
        form: Form,
    ) -> Result<Self, LoadError> {
        if matches!(form, Form::Target { program } if program >= Site::PROGRAMS) {
            let limit = Site::PROGRAMS;
            return Err(LoadError::Limit(format!("an engine has room for {limit} programs")));
        }
        Self::compile(analysis, options, form, None)
    }

    /// With a route, the code is a scout's.
    pub(super) fn compile(
        analysis: &Analysis<'_>,
        options: Options,
        form: Form,
        route: Option<&Route>,
    ) -> Result<Self, LoadError> {
        let mut plan = Plan::new(analysis, options.watches_unsaved);
        // A scout changes nothing, wherever its pointers lead.
        plan.bases &= route.is_none();
        let isa = host(plan.size <= options.optimise_up_to)?;
        let (mut context, target) = (Context::new(), isa.frontend_config());
        Translator::translate(
            &mut context.func,
            target,
            analysis,
            &plan,
            options.fuel,
            form,
            route,
        );
        context.flowgraph();
        context.eliminate_unreachable_code(&*isa).map_err(failed)?;
        parameters::prune(&mut context);
        layout::spread_cold(&mut context);
        let compiled = context.compile(&*isa, &mut Default::default());
        let buffer = &compiled.map_err(|error| failed(error.inner))?.buffer;
        let (bytes, relocations) = (buffer.data().to_vec(), buffer.relocs().to_vec());

        let names = context.func.params.user_named_funcs();
        let holes = relocations.iter().map(|relocation| match relocation.target {
            FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => Ok(Hole {
                offset: relocation.offset as usize,
                symbol: Symbol::named(&names[name]),
                is_branch: relocation.kind != Reloc::Abs8,
            }),
            _ => Err(failed(relocation)),
        });
        Ok(Self { bytes, holes: holes.collect::<Result<_, _>>()? })
    }
}

impl Symbol {
    pub(super) fn name(self) -> UserExternalName {
        let (kind, array, index) = match self {
            Self::Slot(array, index) => (0, array, index),
            Self::Table(array) => (1, array, 0),
            Self::Choice(array) => (2, array, 0),
        };
        UserExternalName::new(array << 2 | kind, index)
    }

    fn named(name: &UserExternalName) -> Self {
        let array = name.namespace >> 2;
        match name.namespace & 3 {
            0 => Self::Slot(array, name.index),
            1 => Self::Table(array),
            _ => Self::Choice(array),
        }
    }
}

pub(super) fn host(optimise: bool) -> Result<OwnedTargetIsa, LoadError> {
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

pub(super) fn failed(error: impl std::fmt::Debug) -> LoadError {
    LoadError::Jit(format!("{error:?}"))
}
