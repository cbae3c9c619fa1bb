//! What a worker has counted since it last reported.

use std::collections::BTreeMap;

use crate::types::PacketCounts;
use xdplane_vm::Unknown;

/// The faults of one instruction.
pub(super) struct Faults {
    pub first: xdplane_vm::Fault,
    pub first_packet: u64,
    pub count: u64,
}

#[derive(Default)]
pub(super) struct WorkerStats {
    pub counts: PacketCounts,
    /// By program and instruction, so the length of the code bounds it.
    pub faults: BTreeMap<(u32, usize), Faults>,
    pub unknowns: BTreeMap<Option<Unknown>, Faults>,
}

impl WorkerStats {
    pub fn add_unknown(&mut self, entry: &xdplane_vm::Fault, packet: u64) {
        let none_yet = Faults { first: *entry, first_packet: packet, count: 0 };
        self.unknowns.entry(entry.kind.as_unknown()).or_insert(none_yet).count += 1;
    }

    pub fn add_fault(&mut self, fault: &xdplane_vm::Fault, packet: u64) {
        let none_yet = Faults { first: *fault, first_packet: packet, count: 0 };
        self.faults.entry((fault.program, fault.pc)).or_insert(none_yet).count += 1;
    }
}
