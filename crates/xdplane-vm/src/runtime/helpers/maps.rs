//! Helpers that read and change maps.

use xdplane_abi::map_type::{Class, MAX_KEY_SIZE, Operation};
use xdplane_abi::{Errno, helper};
use xdplane_maps::{Map, Source};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::MAP_LOOKUP_ELEM, lookup),
    (&helper::MAP_LOOKUP_PERCPU_ELEM, lookup_per_cpu),
    (&helper::MAP_UPDATE_ELEM, update),
    (&helper::MAP_DELETE_ELEM, delete),
    (&helper::MAP_PUSH_ELEM, push),
    (&helper::MAP_POP_ELEM, pop),
    (&helper::MAP_PEEK_ELEM, peek),
];

fn lookup(machine: &mut Machine<'_>, [map, key, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Lookup)?;
    with_key(machine, map, key, |key| match map.definition().kind.holds_maps() {
        true => map.reference(key).map_or(0, pointer::map_handle),
        false => map.lookup(key, machine.cpu.index()).map_or(0, pointer::to_start_of),
    })
}

fn lookup_per_cpu(machine: &mut Machine<'_>, [map, key, cpu, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::LookupPerCpu)?;
    with_key(machine, map, key, |key| map.lookup(key, cpu as u32).map_or(0, pointer::to_start_of))
}

fn update(machine: &mut Machine<'_>, [map, key, value, flags, _]: Args) -> Outcome {
    let map = machine.map(map, Operation::Update)?;
    let value = source(machine, map, value)?;
    with_key(machine, map, key, |key| Errno::status(map.update(key, value, flags)))
}

fn delete(machine: &mut Machine<'_>, [map, key, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Delete)?;
    with_key(machine, map, key, |key| Errno::status(map.delete_as(machine.cpu.index(), key)))
}

fn push(machine: &mut Machine<'_>, [map, value, flags, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Push)?;
    Ok(Errno::status(map.push(source(machine, map, value)?, flags)))
}

fn pop(machine: &mut Machine<'_>, [map, value, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Pop)?;
    Ok(Errno::status(map.pop(machine.memory(
        value,
        map.definition().value_size,
        AccessKind::Write,
    )?)))
}

fn peek(machine: &mut Machine<'_>, [map, value, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Peek)?;
    let is_query = map.definition().kind.class() == Class::Set;
    let kind = if is_query { AccessKind::Read } else { AccessKind::Write };
    Ok(Errno::status(map.peek(machine.memory(value, map.definition().value_size, kind)?)))
}

fn source(machine: &Machine<'_>, map: &Map, value: u64) -> Result<Source<'static>, FaultKind> {
    let addr = machine.memory(value, map.definition().value_size, AccessKind::Read)?;
    Ok(Source::Program { addr, worker: machine.cpu.index() })
}

/// Copies the key out of the arena, where another worker could change it halfway.
#[inline]
fn with_key(
    machine: &Machine<'_>,
    map: &Map,
    key: u64,
    work: impl FnOnce(&[u8]) -> u64,
) -> Outcome {
    const USUAL: usize = 64;
    let size = map.definition().key_size;
    let addr = machine.memory(key, size, AccessKind::Read)?;
    let copy = match size as usize {
        size @ ..=USUAL => &mut [0; USUAL][..size],
        size => &mut [0; MAX_KEY_SIZE as usize][..size],
    };
    machine.arena().read(addr, copy);
    Ok(work(copy))
}
