//! Runs frames with `BPF_PROG_TEST_RUN`: they leave the arena, and come back with their verdict.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use xdplane_abi::program_type::Buffer;
use xdplane_abi::verdict::tc;
use xdplane_arena::{Addr, Arena};
use xdplane_kernel::{Batch, Loaded, Run, SkbContext};
use xdplane_object::{Object, ProgramKind};
use xdplane_vm::skb::{Cloned, IpPacket, SkbVerdict};
use xdplane_vm::{
    Backend, Channel, Cpu, Environment, Event, Fault, FaultKind, Frame, Options, Unknown,
};

use super::redirect;
use super::skb_calls::{self, Effects};
use crate::engine::backend::vm::Loader;
use crate::engine::prepared::Prepared;
use crate::types::bail;
use crate::{Error, Result, Verdict};

/// The most bytes that a test run lets a tc program address directly.
const LINEAR_SKB: u32 = 3712;

#[derive(Debug)]
pub(crate) struct TestRunner {
    pub(super) object: Object,
    pub(super) seed: u64,
    program: usize,
    arena: Arc<Arena>,
    /// How far into a packet the program can reach. It is computed for the first truncated packet.
    reach: OnceLock<u32>,
}

impl TestRunner {
    pub fn new(Prepared { object, entry, .. }: &Prepared, arena: &Arc<Arena>, seed: u64) -> Self {
        let (object, arena) = (object.clone(), Arc::clone(arena));
        Self { object, seed, program: *entry, arena, reach: OnceLock::new() }
    }

    fn kind(&self) -> ProgramKind {
        self.object.programs[self.program].kind
    }

    pub(super) fn run(
        &self,
        loaded: &mut Loaded,
        program: Option<usize>,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut [Range<Addr>],
    ) -> Result<(), (usize, Error)> {
        cpu.unknowns.clear();
        cpu.events.clear();
        cpu.skb.verdicts.clear();
        cpu.skb.fields.clear();
        cpu.skb.clones.clear();
        let program = program.unwrap_or(self.program);
        let kind = self.object.programs[program].kind;
        let mut batch = loaded.batch().map_err(|error| (0, Error::from_kernel(error)))?;
        let mut packet = Vec::new();
        for (index, frame) in frames.iter_mut().enumerate() {
            packet.resize(frame.size() as usize, 0);
            self.arena.read(frame.data, &mut packet);
            let truncated =
                truncated.get_mut(index).filter(|truncated| truncated.start < truncated.end);
            let missing = truncated.as_ref().map_or(0, |truncated| truncated.len() as u32);
            cpu.unknowns.extend(self.unknowns(kind, index, frame.size(), missing));
            let emit =
                |channel, bytes: &[u8]| cpu.events.add(Event { frame: index, channel, bytes });
            let done = match kind.program_type().buffer {
                Buffer::Xdp => self.run_xdp(&mut batch, &packet, frame, emit),
                Buffer::Skb => self.run_tc(&mut batch, program, &packet, (index, frame), cpu),
                Buffer::IpSkb => self
                    .run_skb(&mut batch, &mut packet, frame, emit)
                    .map(|skb_verdict| cpu.skb.verdicts.push(skb_verdict)),
            };
            done.map_err(|error| (index, error))?;
            if batch.loaded().first_expiry() <= frame.time {
                cpu.unknowns.push(unknown(index, Unknown::KernelTimers));
            }
            // The kernel does not report which end of the packet moved, so assume the head.
            if let Some(truncated) = truncated {
                *truncated = frame.end - missing.min(frame.size())..frame.end;
            }
        }
        match batch.loaded().outgrown().map_err(|error| (0, Error::from_kernel(error)))? {
            Some(map) => {
                Err((0, crate::map::sizes::outgrown(&map.spec().name, map.spec().max_entries)))
            }
            None => Ok(()),
        }
    }

    fn run_xdp(
        &self,
        batch: &mut Batch<'_>,
        packet: &[u8],
        frame: &mut Frame,
        emit: impl FnMut(Channel, &[u8]),
    ) -> Result<()> {
        let received = xdplane_vm::RxMetadata::of(packet);
        batch.set_metadata(received.hash(), received.vlan_tag);
        let run = batch.run(packet, frame.time).map_err(Error::from_kernel)?;
        let (metadata, len) = (run.metadata.len() as u32, run.data.len() as u32);
        // Only a kernel with pages above 4 KiB lets a packet grow so far.
        if metadata + len > Frame::room_for(frame.size()) {
            bail!(Limit, "the program grew a packet to {len} bytes, past its buffer");
        }
        let data = frame.head + metadata;
        self.arena.write(frame.head, run.metadata);
        self.arena.write(data, run.data);
        *frame = Frame {
            verdict: run.code,
            metadata,
            head: frame.head,
            ..Frame::new(data, len, frame.time)
        };
        emit_all(&run, emit);
        if let Some(asked) = run.redirect.filter(|_| run.code == Verdict::Redirect.code()) {
            frame.target = redirect::target(batch.loaded(), asked).map_err(Error::from_kernel)?;
        }
        Ok(())
    }

