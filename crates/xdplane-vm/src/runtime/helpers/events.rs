//! Ring buffers and perf events.

use xdplane_abi::helper::DynptrKind;
use xdplane_abi::map_type::Operation;
use xdplane_abi::{Errno, helper};

use super::{Args, Functions, Outcome, dynptrs};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::{Backlog, Channel, FaultKind, Machine, dynptr};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::PERF_EVENT_OUTPUT, perf_output),
    (&helper::RINGBUF_OUTPUT, ring_output),
    (&helper::RINGBUF_RESERVE, reserve),
    (&helper::RINGBUF_SUBMIT, |machine, [record, ..]| release(machine, record, true)),
    (&helper::RINGBUF_DISCARD, |machine, [record, ..]| release(machine, record, false)),
    (&helper::RINGBUF_RESERVE_DYNPTR, reserve_dynptr),
    (&helper::RINGBUF_SUBMIT_DYNPTR, |machine, [at, ..]| release_dynptr(machine, at, true)),
    (&helper::RINGBUF_DISCARD_DYNPTR, |machine, [at, ..]| release_dynptr(machine, at, false)),
    (&helper::RINGBUF_QUERY, query),
];

/// The flags that ask for a wake-up, or for none.
pub(crate) const WAKE_UP: u64 = 3;
/// In place of a CPU's number: the one that the program runs on.
pub(crate) const CURRENT_CPU: u32 = u32::MAX;
/// The most bytes of the packet that a perf record can carry.
pub(crate) const MAX_SAMPLE: u32 = (1 << 20) - 1;

/// The flags hold a CPU in their low half, and above it how many bytes of the packet to append.
fn perf_output(machine: &mut Machine<'_>, [context, map, flags, data, len]: Args) -> Outcome {
    let (frame, arena, len) = (machine.context(context)?, machine.arena(), len as u32);
    let entries = machine.map(map, Operation::PerfOutput)?.definition().max_entries;
    let data = machine.memory(data, len, AccessKind::Read)?;
    let (own, packet_len) = (machine.cpu.index(), (flags >> 32) as u32);
    // A record ends where the capture's bytes do.
    let saved = packet_len.min(machine.cpu.truncated.saved_from(frame.data));
    let cpu = if flags as u32 == CURRENT_CPU { own } else { flags as u32 };
    let (packet, channel) = (machine.cpu.packet, Channel::Perf(map as u32));
    Ok(if packet_len > MAX_SAMPLE {
        Errno::EINVAL.negated()
    } else if packet_len > frame.size() {
        Errno::EFAULT.negated()
    } else if cpu >= entries {
        Errno::E2BIG.negated()
    } else if machine.cpu.events.backlogs.contains(&(map as u32, Backlog::NoReader)) {
        Errno::ENOENT.negated()
    } else if cpu != own {
        Errno::EOPNOTSUPP.negated()
    } else if let Some(record) = machine.cpu.events.push(packet, channel, len + saved) {
        let (head, tail) = record.split_at_mut(len as usize);
        arena.read(data, head);
        arena.read(frame.data, tail);
        machine.access_packet(frame.data, packet_len);
        0
    } else {
        Errno::ENOSPC.negated()
    })
}

fn capacity(machine: &Machine<'_>, map: u64) -> Result<u32, FaultKind> {
    Ok(machine.map(map, Operation::Ring)?.definition().max_entries)
}

/// Gives back a result that a larger ring would have changed.
fn by_size(machine: &Machine<'_>, map: u64, result: u64) -> Outcome {
    machine.map(map, Operation::Ring)?.demand_room();
    Ok(result)
}

fn ring_output(machine: &mut Machine<'_>, [map, data, len, flags, _]: Args) -> Outcome {
    let (capacity, arena) = (capacity(machine, map)?, machine.arena());
    let data = machine.memory(data, len as u32, AccessKind::Read)?;
    if flags & !WAKE_UP != 0 {
        return Ok(Errno::EINVAL.negated());
    }
    let record =
        machine.cpu.events.push_to_ring(machine.cpu.packet, (map as u32, capacity), len as u32);
    match record.map(|record| arena.read(data, record)) {
        Some(()) => Ok(0),
        None => by_size(machine, map, Errno::EAGAIN.negated()),
    }
}

fn reserve(machine: &mut Machine<'_>, [map, size, flags, ..]: Args) -> Outcome {
    let (capacity, arena) = (capacity(machine, map)?, &machine.resources.arena);
    let size = u32::try_from(size).ok().filter(|_| flags == 0);
    let record = size.and_then(|size| {
        machine.cpu.events.reserve(
            arena,
            (machine.cpu.packet, machine.origin),
            (map as u32, capacity),
            size,
        )
    });
    record.map_or_else(|| by_size(machine, map, 0), |record| Ok(pointer::to_start_of(record)))
}

fn release(machine: &mut Machine<'_>, record: u64, send: bool) -> Outcome {
    let arena = machine.arena();
    match machine.cpu.events.release(arena, machine.cpu.packet, record as u32, send) {
        Some(()) => Ok(0),
        None => Err(FaultKind::argument(
            "something that is not an open record from bpf_ringbuf_reserve",
        )),
    }
}

fn reserve_dynptr(machine: &mut Machine<'_>, [map, size, flags, at, _]: Args) -> Outcome {
    let (_, at, size) = (capacity(machine, map)?, machine.room_for_dynptr(at)?, size as u32);
    let bytes = match flags {
        1.. => Err(Errno::EINVAL),
        0 if u64::from(size) > dynptr::MAX_SIZE => Err(Errno::E2BIG),
        0 => match reserve(machine, [map, size.into(), 0, 0, 0])? {
            0 => Err(Errno::EINVAL),
            record => Ok((record, size)),
        },
    };
    Ok(dynptrs::make(machine, at, DynptrKind::Record, bytes))
}

/// Afterwards there is no dynptr at all, even if it was null.
fn release_dynptr(machine: &mut Machine<'_>, at: u64, send: bool) -> Outcome {
    let found = machine.dynptr(at)?;
    if found.kind != DynptrKind::Record {
        return Err(FaultKind::argument("a dynptr that is not from bpf_ringbuf_reserve_dynptr"));
    }
    machine.arena().zero(at as u32, pointer::dynptr::BYTES);
    if found.is_null() { Ok(0) } else { release(machine, pointer::tag(found.start).into(), send) }
}

fn query(machine: &mut Machine<'_>, [map, what, ..]: Args) -> Outcome {
    let capacity = capacity(machine, map)?;
    let mut ring = machine.cpu.events.positions(machine.cpu.packet, map as u32);
    let unread = machine.cpu.events.unread(map as u32);
    ring.produced += unread.saturating_sub(ring.consumed);
    ring.consumed = ring.consumed.saturating_sub(unread);
    let answers = [ring.produced - ring.consumed, capacity.into(), ring.consumed, ring.produced];
    const RING_SIZE: u64 = 1;
    let answer = answers.get(what as usize).copied().unwrap_or(0);
    if what == RING_SIZE { by_size(machine, map, answer) } else { Ok(answer) }
}
