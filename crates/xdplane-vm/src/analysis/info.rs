//! What the instructions that a program can reach add up to.

use std::collections::BTreeSet;

use xdplane_abi::helper::{Arg, Helper, PacketEffect, Source};
use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_abi::program_type::{Buffer, Holds};

use super::timers::TimerUse;
use super::{Access, Analysis, ImageWords, Pointer, Region, State, Value, reach};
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
    /// It needs the running packet's index, for what it logs, for its image or for its tail calls.
    pub counts_packets: bool,
    /// What it may read or write of its context's image, tail calls aside.
    pub image: ImageWords,
    /// Its result may depend on the packet's ports or TCP flags, which imply its socket.
    pub uses_socket: bool,
    pub helpers: BTreeSet<&'static str>,
    pub maps: BTreeSet<u32>,
    /// The maps in which it is known to look keys up or change them.
    pub searched_maps: BTreeSet<u32>,
    pub timers: TimerUse,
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
                let access = state.access(place, kind);
                info.image = info.image.with(match access {
                    Access::Context(_, offset)
                        if [sk_buff::GSO_SEGS, sk_buff::GSO_SIZE].contains(&(offset & !3)) =>
                    {
                        ImageWords::of(ImageWords::SEGMENTS, 4)
                            .with(ImageWords::of(offset, place.size))
                    }
                    Access::Context(_, offset) => ImageWords::of(offset, place.size),
                    Access::Unknown { .. } => ImageWords::ALL,
                    _ => ImageWords::default(),
                });
                note(place.base, access, kind);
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
                        false
                            if helper.args.contains(&Arg::Dynptr)
                                && !state.has_packet_dynptr(helper) => {}
                        false => info.packet = info.packet.max(helper.packet),
                    }
                    unsupported.extend(kernel_structure(helper, state).map(|reason| (pc, reason)));
                    info.needs_cleanup |= helper.needs_cleanup;
                    info.counts_packets |= helper.logs;
                    if helper.reads == Some(Source::SocketIdentity) {
                        info.uses_socket = true;
                        info.image = info.image.with(ImageWords::of(sk_buff::SIZE, sock::STATE));
                        info.image = info.image.with(ImageWords::of(sk_buff::SK, 8));
                    }
                    if helper.reads == Some(Source::FlowHash) {
                        info.image = info.image.with(ImageWords::of(sk_buff::HASH, 4));
                    }
                    info.helpers.insert(helper.name);
                    info.timers.note(helper, state, analysis);
                    let map = state.map_shape(helper).and_then(|(_, index)| index);
                    info.searched_maps.extend(map.filter(|_| helper.args.contains(&Arg::Key)));
                }
                Op::MapHandle { map, .. } | Op::Global { map, .. } => drop(info.maps.insert(map)),
                Op::Unsupported { reason, .. } => {
                    unsupported.insert((pc, analysis.code.unsupported[reason].clone()));
                }
                _ => {}
            }
        });
        info.uses_socket |= info.makes_tail_calls;
        let has_image = analysis.code.program_type().buffer != Buffer::Xdp;
        info.counts_packets |= info.makes_tail_calls || has_image;
        // Offsets then count from a start that moves, or that is not the frame's.
        if info.packet >= PacketEffect::Pulls || info.makes_tail_calls || has_image {
            info.reach = reach::ANYWHERE;
        }
        if unsupported.is_empty() { Ok(info) } else { Err(refusal(analysis.code, &unsupported)) }
    }
}

/// Why a call is refused, if it reads what in Linux lies behind the context or a map's handle.
fn kernel_structure(helper: &Helper, state: &State) -> Option<String> {
    let mut addresses = (1..).zip(helper.args).filter(|(_, arg)| **arg == Arg::Address);
    let what = addresses.find_map(|(reg, _)| match state.reg(reg) {
        Value::Pointer(Pointer { region: Region::Context, .. }) => Some("the context"),
        Value::Pointer(Pointer { region: Region::Map { .. }, .. }) => Some("a map"),
        _ => None,
    })?;
    Some(format!("{helper} on the kernel's own structure behind {what}, which xdplane lacks"))
}

/// Names each reason once, at its first place.
fn refusal(code: &Code, unsupported: &BTreeSet<(Pc, String)>) -> LoadError {
    const MOST_SHOWN: usize = 20;
    let mut seen = BTreeSet::new();
    let reasons = unsupported.iter().map(|(pc, reason)| (*pc, reason));
    let distinct = reasons.filter(|&(_, reason)| seen.insert(reason)).take(MOST_SHOWN);
    LoadError::Unsupported(
        distinct.map(|(pc, reason)| format!("{}: {reason}", code.place(pc))).collect(),
    )
}
