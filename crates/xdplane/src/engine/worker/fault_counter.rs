//! Counts the faults of a chain's programs.

use std::collections::HashMap;
use std::sync::Arc;

use xdplane_object::btf::TypeId;
use xdplane_vm::{Cpu, Program};

/// Counts a fault as its member's ABORTED, because the run ends before the wrapper can count it.
#[derive(Debug)]
pub(crate) struct FaultCounter {
    counters: Arc<xdplane_maps::Map>,
    slots: HashMap<TypeId, u32>,
}

impl FaultCounter {
    pub fn new(counters: &Arc<xdplane_maps::Map>, object: &xdplane_object::Object) -> Arc<Self> {
        Arc::new(Self { counters: Arc::clone(counters), slots: object.slots_by_function() })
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
