//! The clock, random numbers and the processor. Every clock follows the packet's time.

use super::{Helper, Name, Returns};
use crate::machine::Machine;

pub(super) const HELPERS: &[Helper] = &[
    clock(5),
    Helper::new(125, &[], |machine, _| {
        Ok(uptime(machine).wrapping_add(machine.cpu.arrival.boot_offset))
    }),
    clock(160),
    Helper::new(208, &[], |machine, _| {
        Ok(machine.frame.time.wrapping_add(machine.cpu.arrival.tai_offset))
    }),
    Helper::new(118, &[], |machine, _| {
        Ok(xdplane_object::jiffies(uptime(machine), machine.environment.hz))
    }),
    Helper::new(7, &[], |machine, _| Ok(machine.cpu.random().into())),
    Helper::new(8, &[], |machine, _| Ok(machine.cpu.index().into())).returning(Returns::Worker),
    // The NUMA node.
    Helper::constant::<0>(Name::Numbered(42)),
];

const fn clock(number: u32) -> Helper {
    Helper::new(number, &[], |machine, _| Ok(uptime(machine))).returning(Returns::Time)
}

fn uptime(machine: &Machine<'_>) -> u64 {
    machine.frame.time.saturating_sub(machine.cpu.arrival.boot_time)
}
