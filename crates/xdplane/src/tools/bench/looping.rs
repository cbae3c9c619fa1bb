//! An engine with packets that it runs again and again, and the time that a packet takes.

use std::ops::Range;
use std::time::{Duration, Instant};

use xdplane_kernel::Timer;

use super::pool::timed;
use super::{Layout, Pool};
use crate::engine::backend::program::Program;
use crate::{Engine, Error, Object, Result};

/// Packets between two readings of the clock.
const STEP: usize = 4096;

/// Something that runs a fixed list of packets, which go by their indices.
pub trait Looping {
    /// Runs these packets, and returns the time that took.
    fn run(&mut self, packets: Range<usize>) -> Result<Duration>;

    /// Times the part of that which is not the program's, if there is one.
    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>>;

    /// Runs these packets, and gives each one's return code and bytes.
    fn results(&mut self, packets: Range<usize>) -> Result<Vec<(u32, Vec<u8>)>>;
}

/// Goes round a list of packets, each sample starting where the last one ended.
#[derive(Debug)]
pub struct Laps {
    packets: usize,
    step: usize,
    next: usize,
}

impl Laps {
    /// For packets that are all of a kind.
    pub fn new(packets: usize) -> Self {
        Self { packets, step: STEP, next: 0 }
    }

    /// For packets of which no part can stand for the whole.
    pub fn whole(packets: usize) -> Self {
        Self { packets, step: packets, next: 0 }
    }

    /// The next packets to run.
    pub fn step(&mut self) -> Range<usize> {
        let step = self.next..self.packets.min(self.next + self.step);
        self.next = step.end % self.packets;
        step
    }

    /// Nanoseconds a packet, less the harness, over about one `turn`.
    pub fn sample(&mut self, looping: &mut dyn Looping, turn: Duration) -> Result<f64> {
        let whole = self.median(turn, |packets| looping.run(packets))?;
        if looping.run_harness(self.step())?.is_none() {
            return Ok(whole);
        }
        let harness =
            self.median(turn / 2, |packets| Ok(looping.run_harness(packets)?.unwrap_or_default()))?;
        Ok((whole - harness).max(0.0))
    }

    /// The first third only wins back the caches. A step that lost the processor does not count.
    fn median(
        &mut self,
        turn: Duration,
        mut run: impl FnMut(Range<usize>) -> Result<Duration>,
    ) -> Result<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < turn || times.len() < 3 {
            let packets = self.step();
            times.push(run(packets.clone())?.as_nanos() as f64 / packets.len() as f64);
        }
        let mut warm = times.split_off(times.len() / 3);
        warm.sort_by(f64::total_cmp);
        Ok(warm[(warm.len() - 1) / 2])
    }
}

/// An engine of any back end, with its packets.
#[derive(Debug)]
pub struct EngineLoop {
    /// What runs them.
    pub engine: Engine,
    supply: Supply,
}

#[derive(Debug)]
enum Supply {
    Pool(Pool),
    Kernel(Timer),
}

impl EngineLoop {
    /// Each pass meets the packets as they are now.
    pub fn fresh(engine: Engine, packets: &[Vec<u8>]) -> Result<Self> {
        let writes = engine.workers[0].program.writes_packets();
        Self::new(engine, packets, if writes { Layout::Copied } else { Layout::Packed })
    }

    /// There must be a packet. The kernel always gets fresh copies, whatever the layout.
    pub fn new(engine: Engine, packets: &[Vec<u8>], layout: Layout) -> Result<Self> {
        let supply = match &*engine.workers[0].program {
            Program::Vm(program) => {
                let layout = if program.resizes_packets() { Layout::Copied } else { layout };
                Supply::Pool(Pool::new(&engine, packets, layout)?)
            }
            Program::Kernel(kernel) => {
                let feeder = Object::from_bytes(include_bytes!("../../../programs/timer.o"))?;
                let timer = Timer::new(&kernel.loaded(), (*feeder.parsed).clone(), packets);
                Supply::Kernel(timer.map_err(Error::from_kernel)?)
            }
        };
        Ok(Self { engine, supply })
    }
}

impl Looping for EngineLoop {
    fn run(&mut self, packets: Range<usize>) -> Result<Duration> {
        let worker = &mut self.engine.workers[0];
        match &mut self.supply {
            Supply::Pool(pool) => Ok(pool.run(packets, |_, frames| _ = worker.run_frames(frames))),
            Supply::Kernel(timer) => in_kernel(|| timer.run(packets).map(drop)),
        }
    }

    fn run_harness(&mut self, packets: Range<usize>) -> Result<Option<Duration>> {
        match &mut self.supply {
            Supply::Pool(pool) => Ok(pool.run_harness(packets)),
            Supply::Kernel(timer) => in_kernel(|| timer.run_harness(packets)).map(Some),
        }
    }

    fn results(&mut self, packets: Range<usize>) -> Result<Vec<(u32, Vec<u8>)>> {
        let worker = &mut self.engine.workers[0];
        match &mut self.supply {
            Supply::Pool(pool) => {
                Ok(pool.results(packets, |_, frames| _ = worker.run_frames(frames)))
            }
            Supply::Kernel(timer) => {
                let one = |index| timer.run(index..index + 1).map(|(code, it)| (code, it.to_vec()));
                packets.map(one).collect::<Result<_, _>>().map_err(Error::from_kernel)
            }
        }
    }
}

fn in_kernel(run: impl FnOnce() -> xdplane_kernel::Result<()>) -> Result<Duration> {
    let (outcome, time) = timed(run);
    outcome.map(|()| time).map_err(Error::from_kernel)
}
