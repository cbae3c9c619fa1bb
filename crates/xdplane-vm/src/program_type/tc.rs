//! Runs a tc program.
//!
//! It sees the whole frame, less the outer VLAN tag. Each packet has its [`SkbFields`], which helpers
//! change, and an image of its context, of which only the fields that the program uses are written.

use std::mem::{swap, take};
use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::program_type::COMMON_SOCKET;
use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_abi::verdict::{tc, xdp};

use super::socket::{self, Endpoints};
use super::{Batch, IpPacket};
use crate::analysis::ImageWords;
use crate::pointer;
use crate::runtime::skb::headers::{self, ETHERNET};
use crate::runtime::skb::{self, Current, Hash, Owner, Skb, SkbFields, SkbVerdict, Vlan};
use crate::runtime::{CpuState, Frame, Origin, Unknown};

/// The most bytes between `data` and `data_end` in Linux's test run.
const TEST_RUN_LINEAR: u32 = 3712;
/// What a link is taken to carry if the host's interfaces are not known.
const USUAL_MTU: u32 = 1500;

/// The fields that most programs use, which the image gets without a look at the others.
const USUAL: ImageWords = ImageWords::of(sk_buff::LEN, 4)
    .with(ImageWords::of(sk_buff::PROTOCOL, 4))
    .with(ImageWords::of(sk_buff::INGRESS_IFINDEX, 8))
    .with(ImageWords::of(sk_buff::DATA, 8))
    .with(ImageWords::of(sk_buff::DATA_META, 4));

/// Gives each frame a verdict, and the worker an entry and fields for each.
#[inline(never)]
pub(super) fn run(
    batch: Batch<'_>,
    cpu: &mut CpuState,
    frames: &mut [Frame],
    run: &mut dyn FnMut(&mut CpuState, &mut [Frame]),
) {
    let hook = Hook::new(batch, cpu);
    let state = &mut cpu.skb;
    swap(&mut state.verdicts, &mut state.earlier);
    state.earlier.clear();
    state.verdicts.resize(frames.len(), SkbVerdict::default());
    swap(&mut state.fields, &mut state.earlier_fields);
    state.earlier_fields.clear();
    state.fields.truncate(frames.len());
    let hash = if hook.is_test_run { Hash::None } else { Hash::OfFlow };
    let blank = SkbFields {
        hash,
        network: ETHERNET,
        queue_mapping: hook.queue_mapping,
        ..SkbFields::default()
    };
    // Each test run makes a new socket buffer.
    let kept = if hook.is_test_run { 0 } else { state.fields.len() };
    for fields in &mut state.fields[kept..] {
        *fields = SkbFields { cb: fields.cb, tunnel: take(&mut fields.tunnel), ..blank.clone() };
    }
    state.fields.resize(frames.len(), blank);
    state.fields_address = state.fields.as_mut_ptr().expose_provenance();
    state.fields_len = state.fields.len();
    state.clones.clear();
    state.cgroup = state.ancestry.last().copied().filter(|_| hook.has_socket()).unwrap_or_default();
    let serial = state.serial + 1;
    state.current = Some(Current { egress: hook.egress, has_link: true, serial });
    state.serial += frames.len() as u64;

    let most = if cpu.has_truncated_packets() { 1 } else { CpuState::IMAGES as usize };
    for (first, row) in (0..).step_by(most).zip(frames.chunks_mut(most)) {
        cpu.start_packet(first);
        for (index, frame) in (first..).zip(&mut *row) {
            hook.enter(cpu, index, frame, index >= kept);
        }
        batch.run_frames(cpu, row, &mut *run);
        (first..).zip(row).for_each(|(index, frame)| hook.leave(cpu, index, frame));
    }
    for fault in &cpu.faults {
        frames[fault.frame].verdict = xdp::ABORTED;
        let verdict = &mut cpu.skb.verdicts[fault.frame];
        (verdict.code, verdict.refused) = (tc::SHOT, true);
    }
    (cpu.skb.current, cpu.skb.fields_len) = (None, 0);
}

/// Where a batch meets the program.
#[derive(Clone, Copy)]
struct Hook<'a> {
    batch: Batch<'a>,
    egress: bool,
    is_test_run: bool,
    /// The longest frame that the link carries in one piece.
    longest: u32,
    /// Linux counts receive queues from one, and keeps zero for a packet that was not received.
    queue_mapping: u16,
    ingress_interface: u32,
    /// Whether the program uses more of its context than the usual fields.
    uses_more: bool,
}

