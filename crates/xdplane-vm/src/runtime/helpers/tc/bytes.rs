//! Helpers that read or change some bytes of a socket buffer. The passes `inline_packet_helpers` and
//! `inline_checksums` repeat the usual case of each, and must agree with it.

use xdplane_abi::helper::{self, checksum_flag as flag};
use xdplane_abi::{Errno, program_type::layout::sk_buff};
use xdplane_arena::Addr;

use super::ensure;
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::Machine;
use crate::runtime::helpers::checksum::fold;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::Hash;

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::SKB_STORE_BYTES, store_bytes),
    (&helper::SKB_PULL_DATA, pull_data),
    (&helper::L3_CSUM_REPLACE, |machine, args| replace_checksum(machine, args, false)),
    (&helper::L4_CSUM_REPLACE, |machine, args| replace_checksum(machine, args, true)),
    (&helper::LEGACY_LOAD, legacy_load),
];

fn store_bytes(machine: &mut Machine<'_>, [context, offset, from, len, flags]: Args) -> Outcome {
    machine.skb(context)?;
    let from = machine.memory(from, len as u32, AccessKind::Read)?;
    Ok(Errno::status(store(machine, offset as u32, from, len as u32, flags)))
}

/// What `bpf_skb_store_bytes` does, once its arguments have been checked.
pub(crate) fn store(
    machine: &mut Machine<'_>,
    offset: u32,
    from: Addr,
    len: u32,
    flags: u64,
) -> Result<(), Errno> {
    const RECOMPUTE_CHECKSUM: u64 = 1;
    const INVALIDATE_HASH: u64 = 2;
    ensure(flags & !(RECOMPUTE_CHECKSUM | INVALIDATE_HASH) == 0, Errno::EINVAL)?;
    let image = machine.cpu.image();
    let mut skb = machine.skb(pointer::CONTEXT).map_err(|_| Errno::EINVAL)?;
    skb.pull(offset.saturating_add(len)).map_err(|_| Errno::EFAULT)?;
    let to = skb.frame.data + offset;
    skb.arena.copy(from, to, len);
    if flags & INVALIDATE_HASH != 0 {
        skb.fields.hash = Hash::None;
        skb.arena.store(image + sk_buff::HASH, 4, 0);
    }
    machine.access_packet(to, len);
    Ok(())
}

fn pull_data(machine: &mut Machine<'_>, [context, len, ..]: Args) -> Outcome {
    Ok(Errno::status(machine.skb(context)?.pull(len as u32)))
}

fn replace_checksum(
    machine: &mut Machine<'_>,
    [context, offset, from, to, flags]: Args,
    is_transport: bool,
) -> Outcome {
    let (mut skb, offset) = (machine.skb(context)?, offset as u32);
    if !flag::are_valid(flags, is_transport) {
        return Ok(Errno::EINVAL.negated());
    }
    if offset > u16::MAX.into() || offset % 2 != 0 || skb.pull(offset + 2).is_err() {
        return Ok(Errno::EFAULT.negated());
    }
    let (arena, at) = (machine.arena(), machine.frame.data + offset);
    machine.access_packet(at, 2);
    let (old, may_be_absent) = (arena.load(at, 2), flags & flag::ZERO_IS_NONE != 0);
    if old == 0 && may_be_absent && flags & flag::ENFORCE == 0 {
        return Ok(0);
    }
    let Some((field, sum)) =
        flag::masks(flags, is_transport).filter(|_| flags & flag::SIZE != 0 || from == 0)
    else {
        return Ok(Errno::EINVAL.negated());
    };
    let new = !fold((old ^ sum) + (from & field ^ sum) + (to & field), 16) & 0xffff;
    arena.store(at, 2, if new == 0 && may_be_absent { 0xffff } else { new });
    Ok(0)
}

/// Gives the big-endian number of `size` bytes at an offset, or an error. Two ranges of negative
/// offsets count from the link header and from the network header.
fn legacy_load(machine: &mut Machine<'_>, [context, offset, size, ..]: Args) -> Outcome {
    const FROM_NETWORK: i64 = -0x10_0000;
    const FROM_LINK: i64 = -0x20_0000;
    let skb = machine.skb(context)?;
    let offset = match i64::from(offset as i32) {
        offset @ 0.. => offset,
        offset @ FROM_NETWORK.. => offset - FROM_NETWORK + i64::from(skb.fields.network),
        offset => offset - FROM_LINK,
    };
    if offset < 0 || offset + size as i64 > skb.frame.size().into() {
        return Ok(Errno::EFAULT.negated());
    }
    let (at, size) = (skb.frame.data + offset as u32, size as u32);
    machine.access_packet(at, size);
    Ok(machine.arena().load(at, size).swap_bytes() >> (64 - 8 * size))
}
