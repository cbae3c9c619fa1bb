//! Runs a program that sees a socket buffer.
//!
//! Such a program is compiled like any other. Around each packet's run, this module narrows the frame
//! to its IP packet, and writes out the `__sk_buff` and its socket as an image in the arena. Reading
//! a field is then a plain load.

use xdplane_abi::program_type::COMMON_SOCKET;
use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_abi::verdict::xdp;
use xdplane_arena::{Addr, Arena};

use super::socket::{self, Endpoints};
use super::{Batch, IpPacket};
use crate::isa::{Code, Op};
use crate::pointer;
use crate::runtime::skb::{Current, Owner, SkbVerdict};
use crate::runtime::{CpuState, FaultKind, Frame, Origin};

/// The most bytes between `data` and `data_end` in Linux's test run.
const TEST_RUN_LINEAR: u32 = 3698;

/// Gives each frame a verdict, and an entry in the worker's scope. What is not IP passes unseen.
#[inline(never)]
pub(super) fn run(
    batch: Batch<'_>,
    cpu: &mut CpuState,
    frames: &mut [Frame],
    run: &mut dyn FnMut(&mut CpuState, &mut [Frame]),
) {
    let Batch { arena, program, code, info, .. } = batch;
    let mut verdicts = std::mem::take(&mut cpu.skb.verdicts);
    verdicts.clear();
    verdicts.append(&mut cpu.skb.earlier);
    verdicts.resize(frames.len(), SkbVerdict::default());
    let (image, program_type) = (cpu.image(), code.program_type());
    let egress = cpu.skb.egress.unwrap_or(code.source.kind.is_egress());
    for (index, (frame, skb_verdict)) in frames.iter_mut().zip(&mut verdicts).enumerate() {
        let Some(packet) = IpPacket::in_frame(arena, frame) else {
            frame.verdict = xdp::PASS;
            continue;
        };
        cpu.start_packet(index);
        if cpu.has_truncated_packets() {
            let len = socket::bytes_needed(arena, frame.data, packet, info.uses_socket);
            cpu.access_packet(Origin { program, pc: 0 }, frame.data, len);
        }
        let mut narrowed = [cpu.present(arena, frame, packet, egress, skb_verdict)];
        let earlier = cpu.faults.len();
        run(cpu, &mut narrowed);
        let left_over = cpu.end_packet(index);
        cpu.faults.extend(left_over.filter(|_| cpu.faults.len() == earlier));

        let returned = if cpu.faults.len() > earlier { u32::MAX } else { narrowed[0].verdict };
        let verdict = skb_verdict.add(program_type, returned, egress);
        frame.verdict = verdict.unwrap_or(xdp::ABORTED);
        match cpu.faults.get_mut(earlier) {
            Some(fault) => fault.frame = index,
            None if verdict.is_none() => {
                let kind = FaultKind::bad_return(returned, (program_type.valid_codes)(egress));
                cpu.faults.push(Origin { program, pc: last_exit(code) }.fault(index, kind));
            }
            None => {}
        }
        skb_verdict.mark = arena.load(image + sk_buff::MARK, 4) as u32;
        skb_verdict.priority = arena.load(image + sk_buff::PRIORITY, 4) as u32;
        skb_verdict.departure = arena.load(image + sk_buff::TSTAMP, 8);
    }
    (cpu.skb.current, cpu.skb.verdicts) = (None, verdicts);
}

/// Compilers give a function one exit, so this is almost always the one that was taken.
fn last_exit(code: &Code) -> usize {
    code.functions[0].clone().rfind(|&pc| matches!(code.ops[pc], Op::Exit)).unwrap_or_default()
}

impl CpuState {
    /// Writes the image for a packet, and gives the frame that the program is to run on.
    fn present(
        &mut self,
        arena: &Arena,
        frame: &Frame,
        packet: IpPacket,
        egress: bool,
        skb_verdict: &SkbVerdict,
    ) -> Frame {
        let (image, data) = (self.image(), frame.data + packet.offset);
        let is_test_run = self.skb.owner == Owner::TestRun;
        let link = (is_test_run || !egress).then_some(frame.data);
        self.skb.current = Some(Current { egress, is_ipv6: packet.is_ipv6, link });
        self.skb.serial += 1;

        let interface = self.rx.interface;
        let set = |offset, number: u32| arena.store(image + offset, 4, number.into());
        set(sk_buff::LEN, packet.len);
        set(sk_buff::PKT_TYPE, link.map_or(0, |link| packet_type(arena, link, is_test_run)));
        set(sk_buff::MARK, skb_verdict.mark);
        set(sk_buff::PROTOCOL, packet.ether_type().to_be().into());
        set(sk_buff::PRIORITY, skb_verdict.priority);
        set(sk_buff::INGRESS_IFINDEX, if egress || is_test_run { 0 } else { interface });
        set(sk_buff::IFINDEX, interface);
        arena.zero(image + sk_buff::CB, sk_buff::HASH - sk_buff::CB);
        arena.store(image + sk_buff::TSTAMP, 8, skb_verdict.departure);
        arena.store(image + sk_buff::SK, 8, pointer::CONTEXT + u64::from(COMMON_SOCKET));
        set(sk_buff::SIZE + sock::RX_QUEUE_MAPPING, u32::MAX);
        match is_test_run {
            true => Endpoints::of_test_run(data, packet),
            false => Endpoints::implied(arena, data, packet, egress),
        }
        .write(arena, image);

        let end = data + packet.len;
        Frame { data, end, fragments: 0, metadata: 0, head: data, ..*frame }
            .split_at(if is_test_run { TEST_RUN_LINEAR } else { u32::MAX })
    }
}

/// `PACKET_HOST` and the like. A test run is on loopback, whose addresses are all zeroes.
fn packet_type(arena: &Arena, link: Addr, is_test_run: bool) -> u32 {
    const BROADCAST: u64 = (1 << 48) - 1;
    match arena.load(link, 8) & BROADCAST {
        BROADCAST if !is_test_run => 1,
        destination if destination & 1 != 0 => 2,
        1.. if is_test_run => 3,
        _ => 0,
    }
}