impl<'a> Hook<'a> {
    fn new(batch: Batch<'a>, cpu: &CpuState) -> Self {
        let egress = cpu.skb.egress.unwrap_or(batch.code.source.kind.is_egress());
        let is_test_run = cpu.skb.owner == Owner::TestRun;
        let (network, index) = (&batch.resources.network, cpu.rx.interface);
        let known =
            network.interface(index).filter(|_| network.is_known() && !network.stands_in(index));
        let mtu = if is_test_run { u32::MAX } else { known.map_or(USUAL_MTU, |it| it.mtu) };
        let longest = mtu.saturating_add(ETHERNET + Vlan::BYTES);
        let (queue_mapping, ingress_interface) = if egress || is_test_run {
            (0, 0)
        } else {
            (cpu.rx.queue.wrapping_add(1) as u16, index)
        };
        let uses_more = !batch.image.is_within(USUAL);
        Self { batch, egress, is_test_run, longest, queue_mapping, ingress_interface, uses_more }
    }

    /// Linux looks for an incoming packet's socket only after tc.
    fn has_socket(&self) -> bool {
        self.egress || self.is_test_run
    }

    fn origin(&self) -> Origin {
        Origin { program: self.batch.program, pc: 0 }
    }

    #[inline(always)]
    fn enter(&self, cpu: &mut CpuState, index: usize, frame: &mut Frame, is_new: bool) {
        cpu.access_packet(self.origin(), frame.data, ETHERNET);
        let fields = &mut cpu.skb.fields[index];
        if is_new {
            self.describe(frame, fields);
        }
        if self.is_test_run {
            *frame = frame.split_at(TEST_RUN_LINEAR);
        } else if fields.vlan.is_some() || is_new && Vlan::PROTOCOLS.contains(&fields.protocol) {
            self.untag(cpu, index, frame);
        }
        let (image, protocol) = (cpu.image_of(index as u32), cpu.skb.fields[index].protocol);
        let words = self.batch.arena.words(image, 6);
        let set = |offset: u32, value: u32| {
            words[offset as usize / 8].store(u64::from(value) << (8 * (offset % 8)), Relaxed);
        };
        // Each shares its word with a field that is not usual, and so is written later if at all.
        set(sk_buff::LEN, frame.size());
        set(sk_buff::PROTOCOL, protocol.to_be().into());
        set(sk_buff::INGRESS_IFINDEX, self.ingress_interface);
        set(sk_buff::IFINDEX, cpu.rx.interface);
        if self.uses_more {
            self.write_image(cpu, index, frame);
        }
    }

    #[inline(always)]
    fn describe(&self, frame: &Frame, fields: &mut SkbFields) {
        let arena = self.batch.arena;
        fields.protocol = headers::protocol(arena, frame);
        if !self.egress || self.is_test_run {
            fields.packet_type = headers::packet_type(arena, frame.data, self.is_test_run);
        }
        // Linux measures a received packet without its link header.
        fields.wire_len = frame.size() - if self.has_socket() { 0 } else { ETHERNET };
        fields.is_gso = frame.size() > self.longest;
    }

    #[cold]
    fn untag(&self, cpu: &mut CpuState, index: usize, frame: &mut Frame) {
        cpu.access_packet(self.origin(), frame.data, ETHERNET + Vlan::BYTES);
        let (fields, truncated) = (&mut cpu.skb.fields[index], &mut cpu.truncated.now);
        let mut skb = Skb { arena: self.batch.arena, frame, fields, truncated };
        if skb.fields.vlan.is_some() {
            skb.hide_tag();
        } else if let Ok(tag) = skb.remove_tag() {
            skb.fields.vlan = Some(tag);
            skb.fields.wire_len -= Vlan::BYTES;
        }
    }

