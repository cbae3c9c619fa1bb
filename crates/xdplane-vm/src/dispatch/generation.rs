//! The code for one state of the program arrays.

use std::collections::BTreeMap;

use super::linker::Linker;
use super::{Plan, Slots};
use crate::helpers::PacketEffect;
use crate::jit::Executable;
use crate::{Environment, LoadError};

#[derive(Debug, Default)]
pub(crate) struct Generation {
    /// None until the JIT has a program that makes tail calls.
    code: Option<Executable>,
    /// If that has compare trees, the same programs in the same places without them. A tree is
    /// faster while targets vary, and an indirect call while they do not.
    by_table: Option<Executable>,
    /// Where each program's batch loop starts, by id.
    entries: Vec<Option<usize>>,
    /// Where each slot's program starts, by array and index.
    targets: BTreeMap<(u32, u32), usize>,
    /// Whether any target does: see `Helper::lingers`.
    pub lingers: bool,
    /// The most that any target does.
    pub packet: PacketEffect,
}

impl Generation {
    pub(super) fn new(
        environment: &Environment,
        plan: &Plan,
        slots: &Slots,
    ) -> Result<Self, LoadError> {
        let mut generation = Self::default();
        for body in slots.values().filter_map(|&id| environment.program(id)) {
            generation.lingers |= body.survey.lingers;
            generation.packet = generation.packet.max(body.survey.packet);
        }
        let Some((&last, _)) = plan.entries.last_key_value() else { return Ok(generation) };

        let mut linker = Linker::new(environment, plan.strategy);
        generation.entries.resize(last as usize + 1, None);
        for (&id, function) in &plan.entries {
            generation.entries[id as usize] = Some(linker.place(id, function));
        }
        let mut starts = BTreeMap::new();
        for (&slot, &id) in slots {
            let Some(body) = environment.program(id) else { continue };
            let function = body.as_target(environment, plan.watches_unsaved)?;
            let start = *starts.entry(id).or_insert_with(|| linker.place(id, function));
            generation.targets.insert(slot, start);
        }
        if let Some(linker) = linker.without_trees(&generation.targets) {
            generation.by_table = Some(linker.finish(&generation.targets, plan.most_bytes)?);
        }
        generation.code = Some(linker.finish(&generation.targets, plan.most_bytes)?);
        Ok(generation)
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

    /// The host address of a slot's program.
    pub(crate) fn target(&self, array: u32, index: u32) -> Option<usize> {
        Some(self.code.as_ref()?.address() + self.targets.get(&(array, index))?)
    }
}
