//! The helpers that only `cgroup_skb` programs have: on the packet, its socket and its group.

use xdplane_abi::map_type::Operation;
use xdplane_maps::storage;

use super::Arg::{BytesOut, Context, Map, Number, Value};
use super::PacketBytes::Range;
use super::PacketEffect::Writes;
use super::sockets::not_found;
use super::{Args, Helper, Name, Outcome, Returns, errno};
use crate::Frame;
use crate::filter::fields::{COMMON_SOCKET, FULL_SOCKET, sock};
use crate::filter::{Current, Owner};
use crate::isa::Touch;
use crate::machine::{FaultKind, Machine, pointer};

pub(super) const HELPERS: &[Helper] = &[
    Helper::new(26, &[Context, Number, BytesOut, Number], load_bytes).touching(Range),
    Helper::new(68, &[Context, Number, BytesOut, Number, Number], load_bytes_relative)
        .touching(Range),
    Helper::new(97, &[Context], set_congestion_experienced).affecting(Writes),
    // The group's id, by the packet, by the socket and by the task; then its ancestors' likewise.
    Helper::new(79, &[Context], |machine, [skb, ..]| machine.context(skb).map(|_| own(machine))),
    Helper::new(128, &[Number], |machine, [sk, ..]| socket(sk).map(|()| own(machine))),
    Helper::new(80, &[], |machine, _| Ok(own(machine))),
    Helper::new(83, &[Context, Number], |machine, [skb, level, ..]| {
        machine.context(skb).map(|_| ancestor(machine, level))
    }),
    Helper::new(129, &[Number, Number], |machine, [sk, level, ..]| {
        socket(sk).map(|()| ancestor(machine, level))
    }),
    Helper::new(123, &[Number], |machine, [level, ..]| Ok(ancestor(machine, level))),
    Helper::new(81, &[Map, Number], group_storage).returning(Returns::Value),
    Helper::new(107, &[Map, Number, Value, Number], socket_storage).returning(Returns::Value),
    Helper::new(108, &[Map, Number], delete_socket_storage),
    Helper::new(46, &[Context], |machine, [skb, ..]| machine.context(skb).map(|_| cookie(machine))),
    Helper::new(95, &[Number], full_socket).returning(Returns::Socket),
    // The socket's network namespace.
    Helper::constant::<1>(Name::Numbered(122)),
    // Its class id and user, its protocol's own state and its listener, which no packet can tell of.
    not_found(17),
    not_found(47),
    not_found(96),
    not_found(98),
    not_found(136),
    not_found(137),
    not_found(138),
    not_found(139),
    not_found(140),
];

fn current(machine: &Machine<'_>) -> Result<Current, FaultKind> {
    machine.cpu.filter.current.ok_or(FaultKind::argument("something that is not the context"))
}

fn load_bytes(machine: &mut Machine<'_>, [context, offset, buffer, len, _]: Args) -> Outcome {
    let (frame, offset, len) = (machine.context(context)?, offset as u32, len as u32);
    let buffer = machine.memory(buffer, len, Touch::Write)?;
    if u64::from(offset) + u64::from(len) > frame.size().into() {
        machine.arena().zero(buffer, len);
        return Ok(errno::FAULT);
    }
    machine.touch_packet(frame.data + offset, len);
    machine.arena().copy(frame.data + offset, buffer, len);
    Ok(0)
}

/// Counts from the Ethernet header or the IP header, and does not reach fragments.
fn load_bytes_relative(
    machine: &mut Machine<'_>,
    [context, offset, buffer, len, header]: Args,
) -> Outcome {
    const ADDRESSES: u32 = 12;
    let (Frame { data, end, .. }, arena) = (machine.context(context)?, machine.arena());
    let (offset, len) = (offset as u32, len as u32);
    let buffer = machine.memory(buffer, len, Touch::Write)?;
    let link = current(machine)?.link.filter(|_| header as u32 == 0);
    let start = link.map(|_| data - ADDRESSES - 2).or((header as u32 == 1).then_some(data));
    let fits = |start: &u32| u64::from(offset) + u64::from(len) <= (end - start).into();
    let Some(start) = start.filter(fits) else {
        arena.zero(buffer, len);
        return Ok(errno::FAULT);
    };
    machine.touch_packet(start + offset, len);
    arena.copy(start + offset, buffer, len);
    // VLAN tags may lie between the addresses and the type.
    if let Some(link) = link.filter(|_| offset < ADDRESSES) {
        arena.copy(link + offset, buffer, len.min(ADDRESSES - offset));
    }
    Ok(0)
}

