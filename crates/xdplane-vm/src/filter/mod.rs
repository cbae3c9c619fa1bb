//! `cgroup_skb` programs, or filters: what they see of a frame, and what their answer means.
//!
//! A filter is compiled like any other program. Around each packet's run, this module narrows the
//! frame to its IP packet and writes out the `__sk_buff` and its socket as an image in the arena.
//! Reading a field is then a plain load, and XDP programs pay one test for each batch.

pub(crate) mod fields;
mod packet;
mod socket;

pub use packet::IpPacket;
use xdplane_arena::{Addr, Arena};

use crate::isa::{Code, Op};
use crate::machine::{FaultKind, pointer};
use crate::{Cpu, Frame, Program};
use fields::{sk_buff, sock};
use socket::Endpoints;

/// The id of the root of Linux's cgroups, and of the group that a replayed packet is in.
pub const ROOT_GROUP: u64 = 1;

/// The most bytes between `data` and `data_end` in Linux's test run.
const TEST_RUN_LINEAR: u32 = 3698;

/// XDP's codes, which is how a filter's answer shows in [`Frame::verdict`].
const DROP: u32 = 1;
const PASS: u32 = 2;

/// What the filters that have seen a packet made of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ruling {
    /// One of them dropped it, or faulted.
    pub refused: bool,
    /// One of them asked its sender to slow down.
    pub congestion: bool,
    /// `skb->mark`
    pub mark: u32,
    /// `skb->priority`
    pub priority: u32,
    /// `skb->tstamp`
    pub departure: u64,
}

impl Ruling {
    /// Takes in a program's return code, and gives its verdict. `None` if Linux forbids the code.
    pub fn add(&mut self, code: u32, egress: bool) -> Option<u32> {
        let is_valid = code <= if egress { 3 } else { 1 };
        self.refused |= !is_valid || code & 1 == 0;
        self.congestion |= is_valid && code & 2 != 0;
        is_valid.then_some(if code & 1 == 0 { DROP } else { PASS })
    }
}

/// Whose packets a filter is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// The connected socket that the packet's headers imply. Each flow is a socket of its own.
    #[default]
    Flow,
    /// The socket with this cookie. Its addresses are still the packet's.
    Socket(u64),
    /// The blank socket that Linux makes for each test run.
    TestRun,
}

/// A worker's state for filters. Whoever runs one sets where it runs, unless the defaults suit.
#[derive(Debug)]
pub struct Scope {
    /// The direction, if not that of the program's section.
    pub egress: Option<bool>,
    /// The ids of the groups from the root down to the socket's.
    pub ancestry: Vec<u64>,
    /// The group that the program is attached to, whose storage it uses.
    pub attached_to: u64,
    /// The socket.
    pub owner: Owner,
    /// What other filters made of the next batch, if any have seen it. The run takes these.
    pub earlier: Vec<Ruling>,
    /// One for each frame of the latest [`Program::run`](crate::Program::run) of a filter.
    pub rulings: Vec<Ruling>,
    /// `None` unless a filter is running.
    pub(crate) current: Option<Current>,
    /// How many packets have been filtered.
    pub(crate) serial: u64,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            egress: None,
            ancestry: vec![ROOT_GROUP],
            attached_to: ROOT_GROUP,
            owner: Owner::Flow,
            earlier: Vec::new(),
            rulings: Vec::new(),
            current: None,
            serial: 0,
        }
    }
}

/// What helpers need of the packet that is being filtered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Current {
    pub egress: bool,
    pub is_ipv6: bool,
    /// Where its MAC addresses are. What a socket sends has none yet.
    pub link: Option<Addr>,
}

impl Code {
    /// `None` for an XDP program; else whether its section is for egress.
    pub(crate) fn filters(&self) -> Option<bool> {
        self.source.kind.sees_skb().then(|| self.source.kind.is_egress())
    }

    /// What the program gets in r1.
    pub(crate) fn context(&self) -> u64 {
        if self.filters().is_some() { pointer::SK_BUFF } else { pointer::CONTEXT }
    }
}

impl Program {
    /// For a filter, whether its section is for egress.
    pub fn filters(&self) -> Option<bool> {
        self.body.code.filters()
    }

    /// Whether its result may depend on the packet's ports or TCP flags, which imply its socket.
    fn uses_socket(&self) -> bool {
        let is_by_socket = |helper: &xdplane_abi::Helper| {
            helper.reads == Some(xdplane_abi::helper::Source::SocketIdentity)
        };
        self.body.survey.reads_socket || self.makes_tail_calls() || self.helpers().any(is_by_socket)
    }

