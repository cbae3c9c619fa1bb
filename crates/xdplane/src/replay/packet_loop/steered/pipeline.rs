//! The chunks that are in flight, and which thread does what to them next.
//!
//! | Step | Who takes it |
//! |---|---|
//! | Fetch a block of a file | Any worker, for several chunks at once |
//! | Fill the chunk with packets | One thread at a time, in input order |
//! | Steer them | Any worker, for several chunks at once |
//! | Run a job | Its own worker, in input order |
//! | Show the results | The caller's thread, in input order |
//!
//! A feed that has no blocks may have to wait for its input, or to decompress it. Only the caller's
//! thread fills from such a feed, so that no worker is held up.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use xdplane_io::Block;

use super::slot::Slot;
use crate::replay::feed::{Chunk, Feed};
use crate::replay::packet_loop::job::Job;
use crate::{Error, Result};

/// Which chunk of the input it is, from 0.
pub(super) type Serial = usize;

/// Whoever fills a chunk takes the feed along.
pub(super) type Source<'a> = &'a mut (dyn Feed + Send);

pub(super) enum Task<'a> {
    Fetch(Serial, Slot, Block),
    Fill(Slot, Source<'a>),
    Steer(Serial, Slot),
    /// With the program's clock before the chunk.
    Run(Serial, Arc<Chunk>, Job, u64),
}

enum Stage {
    /// Some thread has it.
    Taken,
    /// With the worker that has the bytes in its cache.
    Fetched(Slot, usize),
    Filled(Slot),
    Steered(Slot),
}

pub(super) struct Pipeline<'a> {
    source: Option<Source<'a>>,
    /// What the feed said when it was last used.
    next_block: Option<Block>,
    pub fraction_read: Option<f64>,
    /// False once the feed has ended, or the run is to stop.
    pub is_reading: bool,
    /// Why the feed has ended early.
    pub read_error: Option<Error>,
    modifies_packets: bool,
    /// Whether the latest chunk was so small that the input has probably run dry.
    was_short: bool,
    free: Vec<Slot>,
    in_flight: VecDeque<Stage>,
    /// How many chunks came before those in flight, and how many have been filled.
    retired: Serial,
    filled: Serial,
    /// For each worker, the first chunk that it has yet to look at.
    cursors: Vec<Serial>,
    /// The latest time of any packet that has been retired.
    clock: u64,
}

impl<'a> Pipeline<'a> {
    pub fn new(feed: Source<'a>, free: Vec<Slot>, modifies_packets: bool) -> Self {
        Self {
            next_block: None,
            fraction_read: feed.fraction_read(),
            source: Some(feed),
            clock: 0,
            is_reading: true,
            read_error: None,
            modifies_packets,
            was_short: false,
            cursors: vec![0; free[0].jobs.len()],
            free,
            in_flight: VecDeque::new(),
            retired: 0,
            filled: 0,
        }
    }

