//! Owns machine code, and calls it.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Mutex;

use cranelift_codegen::ir::AbiParam;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::Module;

use super::plan::Plan;
use super::runtime::{Session, Site};
use super::translator::{PARAMS, Translator};
use crate::analysis::Analysis;
use crate::body::Body;
use crate::{Cpu, Environment, Frame, LoadError, Options};

/// Runs the frames from `first` up to `end`, of which there is at least one. Returns `end`, or
/// stops at a frame that fails an inline check and returns that.
type Entry = unsafe extern "C" fn(
    arena: *mut u8,
    first: *mut Frame,
    end: *mut Frame,
    session: *mut Session<'_>,
    worker: u64,
    stack: u64,
) -> *mut Frame;

pub(crate) struct Compiled {
    entry: Entry,
    /// Keeps `entry` mapped.
    _memory: Mutex<CodeMemory>,
}

struct CodeMemory(Option<JITModule>);

impl Drop for CodeMemory {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: the only pointer into the code is in the `Compiled` that is being dropped,
            // and each call of it borrowed that `Compiled`.
            unsafe { module.free_memory() }
        }
    }
}

impl Compiled {
    pub(crate) fn new(analysis: &Analysis<'_>, options: Options) -> Result<Self, LoadError> {
        let plan = Plan::new(analysis);
        let isa = host(plan.size <= options.optimise_up_to)?;
        let builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        let mut memory = CodeMemory(None);
        let module = memory.0.insert(JITModule::new(builder));

        let mut context = module.make_context();
        context.func.signature.params = vec![AbiParam::new(I64); PARAMS];
        context.func.signature.returns = vec![AbiParam::new(I64)];
        Translator::translate(
            &mut context.func,
            module.target_config(),
            analysis,
            &plan,
            options.fuel,
        );
        let id = module.declare_anonymous_function(&context.func.signature).map_err(failed)?;
        module.define_function(id, &mut context).map_err(failed)?;
        module.finalize_definitions().map_err(failed)?;
        // SAFETY: the function has the host's C convention and `Entry`'s parameters and result.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Ok(Self { entry, _memory: Mutex::new(memory) })
    }

    /// `body` and `environment` are those that it was compiled from.
    #[inline]
    pub(crate) fn run(
        &self,
        body: &Body,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
    ) {
        let (arena, worker, stack) =
            (environment.arena.base(), cpu.index().into(), cpu.stack_frame(0).into());
        let first = frames.as_ptr().addr();
        let mut session =
            Session { body, environment, cpu, first, failed_site: Site(0), failed_pointer: 0 };
        let mut rest = frames;
        while !rest.is_empty() {
            let range = rest.as_mut_ptr_range();
            // SAFETY: the code touches the frames, which we borrow mutably; the arena, within its
            // guards; and the tables of the environment's maps, which outlive it.
            let stop = unsafe {
                (self.entry)(arena, range.start, range.end, &raw mut session, worker, stack)
            };
            let done = (stop.addr() - range.start.addr()) / size_of::<Frame>();
            let Some((failed, later)) = rest[done..].split_first_mut() else { return };
            session.fail(failed);
            rest = later;
        }
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}

fn host(optimise: bool) -> Result<OwnedTargetIsa, LoadError> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if optimise { "speed" } else { "none" }),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        // A huge program's spills could step over the guard page of the thread's stack.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failed)?;
    }
    cranelift_native::builder().map_err(failed)?.finish(settings::Flags::new(flags)).map_err(failed)
}

fn failed(error: impl fmt::Debug) -> LoadError {
    LoadError::Jit(format!("{error:?}"))
}
