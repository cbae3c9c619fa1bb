//! The code for one state of the program arrays.

use std::collections::BTreeMap;

use xdplane_abi::helper::PacketEffect;

use super::Executable;
use super::linker::Linker;
use super::x86::{self, Router};
use crate::analysis::ImageWords;
use crate::codegen::{MachineCode, Targets};
use crate::error::LoadError;
use crate::runtime::Resources;

/// What goes into every generation, besides the programs in the arrays.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The batch loops of the programs that make tail calls, by id.
    pub entries: BTreeMap<u32, MachineCode>,
    /// In place of the engine's own.
    pub router: Option<Router>,
    pub most_bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Generation {
    /// None until the JIT has a program that makes tail calls.
    code: Option<Executable>,
    /// If that has compare trees, the same programs in the same places without them. A tree is
    /// faster while targets vary, and an indirect call while they do not.
    by_table: Option<Executable>,
    /// Where each program's batch loop starts, by id.
    entries: Vec<Option<usize>>,
    pub targets: Targets,
    /// Whether any target leaves something to clean up.
    pub needs_cleanup: bool,
    /// What any target uses of its context.
    pub image: ImageWords,
    /// The most that any target does.
    pub packet: PacketEffect,
}

impl Generation {
    /// `slots` has the id of the program in each filled slot, and `code_of` gives that program.
    pub(crate) fn link<'a>(
        resources: &'a Resources,
        plan: &'a Plan,
        slots: &BTreeMap<(u32, u32), u32>,
        code_of: impl Fn(u32) -> Result<&'a MachineCode, LoadError>,
    ) -> Result<Self, LoadError> {
        let mut generation = Self::default();
        let Some((&last, _)) = plan.entries.last_key_value() else { return Ok(generation) };
        let mut linker = Linker::new(resources, plan.router.unwrap_or(x86::tree_if_few));
        generation.entries.resize(last as usize + 1, None);
        for (&id, code) in &plan.entries {
            generation.entries[id as usize] = Some(linker.place(code));
        }
        let (mut starts, mut offsets) = (BTreeMap::new(), BTreeMap::new());
        for (&slot, &id) in slots {
            let code = code_of(id)?;
            offsets.insert(slot, *starts.entry(id).or_insert_with(|| linker.place(code)));
        }
        if plan.router.is_none() && linker.has_tree(&offsets) {
            let mut indirect = linker.clone();
            indirect.router = |_, _| None;
            generation.by_table = Some(indirect.finish(&offsets, plan.most_bytes)?);
        }
        let address = generation.code.insert(linker.finish(&offsets, plan.most_bytes)?).address();
        offsets.values_mut().for_each(|offset| *offset += address);
        Ok(Self { targets: offsets, ..generation })
    }

    /// The code, and where a program's batch loop starts in it.
    #[inline]
    pub(crate) fn entry(&self, program: u32, by_table: bool) -> Option<(&Executable, usize)> {
        let code = self.by_table.as_ref().filter(|_| by_table).or(self.code.as_ref());
        code.zip(*self.entries.get(program as usize)?)
    }

    pub(crate) fn has_trees(&self) -> bool {
        self.by_table.is_some()
    }
}
