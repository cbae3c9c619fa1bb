//! Reads ahead on a second thread while the first runs the packets, for as long as that is faster.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{Builder, Scope};
use std::time::Instant;

use xdplane_vm::{AutoTuner, Choice, Environment};

use super::{Chunk, Feed};
use crate::Result;

/// Chunks are handed over in groups, because a wake-up costs nearly as much as reading one.
const GROUP_LEN: usize = 4;
const GROUPS: usize = 3;

/// Which thread reads. Between cores that share no cache, handing packets over takes longer than
/// reading them, and the scheduler may move the threads at any time. So both ways are timed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Reading {
    #[default]
    Ahead,
    Inline,
}

impl Choice for Reading {
    /// Enough for the median to leave out the first use of the buffers.
    const SAMPLES: usize = 7;
    const GAPS: RangeInclusive<u32> = 64..=512;
}

/// Only the reader thread uses it while that has a group, so the lock is never contended.
type SharedFeed<'a> = Mutex<&'a mut (dyn Feed + Send)>;

/// What [`Feed::fill`] and then [`Feed::fraction_read`] said.
type FillResult = (Result<bool>, Option<f64>);

/// Dropping it ends the thread, after the group that is being filled.
pub(in crate::replay) struct ReadAhead<'a> {
    feed: Arc<SharedFeed<'a>>,
    buffer_len: usize,
    fraction_read: Option<f64>,
    waiting: VecDeque<(Chunk, FillResult)>,
    spent: Vec<Chunk>,
    groups_lent: usize,
    from_reader: Receiver<VecDeque<(Chunk, FillResult)>>,
    to_reader: Sender<Vec<Chunk>>,
    tuner: AutoTuner<Reading>,
    is_trial: bool,
    /// The tuner times one group of chunks as a step.
    chunks_in_step: usize,
    step_started: Instant,
}

impl<'a> ReadAhead<'a> {
    /// `feed` must never wait for long. `None` if there is no room or no thread to be had.
    pub fn start(
        scope: &'a Scope<'a, '_>,
        environment: &Environment,
        feed: &'a mut (dyn Feed + Send),
    ) -> Option<Self> {
        let ((to_reader, empty), (full, from_reader)) = (mpsc::channel(), mpsc::channel());
        let spent = (0..GROUPS * GROUP_LEN).map(|_| Chunk::new(environment, feed).ok());
        let spent = spent.collect::<Option<_>>()?;
        let (buffer_len, feed) = (feed.buffer_len(), Arc::new(Mutex::new(feed)));
        let (reader, readers_feed) = (Builder::new().name("reader".into()), Arc::clone(&feed));
        reader.spawn_scoped(scope, move || read(&readers_feed, empty, full)).ok()?;
        Some(Self {
            feed,
            buffer_len,
            fraction_read: None,
            waiting: VecDeque::new(),
            spent,
            groups_lent: 0,
            from_reader,
            to_reader,
            tuner: AutoTuner::default(),
            is_trial: false,
            chunks_in_step: 0,
            step_started: Instant::now(),
        })
    }

    fn lend_spent_groups(&mut self) {
        while self.tuner.current == Reading::Ahead && self.spent.len() >= GROUP_LEN {
            // This fails only after the end of the input.
            let _ = self.to_reader.send(self.spent.drain(..GROUP_LEN).collect());
            self.groups_lent += 1;
        }
    }

    fn count_chunk(&mut self, reading: Reading) {
        self.chunks_in_step = (self.chunks_in_step + 1) % GROUP_LEN;
        if self.chunks_in_step == 0 {
            let started = mem::replace(&mut self.step_started, Instant::now());
            // After a switch, the chunks that were already read ahead still arrive.
            if reading == self.tuner.current {
                if self.is_trial {
                    self.tuner.record((self.step_started - started).as_secs_f32());
                }
                self.is_trial = self.tuner.next(|| [Reading::Ahead, Reading::Inline].into_iter());
            }
        }
    }
}

fn fill(feed: &SharedFeed<'_>, chunk: &mut Chunk) -> FillResult {
    let mut feed = feed.lock().unwrap_or_else(PoisonError::into_inner);
    (feed.fill(chunk), feed.fraction_read())
}

fn read(
    feed: &SharedFeed<'_>,
    empty: Receiver<Vec<Chunk>>,
    full: Sender<VecDeque<(Chunk, FillResult)>>,
) {
    for group in empty {
        let (mut filled, mut goes_on) = (VecDeque::new(), true);
        for mut chunk in group {
            if goes_on {
                let result = fill(feed, &mut chunk);
                goes_on = result.0 == Ok(true);
                filled.push_back((chunk, result));
            }
        }
        if full.send(filled).is_err() || !goes_on {
            return;
        }
    }
}

impl Feed for ReadAhead<'_> {
    fn buffer_len(&self) -> usize {
        self.buffer_len
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.waiting.is_empty() && self.groups_lent > 0 {
            // This fails only if the reader has panicked, which its scope propagates.
            let Ok(group) = self.from_reader.recv() else { return Ok(false) };
            (self.waiting, self.groups_lent) = (group, self.groups_lent - 1);
        }
        let (reading, (outcome, fraction_read)) = match self.waiting.pop_front() {
            Some((filled, result)) => {
                self.spent.push(mem::replace(chunk, filled));
                (Reading::Ahead, result)
            }
            None => (Reading::Inline, fill(&self.feed, chunk)),
        };
        self.fraction_read = fraction_read;
        if outcome == Ok(true) {
            self.count_chunk(reading);
            self.lend_spent_groups();
        }
        outcome
    }

    fn fraction_read(&self) -> Option<f64> {
        self.fraction_read
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{self, ThreadId};

    use xdplane_arena::Arena;

    use super::*;

    /// Numbers its chunks, and notes who asked for each.
    struct Numbering {
        chunks: usize,
        threads: Vec<ThreadId>,
    }

    impl Feed for Numbering {
        fn buffer_len(&self) -> usize {
            8
        }

        fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
            chunk.buffer[..8].copy_from_slice(&(self.threads.len() as u64).to_le_bytes());
            self.threads.push(thread::current().id());
            Ok(self.threads.len() <= self.chunks)
        }
    }

    #[test]
    fn chunks_keep_their_order_whichever_thread_reads_them() {
        let environment = Environment::new(Arena::new().unwrap(), 1);
        for chunks in (0..80).chain([2000]) {
            let mut feed = Numbering { chunks, threads: Vec::new() };
            let mut chunk = Chunk::new(&environment, &feed).unwrap();
            let mut numbers = Vec::new();
            thread::scope(|scope| {
                let mut ahead = ReadAhead::start(scope, &environment, &mut feed).unwrap();
                while ahead.fill(&mut chunk).unwrap() {
                    numbers.push(u64::from_le_bytes(chunk.buffer[..8].try_into().unwrap()));
                }
            });
            assert_eq!(numbers, Vec::from_iter(0..chunks as u64));
            assert_eq!(feed.threads.len(), chunks + 1, "nothing is read after the end");
            feed.threads.dedup();
            assert!(chunks < 2000 || feed.threads.len() >= 5, "both threads take turns");
        }
    }
}
