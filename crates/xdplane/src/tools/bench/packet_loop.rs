//! Runs a fixed list of packets repeatedly, and measures the time a packet.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use xdplane_arena::Arena;
use xdplane_kernel::{PipelineTimer, Timer};
use xdplane_object::LinkedProgram;
use xdplane_vm::Frame;

use super::packet_set::{Layout, PacketSet};
use crate::engine::Program;
use crate::{Direction, Engine, Error, Object, Result, Worker};

/// Packets between two readings of the clock.
const STEP: usize = 4096;

/// A runtime with a fixed list of packets, which are identified by index.
pub trait PacketLoop {
    /// Runs these packets, and returns the time that took.
    fn run(&mut self, packets: Range<usize>) -> Result<Duration>;

    /// Times the harness's share of [`run`](Self::run), if it has one.
    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>>;

    /// Runs these packets, and gives each one's XDP verdict and bytes.
    fn results(&mut self, packets: Range<usize>) -> Result<Vec<(u32, Vec<u8>)>>;
}

/// Cycles through a list of packets. Each sample starts where the last one ended.
#[derive(Debug)]
pub struct PacketCursor {
    packets: usize,
    step: usize,
    next: usize,
}

impl PacketCursor {
    /// For similar packets, any few thousand of which are representative.
    pub fn new(packets: usize) -> Self {
        Self { packets, step: STEP, next: 0 }
    }

    /// For packets that must all be run in each step.
    pub fn whole(packets: usize) -> Self {
        Self { packets, step: packets, next: 0 }
    }

    /// The next packets to run.
    pub fn step(&mut self) -> Range<usize> {
        let step = self.next..self.packets.min(self.next + self.step);
        self.next = step.end % self.packets;
        step
    }

    /// Nanoseconds a packet, less the harness, over about `duration`.
    pub fn sample(&mut self, packet_loop: &mut dyn PacketLoop, duration: Duration) -> Result<f64> {
        let whole = self.median(duration, |packets| packet_loop.run(packets))?;
        if packet_loop.run_harness(self.step())?.is_none() {
            return Ok(whole);
        }
        let harness = self.median(duration / 2, |packets| {
            Ok(packet_loop.run_harness(packets)?.unwrap_or_default())
        })?;
        Ok((whole - harness).max(0.0))
    }

    /// The first third only warms the caches. The median ignores steps that were preempted.
    fn median(
        &mut self,
        duration: Duration,
        mut run: impl FnMut(Range<usize>) -> Result<Duration>,
    ) -> Result<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < duration || times.len() < 3 {
            let packets = self.step();
            times.push(run(packets.clone())?.as_nanos() as f64 / packets.len() as f64);
        }
        let mut warm = times.split_off(times.len() / 3);
        warm.sort_by(f64::total_cmp);
        Ok(warm[(warm.len() - 1) / 2])
    }
}

/// An engine of any backend, with its packets.
#[derive(Debug)]
pub struct EngineLoop {
    /// The engine that is being timed.
    pub engine: Engine,
    /// The events of the packets that [`results`](PacketLoop::results) ran last.
    pub events: Vec<Vec<u8>>,
    source: Source,
    /// That of each packet, if they may differ.
    directions: Vec<Direction>,
}

#[derive(Debug)]
enum Source {
    PacketSet(PacketSet),
    Kernel(Timer),
    KernelPipeline(PipelineTimer),
}

impl EngineLoop {
    /// Every pass gets the packets unchanged, even if the program writes to them.
    pub fn fresh(engine: Engine, packets: &[Vec<u8>]) -> Result<Self> {
        Self::directed(engine, packets, &[])
    }

    /// As [`fresh`](Self::fresh), with the direction of each packet, where that is known.
    pub fn directed(
        engine: Engine,
        packets: &[Vec<u8>],
        marks: &[Option<Direction>],
    ) -> Result<Self> {
        let writes = engine.workers[0].writes_packets();
        Self::start(engine, packets, marks, if writes { Layout::Copied } else { Layout::Packed })
    }

    /// There must be a packet. The kernel always gets fresh copies, whatever the layout.
    pub fn new(engine: Engine, packets: &[Vec<u8>], layout: Layout) -> Result<Self> {
        Self::start(engine, packets, &[], layout)
    }

