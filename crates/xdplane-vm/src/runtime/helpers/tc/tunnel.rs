//! Helpers for the key and the options that a tunnel device puts around a packet.

use std::net::IpAddr;

use xdplane_abi::{Errno, helper};
use xdplane_arena::{Addr, Arena};

use super::ensure;
use crate::isa::AccessKind;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::tunnel::{flag, key};
use crate::runtime::skb::{Owner, Tunnel};
use crate::runtime::{FaultKind, Machine, Unknown};

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::SKB_SET_TUNNEL_KEY, set_key),
    (&helper::SKB_GET_TUNNEL_KEY, get_key),
    (&helper::SKB_SET_TUNNEL_OPT, set_options),
    (&helper::SKB_GET_TUNNEL_OPT, get_options),
];

/// Asks `bpf_skb_get_tunnel_key` for the tunnel's flags.
const WITH_FLAGS: u8 = 1 << 4;
const MAX_OPTIONS: u32 = 255;

/// The pass `inline_skb_helpers` repeats the usual case, and must agree with it.
fn set_key(machine: &mut Machine<'_>, [context, from, size, flags, _]: Args) -> Outcome {
    let from = machine.memory(from, size as u32, AccessKind::Read)?;
    let (skb, mut bytes) = (machine.skb(context)?, [0; key::SIZE as usize]);
    if flags > flag::ALL.into() || !key::SIZES.contains(&(size as u32)) {
        return Ok(Errno::EINVAL.negated());
    }
    skb.arena.read(from, &mut bytes[..size as u32 as usize]);
    // Only IPv6 has a label.
    let end = if flags as u8 & flag::IPV6 == 0 { key::LOCAL } else { key::LABEL };
    let is_valid = bytes[key::FLAGS as usize..end as usize].iter().all(|&byte| byte == 0);
    let valid = ensure(is_valid, Errno::EINVAL);
    Ok(Errno::status(valid.map(|()| skb.fields.tunnel.set(&bytes, flags as u8))))
}

/// Clears the buffer, and gives it to `write` together with the packet's tunnel. An incoming packet
/// has one if it arrives on a tunnel device, which a capture does not show.
fn get(
    machine: &mut Machine<'_>,
    [context, to, size, ..]: Args,
    write: impl FnOnce(&Arena, Addr, Option<&Tunnel>) -> Result<u64, Errno>,
) -> Result<u64, FaultKind> {
    let to = machine.memory(to, size as u32, AccessKind::Write)?;
    let state = &machine.cpu.skb;
    let is_received = state.owner != Owner::TestRun && state.current.is_some_and(|it| !it.egress);
    if !machine.skb(context)?.fields.tunnel.is_set() && is_received {
        machine.depends_on(Unknown::TunnelKey);
    }
    let skb = machine.skb(context)?;
    skb.arena.zero(to, size as u32);
    Ok(write(skb.arena, to, skb.fields.tunnel.get().as_ref()).unwrap_or_else(Errno::negated))
}

fn get_key(machine: &mut Machine<'_>, args @ [_, _, size, flags, _]: Args) -> Outcome {
    get(machine, args, |arena, to, tunnel| {
        let is_valid = flags & !u64::from(flag::IPV6 | WITH_FLAGS) == 0;
        let (tunnel, size, flags) =
            (tunnel.filter(|_| is_valid).ok_or(Errno::EINVAL)?, size as u32, flags as u8);
        ensure(flags & flag::IPV6 == tunnel.flags & flag::IPV6, Errno::EPROTO)?;
        let fits = size > key::SHORTEST || tunnel.remote.is_ipv4();
        ensure(key::SIZES.contains(&size) && fits, Errno::EINVAL)?;
        let mut bytes = [0; key::SIZE as usize];
        let mut set =
            |at: u32, field: &[u8]| bytes[at as usize..][..field.len()].copy_from_slice(field);
        set(key::ID, &tunnel.id.to_le_bytes());
        set(key::TOS, &[tunnel.tos, tunnel.ttl]);
        set(key::LABEL, &tunnel.label.to_le_bytes());
        if flags & WITH_FLAGS != 0 {
            set(key::FLAGS, &tunnel_flags(tunnel).to_be_bytes());
        }
        // The key is read as if the packet had come in, so the two ends change places.
        for (at, address) in [(key::REMOTE, tunnel.local), (key::LOCAL, tunnel.remote)] {
            match address {
                IpAddr::V4(address) => set(at, &address.to_bits().to_le_bytes()),
                IpAddr::V6(address) => set(at, &address.octets()),
            }
        }
        arena.write(to, &bytes[..size as usize]);
        Ok(0)
    })
}

/// Linux's `TUNNEL_*` flags.
fn tunnel_flags(Tunnel { flags, options, .. }: &Tunnel) -> u16 {
    const UNCACHED: u16 = 0x2000;
    let bits = [
        (flags & flag::ZERO_CHECKSUM == 0, 0x1),
        (flags & flag::NO_KEY == 0, 0x4),
        (flags & flag::SEQUENCE != 0, 0x8),
        (flags & flag::DO_NOT_FRAGMENT != 0, 0x100),
        // One for each kind of tunnel that has options.
        (!options.is_empty(), 0xd800),
    ];
    bits.into_iter().filter(|&(is_set, _)| is_set).fold(UNCACHED, |all, (_, bit)| all | bit)
}

fn set_options(machine: &mut Machine<'_>, [context, from, size, ..]: Args) -> Outcome {
    let (from, size) = (machine.memory(from, size as u32, AccessKind::Read)?, size as u32);
    machine.change_skb(context, |skb| {
        ensure(skb.fields.tunnel.is_set() && size % 4 == 0, Errno::EINVAL)?;
        ensure(size <= MAX_OPTIONS, Errno::ENOMEM)?;
        let mut options = vec![0; size as usize];
        skb.arena.read(from, &mut options);
        skb.fields.tunnel.set_options(options);
        Ok(())
    })
}

fn get_options(machine: &mut Machine<'_>, args @ [_, _, size, ..]: Args) -> Outcome {
    get(machine, args, |arena, to, tunnel| {
        let options =
            tunnel.map(|it| &it.options).filter(|it| !it.is_empty()).ok_or(Errno::ENOENT)?;
        ensure(options.len() <= size as u32 as usize, Errno::ENOMEM)?;
        arena.write(to, options);
        Ok(options.len() as u64)
    })
}
