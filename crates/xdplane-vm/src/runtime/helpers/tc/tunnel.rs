//! Helpers for the key and the options that a tunnel device puts around a packet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use xdplane_abi::{Errno, helper};
use xdplane_arena::{Addr, Arena};

use super::ensure;
use crate::isa::AccessKind;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::{Owner, Tunnel};
use crate::runtime::{FaultKind, Machine, Unknown};

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::SKB_SET_TUNNEL_KEY, set_key),
    (&helper::SKB_GET_TUNNEL_KEY, get_key),
    (&helper::SKB_SET_TUNNEL_OPT, set_options),
    (&helper::SKB_GET_TUNNEL_OPT, get_options),
];

mod flag {
    pub(super) const IPV6: u8 = 1;
    pub(super) const ZERO_CHECKSUM: u8 = 1 << 1;
    pub(super) const DO_NOT_FRAGMENT: u8 = 1 << 2;
    pub(super) const SEQUENCE: u8 = 1 << 3;
    pub(super) const NO_KEY: u8 = 1 << 4;
    pub(super) const ALL: u8 = (1 << 5) - 1;
    /// Asks `bpf_skb_get_tunnel_key` for the tunnel's flags.
    pub(super) const WITH_FLAGS: u8 = 1 << 4;
}

/// `struct bpf_tunnel_key`.
mod key {
    pub(super) const ID: u32 = 0;
    pub(super) const REMOTE: u32 = 4;
    pub(super) const TOS: u32 = 20;
    pub(super) const TTL: u32 = 21;
    pub(super) const FLAGS: u32 = 22;
    pub(super) const LABEL: u32 = 24;
    pub(super) const LOCAL: u32 = 28;
    pub(super) const SIZE: u32 = 44;
    /// The structure has grown, and each size that it has had is still valid.
    pub(super) const SIZES: [u32; 5] = [SIZE, LOCAL, LABEL, FLAGS, SHORTEST];
    pub(super) const SHORTEST: u32 = 8;
}

const MAX_OPTIONS: u32 = 255;

fn set_key(machine: &mut Machine<'_>, [context, from, size, flags, _]: Args) -> Outcome {
    let from = machine.memory(from, size as u32, AccessKind::Read)?;
    let skb = machine.skb(context)?;
    let tunnel = GivenKey { arena: skb.arena, start: from, size: size as u32 }.tunnel(flags);
    Ok(Errno::status(tunnel.map(|tunnel| skb.fields.tunnel = Some(tunnel))))
}

/// A program's `struct bpf_tunnel_key`. The fields that it is too short for are zero.
#[derive(Clone, Copy)]
struct GivenKey<'a> {
    arena: &'a Arena,
    start: Addr,
    size: u32,
}

impl GivenKey<'_> {
    #[inline(always)]
    fn field(self, at: u32, len: u32) -> u32 {
        if at + len <= self.size { self.arena.load(self.start + at, len) as u32 } else { 0 }
    }

    #[inline(always)]
    fn ipv6(self, at: u32) -> IpAddr {
        let words = [0, 4, 8, 12].map(|offset| self.field(at + offset, 4).swap_bytes());
        IpAddr::V6(Ipv6Addr::from_bits(
            words.into_iter().fold(0, |all, word| all << 32 | u128::from(word)),
        ))
    }

    #[inline(always)]
    fn tunnel(self, flags: u64) -> Result<Tunnel, Errno> {
        ensure(flags <= flag::ALL.into() && key::SIZES.contains(&self.size), Errno::EINVAL)?;
        let (flags, label) = (flags as u8, self.field(key::LABEL, 4));
        let is_ipv6 = flags & flag::IPV6 != 0;
        ensure(self.field(key::FLAGS, 2) == 0 && (label == 0 || is_ipv6), Errno::EINVAL)?;
        let ipv4 = |bits| IpAddr::V4(Ipv4Addr::from_bits(bits));
        let (remote, local) = match is_ipv6 {
            true => (self.ipv6(key::REMOTE), self.ipv6(key::LOCAL)),
            false => (ipv4(self.field(key::REMOTE, 4)), ipv4(self.field(key::LOCAL, 4))),
        };
        Ok(Tunnel {
            id: self.field(key::ID, 4),
            remote,
            local,
            tos: self.field(key::TOS, 1) as u8,
            ttl: self.field(key::TTL, 1) as u8,
            label: label & 0xf_ffff,
            flags,
            options: Vec::new(),
        })
    }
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
    if machine.skb(context)?.fields.tunnel.is_none() && is_received {
        machine.depends_on(Unknown::TunnelKey);
    }
    let skb = machine.skb(context)?;
    skb.arena.zero(to, size as u32);
    Ok(write(skb.arena, to, skb.fields.tunnel.as_ref()).unwrap_or_else(Errno::negated))
}

fn get_key(machine: &mut Machine<'_>, args @ [_, _, size, flags, _]: Args) -> Outcome {
    get(machine, args, |arena, to, tunnel| {
        let is_valid = flags & !u64::from(flag::IPV6 | flag::WITH_FLAGS) == 0;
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
        if flags & flag::WITH_FLAGS != 0 {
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
        let tunnel = skb.fields.tunnel.as_mut().filter(|_| size % 4 == 0).ok_or(Errno::EINVAL)?;
        ensure(size <= MAX_OPTIONS, Errno::ENOMEM)?;
        tunnel.options.resize(size as usize, 0);
        skb.arena.read(from, &mut tunnel.options);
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