    fn start(
        mut engine: Engine,
        packets: &[Vec<u8>],
        marks: &[Option<Direction>],
        layout: Layout,
    ) -> Result<Self> {
        let seen = engine.workers[0].directions;
        let directions =
            marks.iter().filter(|_| seen.len() > 1).map(|mark| mark.unwrap_or(seen[0]));
        let directions: Vec<_> = directions.collect();
        // Only then do tc programs have the same work to do as in the kernel.
        if engine.has_tc() {
            engine.workers[0].cpu.skb.owner = xdplane_vm::skb::Owner::TestRun;
        }
        let source = match &*engine.workers[0].program {
            Program::Vm(_) => {
                let layout =
                    if engine.workers[0].resizes_packets() { Layout::Copied } else { layout };
                Source::PacketSet(PacketSet::new(&engine, packets, layout)?)
            }
            Program::Kernel(kernel) if engine.has_tc() => {
                let mut programs = [Vec::new(), Vec::new()];
                programs[0].extend(engine.object.chain().first().map(|_| engine.program));
                for member in engine.object.tc_members() {
                    programs[usize::from(member.hook.is_egress())].push(member.program);
                }
                let is_egress =
                    |index| directions.get(index).unwrap_or(&seen[0]) == &Direction::Egress;
                let packets = (0..packets.len()).map(|at| (&packets[at][..], is_egress(at)));
                let timer = PipelineTimer::new(&kernel.loaded(), programs, packets);
                Source::KernelPipeline(timer.map_err(Error::from_kernel)?)
            }
            Program::Kernel(kernel) => {
                let feeder = Object::from_bytes(include_bytes!("../../../programs/timer.o"))?;
                let timer = Timer::new(&kernel.loaded(), (*feeder.parsed).clone(), packets);
                Source::Kernel(timer.map_err(Error::from_kernel)?)
            }
        };
        Ok(Self { engine, events: Vec::new(), source, directions })
    }
}

/// Runs a batch whose first packet has the index `first`, and calls `after` for each part of it
/// that goes one way.
#[inline]
fn run_batch(
    worker: &mut Worker,
    directions: &[Direction],
    (first, mut frames): (usize, &mut [Frame]),
    mut after: impl FnMut(&Worker),
) {
    let Some(directions) = directions.get(first..first + frames.len()) else {
        worker.run_frames(frames);
        return after(worker);
    };
    for same in directions.chunk_by(PartialEq::eq) {
        let part;
        (part, frames) = frames.split_at_mut(same.len());
        worker.pipeline.iter_mut().for_each(|pipeline| pipeline.direction = same[0]);
        worker.run_frames(part);
        after(worker);
    }
}

impl PacketLoop for EngineLoop {
    fn run(&mut self, packets: Range<usize>) -> Result<Duration> {
        let worker = &mut self.engine.workers[0];
        match &mut self.source {
            Source::PacketSet(packet_set) => {
                let directions = &self.directions;
                Ok(packet_set.run(packets, |first, frames| {
                    run_batch(worker, directions, (first, frames), |_| ())
                }))
            }
            Source::KernelPipeline(timer) => timer.run(packets).map_err(Error::from_kernel),
            Source::Kernel(timer) => timer.run(packets).map_err(Error::from_kernel),
        }
    }

    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>> {
        match &mut self.source {
            Source::PacketSet(packet_set) => Ok(packet_set.run_harness(packets)),
            Source::KernelPipeline(timer) => {
                timer.run_harness(packets).map(Some).map_err(Error::from_kernel)
            }
            Source::Kernel(timer) => {
                timer.run_harness(packets).map(Some).map_err(Error::from_kernel)
            }
        }
    }

    fn results(&mut self, packets: Range<usize>) -> Result<Vec<(u32, Vec<u8>)>> {
        let (worker, events) = (&mut self.engine.workers[0], &mut self.events);
        events.clear();
        match &mut self.source {
            Source::PacketSet(packet_set) => Ok(packet_set.results(packets, |first, frames| {
                run_batch(worker, &self.directions, (first, frames), |worker| {
                    events.extend(worker.cpu.events.iter().map(|event| event.bytes.to_vec()));
                });
            })),
            Source::KernelPipeline(timer) => {
                let one =
                    |index| Ok(keep(timer.result(index).map_err(Error::from_kernel)?, events));
                packets.map(one).collect()
            }
            Source::Kernel(timer) => {
                let one =
                    |index| Ok(keep(timer.result(index).map_err(Error::from_kernel)?, events));
                packets.map(one).collect()
            }
        }
    }
}

fn keep<'a>(
    (code, bytes, emitted): (u32, &[u8], impl Iterator<Item = xdplane_kernel::Event<'a>>),
    events: &mut Vec<Vec<u8>>,
) -> (u32, Vec<u8>) {
    events.extend(emitted.map(|event| event.bytes.to_vec()));
    (code, bytes.to_vec())
}

/// What another runtime needs to run an engine's program on the engine's maps.
pub fn parts(engine: &Engine) -> Option<(LinkedProgram, Arc<Arena>, Vec<Arc<xdplane_maps::Map>>)> {
    let map = |index| engine.map_at(index).ok()?.store.vm().cloned();
    let maps = (0..engine.object.maps.len()).map(map).collect::<Option<_>>()?;
    Some((engine.object.link(engine.program).ok()?, Arc::clone(&engine.environment.arena), maps))
}