/// Says whether the packet now has the mark, which only one that is capable of ECN can take.
fn set_congestion_experienced(machine: &mut Machine<'_>, [context, ..]: Args) -> Outcome {
    const MARKED: u64 = 3;
    let (data, arena) = (machine.context(context)?.data, machine.arena());
    let is_ipv6 = current(machine)?.is_ipv6;
    let (byte, shift) = (arena.load(data + 1, 1), if is_ipv6 { 4 } else { 0 });
    let before = byte >> shift & MARKED;
    if before == 0 || before == MARKED {
        return Ok((before == MARKED).into());
    }
    arena.store(data + 1, 1, byte | MARKED << shift);
    if !is_ipv6 {
        let checksum = (arena.load(data + 10, 2) as u16).swap_bytes();
        let (sum, carry) = checksum.overflowing_add(!((MARKED - before) as u16));
        arena.store(data + 10, 2, (sum + u16::from(carry)).swap_bytes().into());
    }
    Ok(1)
}

fn own(machine: &Machine<'_>) -> u64 {
    machine.cpu.filter.ancestry.last().copied().unwrap_or_default()
}

fn ancestor(machine: &Machine<'_>, level: u64) -> u64 {
    machine.cpu.filter.ancestry.get(level as u32 as usize).copied().unwrap_or_default()
}

fn socket(pointer: u64) -> Result<(), FaultKind> {
    match u32::try_from(pointer.wrapping_sub(pointer::CONTEXT)) {
        Ok(COMMON_SOCKET | FULL_SOCKET) => Ok(()),
        _ => Err(FaultKind::argument("something that is not a socket; check it for NULL first")),
    }
}

fn full_socket(_: &mut Machine<'_>, [sk, ..]: Args) -> Outcome {
    socket(sk).map(|()| pointer::CONTEXT + u64::from(FULL_SOCKET))
}

/// A flow's cookie is a hash of its socket, and so the same in both directions and on every run.
fn cookie(machine: &Machine<'_>) -> u64 {
    match machine.cpu.filter.owner {
        Owner::Socket(cookie) => cookie,
        Owner::TestRun => 1,
        Owner::Flow => {
            let words = (sock::START..sock::STATE).step_by(8);
            let words = words.map(|at| machine.arena().load(machine.cpu.filter_image() + at, 8));
            let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            words.fold(0, |hash, word| mix(hash, word).rotate_left(29)).max(1)
        }
    }
}

fn group_storage(machine: &mut Machine<'_>, [map, flags, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::GroupStorage)?;
    if flags != 0 {
        return Err(FaultKind::argument("flags other than 0"));
    }
    let (group, egress) = (machine.cpu.filter.attached_to, current(machine)?.egress);
    let value = storage::of_group(map, group, egress, machine.cpu.index());
    value.map(pointer::to_start_of).ok_or(FaultKind::argument("a map with no room for this group"))
}

/// Each test run has a new socket.
fn socket_key(machine: &Machine<'_>) -> [u8; 8] {
    let scope = &machine.cpu.filter;
    if scope.owner == Owner::TestRun { scope.serial } else { cookie(machine) }.to_le_bytes()
}

fn socket_storage(machine: &mut Machine<'_>, [map, sk, first, flags, _]: Args) -> Outcome {
    const CREATE: u64 = 1;
    let map = machine.map(map, Operation::SocketStorage)?;
    let first =
        (first != 0).then(|| machine.memory(first, map.definition().value_size, Touch::Read));
    let first = first.transpose()?;
    if sk == 0 || flags > CREATE {
        return Ok(0);
    }
    socket(sk)?;
    let (key, worker) = (socket_key(machine), machine.cpu.index());
    let value = match flags {
        CREATE => storage::find_or_add(map, &key, first, worker),
        _ => map.lookup(&key, worker),
    };
    Ok(value.map_or(0, pointer::to_start_of))
}

fn delete_socket_storage(machine: &mut Machine<'_>, [map, sk, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::SocketStorage)?;
    if sk == 0 {
        return Ok(errno::INVALID);
    }
    socket(sk)?;
    Ok(map.delete(&socket_key(machine)).map_or(errno::NO_ENTRY, |()| 0))
}
