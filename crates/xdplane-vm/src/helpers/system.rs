//! The clock, random numbers and the processor. Every clock follows the packet's time.

use super::{Helper, Name, Returns};
use crate::machine::Machine;

pub(super) const HELPERS: &[Helper] = &[
    clock(5),
    Helper::new(125, &[], |machine, _| Ok(ahead(machine, machine.cpu.arrival.boot_offset))),
    clock(160),
    Helper::new(208, &[], |machine, _| Ok(ahead(machine, machine.cpu.arrival.tai_offset))),
    Helper::new(118, &[], |machine, _| {
        Ok(xdplane_object::jiffies(machine.frame.time, machine.environment.hz))
    }),
    Helper::new(7, &[], |machine, _| Ok(machine.cpu.random().into())),
    Helper::new(8, &[], |machine, _| Ok(machine.cpu.index().into())).returning(Returns::Worker),
    // The NUMA node.
    Helper::constant::<0>(Name::Numbered(42)),
];

const fn clock(number: u32) -> Helper {
    Helper::new(number, &[], |machine, _| Ok(machine.frame.time)).returning(Returns::Time)
}

fn ahead(machine: &Machine<'_>, offset: u64) -> u64 {
    machine.frame.time.wrapping_add(offset)
}
