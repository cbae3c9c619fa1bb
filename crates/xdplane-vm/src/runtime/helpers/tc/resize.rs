//! Helpers that add bytes to a socket buffer, or remove some. The pass `inline_skb_helpers` repeats
//! the usual case of `bpf_skb_adjust_room`, and must agree with it.

use xdplane_abi::{Errno, helper};

use super::ensure;
use crate::runtime::Machine;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::headers::{ETHERNET, IPV4, IPV6, ip_header_len};
use crate::runtime::skb::{Hash, Skb, Vlan};

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::SKB_CHANGE_HEAD, change_head),
    (&helper::SKB_CHANGE_TAIL, change_tail),
    (&helper::SKB_CHANGE_PROTO, change_protocol),
    (&helper::SKB_ADJUST_ROOM, adjust_room),
    (&helper::SKB_VLAN_PUSH, push_vlan),
    (&helper::SKB_VLAN_POP, pop_vlan),
];

/// Linux lets no helper make a packet longer, unless it is to be cut into segments.
pub(crate) const MAX_LEN: u32 = 16_064;
/// The most bytes that `bpf_skb_adjust_room` adds or removes.
pub(crate) const MAX_CHANGE: u32 = 0xfff;

/// Its modes.
pub(crate) const AFTER_NETWORK: u32 = 0;
pub(crate) const AFTER_LINK: u32 = 1;

/// The flags of `bpf_skb_adjust_room`. The highest byte is the length of an inner link header.
pub(crate) mod flag {
    pub(crate) const FIXED_GSO: u64 = 1;
    pub(crate) const ENCAP_IPV4: u64 = 1 << 1;
    pub(crate) const ENCAP_IPV6: u64 = 1 << 2;
    pub(crate) const ENCAP_GRE: u64 = 1 << 3;
    pub(crate) const ENCAP_UDP: u64 = 1 << 4;
    pub(crate) const KEEP_CHECKSUM: u64 = 1 << 5;
    pub(crate) const ENCAP_ETHERNET: u64 = 1 << 6;
    pub(crate) const DECAP_IPV4: u64 = 1 << 7;
    pub(crate) const DECAP_IPV6: u64 = 1 << 8;
    pub(crate) const FOR_SHRINKING: u64 = FIXED_GSO | KEEP_CHECKSUM | DECAP_IPV4 | DECAP_IPV6;
    pub(crate) const ALL: u64 = 0xff << 56 | ((1 << 9) - 1);
}

impl Machine<'_> {
    /// Notes that a helper may move the link header and `more` bytes after it.
    fn access_headers(&mut self, context: u64, more: u32) -> Result<(), crate::runtime::FaultKind> {
        let skb = self.skb(context)?;
        let (data, len) = (skb.frame.data, skb.fields.network + more);
        self.access_packet(data, len);
        Ok(())
    }
}

fn may_grow(skb: &Skb<'_>, by: u32) -> bool {
    skb.frame.size().checked_add(by).is_some_and(|len| len <= MAX_LEN || skb.fields.is_gso)
}

fn change_head(machine: &mut Machine<'_>, [context, len, flags, ..]: Args) -> Outcome {
    machine.change_skb(context, |skb| {
        ensure(flags == 0 && may_grow(skb, len as u32), Errno::EINVAL)?;
        skb.insert(0, len as u32)?;
        skb.fields.network += len as u32;
        Ok(())
    })
}

fn change_tail(machine: &mut Machine<'_>, [context, len, flags, ..]: Args) -> Outcome {
    machine.change_skb(context, |skb| {
        let least = skb.fields.network.max(skb.fields.transport);
        ensure(flags == 0 && (least..=MAX_LEN).contains(&(len as u32)), Errno::EINVAL)?;
        ensure(!skb.fields.is_encapsulated, Errno::ENOTSUPP)?;
        skb.set_len(len as u32)?;
        skb.fields.is_gso = false;
        Ok(())
    })
}

fn change_protocol(machine: &mut Machine<'_>, [context, protocol, flags, ..]: Args) -> Outcome {
    const DIFFERENCE: u32 = 20;
    machine.access_headers(context, 0)?;
    machine.change_skb(context, |skb| {
        ensure(flags == 0, Errno::EINVAL)?;
        let protocol = u16::from_be(protocol as u16);
        match (skb.fields.protocol, protocol) {
            (IPV4, IPV6) => skb.insert(skb.fields.network, DIFFERENCE),
            (IPV6, IPV4) => skb.remove(skb.fields.network, DIFFERENCE),
            _ => Err(Errno::ENOTSUPP),
        }?;
        (skb.fields.protocol, skb.fields.hash) = (protocol, Hash::None);
        Ok(())
    })
}

