//! Owns machine code, and calls it.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Mutex;

use cranelift_codegen::binemit::Reloc;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleReloc, ModuleRelocTarget};

use super::Hints;
use super::function::{failed, host};
use super::runtime::Session;
use crate::body::Body;
use crate::dispatch::Generation;
use crate::{Cpu, Environment, Frame, LoadError};

/// Runs the frames from `first` up to `end`, of which there is at least one. Returns `end`, or
/// stops at a frame that fails an inline check or faults after a tail call, and returns that.
type Entry = unsafe extern "C" fn(
    arena: *mut u8,
    first: *mut Frame,
    end: *mut Frame,
    session: *mut Session<'_>,
    worker: u64,
    stack: u64,
) -> *mut Frame;

pub(crate) struct Executable {
    address: usize,
    /// Keeps `address` mapped.
    _memory: Mutex<CodeMemory>,
}

struct CodeMemory(Option<JITModule>);

impl Drop for CodeMemory {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: only the `Executable` that is being dropped leads into the code, and each
            // call of it borrowed that `Executable`.
            unsafe { module.free_memory() }
        }
    }
}

impl Executable {
    /// Of the code, and of each function in it: a cache line.
    pub(crate) const ALIGNMENT: usize = 64;

    /// Each of `pointers` is where a word is, and the offset whose address it is to hold.
    pub(crate) fn new(bytes: &[u8], pointers: &[(usize, usize)]) -> Result<Self, LoadError> {
        let builder = JITBuilder::with_isa(host(false)?, cranelift_module::default_libcall_names());
        let mut memory = CodeMemory(None);
        let module = memory.0.insert(JITModule::new(builder));
        let id = module.declare_anonymous_function(&module.make_signature()).map_err(failed)?;
        let relocation = |&(word, target): &(usize, usize)| ModuleReloc {
            offset: word as u32,
            kind: Reloc::Abs8,
            name: ModuleRelocTarget::FunctionOffset(id, target as u32),
            addend: 0,
        };
        let relocations: Vec<_> = pointers.iter().map(relocation).collect();
        let alignment = Self::ALIGNMENT as u64;
        module.define_function_bytes(id, alignment, bytes, &relocations).map_err(failed)?;
        module.finalize_definitions().map_err(failed)?;
        let address = module.get_finalized_function(id).expose_provenance();
        Ok(Self { address, _memory: Mutex::new(memory) })
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// The batch loop at `offset` must be that of `body` in `environment`. `generation` is the one
    /// that this code belongs to, if any.
    #[inline]
    pub(crate) fn run(
        &self,
        offset: usize,
        body: &Body,
        (environment, generation): (&Environment, Option<&Generation>),
        cpu: &mut Cpu,
        frames: &mut [Frame],
    ) {
        self.enter(offset, Session::new(body, environment, generation, cpu, frames), frames);
    }

    /// This must be the code of the scout of `body` in `environment`.
    pub(super) fn scout(
        &self,
        body: &Body,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        hints: &mut Hints,
    ) {
        self.enter(
            0,
            Session { hints, ..Session::new(body, environment, None, cpu, frames) },
            frames,
        );
    }

    #[inline(always)]
    fn enter(&self, offset: usize, mut session: Session<'_>, frames: &mut [Frame]) {
        let code = std::ptr::with_exposed_provenance::<u8>(self.address + offset);
        // SAFETY: a batch loop has the host's C convention and `Entry`'s parameters and result.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code) };
        let Session { arena, worker, stack, .. } = session;
        let mut rest = frames;
        while !rest.is_empty() {
            let range = rest.as_mut_ptr_range();
            // SAFETY: the code touches the frames and the session's borrows; the arena, within its
            // guards; and the tables of the environment's maps, which outlive it.
            let stop =
                unsafe { entry(arena, range.start, range.end, &raw mut session, worker, stack) };
            if stop == range.end {
                break;
            }
            let done = (stop.addr() - range.start.addr()) / size_of::<Frame>();
            let Some((failed, later)) = rest[done..].split_first_mut() else { break };
            session.fail(failed);
            rest = later;
        }
        session.cpu.frames_beneath = 0;
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").finish_non_exhaustive()
    }
}
