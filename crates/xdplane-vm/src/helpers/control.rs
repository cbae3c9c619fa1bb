//! The parts of tail calls and callbacks that `isa::macros` cannot write as instructions.

use xdplane_abi::map_type::{MAX_KEY_SIZE, Operation};

use super::Arg::{Context, FixedOut, KeyOut, Map, Number};
use super::{Args, Helper, Outcome, PacketEffect, Returns, errno};
use crate::isa::Touch;
use crate::limits::MAX_TAIL_CALLS;
use crate::machine::{FaultKind, Machine, pointer};
use crate::watch::Watcher;

/// Runs the program and returns its verdict, or an error if the call is not made. Any program may
/// be put into the array later, so the analysis knows nothing of what happens to the packet.
///
/// Only the interpreter runs this. The JIT's tail calls are `jit::tail_call`.
pub(crate) static TAIL_CALL: Helper =
    Helper::new(12, &[Context, Map, Number], tail_call).affecting(PacketEffect::Resizes);

fn tail_call(machine: &mut Machine<'_>, [context, map, index, ..]: Args) -> Outcome {
    machine.context(context)?;
    let id = machine.map(map, Operation::TailCall)?.reference(&(index as u32).to_le_bytes());
    let Machine { environment, cpu, frame, depth, .. } = machine;
    let target = id.and_then(|id| environment.program(id));
    let Some(target) = target.filter(|_| cpu.tail_calls < MAX_TAIL_CALLS) else {
        return Ok(errno::NO_ENTRY);
    };
    let (faults, frames) = (cpu.faults.len(), *depth as u32 + 1);
    cpu.tail_calls += 1;
    cpu.frames_beneath += frames;
    match std::slice::from_mut(*frame) {
        frame if cpu.watch.is_some() => target.interpret(environment, cpu, frame, Watcher::default),
        frame => target.interpret(environment, cpu, frame, || ()),
    }
    cpu.frames_beneath -= frames;
    if cpu.faults.len() > faults { Err(FaultKind::RECORDED) } else { Ok(frame.verdict.into()) }
}

/// Advances a cursor over a map. Writes the entry's key and returns its value, or null at the end.
pub(crate) static NEXT_ENTRY: Helper =
    Helper::new(164, &[Map, KeyOut, FixedOut(4)], next_entry).returning(Returns::Value);

fn next_entry(machine: &mut Machine<'_>, [map, key, cursor, ..]: Args) -> Outcome {
    let (map, arena) = (machine.map(map, Operation::ForEach)?, machine.arena());
    let size = map.definition().key_size;
    if size > MAX_KEY_SIZE - 4 {
        return Err(FaultKind::argument("a map whose keys leave no room on the stack"));
    }
    let (key, cursor) =
        (machine.memory(key, size, Touch::Write)?, machine.memory(cursor, 4, Touch::Write)?);
    let (position, worker) = (arena.load(cursor, 4) as u32, machine.cpu.index());
    arena.store(cursor, 4, u64::from(position) + 1);
    let value = if map.definition().kind.is_array() {
        arena.store(key, 4, position.into());
        map.lookup(&position.to_le_bytes(), worker)
    } else {
        // An update moves an entry, so a walk over the map itself could meet it again.
        let keys = machine.cpu.walks.entry(cursor).or_default();
        if position == 0 {
            *keys = map.keys().collect::<Vec<_>>().into_iter();
        }
        keys.find_map(|next| map.lookup(&next, worker).inspect(|_| arena.write(key, &next)))
    };
    Ok(value.map_or(0, pointer::to_start_of))
}

pub(crate) static BAD_CALLBACK: Helper = Helper::new(181, &[], |_, _| {
    Err(FaultKind::argument("a callback that is not one of the program's functions"))
});
