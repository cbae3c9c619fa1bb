//! `BPF_PROG_TEST_RUN`

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use xdplane_abi::Errno;
use xdplane_abi::program_type::layout::sk_buff::{self, *};
use xdplane_abi::verdict::xdp;
use xdplane_maps::{Source, local_storage};
use xdplane_object::{ProgramKind, XdpAttach};
use xdplane_vm::skb::{Owner, ROOT_CGROUP, SkbFields, SkbVerdict};
use xdplane_vm::{Cpu, Frame};

use super::attr::{Attr, require, require_or};
use super::program::{DEVICE_BOUND, Program, SOCKET_FILTER};
use super::{Answer, Kernel, Packet};
use crate::caller::Caller;

const ETHERNET: u32 = 14;
/// The bytes that fit in a packet's fragments.
const FRAGMENT_BYTES: u32 = 17 * 4096;
const SKB_LINEAR: u32 = 3712;
const XDP_MD_BYTES: usize = 24;
/// The fields of `__sk_buff` that a caller may set.
const SKB_INPUTS: [Range<u32>; 7] = [
    MARK..QUEUE_MAPPING,
    PRIORITY..TC_INDEX,
    CB..HASH,
    DATA_END..NAPI_ID,
    TSTAMP..SK,
    GSO_SIZE..TSTAMP_TYPE,
    HWTSTAMP..SIZE,
];

/// The arguments of a call.
struct Request {
    program: Arc<Program>,
    len: u32,
    data: u64,
    repeat: u32,
    cpu: u32,
    is_traced: bool,
    /// All zeroes if the caller gave none.
    context: Attr,
    has_context: bool,
}

impl Kernel {
    pub(super) fn test_run(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(76)?;
        let [len, room] = [8, 12].map(|at| attr.u32(at));
        let [data, out, context_in, context_out] = [16, 24, 48, 56].map(|at| attr.u64(at));
        let [repeat, context_len, context_room, flags] = [32, 40, 44, 64].map(|at| attr.u32(at));
        require(
            (context_len == 0) == (context_in == 0) && (context_room == 0) == (context_out == 0),
        )?;
        let program = self.descriptors.program(caller, attr.u32(0))?;
        // Linux empties a program array as soon as its last descriptor is closed.
        if program.maps.iter().any(|map| map.kind().holds_programs()) {
            self.free_unused();
        }
        let kind = program.code.kind;
        let is_xdp = matches!(kind, ProgramKind::Xdp { .. });
        require_or(
            kind != ProgramKind::Unknown || program.load_type.number == SOCKET_FILTER,
            Errno::ENOTSUPP,
        )?;
        if flags == if is_xdp { 2 } else { 4 } {
            let what = "test runs with live frames or a complete checksum";
            return Err(self.report.lacks(what, Errno::EINVAL));
        }
        require(flags == 0 && attr.u32(72) == 0 && (is_xdp || attr.u32(68) == 0))?;
        let known = if is_xdp { XDP_MD_BYTES } else { SIZE as usize };
        let context = Attr::read(caller, context_in, context_len, known)?;
        let (cpu, has_context) = (caller.cpu(), context_in != 0 || context_out != 0);
        let is_traced = self.traces(self.report.test_runs + 1, &program.code.name);
        let mut request = Request {
            program,
            len,
            data,
            repeat: repeat.max(1),
            cpu,
            is_traced,
            context,
            has_context,
        };

        let mut packet = match is_xdp {
            true => self.xdp_packet(caller, &request)?,
            false => self.skb_packet(caller, &request)?,
        };
        self.engine.program(&mut self.report, &request.program)?;
        self.report.test_runs += 1;
        let (start, mut code) = (Instant::now(), 0);
        for round in 1..=request.repeat {
            packet.frame.time = self.engine.now();
            code = if is_xdp {
                self.run_xdp(&request, &mut packet)
            } else {
                self.run_skb(&mut request, &mut packet)
            }?;
            request.is_traced = false;
            // No other thread of the command gets an answer meanwhile, and Linux gives way to a signal.
            require_or(round % (1 << 16) != 0 || !caller.has_signal(), Errno::EINTR)?;
        }
        let duration = (start.elapsed() / request.repeat).as_nanos().min(u32::MAX.into()) as u32;

        let frame = packet.frame;
        let mut bytes = self.engine.bytes(&frame, if is_xdp { frame.metadata } else { 0 });
        if is_xdp {
            request.context.set_words(0, [frame.metadata, frame.metadata + frame.end - frame.data]);
        } else if !kind.is_tc() {
            bytes[..ETHERNET as usize].fill(0);
        }
        let fitting = if room == 0 { bytes.len() } else { bytes.len().min(room as usize) };
        caller.write(out, &bytes[..if out == 0 { 0 } else { fitting }])?;
        [(12, bytes.len() as u32), (4, code), (36, duration)]
            .into_iter()
            .try_for_each(|(offset, number)| attr.put(caller, offset, number))?;
        require_or(fitting == bytes.len(), Errno::ENOSPC)?;
        if context_out != 0 {
            caller
                .write(context_out, &request.context.bytes()[..known.min(context_room as usize)])?;
            attr.put(caller, 44, known as u32)?;
            require_or(context_room as usize >= known, Errno::ENOSPC)?;
        }
        Ok(0)
    }

