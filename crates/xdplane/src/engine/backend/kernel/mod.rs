//! The kernel back end: frames leave the arena for a test run, and come back with their verdict.

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) mod installed;
mod pin_by_name;
mod redirect;
mod unknowns;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pin_by_name::ByName;
use unknowns::Unknowns;
use xdplane_arena::{Addr, Arena};
use xdplane_kernel::{Batch, Loaded, Options, Run, SharedClock};
use xdplane_object::Object;
use xdplane_vm::filter::{IpPacket, Ruling};
use xdplane_vm::{Channel, Cpu, Event, Frame};

use crate::{Error, ErrorKind, Map, Result, Verdict};

/// An object in Linux, shared by its engine and that engine's one worker.
#[derive(Debug)]
pub(crate) struct Kernel {
    loaded: Mutex<Loaded>,
    arena: Arc<Arena>,
    /// For a `cgroup_skb` program, whether it is for egress.
    pub filters: Option<bool>,
    /// Present if it is loaded to be attached, rather than for test runs.
    pub by_name: Option<ByName>,
    /// Present if it is for test runs.
    unknowns: Option<Unknowns>,
}

impl Kernel {
    pub fn load(
        object: &Object,
        program: usize,
        seed: u64,
        arena: Arc<Arena>,
        shared: &BTreeMap<usize, Map>,
    ) -> Result<Self> {
        let options = Options { shared_clock: Some(SharedClock { seed }), ..Options::default() };
        let reused =
            shared.iter().filter_map(|(&index, map)| Some((index, map.0.kernel()?.clone())));
        let loaded = Loaded::reusing(object, program, options, &reused.collect());
        let loaded = loaded.map_err(Error::from_kernel)?;
        loaded.check_test_run().map_err(Error::from_kernel)?;
        Ok(Self {
            loaded: Mutex::new(loaded),
            arena,
            filters: crate::Direction::of(object.programs[program].kind)
                .map(crate::Direction::is_egress),
            by_name: None,
            unknowns: Some(Unknowns::new(object, program)),
        })
    }

    pub fn attachable(
        object: &Object,
        program: usize,
        arena: Arc<Arena>,
        reused: &BTreeMap<usize, xdplane_kernel::Map>,
        by_name: &ByName,
    ) -> Result<Self> {
        let options = Options { defers_writes: true, ..Options::default() };
        let loaded = Loaded::reusing(object, program, options, reused);
        Ok(Self {
            loaded: Mutex::new(loaded.map_err(Error::from_kernel)?),
            arena,
            filters: crate::Direction::of(object.programs[program].kind)
                .map(crate::Direction::is_egress),
            by_name: Some(by_name.clone()),
            unknowns: None,
        })
    }

