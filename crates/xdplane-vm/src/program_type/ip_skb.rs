//! Runs a program that sees a socket buffer from its IP header on.
//!
//! Such a program is compiled like any other. Before it runs on a row of packets, this module narrows
//! each frame to its IP packet, and writes out the `__sk_buff` and its socket as an image in the
//! arena. Reading a field is then a plain load. Only the fields that the program uses are written.

use std::mem::take;

use xdplane_abi::program_type::COMMON_SOCKET;
use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_abi::verdict::xdp;
use xdplane_arena::Arena;

use super::socket::{self, Endpoints};
use super::{Batch, IpPacket};
use crate::isa::{Code, Op};
use crate::pointer;
use crate::runtime::skb::headers::{ETHERNET, packet_type, protocol};
use crate::runtime::skb::{Current, Owner, SkbVerdict};
use crate::runtime::{CpuState, FaultKind, Frame, Origin};

/// The most bytes between `data` and `data_end` in Linux's test run.
const TEST_RUN_LINEAR: u32 = 3698;

const _: () = assert!(sk_buff::SIZE + sock::SIZE <= CpuState::IMAGE_BYTES);
const _: () = assert!(CpuState::IMAGES <= u64::BITS);

/// Gives each frame a verdict, and an entry in the worker's scope. What is not IP passes unseen.
#[inline(never)]
pub(super) fn run(
    batch: Batch<'_>,
    cpu: &mut CpuState,
    frames: &mut [Frame],
    run: &mut dyn FnMut(&mut CpuState, &mut [Frame]),
) {
    let (mut verdicts, mut narrowed) = (take(&mut cpu.skb.verdicts), take(&mut cpu.skb.narrowed));
    std::mem::swap(&mut verdicts, &mut cpu.skb.earlier);
    cpu.skb.earlier.clear();
    verdicts.resize(frames.len(), SkbVerdict::default());
    narrowed.resize(CpuState::IMAGES as usize, Frame::default());
    cpu.skb.cgroup = cpu.skb.ancestry.last().copied().unwrap_or_default();
    let egress = cpu.skb.egress.unwrap_or(batch.code.source.kind.is_egress());
    let is_test_run = cpu.skb.owner == Owner::TestRun;
    // What a socket sends has no MAC addresses yet.
    let has_link = is_test_run || !egress;
    let most = if cpu.has_truncated_packets() { 1 } else { narrowed.len() };
    let linear = if is_test_run { TEST_RUN_LINEAR } else { u32::MAX };
    let mut first = 0;
    while first < frames.len() {
        let (len, ipv6) = match cpu.skb.given.is_empty() {
            true => narrow(batch.arena, &frames[first..], linear, &mut narrowed[..most]),
            false => pull_link_header(batch.arena, &frames[first], &mut narrowed[0]),
        };
        if len == 0 {
            frames[first].verdict = xdp::PASS;
            first += 1;
            continue;
        }
        let (narrowed, verdicts) = (&mut narrowed[..len], &mut verdicts[first..][..len]);
        let row = Row { batch, first, ipv6, egress, is_test_run, has_link };
        row.write_images(cpu, narrowed, verdicts);
        cpu.start_packet(first);
        if cpu.has_truncated_packets() {
            access_headers(batch, cpu, &frames[first]);
        }
        let serial = (cpu.skb.serial + 1).wrapping_sub(first as u64);
        cpu.skb.current = Some(Current { egress, has_link, serial });
        cpu.skb.serial += len as u64;
        let earlier = cpu.faults.len();
        batch.run_frames(cpu, narrowed, &mut *run);
        row.judge(cpu, narrowed, &mut frames[first..], verdicts);
        for fault in &cpu.faults[earlier..] {
            frames[fault.frame].verdict = xdp::ABORTED;
            verdicts[fault.frame - first].refused = true;
        }
        row.read_images(cpu, verdicts);
        first += len;
    }
    (cpu.skb.current, cpu.skb.verdicts, cpu.skb.narrowed) = (None, verdicts, narrowed);
}

/// Makes the frames that the program is to run on, up to the first that is not IP. The headroom of
/// each is its link header. Returns how many there are, and a bit for each that is IPv6.
#[inline(never)]
fn narrow(arena: &Arena, frames: &[Frame], linear: u32, narrowed: &mut [Frame]) -> (usize, u64) {
    let (mut len, mut ipv6) = (0, 0);
    for (frame, slot) in frames.iter().zip(narrowed) {
        let Some(packet) = IpPacket::in_frame(arena, frame) else { break };
        let own = Frame::new(frame.data + packet.offset, packet.len, frame.time);
        *slot = Frame { head: frame.data, ..own }.split_at(linear);
        ipv6 |= u64::from(packet.is_ipv6) << len;
        len += 1;
    }
    (len, ipv6)
}

/// As [`narrow`] for one frame, of which Linux's test run removes only the Ethernet header.
#[cold]
fn pull_link_header(arena: &Arena, frame: &Frame, narrowed: &mut Frame) -> (usize, u64) {
    let own = Frame::new(frame.data + ETHERNET, frame.size() - ETHERNET, frame.time);
    *narrowed = Frame { head: frame.data, ..own }.split_at(TEST_RUN_LINEAR);
    (1, (protocol(arena, frame) == 0x86dd).into())
}

/// Notes that the context depends on these bytes of a truncated packet.
#[cold]
fn access_headers(Batch { arena, program, info, .. }: Batch<'_>, cpu: &CpuState, frame: &Frame) {
    if let Some(packet) = IpPacket::in_frame(arena, frame) {
        let len = socket::bytes_needed(arena, frame.data, packet, info.uses_socket);
        cpu.access_packet(Origin { program, pc: 0 }, frame.data, len);
    }
}