    /// As in the VM, the socket buffer starts as any earlier program has left it.
    fn run_tc(
        &self,
        batch: &mut Batch<'_>,
        program: usize,
        packet: &[u8],
        (index, frame): (usize, &mut Frame),
        cpu: &mut Cpu,
    ) -> Result<()> {
        let mut fields = cpu.skb.earlier_fields.pop().unwrap_or_default();
        let SkbVerdict { mark, priority, departure, .. } =
            cpu.skb.earlier.pop().unwrap_or_default();
        let given = SkbContext { mark, priority, cb: fields.cb, tstamp: departure };
        let run =
            batch.run_program(program, packet, frame.time, given).map_err(Error::from_kernel)?;
        let (len, code) = (run.data.len() as u32, run.code as i32);
        if len > Frame::room_for_skb(0).max(frame.data + frame.size() - frame.head) {
            bail!(Limit, "the program grew a packet to {len} bytes, past its buffer");
        }
        self.arena.write(frame.head, run.data);
        emit_all(&run, |channel, bytes| cpu.events.add(Event { frame: index, channel, bytes }));
        let SkbContext { mark, priority, cb, tstamp: departure } = run.skb;
        let Effects { target, clones, pushed_tag } = skb_calls::apply(run.calls, &mut fields);
        let verdict = tc::action(code);
        *frame = Frame { verdict, target, ..Frame::new(frame.head, len, frame.time) };
        fields.cb = cb;
        cpu.skb.fields.push(fields);
        let refused = verdict == Verdict::Drop.code();
        cpu.skb.verdicts.push(SkbVerdict {
            refused,
            congestion: false,
            code,
            mark,
            priority,
            departure,
        });
        cpu.skb.clones.extend(clones.into_iter().map(|(target, bytes)| Cloned {
            frame: index,
            target,
            bytes,
        }));
        if pushed_tag || matches!(packet[12..14], [0x81, 0x00] | [0x88, 0xa8]) {
            let kind = FaultKind::unknown(Unknown::TestRunVlan);
            cpu.unknowns.push(Fault { frame: index, program: 0, pc: 0, kind });
        }
        Ok(())
    }

    /// Removes the VLAN tags and padding, as the stack would have, because a test run does not. The
    /// test run also clears the Ethernet header, so only the IP packet is copied back.
    fn run_skb(
        &self,
        batch: &mut Batch<'_>,
        packet: &mut Vec<u8>,
        frame: &mut Frame,
        emit: impl FnMut(Channel, &[u8]),
    ) -> Result<SkbVerdict> {
        const ADDRESSES: usize = 12;
        let Some(ip) = IpPacket::in_bytes(packet).map(IpPacket::range) else {
            frame.verdict = Verdict::Pass.code();
            return Ok(SkbVerdict::default());
        };
        packet.truncate(ip.end);
        packet.drain(ADDRESSES..ip.start - 2);
        let run = batch.run(packet, frame.time).map_err(Error::from_kernel)?;
        self.arena.write(frame.data + ip.start as u32, &run.data[ADDRESSES + 2..]);
        let mut skb_verdict =
            SkbVerdict { mark: run.mark, priority: run.priority, ..SkbVerdict::default() };
        let kind = self.kind();
        frame.verdict =
            skb_verdict.add(kind.program_type(), run.code, kind.is_egress()).unwrap_or_default();
        emit_all(&run, emit);
        Ok(skb_verdict)
    }

    /// Why the result for a frame of `len` bytes, which lacks the last `missing`, may not be a live
    /// host's. The kernel does not show what a program touches, so this uses what it can touch.
    fn unknowns(
        &self,
        kind: ProgramKind,
        frame: usize,
        len: u32,
        missing: u32,
    ) -> impl Iterator<Item = Fault> {
        let is_split = len > Frame::LINEAR && matches!(kind, ProgramKind::Xdp { frags: false, .. })
            || len > LINEAR_SKB && kind.is_tc();
        let is_cut = missing > 0 && len - missing < self.reach(kind);
        let causes = [(is_cut, Unknown::TruncatedBytes), (is_split, Unknown::TestRunFragments)];
        causes.into_iter().filter(|(holds, _)| *holds).map(move |(_, what)| unknown(frame, what))
    }

    /// A tc program is taken to reach the whole packet.
    fn reach(&self, kind: ProgramKind) -> u32 {
        match kind.is_tc() {
            true => u32::MAX,
            false => *self.reach.get_or_init(|| self.analyse()),
        }
    }

    fn analyse(&self) -> u32 {
        let Ok(arena) = Arena::new() else { return u32::MAX };
        let options = Options { backend: Backend::Interpreter, ..Options::default() };
        Loader::new(&self.object, Environment::new(arena, 1), options, &BTreeMap::new())
            .program(&self.object, self.program)
            .map_or(u32::MAX, |program| program.reach())
    }
}

fn unknown(frame: usize, what: Unknown) -> Fault {
    Fault { frame, program: 0, pc: 0, kind: FaultKind::unknown(what) }
}

fn emit_all(run: &Run<'_>, mut emit: impl FnMut(Channel, &[u8])) {
    for event in run.events() {
        let channel = if event.padded { Channel::Perf } else { Channel::Ring };
        emit(channel(event.map as u32), event.bytes);
    }
}
