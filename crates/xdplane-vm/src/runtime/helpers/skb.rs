//! The helpers of programs that see a socket buffer: on the packet, its socket and its cgroup.

use xdplane_abi::map_type::Operation;
use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_abi::program_type::{Buffer, COMMON_SOCKET, FULL_SOCKET};
use xdplane_abi::{Errno, helper};
use xdplane_maps::local_storage;

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::Frame;
use crate::runtime::skb::headers::{IPV6, big_endian, ip_header_len};
use crate::runtime::skb::{Current, Owner, Vlan};
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::SKB_LOAD_BYTES, load_bytes),
    (&helper::SKB_LOAD_BYTES_RELATIVE, load_bytes_relative),
    (&helper::SKB_ECN_SET_CE, set_congestion_experienced),
    (&helper::SKB_CGROUP_ID, |machine, [skb, ..]| machine.context(skb).map(|_| own(machine))),
    (&helper::SK_CGROUP_ID, |machine, [sk, ..]| socket(sk).map(|()| own(machine))),
    (&helper::GET_CURRENT_CGROUP_ID, |machine, _| Ok(own(machine))),
    (&helper::SKB_ANCESTOR_CGROUP_ID, |machine, [skb, level, ..]| {
        machine.context(skb).map(|_| ancestor(machine, level))
    }),
    (&helper::SK_ANCESTOR_CGROUP_ID, |machine, [sk, level, ..]| {
        socket(sk).map(|()| ancestor(machine, level))
    }),
    (&helper::GET_CURRENT_ANCESTOR_CGROUP_ID, |machine, [level, ..]| Ok(ancestor(machine, level))),
    (&helper::GET_LOCAL_STORAGE, cgroup_storage),
    (&helper::SK_STORAGE_GET, socket_storage),
    (&helper::SK_STORAGE_DELETE, delete_socket_storage),
    (&helper::GET_SOCKET_COOKIE, |machine, [skb, ..]| {
        machine.context(skb).map(|_| cookie(machine))
    }),
    (&helper::SK_FULLSOCK, full_socket),
];

fn current(machine: &Machine<'_>) -> Result<Current, FaultKind> {
    machine.cpu.skb.current.ok_or(FaultKind::NOT_THE_CONTEXT)
}

fn load_bytes(machine: &mut Machine<'_>, [context, offset, buffer, len, _]: Args) -> Outcome {
    let (frame, offset, len) = (machine.context(context)?, offset as u32, len as u32);
    let buffer = machine.memory(buffer, len, AccessKind::Write)?;
    if u64::from(offset) + u64::from(len) > frame.size().into() {
        machine.arena().zero(buffer, len);
        return Ok(Errno::EFAULT.negated());
    }
    machine.access_packet(frame.data + offset, len);
    machine.arena().copy(frame.data + offset, buffer, len);
    Ok(0)
}

/// Counts from the Ethernet header or the IP header, and does not reach fragments.
fn load_bytes_relative(
    machine: &mut Machine<'_>,
    [context, offset, buffer, len, header]: Args,
) -> Outcome {
    const ADDRESSES: u32 = 12;
    let (Frame { data, end, head, .. }, arena) = (machine.context(context)?, machine.arena());
    let (offset, len) = (offset as u32, len as u32);
    let buffer = machine.memory(buffer, len, AccessKind::Write)?;
    let (network, is_narrowed) =
        (network_header(machine)?.0, machine.program_type.buffer == Buffer::IpSkb);
    let link = (current(machine)?.has_link && header as u32 == 0 && is_narrowed).then_some(head);
    let start = match header as u32 {
        0 if is_narrowed => link.map(|_| data - ADDRESSES - 2),
        0 => Some(data),
        1 => Some(network),
        _ => None,
    };
    let fits = |&start: &u32| u64::from(start) + u64::from(offset) + u64::from(len) <= end.into();
    let Some(start) = start.filter(fits) else {
        arena.zero(buffer, len);
        return Ok(Errno::EFAULT.negated());
    };
    machine.access_packet(start + offset, len);
    arena.copy(start + offset, buffer, len);
    // VLAN tags may lie between the addresses and the type.
    if let Some(link) = link.filter(|_| offset < ADDRESSES) {
        arena.copy(link + offset, buffer, len.min(ADDRESSES - offset));
    }
    Ok(0)
}

