//! Inlines the usual case of the helpers for ring buffers and perf events.
//!
//! The code appends to the logs of `runtime::events` if they have room, and if all that the packet
//! has emitted would fit in the ring. The helper grows the logs, and decides every other case. The
//! logs lie outside the arena, so each write to them is bounded by their own capacity.

use std::mem::offset_of;

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{Block, Builder, CallSite, Fact, Field, Function, Input, Memory, Op, Order};
use crate::ir::{Space, Value, Var};
use crate::isa::Cond;
use crate::limits::MAX_EVENT_BYTES;
use crate::runtime::Resources;
use crate::runtime::events::{COPY_STEP, Emitted, Kind, RECORD_HEADER, State};
use crate::runtime::helpers::events::{CURRENT_CPU, MAX_SAMPLE, WAKE_UP};

/// A bit of [`Var::NeedsCleanup`]. Releasing the record clears it, so the packet needs no cleanup.
const HOLDS_RECORD: u64 = 4;
/// The most bytes that are copied or cleared without a loop.
const LONGEST_UNROLLED: u64 = 256;

pub(super) fn run(function: &mut Function, Context { resources, .. }: Context<'_>) {
    function.replace_calls(|site| match site.call.helper.intrinsic? {
        Intrinsic::RingbufReserve => reserve(site, Sink::ring(site, resources)?),
        Intrinsic::RingbufSubmit => Some(release(site, State::Submitted)),
        Intrinsic::RingbufDiscard => Some(release(site, State::Discarded)),
        Intrinsic::RingbufOutput => ring_output(site, Sink::ring(site, resources)?),
        Intrinsic::PerfOutput => perf_output(site, Sink::perf(site, resources)?),
        _ => None,
    });
}

/// A map that takes events.
#[derive(Clone, Copy)]
struct Sink {
    kind: Kind,
    map: u32,
    /// It surely has room if the packet emits no more bytes than this in all.
    room: u64,
}

impl Sink {
    fn ring(site: CallSite<'_>, resources: &Resources) -> Option<Self> {
        let (map, ring) = site.map(resources)?;
        let room = u64::from(ring.definition().max_entries).checked_sub(1)?;
        Some(Self { kind: Kind::Ring, map, room: room.min(MAX_EVENT_BYTES) })
    }

    fn perf(site: CallSite<'_>, resources: &Resources) -> Option<Self> {
        let (map, array) = site.map(resources)?;
        let has_every_cpu = array.definition().max_entries >= resources.workers;
        has_every_cpu.then_some(Self { kind: Kind::Perf, map, room: MAX_EVENT_BYTES })
    }
}

/// The worker's state.
#[derive(Clone, Copy)]
struct Cpu<'a>(&'a Builder, Value);

/// An entry that has been added to the log.
struct Appended {
    index: Value,
    /// The host addresses of the entry and of its bytes.
    entry: Value,
    bytes: Value,
    /// How many bytes the packet had emitted before.
    spent: Value,
}

impl<'a> Cpu<'a> {
    fn new(b: &'a Builder) -> Self {
        Self(b, b.input(Input::Cpu))
    }

    fn read(self, field: Field) -> Value {
        self.0.emit(Op::Read(field), &[self.1])
    }

    fn write(self, field: Field, value: Value) {
        self.0.emit(Op::Write(field), &[self.1, value]);
    }

    fn entry(self, index: Value) -> Value {
        self.0.add(self.read(Field::Entries), self.0.mul(index, size_of::<Emitted>() as u64))
    }

