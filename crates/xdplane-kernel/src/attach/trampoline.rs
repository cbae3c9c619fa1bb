//! Gives a clsact filter the lifetime of a link.
//!
//! A filter stays until someone removes it, even if its owner is killed. So the filter gets only a
//! trampoline, which tail-calls the real program. Linux empties a program array when its last
//! descriptor and its last pin are gone, and the filter then lets every packet go on.

use std::path::Path;
use std::sync::Arc;

use xdplane_abi::asm::{Imm, assemble};
use xdplane_abi::opcode::pseudo::LOAD_MAP_FD;
use xdplane_abi::program_type::TC;
use xdplane_abi::verdict::tc;
use xdplane_abi::{MapType, helper};
use xdplane_object::MapSpec;

use crate::host::cpus::Cpu;
use crate::sys::{self, ProgramRequest};
use crate::{Error, Map, ProgramHandle, Result};

const NAME: &str = "xdplane_clsact";
const RUNNING: u32 = 0;
/// Holds the first program until it starts, so that only an abandoned array is ever empty.
const WAITING: u32 = 1;

/// The program array behind a clsact filter.
#[derive(Debug)]
pub struct Trampoline(Map);

impl Trampoline {
    /// Returns it with the program to give the filter, which does nothing until
    /// [`update`](Self::update) starts `first`.
    pub fn new(first: &ProgramHandle, egress: bool) -> Result<(Trampoline, ProgramHandle)> {
        let spec = MapSpec {
            name: NAME.into(),
            kind: MapType::PROG_ARRAY,
            key_size: 4,
            value_size: 4,
            max_entries: 2,
            ..MapSpec::default()
        };
        let array = Map::create(&spec, None, Cpu::choose(None)?)?;
        let insns = &assemble(|asm| {
            asm.load_pseudo(2, LOAD_MAP_FD, array.raw().fd().number(), 0);
            asm.mov(3, Imm(RUNNING as i32));
            asm.call_helper(&helper::TAIL_CALL);
            asm.mov(0, Imm(tc::UNSPEC));
            asm.exit();
        });
        let (license, load_type) = ("Dual MIT/GPL", Some(TC.load_type(egress)));
        let request =
            ProgramRequest { name: NAME, insns, license, load_type, ..Default::default() };
        let program = sys::load_program(&request, &mut [])
            .map_err(|errno| Error::system(format!("load `{NAME}`"), errno))?;
        array.insert_program(&WAITING.to_ne_bytes(), first)?;
        Ok((Trampoline(array), ProgramHandle(Arc::new(program))))
    }

    /// Opens one by its [`id`](Self::id).
    pub fn by_id(id: u32) -> Result<Trampoline> {
        Map::by_id(id).map(Trampoline)
    }

    /// Opens a pinned one.
    pub fn open_pinned(path: &Path) -> Result<Trampoline> {
        Map::open_pinned(path).map(Trampoline)
    }

    /// The id of its array.
    pub fn id(&self) -> Result<u32> {
        self.0.id()
    }

    /// Makes its program outlive this process.
    pub fn pin(&self, path: &Path) -> Result<()> {
        self.0.pin(path)
    }

    /// The id of the program that runs.
    pub fn program(&self) -> Result<Option<u32>> {
        Ok(self.0.program_ids()?.into_iter().find(|&(key, _)| key == RUNNING).map(|(_, id)| id))
    }

    /// Whether it has been detached, or its owner has ended.
    pub fn is_abandoned(&self) -> Result<bool> {
        // In this order, a program that starts meanwhile is seen under one key or the other.
        let is_empty = |key: u32| self.0.lookup_any(&key.to_ne_bytes()).map(|it| it.is_none());
        Ok(is_empty(WAITING)? && is_empty(RUNNING)?)
    }

    /// Swaps the program, so that each packet meets either the old one or the new.
    pub fn update(&self, program: &ProgramHandle) -> Result<()> {
        self.0.insert_program(&RUNNING.to_ne_bytes(), program)?;
        self.0.delete(&WAITING.to_ne_bytes()).map(drop)
    }

    /// Stops the program, whoever else holds the array.
    pub fn detach(&self) -> Result<()> {
        [RUNNING, WAITING].iter().try_for_each(|key| self.0.delete(&key.to_ne_bytes()).map(drop))
    }
}
