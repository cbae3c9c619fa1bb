//! Helpers that change only the fields of a socket buffer: its hash, type, time and checksum state.
//! The pass `inline_skb_helpers` repeats most of them, and must agree with them.

use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::{Errno, helper};

use super::ensure;
use crate::runtime::Machine;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::{Hash, headers};

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::GET_HASH_RECALC, get_hash),
    (&helper::SET_HASH, |machine, [skb, hash, ..]| set_hash(machine, skb, Hash::Is(hash as u32))),
    (&helper::SET_HASH_INVALID, |machine, [skb, ..]| set_hash(machine, skb, Hash::None)),
    (&helper::SKB_CHANGE_TYPE, change_type),
    (&helper::SKB_SET_TSTAMP, set_timestamp),
    (&helper::CSUM_LEVEL, checksum_level),
];

/// The highest type that a program may give a packet.
pub(crate) const OTHER_HOST: u32 = 3;

/// The operations of `bpf_csum_level`.
pub(crate) mod level {
    pub(crate) const QUERY: u64 = 0;
    pub(crate) const INCREASE: u64 = 1;
    pub(crate) const DECREASE: u64 = 2;
    pub(crate) const RESET: u64 = 3;
    /// The most checksums that can be verified.
    pub(crate) const MOST: u8 = 4;
}

fn set_hash(machine: &mut Machine<'_>, context: u64, hash: Hash) -> Outcome {
    machine.change_skb(context, |skb| {
        skb.fields.hash = hash;
        Ok(())
    })
}

fn get_hash(machine: &mut Machine<'_>, [context, ..]: Args) -> Outcome {
    let seed = machine.resources.seed;
    let skb = machine.skb(context)?;
    if let Hash::Is(hash) = skb.fields.hash {
        return Ok(hash.into());
    }
    let (hash, len) = headers::flow_hash(skb.arena, skb.frame, skb.fields, seed);
    machine.access_packet(machine.frame.data, len);
    set_hash(machine, context, Hash::Is(hash)).map(|_| hash.into())
}

fn change_type(machine: &mut Machine<'_>, [context, packet_type, ..]: Args) -> Outcome {
    machine.change_skb(context, |skb| {
        ensure(packet_type as u32 <= OTHER_HOST, Errno::EINVAL)?;
        skb.fields.packet_type = packet_type as u8;
        Ok(())
    })
}

fn set_timestamp(machine: &mut Machine<'_>, [context, time, clock, ..]: Args) -> Outcome {
    const REAL_TIME: u32 = 0;
    const TAI: u32 = 2;
    let result = machine.change_skb(context, |skb| {
        headers::ip_header_len(skb.fields.protocol).ok_or(Errno::EOPNOTSUPP)?;
        ensure(clock as u32 == REAL_TIME || clock as u32 <= TAI && time != 0, Errno::EINVAL)?;
        skb.fields.tstamp_type = clock as u8;
        Ok(())
    })?;
    if result == 0 {
        machine.arena().store(machine.cpu.image() + sk_buff::TSTAMP, 8, time);
        machine.cpu.skb.verdicts[machine.cpu.packet as usize].departure = time;
    }
    Ok(result)
}

fn checksum_level(machine: &mut Machine<'_>, [context, operation, ..]: Args) -> Outcome {
    let count = &mut machine.skb(context)?.fields.verified_checksums;
    *count = match operation {
        level::QUERY => return Ok(count.checked_sub(1).map_or(Errno::EACCES.negated(), u64::from)),
        level::INCREASE => level::MOST.min(*count + 1),
        level::DECREASE => count.saturating_sub(1),
        level::RESET => 0,
        _ => return Ok(Errno::EINVAL.negated()),
    };
    Ok(0)
}
