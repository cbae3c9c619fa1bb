//! The parts of `bpf_user_ringbuf_drain` that `isa::macros` cannot write as instructions.

use xdplane_abi::helper::{self, DynptrKind};
use xdplane_abi::map_type::Operation;
use xdplane_maps::UserRing;

use super::{Args, Functions, Outcome, dynptrs};
use crate::pointer;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::START_DRAIN, start),
    (&helper::NEXT_SAMPLE, next_sample),
    (&helper::END_DRAIN, end),
];

fn ring<'a>(machine: &Machine<'a>, map: u64) -> Result<&'a UserRing, FaultKind> {
    machine.map(map, Operation::Drain)?.user_ring().ok_or(FaultKind::NOT_A_MAP)
}

fn start(machine: &mut Machine<'_>, [map, ..]: Args) -> Outcome {
    let started = ring(machine, map)?.start_drain();
    if started == Ok(true) {
        // If the callback faults, the end of the packet gives the ring up.
        let shared = machine.resources.map_or_reason(map as u32).into_iter().flatten();
        machine.cpu.draining.extend(shared.cloned());
    }
    Ok(started.map_or_else(|errno| errno.negated(), u64::from))
}

fn next_sample(machine: &mut Machine<'_>, [map, at, ..]: Args) -> Outcome {
    let (at, sample) = (machine.room_for_dynptr(at)?, ring(machine, map)?.take());
    let bytes = sample.map_or((0, 0), |(addr, len)| (pointer::to_start_of(addr), len));
    dynptrs::make(machine, at, DynptrKind::Memory, Ok(bytes));
    Ok(sample.is_some().into())
}

fn end(machine: &mut Machine<'_>, [map, ..]: Args) -> Outcome {
    ring(machine, map)?.end_drain();
    machine.cpu.draining.pop();
    Ok(0)
}
