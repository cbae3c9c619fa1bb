//! What a worker runs: a program of the engine's, or one in the kernel.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use xdplane_abi::ProgramType;
use xdplane_maps::Target;
use xdplane_object::Line;
use xdplane_vm::{Channel, Fault, Firing, Frame};

use super::kernel::Kernel;
use crate::types::{FaultLocation, Report};
use crate::{Destination, Event, EventKind, Redirect, TimerRun, Unknown, Verdict};

#[derive(Debug)]
pub(crate) enum Program {
    Vm(Arc<xdplane_vm::Program>),
    Kernel(Arc<Kernel>),
}

impl Program {
    #[inline]
    pub fn vm(&self) -> Option<&xdplane_vm::Program> {
        match self {
            Self::Vm(program) => Some(program),
            Self::Kernel(_) => None,
        }
    }

    /// Whether it may change a packet. A program in the kernel is assumed to.
    pub fn writes_packets(&self) -> bool {
        self.vm().is_none_or(xdplane_vm::Program::writes_packets)
    }

    pub fn program_type(&self) -> &'static ProgramType {
        match self {
            Self::Vm(program) => program.program_type(),
            Self::Kernel(kernel) => kernel.program_type,
        }
    }

    /// Whether its frames need headroom and tailroom.
    pub fn resizes_packets(&self) -> bool {
        self.vm().is_none_or(xdplane_vm::Program::resizes_packets)
    }

    /// The most bytes of a packet that it can address directly. A live host gives a program the
    /// whole packet in one buffer, unless its section says that it takes fragments.
    pub fn linear_bytes(&self) -> u32 {
        if self.vm().is_some_and(|it| it.takes_fragments()) { Frame::LINEAR } else { u32::MAX }
    }

    /// The offset past the last byte of a packet that it can touch.
    #[inline]
    pub fn reach(&self) -> u32 {
        self.vm().map_or(u32::MAX, xdplane_vm::Program::reach)
    }

    /// Where a replayed packet with this return code and this target goes. `arrival` is its interface, if
    /// that is not the engine's. `next_hop` is the last neighbour that a tc program has named.
    #[inline]
    pub fn redirect(
        &self,
        code: u32,
        target: Target,
        arrival: Option<u32>,
        next_hop: impl FnOnce() -> Option<IpAddr>,
    ) -> Option<Redirect> {
        let redirect =
            (code == Verdict::Redirect.code()).then(|| self.redirect_to(target, arrival))?;
        let is_to_neighbour = matches!(redirect.destination, Destination::Neighbour(_));
        Some(Redirect { next_hop: is_to_neighbour.then(next_hop).flatten(), ..redirect })
    }

    pub fn redirect_to(&self, target: Target, arrival: Option<u32>) -> Redirect {
        use xdplane_maps::Destination::*;
        let mut broadcast = None;
        let destination = match target.destination() {
            Nowhere => Destination::Nowhere,
            Interface(index) => Destination::Interface(index),
            Cpu(cpu) => Destination::Cpu(cpu),
            Ingress(index) => Destination::Ingress(index),
            Peer(index) => Destination::Peer(index),
            Neighbour(index) => Destination::Neighbour(index),
            Socket(queue) => Destination::Socket(queue),
            to @ (Broadcast(map) | BroadcastToOthers(map)) => match self.all_targets(map) {
                None => Destination::Unreported,
                Some(all) => {
                    let own = self.vm().map(|program| program.environment().rx);
                    let ingress = Interface(arrival.unwrap_or(own.unwrap_or_default().interface));
                    let gets_one =
                        |it: &Target| to == Broadcast(map) || it.destination() != ingress;
                    let targets =
                        broadcast.insert(Vec::from_iter(all.into_iter().filter(gets_one)));
                    targets.sort_by_key(|target| target.0 as u32);
                    Destination::Broadcast(targets.iter().map(|target| target.0 as u32).collect())
                }
            },
        };
        let targets = broadcast.as_deref().unwrap_or(std::slice::from_ref(&target));
        let programs = targets.iter().filter_map(|target| self.program_name(target.program()?));
        Redirect { destination, programs: programs.collect(), next_hop: None }
    }

    fn all_targets(&self, map: u32) -> Option<Vec<Target>> {
        match self {
            Self::Vm(program) => Some(program.environment().map(map)?.all_targets().collect()),
            Self::Kernel(kernel) => kernel.all_targets(map as usize),
        }
    }

    fn program_name(&self, id: u32) -> Option<String> {
        match self {
            Self::Vm(program) => Some(program.sibling(id)?.name().into()),
            Self::Kernel(kernel) => kernel.program_name(id),
        }
    }

    pub fn event(&self, event: xdplane_vm::Event<'_>) -> Event {
        let (kind, map) = self.source_of(event.channel);
        Event::new(kind, map.map(Cow::into_owned), event.bytes.to_vec())
    }

    /// How an event was sent, and the name of its map.
    #[inline]
    pub fn source_of(&self, channel: Channel) -> (EventKind, Option<Cow<'_, str>>) {
        match channel {
            Channel::Ring(index) => (EventKind::Ringbuf, self.map_name(index)),
            Channel::Perf(index) => (EventKind::Perf, self.map_name(index)),
            Channel::Print => (EventKind::Printk, None),
        }
    }

    pub fn fault(&self, fault: &Fault) -> crate::Fault {
        let line = self.line(fault).map(|line| (line.line, line.text.trim().to_owned()));
        crate::Fault { message: self.describe(fault), line }
    }

    pub fn unknown(&self, entry: &Fault) -> Option<Unknown> {
        Some(Unknown { cause: entry.kind.as_unknown()?, message: self.describe(entry) })
    }

    /// Whether the engine has timers to fire for it.
    #[inline]
    pub fn has_timers(&self) -> bool {
        self.vm().is_some_and(|program| program.environment().has_timers())
    }

    pub fn timer_run(&self, firing: &Firing<'_>, follows_packet: bool) -> TimerRun {
        TimerRun {
            time: Duration::from_nanos(firing.time),
            function: firing.function.into(),
            map: self.map_name(firing.map).unwrap_or_default().into(),
            key: firing.key.into(),
            follows_packet,
            fault: firing.fault.map(|fault| self.fault(fault)),
            unknowns: firing.unknowns.iter().filter_map(|entry| self.unknown(entry)).collect(),
            events: firing.events.iter().map(|event| self.event(event)).collect(),
        }
    }

    /// Adds `count` faults like `first`, which occurred on `packet`, to a report.
    pub fn report_faults(&self, report: &mut Report, first: &Fault, packet: u64, count: u64) {
        let location = match self.line(first) {
            Some(line) => FaultLocation::Line(Arc::clone(&line.file), line.line),
            None => FaultLocation::Instruction { program: first.program, pc: first.pc },
        };
        report.add_faults(location, packet, count, || self.fault(first));
    }

    fn map_name(&self, index: u32) -> Option<Cow<'_, str>> {
        match self {
            Self::Vm(program) => {
                let map = program.environment().map_or_reason(index)?.as_ref().ok()?;
                Some(map.definition().name.as_str().into())
            }
            Self::Kernel(kernel) => {
                Some(kernel.loaded().map(index as usize).ok()?.spec().name.clone().into())
            }
        }
    }

    fn line(&self, fault: &Fault) -> Option<&Line> {
        self.vm()?.line(fault)
    }

    fn describe(&self, fault: &Fault) -> String {
        self.vm().map_or_else(|| fault.kind.to_string(), |program| program.describe(fault))
    }
}
