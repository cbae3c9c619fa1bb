//! A chunk on its way through the workers.

use std::iter;
use std::sync::Arc;

use xdplane_io::Record;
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
    /// For each record, its worker and its index in that worker's job.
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
    pub fn steer(&mut self, steering: &Steering) {
        self.jobs.iter_mut().for_each(Job::clear);
        let (buffer, records) = (&self.chunk.buffer[..], self.chunk.records());
        // In one loop, each packet's stores would wait for its hash, and hold up the next packet's.
        self.routes.resize(records.len(), (0, 0));
        match *steering {
            Steering::Equal(workers) => {
                choose(&Steering::Equal(workers), buffer, records, &mut self.routes)
            }
            _ => choose(steering, buffer, records, &mut self.routes),
        }
        let latest = deal(records, &mut self.routes, &mut self.jobs);
        let any_runs = records.iter().any(|record| record.skip().is_none());
        self.clock = if any_runs { latest.saturating_add(self.chunk.shift.nanos) } else { 0 };
        self.unfinished = self.jobs.iter().filter(|job| !job.records.is_empty()).count();
    }

    pub fn show(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.show(&self.chunk, self.chunk.records(), Results::Jobs(&self.jobs, &self.routes))
    }
}

/// Always inlined, so that the usual steering gets a copy of the loop without the test.
#[inline(always)]
fn choose(steering: &Steering, buffer: &[u8], records: &[Record], routes: &mut [(u32, u32)]) {
    for (record, (worker, _)) in records.iter().zip(routes) {
        *worker = steering.worker_for(&buffer[record.range()]) as u32;
    }
}

/// Gives each record to its worker. Returns the latest timestamp of a packet that is to run.
#[inline(never)]
fn deal(records: &[Record], routes: &mut [(u32, u32)], jobs: &mut [Job]) -> u64 {
    let mut latest = 0;
    for (record, (worker, index)) in records.iter().zip(routes) {
        if record.skip().is_none() {
            latest = record.timestamp.max(latest);
        }
        let own = &mut jobs[*worker as usize].records;
        *index = own.len() as u32;
        own.push(Record { timestamp: latest, ..*record });
    }
    latest
}
