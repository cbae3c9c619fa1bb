//! Runs a fixed list of packets repeatedly, and measures the time a packet.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use xdplane_arena::Arena;
use xdplane_kernel::Timer;
use xdplane_object::LinkedProgram;

use super::packet_set::{Layout, PacketSet};
use crate::engine::Program;
use crate::{Engine, Error, Object, Result};

/// Packets between two readings of the clock.
const STEP: usize = 4096;

/// A runtime with a fixed list of packets, which are identified by index.
pub trait PacketLoop {
    /// Runs these packets, and returns the time that took.
    fn run(&mut self, packets: Range<usize>) -> Result<Duration>;

    /// Times the harness's share of [`run`](Self::run), if it has one.
    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>>;

    /// Runs these packets, and gives each one's return code and bytes.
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
}

#[derive(Debug)]
enum Source {
    PacketSet(PacketSet),
    Kernel(Timer),
}

impl EngineLoop {
    /// Every pass gets the packets unchanged, even if the program writes to them.
    pub fn fresh(engine: Engine, packets: &[Vec<u8>]) -> Result<Self> {
        let writes = engine.workers[0].program.writes_packets();
        Self::new(engine, packets, if writes { Layout::Copied } else { Layout::Packed })
    }

    /// There must be a packet. The kernel always gets fresh copies, whatever the layout.
    pub fn new(engine: Engine, packets: &[Vec<u8>], layout: Layout) -> Result<Self> {
        let source = match &*engine.workers[0].program {
            Program::Vm(program) => {
                let layout = if program.resizes_packets() { Layout::Copied } else { layout };
                Source::PacketSet(PacketSet::new(&engine, packets, layout)?)
            }
            Program::Kernel(kernel) => {
                let feeder = Object::from_bytes(include_bytes!("../../../programs/timer.o"))?;
                let timer = Timer::new(&kernel.loaded(), (*feeder.parsed).clone(), packets);
                Source::Kernel(timer.map_err(Error::from_kernel)?)
            }
        };
        Ok(Self { engine, events: Vec::new(), source })
    }
}

impl PacketLoop for EngineLoop {
    fn run(&mut self, packets: Range<usize>) -> Result<Duration> {
        let worker = &mut self.engine.workers[0];
        match &mut self.source {
            Source::PacketSet(packet_set) => {
                Ok(packet_set.run(packets, |_, frames| _ = worker.run_frames(frames)))
            }
            Source::Kernel(timer) => timer.run(packets).map_err(Error::from_kernel),
        }
    }

    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>> {
        match &mut self.source {
            Source::PacketSet(packet_set) => Ok(packet_set.run_harness(packets)),
            Source::Kernel(timer) => {
                timer.run_harness(packets).map(Some).map_err(Error::from_kernel)
            }
        }
    }

    fn results(&mut self, packets: Range<usize>) -> Result<Vec<(u32, Vec<u8>)>> {
        let (worker, events) = (&mut self.engine.workers[0], &mut self.events);
        events.clear();
        match &mut self.source {
            Source::PacketSet(packet_set) => Ok(packet_set.results(packets, |_, frames| {
                worker.run_frames(frames);
                events.extend(worker.cpu.events.iter().map(|event| event.bytes.to_vec()));
            })),
            Source::Kernel(timer) => {
                let one = |index| {
                    let (code, bytes, emitted) = timer.result(index).map_err(Error::from_kernel)?;
                    events.extend(emitted.map(|event| event.bytes.to_vec()));
                    Ok((code, bytes.to_vec()))
                };
                packets.map(one).collect()
            }
        }
    }
}

/// What another runtime needs to run an engine's program on the engine's maps.
pub fn parts(engine: &Engine) -> Option<(LinkedProgram, Arc<Arena>, Vec<Arc<xdplane_maps::Map>>)> {
    let map = |index| engine.map_at(index).ok()?.store.vm().cloned();
    let maps = (0..engine.object.maps.len()).map(map).collect::<Option<_>>()?;
    Some((engine.object.link(engine.program).ok()?, Arc::clone(&engine.environment.arena), maps))
}