    /// A worker first finishes what it has fetched, and reads on only when it has nothing to run.
    /// So the workers with the least to run do most of the reading.
    pub fn task_for(&mut self, worker: usize) -> Option<Task<'a>> {
        (self.fill_fetched(|owner| owner == worker))
            .or_else(|| self.steer())
            .or_else(|| self.run(worker))
            .or_else(|| self.fetch())
            .or_else(|| self.fill_fetched(|_| true))
    }

    /// Whether there is a task that any worker could take.
    pub fn has_open_task(&self) -> bool {
        self.can_fetch()
            || self.fetcher_of_next().is_some()
            || self.in_flight.iter().any(|stage| matches!(stage, Stage::Filled(_)))
    }

    fn can_fetch(&self) -> bool {
        self.is_reading && self.next_block.is_some() && !self.free.is_empty()
    }

    fn fetch(&mut self) -> Option<Task<'a>> {
        let serial = self.retired + self.in_flight.len();
        let block =
            self.next_block.as_ref().filter(|_| self.can_fetch())?.later(serial - self.filled);
        self.in_flight.push_back(Stage::Taken);
        Some(Task::Fetch(serial, self.free.pop()?, block))
    }

    /// Who has fetched the next chunk to fill, if a worker may fill it now.
    fn fetcher_of_next(&self) -> Option<usize> {
        match self.in_flight.get(self.filled - self.retired)? {
            &Stage::Fetched(_, worker) if self.is_reading && self.next_block.is_some() => {
                Some(worker)
            }
            _ => None,
        }
    }

    fn fill_fetched(&mut self, suits: impl Fn(usize) -> bool) -> Option<Task<'a>> {
        self.fetcher_of_next().filter(|&worker| suits(worker))?;
        self.fill().map(|(slot, source)| Task::Fill(slot, source))
    }

    /// Whether the caller's thread is to fill the next chunk, and can do so now.
    pub fn caller_can_fill(&self) -> bool {
        let has_slot = match self.in_flight.get(self.filled - self.retired) {
            Some(stage) => matches!(stage, Stage::Fetched(..)),
            None => !self.free.is_empty(),
        };
        // While it waits for a pipe it shows no results, which the pipe's writer may be waiting for.
        let owes_results = self.was_short && self.retired < self.filled;
        self.is_reading && self.next_block.is_none() && has_slot && !owes_results
    }

    /// Takes the slot of the next chunk to fill, which must not be taken.
    pub fn fill(&mut self) -> Option<(Slot, Source<'a>)> {
        let slot = match self.in_flight.get_mut(self.filled - self.retired) {
            Some(stage) => stage.take()?,
            None => self.free.pop().inspect(|_| self.in_flight.push_back(Stage::Taken))?,
        };
        Some((slot, self.source.take()?))
    }

    fn steer(&mut self) -> Option<Task<'a>> {
        let at = self.in_flight.iter().position(|stage| matches!(stage, Stage::Filled(_)))?;
        Some(Task::Steer(self.retired + at, self.in_flight[at].take()?))
    }

    fn run(&mut self, worker: usize) -> Option<Task<'a>> {
        let cursor = &mut self.cursors[worker];
        loop {
            let serial = self.retired.max(*cursor);
            let Stage::Steered(slot) = self.in_flight.get_mut(serial - self.retired)? else {
                return None;
            };
            *cursor = serial + 1;
            if !slot.jobs[worker].records.is_empty() {
                let job = mem::take(&mut slot.jobs[worker]);
                let (chunk, earlier) = (Arc::clone(&slot.chunk), ..serial - self.retired);
                let clock =
                    self.in_flight.range(earlier).map(Stage::clock).fold(self.clock, u64::max);
                return Some(Task::Run(serial, chunk, job, clock));
            }
        }
    }

    pub fn finish_fetch(&mut self, serial: Serial, slot: Slot, worker: usize) {
        self.in_flight[serial - self.retired] = Stage::Fetched(slot, worker);
    }

    pub fn finish_fill(&mut self, slot: Slot, source: Source<'a>, outcome: Result<bool>) {
        (self.next_block, self.fraction_read) = (source.next_block(), source.fraction_read());
        self.source = Some(source);
        if outcome == Ok(true) {
            self.was_short = slot.chunk.is_short();
            self.in_flight[self.filled - self.retired] = Stage::Filled(slot);
            self.filled += 1;
        } else {
            (self.is_reading, self.read_error) = (false, outcome.err());
        }
    }

    pub fn finish_steering(&mut self, serial: Serial, slot: Slot) {
        self.in_flight[serial - self.retired] = Stage::Steered(slot);
    }

    pub fn finish_job(&mut self, serial: Serial, worker: usize, job: Job) {
        if let Stage::Steered(slot) = &mut self.in_flight[serial - self.retired] {
            slot.jobs[worker] = job;
            slot.unfinished -= 1;
        }
    }

    /// Whether all the packets of the oldest chunk have run.
    pub fn can_retire(&self) -> bool {
        matches!(self.in_flight.front(), Some(Stage::Steered(slot)) if slot.unfinished == 0)
    }

    /// Takes the oldest chunk, if it has run. [`release`](Self::release) it afterwards.
    pub fn retire(&mut self) -> Option<Slot> {
        if !self.can_retire() {
            return None;
        }
        self.retired += 1;
        self.in_flight.pop_front()?.take().inspect(|slot| self.clock = self.clock.max(slot.clock))
    }

    pub fn release(&mut self, mut slot: Slot) {
        if self.modifies_packets {
            slot.chunk_mut().mark_modified();
        }
        self.free.push(slot);
    }

    /// Whatever has ended the reading, every chunk that was filled has been retired.
    pub fn is_finished(&self) -> bool {
        !self.is_reading && self.source.is_some() && self.retired == self.filled
    }
}

impl Stage {
    fn clock(&self) -> u64 {
        if let Self::Steered(slot) = self { slot.clock } else { 0 }
    }

    fn take(&mut self) -> Option<Slot> {
        match mem::replace(self, Self::Taken) {
            Self::Taken => None,
            Self::Fetched(slot, _) | Self::Filled(slot) | Self::Steered(slot) => Some(slot),
        }
    }
}
