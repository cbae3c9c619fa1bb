//! The clock, random numbers and the processor. Every clock follows the packet's time.

use xdplane_abi::helper;

use super::Functions;
use crate::runtime::Machine;

pub(super) static FUNCTIONS: Functions = &[
    (&helper::KTIME_GET_NS, |machine, _| Ok(uptime(machine))),
    (&helper::KTIME_GET_COARSE_NS, |machine, _| Ok(uptime(machine))),
    (&helper::KTIME_GET_BOOT_NS, |machine, _| {
        Ok(uptime(machine).wrapping_add(machine.cpu.rx.boot_offset))
    }),
    (&helper::KTIME_GET_TAI_NS, |machine, _| {
        Ok(machine.frame.time.wrapping_add(machine.cpu.rx.tai_offset))
    }),
    (&helper::JIFFIES64, |machine, _| {
        Ok(xdplane_object::jiffies(uptime(machine), machine.resources.hz))
    }),
    (&helper::GET_PRANDOM_U32, |machine, _| Ok(machine.cpu.random().into())),
    (&helper::GET_SMP_PROCESSOR_ID, |machine, _| Ok(machine.cpu.index().into())),
];

fn uptime(machine: &Machine<'_>) -> u64 {
    machine.frame.time.saturating_sub(machine.cpu.rx.boot_time)
}
