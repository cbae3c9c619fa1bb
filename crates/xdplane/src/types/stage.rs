//! The programs of a chain, and what each has decided.

use std::collections::HashMap;
use std::sync::Arc;

use xdplane_object::btf::TypeId;
use xdplane_object::chain::{Counts, Member};
use xdplane_vm::{Cpu, Program};

use crate::{Engine, Result, Verdict};

/// One program of a chain, with its counters as they were when it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    member: Member,
    counts: Counts,
}

impl Stage {
    pub(crate) fn new(member: &Member, counts: Counts) -> Self {
        Self { member: member.clone(), counts }
    }

    /// The name of its function. The second of that name is `name#2`, and so on.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// The path of its object, or the name of the built-in.
    pub fn object(&self) -> &str {
        &self.member.source
    }

    /// Its place, from 0, in the order that the programs were given.
    pub fn position(&self) -> usize {
        self.member.position
    }

    /// Lower numbers run first.
    pub fn priority(&self) -> u32 {
        self.member.config.priority
    }

    /// The verdicts after which the next program runs.
    pub fn chain_on(&self) -> impl Iterator<Item = Verdict> + use<> {
        self.member.config.actions.codes().map(Verdict::from_code)
    }

    /// The packets that it has run on.
    pub fn packets(&self) -> u64 {
        self.counts.packets()
    }

    /// The packets that got a verdict from it. ABORTED includes unknown codes and faults, and any
    /// [`Verdict::Unknown`] gives the count of all unknown codes.
    pub fn verdict(&self, verdict: Verdict) -> u64 {
        verdict.count_in(self.counts)
    }
}

impl Verdict {
    pub(crate) fn count_in(self, Counts { verdicts, unknown, .. }: Counts) -> u64 {
        match self {
            Self::Aborted => verdicts[0].wrapping_add(unknown),
            Self::Unknown(_) => unknown,
            known => verdicts[known.code() as usize],
        }
    }
}

impl Engine {
    /// The programs of a chain, in the order that they run. A lone program is no chain and has no
    /// stages: its verdicts are the engine's.
    pub fn stages(&self) -> Result<Vec<Stage>> {
        let counters = self.object.counters().filter(|_| self.object.members.len() > 1);
        let Some(counters) = counters else { return Ok(Vec::new()) };
        let counters = self.map_at(counters)?;
        let stage = |member: &Member| {
            let copies = counters.0.read(&member.slot.to_ne_bytes())?;
            Ok(Stage::new(member, Counts::sum(&copies.unwrap_or_default())))
        };
        self.object.members.iter().map(stage).collect()
    }

    /// How a lone program would stand in a chain. Its counters are zero.
    pub fn lone_stage(&self) -> Option<Stage> {
        let [member] = &self.object.members[..] else { return None };
        Some(Stage::new(member, Counts::default()))
    }
}

/// Counts a fault as its member's ABORTED. The packet ends there, before the wrapper can.
#[derive(Debug)]
pub(crate) struct FaultCounter {
    counters: Arc<xdplane_maps::Map>,
    slots: HashMap<TypeId, u32>,
}

impl FaultCounter {
    /// Only a chain in the engine needs one.
    pub fn of(engine: &Engine) -> Option<Arc<Self>> {
        let counters = Arc::clone(engine.map_at(engine.object.counters()?).ok()?.0.vm()?);
        Some(Arc::new(Self { counters, slots: engine.object.slots_by_function() }))
    }

    /// Adds the faults of a worker's latest batch to that worker's copies.
    #[cold]
    pub fn count(&self, program: &Program, cpu: &Cpu) {
        let arena = &program.environment().arena;
        let functions = cpu.faults.iter().filter_map(|fault| program.interrupted(fault)?.type_id);
        for slot in functions.filter_map(|function| self.slots.get(&function)) {
            if let Some(aborted) = self.counters.lookup(&slot.to_ne_bytes(), cpu.index()) {
                arena.store(aborted, 8, arena.load(aborted, 8).wrapping_add(1));
            }
        }
    }
}
