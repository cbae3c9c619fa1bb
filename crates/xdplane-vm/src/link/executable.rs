//! Owns machine code, and calls it.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Mutex;

use cranelift_codegen::binemit::Reloc;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleReloc, ModuleRelocTarget};

use super::perf_map;
use crate::codegen::{BatchLoop, MachineCode, Session, failed, host_isa};
use crate::error::LoadError;
use crate::runtime::Frame;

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

    /// Maps a function that refers to no symbol.
    pub(crate) fn of(code: &MachineCode) -> Result<Self, LoadError> {
        assert!(code.relocations.is_empty(), "only the linker can place this code");
        let executable = Self::new(&code.bytes, &[])?;
        perf_map::add(executable.address, [(0..code.bytes.len(), code.name.as_str())]);
        Ok(executable)
    }

    /// Each of `pointers` is where a word is, and the offset whose address it is to hold.
    pub(super) fn new(bytes: &[u8], pointers: &[(usize, usize)]) -> Result<Self, LoadError> {
        let builder =
            JITBuilder::with_isa(host_isa(false)?, cranelift_module::default_libcall_names());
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

    pub(super) fn address(&self) -> usize {
        self.address
    }

    /// The batch loop at `offset` must be that of the session's program, compiled for its resources.
    #[inline(always)]
    pub(crate) fn run(&self, offset: usize, mut session: Session<'_>, frames: &mut [Frame]) {
        let code = std::ptr::with_exposed_provenance::<u8>(self.address + offset);
        // SAFETY: a batch loop has the host's C convention and `BatchLoop`'s parameters and result.
        let entry = unsafe { std::mem::transmute::<*const u8, BatchLoop>(code) };
        let Session { arena, worker, stack, .. } = session;
        let mut rest = frames;
        while !rest.is_empty() {
            let range = rest.as_mut_ptr_range();
            // SAFETY: the code accesses the frames and the session's borrows; the arena, within its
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
