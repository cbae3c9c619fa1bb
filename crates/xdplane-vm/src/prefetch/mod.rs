//! Fetching what a batch will read before it runs, where that is faster.
//!
//! Prefetching gains several times over on cold memory, and only costs on warm. Which a worker has
//! depends on its traffic as much as on its maps' sizes, so it times both ways now and then.

mod trials;

use std::time::Instant;

use crate::body::Body;
use crate::jit::Hints;
use crate::{Cpu, Environment, Frame};
use trials::{Reach, Trials};

/// A smaller batch has too few waits to overlap, and is too short to time.
const FEWEST_FRAMES: usize = 8;

/// When the JIT prefetches. No result depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prefetch {
    /// Packets, or packets and large maps, where trials show that it pays.
    #[default]
    WhenFaster,
    /// For every batch and every map, for tests.
    Always,
    /// Not at all.
    Never,
}

/// One worker's part in it.
#[derive(Debug, Default)]
pub(crate) struct Prefetcher {
    trials: Trials,
    /// Made when a scout first runs.
    hints: Option<Box<Hints>>,
}

impl Body {
    /// Calls `run`, which runs the frames.
    #[inline]
    pub(crate) fn prefetching(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        run: impl FnOnce(&mut Cpu, &mut [Frame]),
    ) {
        let is_plain = cpu.prefetcher.trials.next_is_plain();
        let trial = if is_plain { None } else { self.prefetch(environment, cpu, frames) };
        run(cpu, frames);
        if let Some(start) = trial {
            cpu.prefetcher.trials.record(start.elapsed().as_nanos() as f32 / frames.len() as f32);
        }
    }

    /// Returns when it started, if the batch is a trial.
    #[inline(never)]
    fn prefetch(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
    ) -> Option<Instant> {
        let scout = self.scout.get();
        let (reach, is_trial) = match self.options.prefetch {
            Prefetch::Always => (Reach::Maps, false),
            Prefetch::WhenFaster if frames.len() >= FEWEST_FRAMES => {
                cpu.prefetcher.trials.next(|| scout.is_some_and(|it| it.has_work(environment)))
            }
            _ => return None,
        };
        let start = is_trial.then(Instant::now);
        if reach >= Reach::Packets {
            frames.iter().for_each(|frame| environment.arena.prefetch(frame.data));
        }
        if let Some(scout) = scout.filter(|_| reach == Reach::Maps) {
            let mut hints = cpu.prefetcher.hints.take().unwrap_or_default();
            scout.run(self, environment, cpu, frames, &mut hints);
            cpu.prefetcher.hints = Some(hints);
        }
        start
    }
}
