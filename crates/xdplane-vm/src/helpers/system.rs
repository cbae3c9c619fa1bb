//! The clock, random numbers and the processor. Every clock reads the packet's time.

use super::{Helper, Name, Returns};

pub(super) const HELPERS: &[Helper] = &[
    clock(5),
    clock(125),
    clock(160),
    clock(208),
    Helper::new(118, &[], |machine, _| Ok(machine.frame.time / NANOSECONDS_PER_JIFFY)),
    Helper::new(7, &[], |machine, _| Ok(machine.cpu.random().into())),
    Helper::new(8, &[], |machine, _| Ok(machine.cpu.index().into())).returning(Returns::Worker),
    // The NUMA node.
    Helper::constant::<0>(Name::Numbered(42)),
];

/// The loader gives `CONFIG_HZ` as 1000.
const NANOSECONDS_PER_JIFFY: u64 = 1_000_000;

const fn clock(number: u32) -> Helper {
    Helper::new(number, &[], |machine, _| Ok(machine.frame.time)).returning(Returns::Time)
}
