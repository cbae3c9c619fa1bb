//! Helpers that work on maps.

use xdplane_maps::{Errno, MAX_KEY_SIZE, Map, Source};

use super::{Arg, Args, Helper, Outcome, Returns};
use crate::isa::Touch;
use crate::machine::{FaultKind, Machine, pointer};

pub(super) static LOOKUP: Helper =
    Helper { returns: Returns::Value, ..Helper::new(1, &[Arg::Map, Arg::Key], lookup) };

fn lookup(machine: &mut Machine<'_>, [map, key, ..]: Args) -> Outcome {
    let map = machine.map(map)?;
    let found = with_key(machine, map, key, |key| map.lookup(key, machine.cpu.index()))?;
    Ok(found.map_or(0, pointer::to_start_of))
}

pub(super) static UPDATE: Helper =
    Helper::new(2, &[Arg::Map, Arg::Key, Arg::Value, Arg::Number], update);

fn update(machine: &mut Machine<'_>, [map, key, value, flags, _]: Args) -> Outcome {
    let map = writable_map(machine, map)?;
    let addr = machine.memory(value, map.definition().value_size.into(), Touch::Read)?;
    let value = Source::Program { addr, worker: machine.cpu.index() };
    with_key(machine, map, key, |key| status(map.update(key, value, flags)))
}

pub(super) static DELETE: Helper = Helper::new(3, &[Arg::Map, Arg::Key], delete);

fn delete(machine: &mut Machine<'_>, [map, key, ..]: Args) -> Outcome {
    let map = writable_map(machine, map)?;
    with_key(machine, map, key, |key| status(map.delete(key)))
}

fn writable_map<'a>(machine: &Machine<'a>, handle: u64) -> Result<&'a Map, FaultKind> {
    let map = machine.map(handle)?;
    match map.definition().programs_write() {
        true => Ok(map),
        false => Err(FaultKind::argument("a map that programs may only read")),
    }
}

/// Copies the key out of the arena, where another worker could change it halfway.
#[inline]
fn with_key<T>(
    machine: &Machine<'_>,
    map: &Map,
    key: u64,
    work: impl FnOnce(&[u8]) -> T,
) -> Result<T, FaultKind> {
    const USUAL: usize = 64;
    let size = map.definition().key_size as usize;
    let addr = machine.memory(key, size as u64, Touch::Read)?;
    let copy = match size <= USUAL {
        true => &mut [0; USUAL][..size],
        false => &mut [0; MAX_KEY_SIZE as usize][..size],
    };
    machine.arena().read(addr, copy);
    Ok(work(copy))
}

fn status(result: Result<(), Errno>) -> u64 {
    result.map_or_else(Errno::negated, |()| 0)
}
