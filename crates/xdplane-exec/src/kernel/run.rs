//! Runs a program on one packet, and hands what it emits to the command's readers.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use xdplane::unstable::hosted;
use xdplane_abi::Errno;
use xdplane_abi::verdict::xdp;
use xdplane_vm::watch::{Counts, TraceLog, Watch};
use xdplane_vm::{Backlog, Channel, Cpu, Event, Fault, Frame, RxInfo};

use super::Kernel;
use super::engine::Engine;
use super::map::Map;
use super::objects::{Object, Waker};
use super::perf::PerfEvent;
use super::program::Program;
use crate::report::Report;
use crate::settings::Traced;

/// How often a reader's position is looked at while its descriptor is readable, or timers run.
const TICK: Duration = Duration::from_millis(1);
const IDLE_TICK: Duration = Duration::from_millis(100);

/// A packet in the engine's one frame.
pub(crate) struct Packet {
    pub frame: Frame,
    pub rx: RxInfo,
    pub cpu: u32,
    /// The bytes that a capture's snap length has cut off, if any.
    pub truncated: Vec<Range<u32>>,
}

/// Where events go.
#[derive(Clone)]
enum Reader {
    Ring(Arc<Map>),
    Perf(Arc<PerfEvent>),
}

impl Reader {
    fn with_waker(&self, work: impl FnOnce(&mut Waker, u64)) {
        match self {
            Self::Perf(event) => work(&mut event.waker.lock(), event.unread()),
            Self::Ring(map) => {
                _ = map.ring.as_ref().map(|it| work(&mut it.waker.lock(), it.unread()))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Outputs {
    /// The maps whose readers have been woken, each with the CPU for a perf event array.
    woken: Vec<(Weak<Map>, u32)>,
    /// Makes a worker interpret.
    pub spare_watch: Option<Box<Watch>>,
}

fn reader(map: &Weak<Map>, cpu: u32) -> Option<Reader> {
    let map = map.upgrade()?;
    if map.ring.is_some() {
        return Some(Reader::Ring(map));
    }
    match map.state.lock().references.get(&cpu.to_ne_bytes()[..])? {
        Object::PerfEvent(event) => Some(Reader::Perf(Arc::clone(event))),
        _ => None,
    }
}

impl Engine {
    /// Puts a packet of `len` bytes, of which these are the first, into the frame.
    pub fn packet(&self, bytes: &[u8], len: u32, cpu: u32) -> Packet {
        let (head, data) = (self.frame.start(), self.frame.start() + Frame::HEADROOM);
        let truncated = data + bytes.len() as u32..data + len;
        self.arena.zero(head, Frame::HEADROOM);
        self.arena.write(data, bytes);
        self.arena.zero(truncated.start, truncated.len() as u32);
        let frame = Frame { head, ..Frame::new(data, len, self.now()) };
        let truncated = Vec::from_iter(Some(truncated).filter(|it| !it.is_empty()));
        Packet { frame, rx: self.rx, cpu: cpu % self.cpus, truncated }
    }

    /// The bytes of a packet, after its metadata if that is wanted.
    pub fn bytes(&self, frame: &Frame, metadata: u32) -> Vec<u8> {
        let mut bytes = vec![0; (metadata + frame.size()) as usize];
        self.arena.read(frame.data - metadata, &mut bytes);
        bytes
    }

    /// Moves the clock to a replayed packet's time, unless a program has seen a later one. Returns
    /// what it then reads.
    pub fn pass_time(&mut self, time: u64) -> u64 {
        self.skew += time.saturating_sub(self.now());
        time.max(self.latest)
    }

    fn backlogs(&self, cpu: u32) -> Vec<(u32, Backlog)> {
        let backlog = |(&index, map): (&u32, &Weak<Map>)| match reader(map, cpu) {
            Some(Reader::Ring(map)) => {
                let unread = map.ring.as_ref()?.unread();
                (unread > 0).then_some((index, Backlog::Bytes(unread)))
            }
            None if map.strong_count() > 0 => Some((index, Backlog::NoReader)),
            _ => None,
        };
        self.channels.iter().filter_map(backlog).collect()
    }

    /// Whether some reader has more than half of its buffer still to read.
    pub fn has_slow_reader(&self) -> bool {
        self.outputs.woken.iter().filter_map(|(map, cpu)| reader(map, *cpu)).any(|it| match it {
            Reader::Ring(map) => map.ring.as_ref().is_some_and(|ring| ring.is_behind()),
            Reader::Perf(event) => event.is_behind(),
        })
    }

    pub fn has_unread_events(&self) -> bool {
        !self.outputs.woken.is_empty()
    }

    /// Makes the descriptors of the buffers that have been read to their ends unreadable again.
    pub fn rearm(&mut self) {
        self.outputs.woken.retain(|(map, cpu)| {
            let mut stays = false;
            if let Some(reader) = reader(map, *cpu) {
                reader.with_waker(|waker, unread| {
                    stays = unread > 0;
                    if !stays {
                        waker.clear();
                    }
                });
            }
            stays
        });
    }

    /// Hands an event to its reader.
    pub fn deliver(&mut self, report: &mut Report, event: Event<'_>, cpu: u32) {
        let (Channel::Ring(index) | Channel::Perf(index)) = event.channel else {
            if self.settings.shows_printk {
                report.say(format!("printk: {}", String::from_utf8_lossy(event.bytes).trim_end()));
            }
            return;
        };
        let Some(map) = self.channels.get(&index) else { return };
        let Some(reader) = reader(map, cpu) else { return };
        let cpu = match &reader {
            Reader::Ring(map) if map.ring.as_ref().is_some_and(|ring| ring.push(event.bytes)) => 0,
            Reader::Ring(map) => {
                let name = &map.definition.name;
                return report.once(format!("ring buffer `{name}` is full, and has lost records"));
            }
            Reader::Perf(buffer) => {
                buffer.push(event.bytes, self.now());
                cpu
            }
        };
        reader.with_waker(|waker, _| waker.set());
        let woken = &mut self.outputs.woken;
        if !woken.iter().any(|(known, own)| known.ptr_eq(map) && *own == cpu) {
            woken.push((Weak::clone(map), cpu));
        }
    }

    /// Lends out a worker that knows how full the readers' buffers are.
    fn with_worker<T>(
        &mut self,
        cpu: u32,
        work: impl FnOnce(&mut Self, &mut Cpu) -> T,
    ) -> Result<T, Errno> {
        self.worker(cpu)?;
        let mut worker = self.workers.remove(&cpu).ok_or(Errno::ENOMEM)?;
        worker.events.backlogs = self.backlogs(cpu);
        let interprets = worker.watch.is_none() && !worker.events.backlogs.is_empty();
        if interprets {
            let spare = self.outputs.spare_watch.take();
            worker.watch = spare.or_else(|| Some(Box::new(Watch::Counts(Counts::default()))));
        }
        let result = work(self, &mut worker);
        if interprets {
            self.outputs.spare_watch = worker.watch.take();
        }
        self.workers.insert(cpu, worker);
        self.runs += 1;
        Ok(result)
    }

    /// Runs the callbacks of the timers that have expired by `now`.
    fn fire_timers(&mut self, report: &mut Report, now: u64) {
        let Some((_, any)) =
            self.programs.values().next().filter(|_| self.environment.has_timers())
        else {
            return;
        };
        let any = Arc::clone(any);
        if !self.worker(0).is_ok_and(|it| any.next_expiry(it).is_some_and(|expiry| expiry <= now)) {
            return;
        }
        self.latest = self.latest.max(now);
        _ = self.with_worker(0, |this, worker| {
            any.fire_timers(worker, now, |firing| {
                firing.events.iter().for_each(|event| this.deliver(report, event, 0));
                tell(report, &any, firing.fault, firing.unknowns);
            });
        });
    }
}

fn tell(
    report: &mut Report,
    program: &xdplane_vm::Program,
    fault: Option<&Fault>,
    unknowns: &[Fault],
) {
    if let Some(fault) = fault {
        let place = program.line(fault).map(|line| format!("{}:{}", line.file, line.line));
        report.fault(
            place.unwrap_or_else(|| format!("{}+{}", program.name(), fault.pc)),
            &program.describe(fault),
        );
    }
    for unknown in unknowns {
        let text = format!("unknown result: {}", program.describe(unknown));
        // Such a host is what a test run in a container sees.
        match unknown.kind.as_unknown().is_some_and(|cause| cause.suits_bare_host()) {
            true => report.once(text),
            false => report.fail(text),
        }
    }
}

impl Kernel {
    /// Whether to trace the run with this number, which starts in this function.
    pub(super) fn traces(&mut self, number: u64, function: &str) -> bool {
        self.untraced.retain(|it| !it.matches(number, function));
        self.settings.traced.iter().any(|it| it.matches(number, function))
    }

    /// Says which choices of runs to trace have matched none.
    pub fn name_untraced(&mut self) {
        for choice in std::mem::take(&mut self.untraced) {
            self.report.once(match choice {
                Traced::All => "there was no run to trace".into(),
                Traced::Number(number) => format!("there was no run with number {number} to trace"),
                Traced::Function(name) => {
                    format!("there was no run to trace that starts in `{name}`")
                }
            });
        }
    }

    /// Runs a program once. `prepare` sets up the worker, on which the results then are.
    pub(super) fn run(
        &mut self,
        program: &Arc<Program>,
        packet: &mut Packet,
        is_traced: bool,
        prepare: impl FnOnce(&mut Cpu),
    ) -> Result<&mut Cpu, Errno> {
        let Self { engine, report, news, .. } = self;
        let (loaded, was_idle) = (engine.program(report, program)?, !engine.has_unread_events());
        engine.fire_timers(report, packet.frame.time);
        engine.latest = engine.latest.max(packet.frame.time);
        let before = is_traced.then(|| engine.bytes(&packet.frame, 0));
        engine.with_worker(packet.cpu, |engine, worker| {
            worker.rx = packet.rx;
            prepare(worker);
            let usual = is_traced.then(|| match worker.watch.take().map(|watch| *watch) {
                Some(Watch::Counts(counts)) => Some(counts),
                _ => None,
            });
            if let Some(counts) = usual {
                let log = TraceLog::new(program.code.lines.is_empty());
                worker.watch = Some(Box::new(Watch::TraceLog(log, counts)));
            }
            let frames = std::slice::from_mut(&mut packet.frame);
            if packet.truncated.is_empty() {
                loaded.run(worker, frames);
            } else if let Err(error) = loaded.run_truncated(worker, frames, &mut packet.truncated) {
                report.fail(error.to_string());
            }
            let watch = worker.watch.take_if(|_| is_traced).map(|watch| *watch);
            if let (Some(Watch::TraceLog(log, counts)), Some(before)) = (watch, before) {
                worker.watch = counts.map(|counts| Box::new(Watch::Counts(counts)));
                let types = |index| {
                    let (types, key, value) = engine.map_at(index)?.types.clone()?;
                    Some((types.btf.clone(), key, value))
                };
                let packets = [&before[..], &engine.bytes(&packet.frame, 0)];
                let steps = hosted::trace(&engine.environment, &log, packets, &types);
                let (run, name) = (report.run(), &program.code.name);
                let code = match worker.skb.verdicts.first().filter(|_| program.code.kind.is_tc()) {
                    Some(result) => format!("code: {}", result.code),
                    None => format!(
                        "verdict: {}",
                        xdp::NAMES.get(packet.frame.verdict as usize).unwrap_or(&"ABORTED")
                    ),
                };
                report.say(format!("{run}: {name}, {} bytes\n{steps}\n{code}\n", before.len()));
            }
            worker.events.iter().for_each(|event| engine.deliver(report, event, packet.cpu));
            tell(report, &loaded, worker.faults.first(), &worker.unknowns);
        })?;
        if was_idle && engine.has_unread_events() {
            news.notify_all();
        }
        engine.worker(packet.cpu)
    }

    /// Does what no call asks for. Returns how soon it is to be called again.
    pub fn tend(&mut self) -> Duration {
        self.engine.fire_timers(&mut self.report, self.engine.now());
        self.relay_events();
        self.engine.rearm();
        let environment = &self.engine.environment;
        let is_busy =
            self.engine.has_unread_events() || environment.has_timers() || environment.is_live;
        if is_busy { TICK } else { IDLE_TICK }
    }
}
