//! What the instructions that a program can reach add up to.

use std::collections::BTreeSet;

use xdplane_abi::helper::{Arg, PacketEffect, Source};
use xdplane_abi::program_type::{Buffer, Holds};

use super::{Access, Analysis, reach};
use crate::error::LoadError;
use crate::isa::{AccessKind, Code, Op, Pc};

#[derive(Debug, Default)]
pub(crate) struct ProgramInfo {
    /// How many there are, with calls expanded and jumps left out.
    pub size: usize,
    /// Tail calls aside, since that depends on their targets.
    pub packet: PacketEffect,
    /// The offset past the last byte of the packet that it can access, its tail calls included.
    pub reach: u32,
    pub makes_tail_calls: bool,
    /// It calls a helper that leaves something to clean up when the packet ends.
    pub needs_cleanup: bool,
    /// Its batch loop can do that cleanup. Any other program is given one packet at a time.
    pub runs_whole_batches: bool,
    /// Its result may depend on the packet's ports or TCP flags, which imply its socket.
    pub uses_socket: bool,
    pub helpers: BTreeSet<&'static str>,
    pub maps: BTreeSet<u32>,
    /// The maps in which it is known to look keys up or change them.
    pub searched_maps: BTreeSet<u32>,
}

impl ProgramInfo {
    /// Refuses a program that can reach something that the engine lacks.
    pub(crate) fn new(analysis: &Analysis<'_>) -> Result<Self, LoadError> {
        let (mut info, mut unsupported) = (Self::default(), BTreeSet::new());
        analysis.for_each(|pc, op, state| {
            info.size += 1;
            info.reach = info.reach.max(reach::of(state, op));
            let mut note = |base, access: Access, kind| {
                if kind != AccessKind::Read && state.may_be_packet(base, &access) {
                    info.packet = info.packet.max(PacketEffect::Writes);
                }
            };
            if let Some((place, kind)) = op.memory() {
                note(place.base, state.access(place, kind), kind);
            }
            match op {
                Op::Load { from, .. } => {
                    let access = state.access(from, AccessKind::Read);
                    info.uses_socket |= matches!(access, Access::Context(Holds::SocketNumber, _));
                }
                Op::Helper(helper) => {
                    let pointers = state.helper_accesses(helper);
                    pointers.into_iter().for_each(|arg| note(arg.reg, arg.access, arg.kind));
                    match helper.is_tail_call() {
                        true => info.makes_tail_calls = true,
                        false => info.packet = info.packet.max(helper.packet),
                    }
                    info.needs_cleanup |= helper.needs_cleanup;
                    info.uses_socket |= helper.reads == Some(Source::SocketIdentity);
                    info.helpers.insert(helper.name);
                    let map = state.map_shape(helper).and_then(|(_, index)| index);
                    info.searched_maps.extend(map.filter(|_| helper.args.contains(&Arg::Key)));
                }
                Op::MapHandle { map, .. } | Op::Global { map, .. } => drop(info.maps.insert(map)),
                Op::Unsupported { reason, .. } => drop(unsupported.insert((pc, reason))),
                _ => {}
            }
        });
        info.uses_socket |= info.makes_tail_calls;
        info.runs_whole_batches =
            !info.makes_tail_calls && analysis.code.program_type().buffer == Buffer::Xdp;
        // Offsets then count from a start that moves, or that is not the frame's.
        if info.packet == PacketEffect::Resizes || !info.runs_whole_batches {
            info.reach = reach::ANYWHERE;
        }
        if unsupported.is_empty() { Ok(info) } else { Err(refusal(analysis.code, &unsupported)) }
    }
}

/// Names each reason once, at its first place.
fn refusal(code: &Code, unsupported: &BTreeSet<(Pc, usize)>) -> LoadError {
    const MOST_SHOWN: usize = 20;
    let mut seen = BTreeSet::new();
    let reasons = unsupported.iter().map(|&(pc, reason)| (pc, &code.unsupported[reason]));
    let distinct = reasons.filter(|&(_, reason)| seen.insert(reason)).take(MOST_SHOWN);
    LoadError::Unsupported(
        distinct.map(|(pc, reason)| format!("{}: {reason}", code.place(pc))).collect(),
    )
}