fn adjust_room(machine: &mut Machine<'_>, [context, change, mode, flags, _]: Args) -> Outcome {
    let (len, shrinks) = ((change as i32).unsigned_abs(), (change as i32) < 0);
    let header = ip_header_len(machine.skb(context)?.fields.protocol);
    machine
        .access_headers(context, header.filter(|_| mode as u32 == AFTER_NETWORK).unwrap_or(0))?;
    machine.change_skb(context, |skb| {
        ensure(flags & !flag::ALL == 0, Errno::EINVAL)?;
        ensure(len <= MAX_CHANGE, Errno::EFAULT)?;
        let header = header.ok_or(Errno::ENOTSUPP)?;
        let at = match mode as u32 {
            AFTER_NETWORK => skb.fields.network + header,
            AFTER_LINK => skb.fields.network,
            _ => return Err(Errno::ENOTSUPP),
        };
        let inner = inner_protocol(flags)?;
        ensure(shrinks || inner.is_none(), Errno::EINVAL)?;
        let protocol = inner.unwrap_or(skb.fields.protocol);
        if shrinks { shrink(skb, at, len, flags, protocol) } else { grow(skb, at, len, flags) }?;
        if flags & flag::KEEP_CHECKSUM == 0 {
            skb.fields.verified_checksums = 0;
        }
        Ok(())
    })
}

/// `protocol` is the packet's afterwards.
fn shrink(skb: &mut Skb<'_>, at: u32, len: u32, flags: u64, protocol: u16) -> Result<(), Errno> {
    let left = skb.frame.size().checked_sub(skb.fields.network + len);
    ensure(left >= ip_header_len(protocol), Errno::ENOTSUPP)?;
    ensure(flags & !flag::FOR_SHRINKING == 0, Errno::EINVAL)?;
    skb.remove(at, len)?;
    skb.fields.protocol = protocol;
    Ok(())
}

/// The protocol that the flags say is left after shrinking.
pub(crate) fn inner_protocol(flags: u64) -> Result<Option<u16>, Errno> {
    match flags & (flag::DECAP_IPV4 | flag::DECAP_IPV6) {
        0 => Ok(None),
        flag::DECAP_IPV4 => Ok(Some(IPV4)),
        flag::DECAP_IPV6 => Ok(Some(IPV6)),
        _ => Err(Errno::EINVAL),
    }
}

/// The headers that the flags say are being added.
#[derive(Clone, Copy)]
pub(crate) struct Encapsulation {
    pub protocol: u16,
    /// How far the transport header is from the network header, if there is one.
    pub transport: Option<u32>,
    pub inner_link: u32,
}

impl Encapsulation {
    pub(crate) fn of(flags: u64) -> Result<Option<Self>, Errno> {
        let protocol = match flags & (flag::ENCAP_IPV4 | flag::ENCAP_IPV6) {
            0 => return Ok(None),
            flag::ENCAP_IPV4 => IPV4,
            flag::ENCAP_IPV6 => IPV6,
            _ => return Err(Errno::EINVAL),
        };
        let (transport, inner_link) =
            (flags & (flag::ENCAP_GRE | flag::ENCAP_UDP), (flags >> 56) as u32);
        ensure(transport.count_ones() < 2, Errno::EINVAL)?;
        ensure(flags & flag::ENCAP_ETHERNET == 0 || inner_link >= ETHERNET, Errno::EINVAL)?;
        let transport = ip_header_len(protocol).filter(|_| transport != 0);
        Ok(Some(Self { protocol, transport, inner_link }))
    }
}

fn grow(skb: &mut Skb<'_>, at: u32, len: u32, flags: u64) -> Result<(), Errno> {
    ensure(may_grow(skb, len), Errno::ENOTSUPP)?;
    let Some(outer) = Encapsulation::of(flags)? else { return skb.insert(at, len) };
    ensure(!skb.fields.is_encapsulated, Errno::EALREADY)?;
    ensure(outer.inner_link <= len, Errno::EINVAL)?;
    skb.insert(at, len)?;
    (skb.fields.is_encapsulated, skb.fields.protocol) = (true, outer.protocol);
    skb.fields.transport = outer.transport.map_or(0, |header| skb.fields.network + header);
    Ok(())
}

/// The new tag goes into the fields, and the one that was there into the bytes.
fn push_vlan(machine: &mut Machine<'_>, [context, protocol, tci, ..]: Args) -> Outcome {
    let protocol = Some(u16::from_be(protocol as u16)).filter(|it| Vlan::PROTOCOLS.contains(it));
    let tag = Vlan { protocol: protocol.unwrap_or(Vlan::PROTOCOLS[0]), tci: tci as u16 };
    machine.change_skb(context, |skb| {
        match skb.fields.vlan {
            Some(inner) => skb.insert_tag(inner),
            None => skb.make_room(0, 0),
        }?;
        skb.fields.vlan = Some(tag);
        Ok(())
    })
}

/// The next tag, if there is one, moves from the bytes into the fields.
fn pop_vlan(machine: &mut Machine<'_>, [context, ..]: Args) -> Outcome {
    let is_tagged = |skb: &Skb<'_>| Vlan::PROTOCOLS.contains(&skb.fields.protocol);
    if is_tagged(&machine.skb(context)?) {
        machine.access_headers(context, 2 * Vlan::BYTES)?;
    }
    machine.change_skb(context, |skb| {
        if skb.fields.vlan.take().is_none() && is_tagged(skb) {
            skb.remove_tag()?;
        }
        if is_tagged(skb) {
            skb.fields.vlan = Some(skb.remove_tag()?);
        }
        Ok(())
    })
}