    fn xdp_packet(&mut self, caller: &mut dyn Caller, request: &Request) -> Result<Packet, Errno> {
        let Request { ref program, ref context, len, .. } = *request;
        let is_for_device =
            matches!(program.code.kind, ProgramKind::Xdp { attach: XdpAttach::Device, .. });
        require(is_for_device && program.load_type.flags & DEVICE_BOUND == 0)?;
        let [metadata, end, start, interface, queue, egress] =
            std::array::from_fn(|at| context.u32(4 * at));
        require(start == 0 && metadata <= end && end <= len)?;
        require(metadata % 4 == 0 && metadata <= Frame::HEADROOM && len - metadata >= ETHERNET)?;
        require(egress == 0 && (interface != 0 || queue == 0))?;
        require_or(interface == 0 || caller.has_interface(interface), Errno::ENODEV)?;
        let linear = (if request.has_context { end } else { len } - metadata).min(Frame::LINEAR);
        require_or(len - metadata - linear <= FRAGMENT_BYTES, Errno::ENOMEM)?;

        let bytes = caller.read(request.data, len.into())?;
        let (before, bytes) = bytes.split_at(metadata as usize);
        let mut packet = self.engine.packet(bytes, len - metadata, request.cpu);
        self.engine.arena.write(packet.frame.data - metadata, before);
        packet.frame = Frame { metadata, ..packet.frame.split_at(linear) };
        (packet.rx.interface, packet.rx.queue) = (interface.max(1), queue);
        Ok(packet)
    }

    fn run_xdp(&mut self, request: &Request, packet: &mut Packet) -> Result<u32, Errno> {
        self.run(&request.program, packet, request.is_traced, |worker| worker.skb.given.clear())?;
        Ok(packet.frame.verdict)
    }