    #[inline(never)]
    fn write_image(&self, cpu: &mut CpuState, index: usize, frame: &Frame) {
        let Batch { arena, image: used, needed, resources, .. } = self.batch;
        let (image, verdict) = (cpu.image_of(index as u32), cpu.skb.verdicts[index]);
        let fields = &cpu.skb.fields[index];
        if fields.hash == Hash::OfFlow && needed.has_any(sk_buff::HASH, 4) {
            let (hash, len) = headers::flow_hash(arena, frame, fields, resources.seed);
            cpu.access_packet(self.origin(), frame.data, len);
            cpu.skb.fields[index].hash = Hash::Is(hash);
        }
        let fields = &cpu.skb.fields[index];
        let set = |offset, value: u32| {
            if used.has_any(offset, 4) {
                arena.store(image + offset, 4, value.into());
            }
        };
        fields.for_each_word(frame.size(), set);
        set(sk_buff::MARK, verdict.mark);
        set(sk_buff::PRIORITY, verdict.priority);
        set(sk_buff::QUEUE_MAPPING, fields.queue_mapping.into());
        arena.store(image + skb::VALID_QUEUE, 4, fields.queue_mapping.into());
        set(sk_buff::TC_INDEX, fields.tc_index.into());
        set(sk_buff::TC_CLASSID, fields.tc_classid.into());
        set(sk_buff::WIRE_LEN, fields.wire_len);
        (sk_buff::CB..).step_by(4).zip(fields.cb).for_each(|(offset, word)| set(offset, word));
        if used.has_any(sk_buff::TSTAMP, 8) {
            arena.store(image + sk_buff::TSTAMP, 8, verdict.departure);
        }
        if used.has_any(sk_buff::SK, 8) || Endpoints::are_in(used) {
            self.write_socket(cpu, index, frame);
        }
        if cpu.skb.fields[index].is_gso && needed.has_any(ImageWords::SEGMENTS, 4) {
            cpu.mark(index as u32, self.origin(), Unknown::Segmentation);
        }
    }

    fn write_socket(&self, cpu: &CpuState, index: usize, frame: &Frame) {
        let (Batch { arena, image: used, info, .. }, image) =
            (self.batch, cpu.image_of(index as u32));
        let packet = self.has_socket().then(|| IpPacket::in_frame(arena, frame)).flatten();
        let socket = pointer::CONTEXT + u64::from(COMMON_SOCKET);
        let has_one = packet.is_some() || self.is_test_run;
        arena.store(image + sk_buff::SK, 8, if has_one { socket } else { 0 });
        if !has_one {
            return;
        }
        let ends = match packet {
            Some(packet) if !self.is_test_run => {
                let len = socket::bytes_needed(arena, frame.data, packet, true);
                cpu.access_packet(
                    self.origin(),
                    frame.data,
                    if info.uses_socket { len } else { 0 },
                );
                Endpoints::implied(arena, frame.data + packet.offset, packet, true)
            }
            Some(packet) if packet.offset == ETHERNET => {
                Endpoints::of_test_run(frame.data + ETHERNET, packet)
            }
            _ => Endpoints::NONE,
        };
        ends.write(arena, image, used.among(ImageWords::of(sk_buff::SIZE, sock::SIZE)));
    }

    #[inline(always)]
    fn leave(&self, cpu: &mut CpuState, index: usize, frame: &mut Frame) {
        if self.uses_more {
            self.read_image(cpu, index);
        }
        let (verdict, fields) = (&mut cpu.skb.verdicts[index], &mut cpu.skb.fields[index]);
        verdict.code = frame.verdict as i32;
        frame.verdict = tc::action(verdict.code);
        verdict.refused |= frame.verdict == xdp::DROP;
        if fields.vlan.is_some() && !self.is_test_run {
            Skb { arena: self.batch.arena, frame, fields, truncated: &mut cpu.truncated.now }
                .show_tag();
        }
    }

    /// Takes in what the program may have written to its context.
    #[inline(never)]
    fn read_image(&self, cpu: &mut CpuState, index: usize) {
        let (Batch { arena, image: used, .. }, image) = (self.batch, cpu.image_of(index as u32));
        let (verdict, fields) = (&mut cpu.skb.verdicts[index], &mut cpu.skb.fields[index]);
        let get = |offset, word: &mut u32| {
            if used.has_any(offset, 4) {
                *word = arena.load(image + offset, 4) as u32;
            }
        };
        get(sk_buff::MARK, &mut verdict.mark);
        get(sk_buff::PRIORITY, &mut verdict.priority);
        (sk_buff::CB..).step_by(4).zip(&mut fields.cb).for_each(|(offset, word)| get(offset, word));
        if used.has_any(sk_buff::TSTAMP, 8) {
            verdict.departure = arena.load(image + sk_buff::TSTAMP, 8);
        }
        let short = [
            (sk_buff::QUEUE_MAPPING, &mut fields.queue_mapping),
            (sk_buff::TC_INDEX, &mut fields.tc_index),
            (sk_buff::TC_CLASSID, &mut fields.tc_classid),
        ];
        for (offset, field) in short.into_iter().filter(|&(offset, _)| used.has_any(offset, 4)) {
            *field = skb::settle(arena, image, offset);
        }
    }
}
