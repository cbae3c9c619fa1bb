//! Spin locks in map values.

use xdplane_maps::spin_lock;

use super::Arg::FixedOut;
use super::{Args, Helper, Outcome};
use crate::isa::Touch;
use crate::machine::{FaultKind, Machine};

pub(super) const HELPERS: &[Helper] = &[
    Helper::new(93, &[FixedOut(spin_lock::SIZE)], lock).lingering(),
    Helper::new(94, &[FixedOut(spin_lock::SIZE)], unlock),
];

fn lock(machine: &mut Machine<'_>, [lock, ..]: Args) -> Outcome {
    let addr = machine.resolve(lock, spin_lock::SIZE, Touch::Atomic)?;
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
    let addr = machine.resolve(lock, spin_lock::SIZE, Touch::Atomic)?;
    if machine.cpu.lock != addr {
        return Err(FaultKind::argument("a lock that it does not hold"));
    }
    machine.cpu.lock = 0;
    spin_lock::unlock(machine.arena(), addr);
    Ok(0)
}
