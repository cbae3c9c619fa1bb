//! Spin locks in map values.

use xdplane_abi::helper;
use xdplane_maps::spin_lock;

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions =
    &[(&helper::SPIN_LOCK, lock), (&helper::SPIN_UNLOCK, unlock)];

fn lock(machine: &mut Machine<'_>, [lock, ..]: Args) -> Outcome {
    let addr = machine.resolve(lock, spin_lock::SIZE, AccessKind::Atomic)?;
    if machine.cpu.lock != 0 {
        return Err(FaultKind::argument("a second lock; unlock the first"));
    }
    if !spin_lock::lock(machine.arena(), addr) {
        spin_lock::unlock(machine.arena(), addr);
        return Err(FaultKind::argument(
            "a lock that nobody released; do not write to the lock field",
        ));
    }
    (machine.cpu.lock, machine.cpu.locked_at) = (addr, machine.origin);
    Ok(0)
}

fn unlock(machine: &mut Machine<'_>, [lock, ..]: Args) -> Outcome {
    let addr = machine.resolve(lock, spin_lock::SIZE, AccessKind::Atomic)?;
    if machine.cpu.lock != addr {
        return Err(FaultKind::argument("a lock that it does not hold"));
    }
    machine.cpu.lock = 0;
    spin_lock::unlock(machine.arena(), addr);
    Ok(0)
}