    /// As `Events::push`, for a `len` of at most 33 bits. It changes nothing before its last guard.
    fn append(self, sink: Sink, len: Value, state: State, unusual: Block) -> Appended {
        let b = self.0;
        let (packet, start) = (self.read(Field::Packet), self.read(Field::EventBytesLen));
        let is_same_packet = b.compare(Cond::Eq, self.read(Field::EventFrame), packet);
        let first = b.select(is_same_packet, self.read(Field::EventFrameStart), start);
        let end = b.add(start, b.and(b.add(len, RECORD_HEADER + 7), !7_u64));
        b.guard(b.compare(Cond::Le, b.sub(end, first), sink.room), unusual);
        let capacity = self.read(Field::EventBytesCapacity);
        b.guard(b.compare(Cond::Le, b.add(end, COPY_STEP), capacity), unusual);
        let index = self.read(Field::EntriesLen);
        b.guard(b.compare(Cond::Lt, index, self.read(Field::EntriesCapacity)), unusual);

        self.write(Field::EventFrame, packet);
        self.write(Field::EventFrameStart, first);
        self.write(Field::EventBytesLen, end);
        self.write(Field::EntriesLen, b.add(index, 1));
        let entry = self.entry(index);
        for (offset, size, value) in [
            (offset_of!(Emitted, start), 8, start),
            (offset_of!(Emitted, len), 4, len),
            (offset_of!(Emitted, map), 4, b.constant(sink.map)),
            (offset_of!(Emitted, frame), 4, packet),
            (offset_of!(Emitted, kind), 1, b.constant(sink.kind as u32)),
            (offset_of!(Emitted, state), 1, b.constant(state as u32)),
        ] {
            b.store(Space::Host, (entry, offset as i32), size, value);
        }
        let bytes = b.add(self.read(Field::EventBytes), start);
        Appended { index, entry, bytes, spent: b.sub(start, first) }
    }
}

/// Only one record at a time is reserved inline, so that one bit says whether it is still open.
fn reserve(site @ CallSite { b, .. }: CallSite<'_>, ring: Sink) -> Option<Value> {
    let size = site.constant(1).filter(|size| (1..=ring.room).contains(size))?;
    site.constant(2).filter(|&flags| flags == 0)?;
    Some(site.with_fast_result(|unusual| open_record(b, ring, size, unusual)))
}

fn open_record(b: &Builder, ring: Sink, size: u64, unusual: Block) -> Value {
    let cpu = Cpu::new(b);
    let records = cpu.read(Field::Records);
    b.guard(records, unusual);
    b.guard(b.compare(Cond::Eq, cpu.read(Field::OpenRecord), 0), unusual);
    let Appended { index, entry, spent, .. } =
        cpu.append(ring, b.constant(size), State::Open, unusual);
    // The fault names this call if the packet ends with the record open.
    let (program, pc) = (b.input(Input::ProgramId), b.constant(b.site.get().pc));
    b.store(Space::Host, (entry, offset_of!(Emitted, program) as i32), 4, program);
    b.store(Space::Host, (entry, offset_of!(Emitted, pc) as i32), 4, pc);
    let record = b.truncate(b.add(records, spent), 32);
    cpu.write(Field::OpenRecord, record);
    cpu.write(Field::OpenEntry, index);
    b.set(Var::NeedsCleanup, b.or(b.get(Var::NeedsCleanup), HOLDS_RECORD));
    let zero = |start, size: u32| {
        let memory = Memory { space: Space::Value, order: Order::Plain, size, offset: 0 };
        b.emit(Op::Zero(memory), &[start]);
    };
    match size {
        ..=LONGEST_UNROLLED => zero(record, (size as u32).next_multiple_of(COPY_STEP)),
        _ => in_steps(b, b.constant(size), |offset| zero(b.add(record, offset), COPY_STEP)),
    }
    b.value_pointer(record)
}

fn release(site @ CallSite { b, args, .. }: CallSite<'_>, state: State) -> Value {
    site.with_fast_path(|unusual| {
        let cpu = Cpu::new(b);
        let record = cpu.read(Field::OpenRecord);
        b.guard(record, unusual);
        b.guard(b.compare(Cond::Eq, record, b.truncate(args[0], 32)), unusual);
        cpu.write(Field::OpenRecord, b.constant(0));
        b.set(Var::NeedsCleanup, b.and(b.get(Var::NeedsCleanup), !HOLDS_RECORD));
        let entry = cpu.entry(cpu.read(Field::OpenEntry));
        b.store(
            Space::Host,
            (entry, offset_of!(Emitted, state) as i32),
            1,
            b.constant(state as u32),
        );
        if state == State::Submitted {
            // Unlike most memory outside the arena, an entry changes while the function runs.
            let load = |offset: usize, size| {
                let memory = Memory {
                    space: Space::Host,
                    order: Order::Ordered,
                    size,
                    offset: offset as i32,
                };
                b.emit(Op::Load(memory), &[entry])
            };
            let (start, len) =
                (load(offset_of!(Emitted, start), 8), load(offset_of!(Emitted, len), 4));
            // The record is not empty, so the room for its header takes what is copied in excess.
            copy(b, (Space::Value, record), b.add(cpu.read(Field::EventBytes), start), len);
        }
    })
}

