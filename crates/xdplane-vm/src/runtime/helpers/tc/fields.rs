//! Helpers that change only the fields of a socket buffer: its hash, type, time and checksum state.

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
    const OTHER_HOST: u32 = 3;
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
    const QUERY: u64 = 0;
    const INCREASE: u64 = 1;
    const DECREASE: u64 = 2;
    const RESET: u64 = 3;
    const HIGHEST: u8 = 3;
    let level = &mut machine.skb(context)?.fields.checksum_level;
    *level = match operation {
        QUERY => return Ok(level.map_or(Errno::EACCES.negated(), u64::from)),
        INCREASE => Some(level.map_or(0, |level| HIGHEST.min(level + 1))),
        DECREASE => level.and_then(|level| level.checked_sub(1)),
        RESET => None,
        _ => return Ok(Errno::EINVAL.negated()),
    };
    Ok(0)
}
