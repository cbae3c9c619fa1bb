//! The parts of callbacks that `isa::macros` cannot write as instructions.

use xdplane_abi::helper;
use xdplane_abi::map_type::{MAX_KEY_SIZE, Operation};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions =
    &[(&helper::NEXT_ENTRY, next_entry), (&helper::BAD_CALLBACK, bad_callback)];

/// Advances a cursor over a map. Writes the entry's key and returns its value, or null at the end.
fn next_entry(machine: &mut Machine<'_>, [map, key, cursor, ..]: Args) -> Outcome {
    let (map, arena) = (machine.map(map, Operation::ForEach)?, machine.arena());
    let size = map.definition().key_size;
    if size > MAX_KEY_SIZE - 4 {
        return Err(FaultKind::argument("a map whose keys leave no room on the stack"));
    }
    let (key, cursor) = (
        machine.memory(key, size, AccessKind::Write)?,
        machine.memory(cursor, 4, AccessKind::Write)?,
    );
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

fn bad_callback(_: &mut Machine<'_>, _: Args) -> Outcome {
    Err(FaultKind::argument("a callback that is not one of the program's functions"))
}
