//! Copies of live packets, queued by the workers for `Plane::recorded`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use xdplane_vm::{Channel, Cpu, Environment, Event, Events, Fault, Frame};

use super::clock;
use crate::engine::Program;
use crate::packet::{Logs, Packet, PacketResult};

/// Beyond this backlog, packets are still processed but not copied.
const MOST_BYTES: usize = 64 << 20;

/// Which packets a plane keeps copies of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// None.
    #[default]
    Nothing,
    /// Those for which a program emitted an event.
    Events,
    /// Every packet that a program ran on.
    Packets,
}

/// Something that has been [recorded](super::Plane::recorded_with_timers).
#[derive(Debug)]
pub enum Recorded<'a> {
    /// A packet, with its events.
    Packet(&'a Packet<'a>),
    /// An event that comes with no packet, and its time since 1970.
    Event(&'a crate::Event, Duration),
}

#[derive(Debug)]
pub(super) struct Recording {
    program: Arc<Program>,
    bytes: Vec<u8>,
    packets: Vec<(xdplane_io::Record, u32)>,
    /// The frame of each fault and event is an index into `packets`.
    faults: Vec<Fault>,
    events: Events,
    /// What the callbacks of timers emitted, and when.
    timer_events: (Vec<crate::Event>, Duration),
    size: usize,
}

impl Recording {
    fn new(program: &Arc<Program>) -> Self {
        let (bytes, packets, faults, events, timer_events) = Default::default();
        Self { program: Arc::clone(program), bytes, packets, faults, events, timer_events, size: 0 }
    }

    pub fn of_timers(program: &Arc<Program>, events: Vec<crate::Event>) -> Self {
        let bytes: usize = events.iter().map(|it| size_of_val(it) + it.data().len()).sum();
        let timer_events = (events, Duration::from_nanos(clock::wall()));
        Self { timer_events, size: size_of::<Self>() + bytes, ..Self::new(program) }
    }

    /// `first` is the packet number of the first frame. `bytes` appends a frame's contents.
    pub fn of(
        what: Record,
        program: &Arc<Program>,
        (cpu, frames): (&Cpu, &[Frame]),
        first: u64,
        bytes: impl Fn(&Frame, &mut Vec<u8>),
    ) -> Self {
        let (mut this, timestamp) = (Self::new(program), clock::wall());
        for (index, frame) in frames.iter().enumerate() {
            if what != Record::Packets && cpu.events.of_frame(index).next().is_none() {
                continue;
            }
            for event in cpu.events.of_frame(index) {
                this.size += event.bytes.len();
                this.events.add(Event { frame: this.packets.len(), ..event });
            }
            let (number, offset, len) =
                (first + index as u64, this.bytes.len() as u32, frame.size());
            let record = xdplane_io::Record {
                number,
                timestamp,
                offset,
                len,
                original_len: len,
                status: xdplane_io::Status::Unmarked,
            };
            let fault = cpu.faults.iter().find(|fault| fault.frame == index);
            this.faults.extend(fault.map(|fault| Fault { frame: this.packets.len(), ..*fault }));
            this.packets.push((record, frame.verdict));
            bytes(frame, &mut this.bytes);
        }
        this.size += size_of::<Self>() + this.bytes.len() + size_of_val(&this.packets[..]);
        this.size += size_of_val(&this.faults[..]);
        this
    }

    /// How many packets, or events of timers, it has.
    fn len(&self) -> usize {
        self.packets.len() + self.timer_events.0.len()
    }

    pub fn show(&self, mut show: impl FnMut(Recorded<'_>)) {
        let (events, time) = &self.timer_events;
        events.iter().for_each(|event| show(Recorded::Event(event, *time)));
        self.packets().for_each(|packet| show(Recorded::Packet(&packet)));
    }

    /// Only its events. That of a timer names its map, and goes to the newest one of that name.
    pub fn show_events(&self, environment: &Environment, mut show: impl FnMut(Event<'_>)) {
        for event in &self.timer_events.0 {
            let maps = (0..).map_while(|index| Some((index, environment.map(index)?.definition())));
            let named = maps.filter(|(_, map)| Some(map.name.as_str()) == event.map()).last();
            let channel = named.map_or(Channel::Print, |(index, _)| Channel::Ring(index));
            show(Event { frame: 0, channel, bytes: event.data() });
        }
        self.events.iter().for_each(show);
    }

    fn packets(&self) -> impl Iterator<Item = Packet<'_>> {
        let logs = Logs { faults: &self.faults, events: Some(&self.events), ..Logs::default() };
        self.packets.iter().enumerate().map(move |(index, (record, code))| {
            let ran = PacketResult { code: *code, logs, index, ..PacketResult::default() };
            Packet::new(&self.program, &self.bytes, record, ran)
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    recordings: Mutex<(Vec<Recording>, usize)>,
    missed: AtomicU64,
    wanted: AtomicU8,
}

impl Backlog {
    pub fn new(wanted: Record) -> Self {
        Self { wanted: AtomicU8::new(wanted as u8), ..Self::default() }
    }

    #[inline]
    pub fn wanted(&self) -> Record {
        match self.wanted.load(Relaxed) {
            0 => Record::Nothing,
            1 => Record::Events,
            _ => Record::Packets,
        }
    }

    pub fn want(&self, wanted: Record) {
        self.wanted.store(wanted as u8, Relaxed);
    }

    pub fn add(&self, recording: Recording) {
        let (recordings, size) = &mut *self.recordings.lock();
        if *size > MOST_BYTES {
            self.missed.fetch_add(recording.len() as u64, Relaxed);
        } else if recording.len() > 0 {
            *size += recording.size;
            recordings.push(recording);
        }
    }

    /// Takes the backlog, with the number of packets that did not fit in it.
    pub fn take(&self) -> (Vec<Recording>, u64) {
        (std::mem::take(&mut *self.recordings.lock()).0, self.missed.swap(0, Relaxed))
    }
}