/// Compilers give a function one exit, so this is almost always the one that was taken.
fn last_exit(code: &Code) -> usize {
    code.functions[0].clone().rfind(|&pc| matches!(code.ops[pc], Op::Exit)).unwrap_or_default()
}

/// Consecutive IP packets, each of which has an image of its own.
#[derive(Clone, Copy)]
struct Row<'a> {
    batch: Batch<'a>,
    /// The index of the first in its batch.
    first: usize,
    ipv6: u64,
    egress: bool,
    is_test_run: bool,
    has_link: bool,
}

impl Row<'_> {
    /// Goes field by field, so that one which is not used costs nothing. Any other field stays zero.
    #[inline(never)]
    fn write_images(self, cpu: &CpuState, frames: &[Frame], verdicts: &[SkbVerdict]) {
        let Self { batch: Batch { arena, image: used, .. }, egress, is_test_run, .. } = self;
        let packet = |at: usize| IpPacket {
            offset: frames[at].data - frames[at].head,
            len: frames[at].size(),
            is_ipv6: self.ipv6 >> at & 1 != 0,
        };
        let images = || (0..frames.len()).map(|at| (at, cpu.image_of((self.first + at) as u32)));
        macro_rules! set {
            ($offset:expr, $size:literal, |$at:pat_param| $value:expr) => {
                if used.has_any($offset, $size) {
                    for ($at, image) in images() {
                        arena.store(image + $offset, $size, u64::from($value));
                    }
                }
            };
        }
        let ingress_interface = if egress || is_test_run { 0 } else { cpu.rx.interface };
        set!(sk_buff::LEN, 4, |at| frames[at].size());
        set!(sk_buff::PKT_TYPE, 4, |at| match self.has_link {
            true => packet_type(arena, frames[at].head, is_test_run),
            false => 0,
        });
        set!(sk_buff::MARK, 4, |at| verdicts[at].mark);
        set!(sk_buff::PROTOCOL, 4, |at| packet(at).ether_type().to_be());
        set!(sk_buff::PRIORITY, 4, |at| verdicts[at].priority);
        set!(sk_buff::INGRESS_IFINDEX, 4, |_| ingress_interface);
        set!(sk_buff::IFINDEX, 4, |_| cpu.rx.interface);
        set!(sk_buff::FAMILY, 4, |at| socket::family(packet(at).is_ipv6));
        set!(sk_buff::TSTAMP, 8, |at| verdicts[at].departure);
        set!(sk_buff::SK, 8, |_| pointer::CONTEXT + u64::from(COMMON_SOCKET));
        for offset in (sk_buff::CB..sk_buff::HASH).step_by(4) {
            set!(offset, 4, |_| 0_u32);
        }
        for (at, image) in images().take_while(|_| Endpoints::are_in(used)) {
            match is_test_run {
                true => Endpoints::of_test_run(frames[at].data, packet(at)),
                false => Endpoints::implied(arena, frames[at].data, packet(at), egress),
            }
            .write(arena, image, used);
        }
    }

    /// Takes in what the program may have written to its contexts.
    fn read_images(self, cpu: &CpuState, verdicts: &mut [SkbVerdict]) {
        let mut get = |offset, size, keep: fn(&mut SkbVerdict, u64)| {
            if self.batch.image.has_any(offset, size) {
                for (index, verdict) in (self.first as u32..).zip(&mut *verdicts) {
                    keep(verdict, self.batch.arena.load(cpu.image_of(index) + offset, size));
                }
            }
        };
        get(sk_buff::MARK, 4, |verdict, mark| verdict.mark = mark as u32);
        get(sk_buff::PRIORITY, 4, |verdict, priority| verdict.priority = priority as u32);
        get(sk_buff::TSTAMP, 8, |verdict, time| verdict.departure = time);
    }

    /// Turns the return codes in the frames that `ran` into verdicts.
    #[inline(never)]
    fn judge(
        self,
        cpu: &mut CpuState,
        ran: &[Frame],
        frames: &mut [Frame],
        all: &mut [SkbVerdict],
    ) {
        let (program_type, mut done) = (self.batch.code.program_type(), 0);
        for same in ran.chunk_by(|one, next| one.verdict == next.verdict) {
            let (code, mut meaning) = (same[0].verdict, SkbVerdict::default());
            let verdict = meaning.add(program_type, code, self.egress);
            let range = done..done + same.len();
            for (frame, sum) in frames[range.clone()].iter_mut().zip(&mut all[range.clone()]) {
                frame.verdict = verdict.unwrap_or(xdp::ABORTED);
                sum.refused |= meaning.refused;
                sum.congestion |= meaning.congestion;
            }
            if verdict.is_none() {
                range.for_each(|at| self.reject(cpu, self.first + at, code));
            }
            done += same.len();
        }
    }

    /// A code that Linux forbids is a fault, unless the packet has one already.
    #[cold]
    fn reject(self, cpu: &mut CpuState, index: usize, returned: u32) {
        let Batch { program, code, .. } = self.batch;
        if let Err(at) = cpu.faults.binary_search_by_key(&index, |fault| fault.frame) {
            let kind =
                FaultKind::bad_return(returned, (code.program_type().valid_codes)(self.egress));
            cpu.faults.insert(at, Origin { program, pc: last_exit(code) }.fault(index, kind));
        }
    }
}
