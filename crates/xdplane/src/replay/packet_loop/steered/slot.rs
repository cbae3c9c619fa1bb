//! A chunk on its way through the workers.

use std::iter;
use std::sync::Arc;

use xdplane_vm::Environment;

use crate::Result;
use crate::replay::feed::{Chunk, Feed};
use crate::replay::packet_loop::job::Job;
use crate::replay::packet_loop::sink::{Results, Sink};
use crate::replay::steering::Steering;

/// A chunk, with each worker's job for it.
pub(super) struct Slot {
    pub chunk: Arc<Chunk>,
    /// The latest time of any of its packets.
    pub clock: u64,
    /// For each record, its worker and its index in that worker's job, if results are wanted.
    routes: Vec<(u32, u32)>,
    /// One for each worker.
    pub jobs: Vec<Job>,
    /// How many of them have packets that are yet to run.
    pub unfinished: usize,
}

impl Slot {
    pub fn new(environment: &Environment, feed: &dyn Feed, workers: usize) -> Result<Self> {
        let chunk = Arc::new(Chunk::new(environment, feed)?);
        let jobs = iter::repeat_with(Job::default).take(workers).collect();
        Ok(Self { chunk, clock: 0, routes: Vec::new(), jobs, unfinished: 0 })
    }

    pub fn chunk_mut(&mut self) -> &mut Chunk {
        Arc::get_mut(&mut self.chunk).expect("workers let go of a chunk before they finish a job")
    }

    /// The clock is kept here, so that a packet sees the same time with any number of workers.
    pub fn steer(&mut self, steering: &Steering, keeps_results: bool) {
        self.jobs.iter_mut().for_each(Job::clear);
        self.routes.clear();
        // The usual case gets a copy of the loop, without the tests.
        let latest = match *steering {
            Steering::Equal(workers) if !keeps_results => {
                self.deal(&Steering::Equal(workers), false)
            }
            _ => self.deal(steering, keeps_results),
        };
        self.clock = latest.map_or(0, |latest| latest.saturating_add(self.chunk.shift.nanos));
        self.unfinished = self.jobs.iter().filter(|job| !job.records.is_empty()).count();
    }

    /// Returns the latest timestamp of a packet that is to run.
    #[inline(always)]
    fn deal(&mut self, steering: &Steering, keeps_results: bool) -> Option<u64> {
        let (buffer, jobs, mut latest) = (&self.chunk.buffer[..], &mut self.jobs[..], 0);
        for record in self.chunk.records() {
            if record.skip.is_none() {
                latest = record.timestamp.max(latest);
            }
            let worker = steering.worker_for(&buffer[record.range()]);
            let records = &mut jobs[worker].records;
            if keeps_results {
                self.routes.push((worker as u32, records.len() as u32));
            }
            records.push_mut(*record).timestamp = latest;
        }
        self.chunk.records().iter().any(|record| record.skip.is_none()).then_some(latest)
    }

    pub fn show(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.show(&self.chunk, self.chunk.records(), Results::Jobs(&self.jobs, &self.routes))
    }
}