/// Where the network header is, and its EtherType.
fn network_header(machine: &mut Machine<'_>) -> Result<(u32, u16), FaultKind> {
    let data = machine.frame.data;
    if machine.program_type.buffer == Buffer::IpSkb {
        return current(machine).map(|_| (data, big_endian(machine.arena(), data - 2)));
    }
    machine.skb(pointer::CONTEXT).map(|skb| (data + skb.fields.network, skb.fields.protocol))
}

/// Says whether the packet now has the mark, which only one that is capable of ECN can take.
fn set_congestion_experienced(machine: &mut Machine<'_>, [context, ..]: Args) -> Outcome {
    const MARKED: u64 = 3;
    const MOST_TAGS: usize = 8;
    let (end, arena) = (machine.context(context)?.end, machine.arena());
    let (data, mut protocol) = network_header(machine)?;
    // Linux looks past any further tags for the protocol, but not for the header.
    for tag in (data - Vlan::BYTES..end - 3).step_by(4).take(MOST_TAGS) {
        if Vlan::PROTOCOLS.contains(&protocol) {
            machine.access_packet(tag, Vlan::BYTES);
            protocol = big_endian(arena, tag + 2);
        }
    }
    if ip_header_len(protocol).is_none_or(|len| data + len > end) {
        return Ok(0);
    }
    let is_ipv6 = protocol == IPV6;
    machine.access_packet(data, if is_ipv6 { 2 } else { 12 });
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
    machine.cpu.skb.cgroup
}

fn ancestor(machine: &Machine<'_>, level: u64) -> u64 {
    let ancestor = machine.cpu.skb.ancestry.get(level as u32 as usize);
    ancestor.copied().filter(|_| own(machine) != 0).unwrap_or_default()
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
    match machine.cpu.skb.owner {
        _ if machine.arena().load(machine.cpu.image() + sk_buff::SK, 8) == 0 => 0,
        Owner::Socket(cookie) => cookie,
        Owner::TestRun => 1,
        Owner::Flow => {
            let words = (sk_buff::SIZE..sk_buff::SIZE + sock::STATE).step_by(8);
            let words = words.map(|at| machine.arena().load(machine.cpu.image() + at, 8));
            let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            words.fold(0, |hash, word| mix(hash, word).rotate_left(29)).max(1)
        }
    }
}

fn cgroup_storage(machine: &mut Machine<'_>, [map, flags, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::CgroupStorage)?;
    if flags != 0 {
        return Err(FaultKind::argument("flags other than 0"));
    }
    let (group, egress) = (machine.cpu.skb.attached_to, current(machine)?.egress);
    let value = local_storage::of_cgroup(map, group, egress, machine.cpu.index());
    value.map(pointer::to_start_of).ok_or(FaultKind::argument("a map with no room for this group"))
}

/// Each test run has a new socket.
fn socket_key(machine: &Machine<'_>) -> [u8; 8] {
    match machine.cpu.skb.current.filter(|_| machine.cpu.skb.owner == Owner::TestRun) {
        Some(Current { serial, .. }) => serial.wrapping_add(machine.cpu.packet.into()),
        None => cookie(machine),
    }
    .to_le_bytes()
}

fn socket_storage(machine: &mut Machine<'_>, [map, sk, first, flags, _]: Args) -> Outcome {
    const CREATE: u64 = 1;
    let map = machine.map(map, Operation::SocketStorage)?;
    let first =
        (first != 0).then(|| machine.memory(first, map.definition().value_size, AccessKind::Read));
    let first = first.transpose()?;
    if sk == 0 || flags > CREATE {
        return Ok(0);
    }
    socket(sk)?;
    let (key, worker) = (socket_key(machine), machine.cpu.index());
    let value = match flags {
        CREATE => local_storage::find_or_add(map, &key, first, worker),
        _ => map.lookup(&key, worker),
    };
    Ok(value.map_or(0, pointer::to_start_of))
}

fn delete_socket_storage(machine: &mut Machine<'_>, [map, sk, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::SocketStorage)?;
    if sk == 0 {
        return Ok(Errno::EINVAL.negated());
    }
    socket(sk)?;
    Ok(map
        .delete_as(machine.cpu.index(), &socket_key(machine))
        .map_or(Errno::ENOENT.negated(), |()| 0))
}