    /// Runs each packet by way of `run`, and gives it a verdict and a ruling. What is not IP passes
    /// unseen.
    #[inline(never)]
    pub(crate) fn filter(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        run: &dyn Fn(&mut Cpu, &mut [Frame]),
    ) {
        let mut rulings = std::mem::take(&mut cpu.filter.rulings);
        rulings.clear();
        rulings.append(&mut cpu.filter.earlier);
        rulings.resize(frames.len(), Ruling::default());
        let (arena, image) = (&*self.environment().arena, cpu.filter_image());
        let egress = cpu.filter.egress.or(self.filters()).unwrap_or_default();
        for (index, (frame, ruling)) in frames.iter_mut().zip(&mut rulings).enumerate() {
            let Some(packet) = IpPacket::in_frame(arena, frame) else {
                frame.verdict = PASS;
                continue;
            };
            cpu.start_packet(index);
            if cpu.has_cut_packets() {
                let len = socket::bytes_needed(arena, frame.data, packet, self.uses_socket());
                cpu.touch_packet(self.body.origin(0), frame.data, len);
            }
            let mut narrowed = [cpu.present(arena, frame, packet, egress, ruling)];
            let earlier = cpu.faults.len();
            run(cpu, &mut narrowed);
            let left_over = cpu.end_packet(index);
            cpu.faults.extend(left_over.filter(|_| cpu.faults.len() == earlier));

            let code = if cpu.faults.len() > earlier { u32::MAX } else { narrowed[0].verdict };
            frame.verdict = ruling.add(code, egress).unwrap_or_default();
            match cpu.faults.get_mut(earlier) {
                Some(fault) => fault.frame = index,
                None if frame.verdict == 0 => {
                    let kind = FaultKind::bad_answer(code, egress);
                    cpu.faults.push(self.body.origin(self.last_exit()).fault(index, kind));
                }
                None => {}
            }
            ruling.mark = arena.load(image + sk_buff::MARK, 4) as u32;
            ruling.priority = arena.load(image + sk_buff::PRIORITY, 4) as u32;
            ruling.departure = arena.load(image + sk_buff::TSTAMP, 8);
        }
        (cpu.filter.current, cpu.filter.rulings) = (None, rulings);
    }

    /// Compilers give a function one exit, so this is almost always the one that was taken.
    fn last_exit(&self) -> usize {
        let mut main = self.body.code.functions[0].clone();
        main.rfind(|&pc| matches!(self.body.code.ops[pc], Op::Exit)).unwrap_or_default()
    }
}

impl Cpu {
    /// Writes the image for a packet, and gives the frame that the program is to run on.
    fn present(
        &mut self,
        arena: &Arena,
        frame: &Frame,
        packet: IpPacket,
        egress: bool,
        ruling: &Ruling,
    ) -> Frame {
        let (image, data) = (self.filter_image(), frame.data + packet.offset);
        let is_test_run = self.filter.owner == Owner::TestRun;
        let link = (is_test_run || !egress).then_some(frame.data);
        self.filter.current = Some(Current { egress, is_ipv6: packet.is_ipv6, link });
        self.filter.serial += 1;

        let interface = self.arrival.interface;
        let set = |offset, number: u32| arena.store(image + offset, 4, number.into());
        set(sk_buff::LEN, packet.len);
        set(sk_buff::PKT_TYPE, link.map_or(0, |link| packet_type(arena, link, is_test_run)));
        set(sk_buff::MARK, ruling.mark);
        set(sk_buff::PROTOCOL, packet.ether_type().to_be().into());
        set(sk_buff::PRIORITY, ruling.priority);
        set(sk_buff::INGRESS_IFINDEX, if egress || is_test_run { 0 } else { interface });
        set(sk_buff::IFINDEX, interface);
        arena.zero(image + sk_buff::CB, sk_buff::HASH - sk_buff::CB);
        arena.store(image + sk_buff::TSTAMP, 8, ruling.departure);
        arena.store(image + sk_buff::SK, 8, pointer::CONTEXT + u64::from(fields::COMMON_SOCKET));
        set(sock::RX_QUEUE_MAPPING, u32::MAX);
        match is_test_run {
            true => Endpoints::of_test_run(data, packet),
            false => Endpoints::implied(arena, data, packet, egress),
        }
        .write(arena, image);

        let end = data + packet.len;
        Frame { data, end, fragments: 0, metadata: 0, head: image, ..*frame }
            .split_at(if is_test_run { TEST_RUN_LINEAR } else { u32::MAX })
    }
}

/// `PACKET_HOST` and its kin. A test run is on loopback, whose addresses are all zeroes.
fn packet_type(arena: &Arena, link: Addr, is_test_run: bool) -> u32 {
    const BROADCAST: u64 = (1 << 48) - 1;
    match arena.load(link, 8) & BROADCAST {
        BROADCAST if !is_test_run => 1,
        destination if destination & 1 != 0 => 2,
        1.. if is_test_run => 3,
        _ => 0,
    }
}
