//! Helpers that read and change maps.

use xdplane_abi::Errno;
use xdplane_abi::map_type::{MAX_KEY_SIZE, Operation};
use xdplane_maps::{Map, Source};

use super::Arg::{Key, Map as MapArg, Number, Value, ValueOut};
use super::{Args, Helper, Outcome, Returns};
use crate::isa::Touch;
use crate::machine::{FaultKind, Machine, pointer};

pub(super) const HELPERS: &[Helper] = &[
    Helper::new(1, &[MapArg, Key], lookup).returning(Returns::Value),
    Helper::new(2, &[MapArg, Key, Value, Number], update),
    Helper::new(3, &[MapArg, Key], delete),
    Helper::new(87, &[MapArg, Value, Number], push),
    Helper::new(88, &[MapArg, ValueOut], pop),
    Helper::new(89, &[MapArg, ValueOut], peek),
    Helper::new(195, &[MapArg, Key, Number], lookup_per_cpu).returning(Returns::Value),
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
    with_key(machine, map, key, |key| Errno::status(map.delete(key)))
}

fn push(machine: &mut Machine<'_>, [map, value, flags, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Push)?;
    Ok(Errno::status(map.push(source(machine, map, value)?, flags)))
}

fn pop(machine: &mut Machine<'_>, [map, value, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Pop)?;
    Ok(Errno::status(map.pop(machine.memory(value, map.definition().value_size, Touch::Write)?)))
}

fn peek(machine: &mut Machine<'_>, [map, value, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Peek)?;
    let is_bloom = map.definition().kind == xdplane_abi::MapType::BLOOM_FILTER;
    let touch = if is_bloom { Touch::Read } else { Touch::Write };
    Ok(Errno::status(map.peek(machine.memory(value, map.definition().value_size, touch)?)))
}

fn source(machine: &Machine<'_>, map: &Map, value: u64) -> Result<Source<'static>, FaultKind> {
    let addr = machine.memory(value, map.definition().value_size, Touch::Read)?;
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
    let addr = machine.memory(key, size, Touch::Read)?;
    let copy = match size as usize {
        size @ ..=USUAL => &mut [0; USUAL][..size],
        size => &mut [0; MAX_KEY_SIZE as usize][..size],
    };
    machine.arena().read(addr, copy);
    Ok(work(copy))
}