    pub fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same, once it has met the inner maps that others have put into an attached map of maps.
    pub fn knowing_slots(&self, map: usize) -> Result<MutexGuard<'_, Loaded>> {
        let mut loaded = self.loaded();
        if self.by_name.is_some() {
            loaded.adopt_held(map).map_err(Error::from_kernel)?;
        }
        Ok(loaded)
    }

    /// Runs frames that have room around them. An error comes with how many ran before it.
    #[cold]
    pub fn run(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        unsaved: &mut [Range<Addr>],
    ) -> Result<(), (usize, Error)> {
        let Some(unknowns) = &self.unknowns else {
            let problem = "this engine was built for attachment, so only Linux gives it packets";
            return Err((0, Error::new(ErrorKind::BadArgument, problem)));
        };
        cpu.unknowns.clear();
        cpu.events.clear();
        cpu.filter.rulings.clear();
        let mut loaded = self.loaded();
        let mut batch = loaded.batch().map_err(|error| (0, Error::from_kernel(error)))?;
        let mut packet = Vec::new();
        for (index, frame) in frames.iter_mut().enumerate() {
            packet.resize(frame.size() as usize, 0);
            self.arena.read(frame.data, &mut packet);
            let unsaved = unsaved.get_mut(index).filter(|unsaved| unsaved.start < unsaved.end);
            let missing = unsaved.as_ref().map_or(0, |unsaved| unsaved.len() as u32);
            cpu.unknowns.extend(unknowns.of(index, frame.size(), missing));
            let emit =
                |channel, bytes: &[u8]| cpu.events.add(Event { frame: index, channel, bytes });
            let done = match self.filters {
                None => self.run_one(&mut batch, &packet, frame, emit),
                Some(egress) => self
                    .filter_one(&mut batch, &mut packet, frame, egress, emit)
                    .map(|ruling| cpu.filter.rulings.push(ruling)),
            };
            done.map_err(|error| (index, error))?;
            // The kernel does not say which end of a packet it has moved; this is right for the head.
            if let Some(unsaved) = unsaved {
                *unsaved = frame.end - missing.min(frame.size())..frame.end;
            }
        }
        match batch.loaded().outgrown().map_err(|error| (0, Error::from_kernel(error)))? {
            Some(map) => {
                Err((0, crate::map::sizes::outgrown(&map.spec().name, map.spec().max_entries)))
            }
            None => Ok(()),
        }
    }

    fn run_one(
        &self,
        batch: &mut Batch<'_>,
        packet: &[u8],
        frame: &mut Frame,
        emit: impl FnMut(Channel, &[u8]),
    ) -> Result<()> {
        let run = batch.run(packet, frame.time).map_err(Error::from_kernel)?;
        let (metadata, len) = (run.metadata.len() as u32, run.data.len() as u32);
        // Only a kernel with pages above 4 KiB lets a packet grow so far.
        if metadata + len > Frame::room_for(frame.size()) {
            let message = format!("the program grew a packet to {len} bytes, past its buffer");
            return Err(Error::new(ErrorKind::Limit, message));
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

    /// A test run takes the frame as it is, so this removes the tags and padding that Linux would
    /// have. It also wipes the Ethernet header, so only the IP packet is copied back.
    fn filter_one(
        &self,
        batch: &mut Batch<'_>,
        packet: &mut Vec<u8>,
        frame: &mut Frame,
        egress: bool,
        emit: impl FnMut(Channel, &[u8]),
    ) -> Result<Ruling> {
        const ADDRESSES: usize = 12;
        let Some(ip) = IpPacket::in_bytes(packet).map(IpPacket::range) else {
            frame.verdict = Verdict::Pass.code();
            return Ok(Ruling::default());
        };
        packet.truncate(ip.end);
        packet.drain(ADDRESSES..ip.start - 2);
        let run = batch.run(packet, frame.time).map_err(Error::from_kernel)?;
        self.arena.write(frame.data + ip.start as u32, &run.data[ADDRESSES + 2..]);
        let mut ruling = Ruling { mark: run.mark, priority: run.priority, ..Ruling::default() };
        frame.verdict = ruling.add(run.code, egress).unwrap_or_default();
        emit_all(&run, emit);
        Ok(ruling)
    }

    pub fn notes(&self) -> Vec<String> {
        let loaded = self.loaded();
        let rewritten = loaded.rewritten_helpers().join(", ");
        let clock = (!rewritten.is_empty()).then(|| {
            format!(
                "in the kernel, calls of {rewritten} were rewritten to give the engine's values"
            )
        });
        let prints = loaded.prints().then_some(match self.by_name {
            None => "in the kernel, bpf_printk writes to the machine's trace buffer, not to events",
            Some(_) => {
                "some calls of bpf_printk, such as any whose format is made at run time, write to \
                 the machine's trace buffer, not to events"
            }
        });
        let prints = prints.map(String::from);
        loaded.notes().iter().cloned().chain(clock).chain(prints).collect()
    }
}

fn emit_all(run: &Run<'_>, mut emit: impl FnMut(Channel, &[u8])) {
    for event in run.events() {
        let channel = if event.padded { Channel::Perf } else { Channel::Ring };
        emit(channel(event.map as u32), event.bytes);
    }
}
