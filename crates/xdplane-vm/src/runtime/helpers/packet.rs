//! Helpers that resize the packet, or reach all of a multi-buffer one.
//!
//! Fragments lie right after the linear part, so a packet is always one run of bytes. The pass
//! `inline_packet_helpers` repeats the usual case of each helper here, and must agree with it.

use xdplane_abi::{Errno, helper};
use xdplane_arena::Addr;

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::Frame;
use crate::runtime::Machine;

pub(super) static FUNCTIONS: Functions = &[
    (&helper::XDP_ADJUST_HEAD, adjust_head),
    (&helper::XDP_ADJUST_META, adjust_meta),
    (&helper::XDP_ADJUST_TAIL, adjust_tail),
    (&helper::XDP_PULL_DATA, pull_data),
    (&helper::XDP_GET_BUFF_LEN, buffer_length),
    (&helper::XDP_LOAD_BYTES, load_bytes),
    (&helper::XDP_STORE_BYTES, store_bytes),
];

pub(crate) const ETHERNET_HEADER: i64 = 14;
/// Linux refuses to copy bytes at a higher offset, or more than this many.
pub(crate) const MAX_COPY_OFFSET: u32 = 0xffff;

fn moved(addr: Addr, by: u64) -> i64 {
    i64::from(addr) + i64::from(by as i32)
}

fn adjust_head(machine: &mut Machine<'_>, [context, by, ..]: Args) -> Outcome {
    let Frame { data, end, metadata, head, .. } = machine.context(context)?;
    let new = moved(data, by);
    if new < i64::from(head + metadata) || new > i64::from(end) - ETHERNET_HEADER {
        return Ok(Errno::EINVAL.negated());
    }
    machine.arena().copy(data - metadata, new as Addr - metadata, metadata);
    machine.frame.data = new as Addr;
    Ok(0)
}

fn adjust_meta(machine: &mut Machine<'_>, [context, by, ..]: Args) -> Outcome {
    let Frame { data, metadata, head, .. } = machine.context(context)?;
    let new = moved(data - metadata, by);
    if new < head.into() || new > data.into() {
        return Ok(Errno::EINVAL.negated());
    }
    let len = data - new as Addr;
    if !len.is_multiple_of(4) || len > u8::MAX.into() {
        return Ok(Errno::EACCES.negated());
    }
    machine.frame.metadata = len;
    Ok(0)
}

fn adjust_tail(machine: &mut Machine<'_>, [context, by, ..]: Args) -> Outcome {
    let Frame { data, end, fragments, head, .. } = machine.context(context)?;
    let (usual, pulled) = (head + machine.cpu.rx.room, machine.cpu.pulled);
    let limit = match fragments {
        0 if end <= usual => usual,
        0 => head + Frame::room_for(end - head - Frame::HEADROOM),
        // A packet in fragments can only fill up its last one.
        _ => end + (pulled + fragments).next_multiple_of(Frame::FRAGMENT) - pulled,
    };
    let (old, new) = (end + fragments, moved(end + fragments, by));
    if new > limit.into() || new < i64::from(data) + ETHERNET_HEADER {
        return Ok(Errno::EINVAL.negated());
    }
    let new = new as Addr;
    // Bytes past the old end become zeroes, so they no longer count as missing from the capture.
    let truncated = &mut machine.cpu.truncated.now;
    truncated.end = truncated.end.min(old).max(truncated.start);
    machine.arena().zero(old, new.saturating_sub(old));
    machine.frame.end = if fragments == 0 { new } else { new.min(end) };
    machine.frame.fragments = new - machine.frame.end;
    Ok(0)
}

/// A first buffer that has fragments after it is full, so the packet moves into its headroom.
fn pull_data(machine: &mut Machine<'_>, [context, len, ..]: Args) -> Outcome {
    let frame @ Frame { data, end, fragments, metadata, head, .. } = machine.context(context)?;
    let (more, start) = ((len as u32).saturating_sub(end - data), data - metadata);
    if more == 0 {
        return Ok(0);
    } else if more > fragments || more > start - head {
        return Ok(Errno::EINVAL.negated());
    }
    machine.arena().copy(start, start - more, metadata + frame.size());
    (machine.frame.data, machine.frame.fragments) = (data - more, fragments - more);
    machine.cpu.pulled += more;
    let truncated = &mut machine.cpu.truncated.now;
    if truncated.start < truncated.end {
        *truncated = truncated.start - more..truncated.end - more;
    }
    Ok(0)
}

fn buffer_length(machine: &mut Machine<'_>, [context, ..]: Args) -> Outcome {
    Ok(machine.context(context)?.size().into())
}

fn load_bytes(machine: &mut Machine<'_>, args: Args) -> Outcome {
    transfer(machine, args, AccessKind::Write)
}

fn store_bytes(machine: &mut Machine<'_>, args: Args) -> Outcome {
    transfer(machine, args, AccessKind::Read)
}

/// `kind` is what happens to the program's buffer.
#[inline]
fn transfer(
    machine: &Machine<'_>,
    [context, offset, buffer, len, _]: Args,
    kind: AccessKind,
) -> Outcome {
    let (frame, offset, len) = (machine.context(context)?, offset as u32, len as u32);
    let buffer = machine.memory(buffer, len, kind)?;
    if offset.max(len) > MAX_COPY_OFFSET {
        return Ok(Errno::EFAULT.negated());
    }
    if offset + len > frame.size() {
        return Ok(Errno::EINVAL.negated());
    }
    machine.access_packet(frame.data + offset, len);
    match kind {
        AccessKind::Read => machine.arena().copy(buffer, frame.data + offset, len),
        _ => machine.arena().copy(frame.data + offset, buffer, len),
    }
    Ok(0)
}