    fn skb_packet(&mut self, caller: &mut dyn Caller, request: &Request) -> Result<Packet, Errno> {
        let Request { ref context, len, .. } = *request;
        let field = |offset: u32| context.u32(offset as usize);
        require(len >= ETHERNET && field(DATA_END) <= len)?;
        if field(DATA_END) != 0 && field(DATA_END) != len {
            return Err(self
                .report
                .lacks("test runs that choose a socket buffer's linear part", Errno::EINVAL));
        }
        require_or(len <= SKB_LINEAR + FRAGMENT_BYTES, Errno::ENOMEM)?;
        let bytes = caller.read(request.data, len.into())?;
        require_or(field(IFINDEX) <= 1 || caller.has_interface(field(IFINDEX)), Errno::ENODEV)?;
        let header = match bytes[12..14] {
            [0x08, 0x00] => 20,
            [0x86, 0xdd] => 40,
            _ => 0,
        };
        require(len >= ETHERNET + header)?;
        let is_input = |offset: &u32| SKB_INPUTS.iter().any(|range| range.contains(offset));
        require((0..SIZE).step_by(4).all(|offset| is_input(&offset) || field(offset) == 0))?;
        let seen = if request.program.code.kind.is_tc() { len } else { len - ETHERNET };
        require(field(WIRE_LEN) == 0 || (seen..=65536).contains(&field(WIRE_LEN)))?;
        require(field(GSO_SEGS) <= u16::MAX.into())?;

        // Each test run has cgroup storage of its own.
        for map in request.program.maps.iter().filter(|map| map.kind().is_cgroup_storage()) {
            let egress = request.program.code.kind.is_egress();
            let key = local_storage::cgroup_key(&map.definition, ROOT_CGROUP, egress);
            _ = (map.store.delete(&key), map.store.update(&key, Source::Host(&[]), 0));
        }
        let mut packet = self.engine.packet(&bytes, len, request.cpu);
        packet.rx.interface = field(IFINDEX).max(1);
        Ok(packet)
    }

    /// Leaves the fields that the program may change in the request's context, as a repetition needs.
    fn run_skb(&mut self, request: &mut Request, packet: &mut Packet) -> Result<u32, Errno> {
        let (context, kind) = (&mut request.context, request.program.code.kind);
        let seen = packet.frame.size() - if kind.is_tc() { 0 } else { ETHERNET };
        context.set_words(IFINDEX as usize, [packet.rx.interface]);
        if context.u32(WIRE_LEN as usize) == 0 {
            context.set_words(WIRE_LEN as usize, [seen]);
        }
        let field = |offset: u32| context.u32(offset as usize);
        let (mark, priority, departure) =
            (field(MARK), field(PRIORITY), context.u64(TSTAMP as usize));
        let cb = std::array::from_fn(|at| field(CB + 4 * at as u32));
        let words = [INGRESS_IFINDEX, WIRE_LEN, GSO_SEGS, GSO_SIZE, HWTSTAMP, HWTSTAMP + 4];
        let mut given = Vec::from_iter(
            words.into_iter().chain((CB..HASH).step_by(4)).map(|at| (at, field(at))),
        );
        let protocol = self.engine.arena.load(packet.frame.data + 12, 2) as u16;
        if !kind.is_tc() && ![0x0800, 0x86dd].contains(&protocol.swap_bytes()) {
            // What is too low for an EtherType is the length of an 802.2 frame.
            let protocol =
                if protocol.swap_bytes() < 0x600 { 4_u16.swap_bytes() } else { protocol };
            given.extend([(sk_buff::PROTOCOL, protocol.into()), (FAMILY, 0)]);
        }
        let prepare = |worker: &mut Cpu| {
            let (skb, mut fields) = (&mut worker.skb, SkbFields::default());
            fields.cb = cb;
            (skb.owner, skb.egress, skb.given) = (Owner::TestRun, None, given);
            skb.earlier = vec![SkbVerdict { mark, priority, departure, ..SkbVerdict::default() }];
            skb.earlier_fields = vec![fields];
        };
        let worker = self.run(&request.program, packet, request.is_traced, prepare)?;
        // A socket filter is one of the loaders' probes, which never looks at its context.
        let Some(result) = worker.skb.verdicts.first().filter(|_| kind.sees_skb()) else {
            return Ok(packet.frame.verdict);
        };
        context.set_words(MARK as usize, [result.mark]);
        context.set_words(PRIORITY as usize, [result.priority]);
        context.set(TSTAMP as usize, &result.departure.to_ne_bytes());
        context.set_words::<5>(
            CB as usize,
            std::array::from_fn(|at| worker.context_word(CB + 4 * at as u32)),
        );
        Ok(match kind.is_tc() {
            true => result.code as u32,
            false => {
                u32::from(packet.frame.verdict == xdp::PASS) | u32::from(result.congestion) << 1
            }
        })
    }
}