fn ring_output(site @ CallSite { b, args, .. }: CallSite<'_>, ring: Sink) -> Option<Value> {
    let data = Data::of(site, 1)?;
    Some(site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::NoOverlap, args[3], !WAKE_UP), unusual);
        data.copy_to(Cpu::new(b).append(ring, data.len, State::Output, unusual).bytes);
    }))
}

fn perf_output(site @ CallSite { b, args, call }: CallSite<'_>, array: Sink) -> Option<Value> {
    let (data, flags) = (Data::of(site, 3).filter(|_| call.facts[0] == Fact::Context)?, args[2]);
    Some(site.with_fast_path(|unusual| {
        let append = |len| Cpu::new(b).append(array, len, State::Output, unusual).bytes;
        if !call.accesses_packet {
            b.guard(b.compare(Cond::Eq, flags, CURRENT_CPU), unusual);
            return data.copy_to(append(data.len));
        }
        let (sample, packet) = (b.shr(flags, 32), b.read(Field::Data));
        b.guard(b.compare(Cond::Eq, b.truncate(flags, 32), CURRENT_CPU), unusual);
        let most = b.min(b.sub(b.read(Field::End), packet), MAX_SAMPLE);
        b.guard(b.compare(Cond::Le, sample, most), unusual);
        let bytes = append(b.add(data.len, sample));
        data.copy_to(bytes);
        copy(b, (Space::Packet, packet), b.add(bytes, data.len), sample);
    }))
}

/// A buffer that a helper is to send, and that needs no check.
#[derive(Clone, Copy)]
struct Data<'a> {
    site: CallSite<'a>,
    arg: usize,
    len: Value,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    /// This many bytes, which go through registers.
    Words(u32),
    Memory(Space),
}

impl<'a> Data<'a> {
    /// The argument after `arg` is its length.
    fn of(site: CallSite<'a>, arg: usize) -> Option<Self> {
        let size = site.constant(arg + 1).filter(|&size| size <= LONGEST_UNROLLED);
        let source = match (site.call.facts[arg], size) {
            (Fact::Stack(_) | Fact::ValidPacket | Fact::ValidValue, Some(size)) => {
                Source::Words(size as u32)
            }
            (Fact::ValidPacket, None) => Source::Memory(Space::Packet),
            (Fact::ValidValue, None) => Source::Memory(Space::Value),
            _ => return None,
        };
        Some(Self { site, arg, len: site.b.truncate(site.args[arg + 1], 32), source })
    }

    fn copy_to(self, bytes: Value) {
        let Self { site: site @ CallSite { b, args, .. }, arg, len, source } = self;
        match source {
            Source::Memory(space) => copy(b, (space, args[arg]), bytes, len),
            Source::Words(size) => {
                for offset in (0..size).step_by(8) {
                    let word = site.load_words(arg, offset, (size - offset).min(8))[0];
                    b.store(Space::Host, (bytes, offset as i32), 8, word);
                }
            }
        }
    }
}

/// Copies from the arena to the log, and up to a step more than `len` bytes.
fn copy(b: &Builder, (space, from): (Space, Value), to: Value, len: Value) {
    in_steps(b, len, |offset| {
        let words = b.load_words(space, (b.add(from, offset), 0), COPY_STEP);
        b.store_words(Space::Host, b.add(to, offset), COPY_STEP, &words);
    });
}

/// Emits a loop over the offsets below `len`, a step apart. It runs at least once.
fn in_steps(b: &Builder, len: Value, step: impl FnOnce(Value)) {
    let (body, done) = (b.block(), b.block());
    let offset = b.parameter(body);
    b.jump(body.with(&[b.constant(0)]));
    b.enter(body);
    step(offset);
    let next = b.add(offset, COPY_STEP);
    b.branch(b.compare(Cond::Lt, next, len), body.with(&[next]), done);
    b.enter(done);
}
