//! The caller's thread reads chunks and steers each packet by its flow, as a NIC does. The workers
//! run their packets in place, and results are delivered in input order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{iter, mem, thread};

use xdplane_io::Record;
use xdplane_vm::Environment;

use super::job::{Done, Job, JobRunner, Reply, Request};
use super::worker::ReplayWorker;
use super::{Sink, spawn};
use crate::replay::batch_size::{BatchSizer, TICK};
use crate::replay::feed::{Chunk, Feed};
use crate::replay::monitor::Monitor;
use crate::replay::steering::Steering;
use crate::{Error, Result};

/// Enough to keep the workers busy while the reader is at work, or a flow is bursty.
const CHUNKS_IN_FLIGHT: usize = 8;

/// How long the workers may run after a stop, so that no packet in the middle is left out.
const GRACE: Duration = Duration::from_millis(250);

pub(super) fn run(
    environment: &Environment,
    workers: Vec<ReplayWorker<'_>>,
    feed: &mut dyn Feed,
    sink: Option<Sink<'_>>,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let slots = (0..CHUNKS_IN_FLIGHT).map(|_| Slot::new(environment, feed, workers.len()));
    let free = slots.collect::<Result<_>>()?;
    let (modifies_packets, keeps_results) = (workers[0].modifies_packets(), sink.is_some());
    let abandon = &AtomicBool::new(false);
    thread::scope(|scope| {
        let (reply_to, replies) = mpsc::channel();
        let (mut requests, mut threads) = (Vec::new(), Vec::new());
        for (worker_index, worker) in workers.into_iter().enumerate() {
            let (sender, receiver) = mpsc::channel();
            let runner = JobRunner {
                worker_index,
                worker,
                replies: reply_to.clone(),
                keeps_results,
                abandon,
            };
            threads.push(spawn(scope, worker_index, move || runner.serve(receiver))?);
            requests.push(sender);
        }
        let (in_flight, steering) = (VecDeque::new(), feed.steering(requests.len()));
        let mut dispatch = Dispatch {
            steering,
            requests,
            replies,
            free,
            in_flight,
            retired: 0,
            clock: 0,
            failure: None,
            modifies_packets,
        };
        // A worker ends early only by a panic, which the scope passes on.
        let has_panicked = || threads.iter().any(|thread| thread.is_finished());
        dispatch.run(feed, sink, monitor, abandon, has_panicked)
    })
}

/// A chunk, with each worker's job for it.
struct Slot {
    chunk: Arc<Chunk>,
    /// For each record, its worker and its index in that worker's job.
    routes: Vec<(u32, u32)>,
    /// One for each worker.
    jobs: Vec<Job>,
    jobs_out: usize,
}

impl Slot {
    fn new(environment: &Environment, feed: &dyn Feed, workers: usize) -> Result<Self> {
        let chunk = Arc::new(Chunk::new(environment, feed)?);
        let jobs = iter::repeat_with(Job::default).take(workers).collect();
        Ok(Self { chunk, routes: Vec::new(), jobs, jobs_out: 0 })
    }

    fn chunk_mut(&mut self) -> &mut Chunk {
        Arc::get_mut(&mut self.chunk).expect("workers let go of a chunk before they reply")
    }

    /// The clock is kept here, so that a packet sees the same time with any number of workers.
    fn steer(&mut self, steering: &Steering, clock: &mut u64) {
        self.jobs.iter_mut().for_each(Job::clear);
        self.routes.clear();
        let (buffer, shift) = (&self.chunk.buffer[..], self.chunk.shift);
        for record in self.chunk.records() {
            if record.skip.is_none() {
                *clock = shift.timestamp(record).max(*clock);
            }
            let worker_index = steering.worker_for(&buffer[record.range()]);
            let records = &mut self.jobs[worker_index].records;
            self.routes.push((worker_index as u32, records.len() as u32));
            records.push(Record { number: shift.number(record), timestamp: *clock, ..*record });
        }
    }

    fn show(&self, sink: &mut Sink<'_>) -> Result<()> {
        for (record, &(worker_index, index)) in self.chunk.records().iter().zip(&self.routes) {
            if let Some(ran) = self.jobs[worker_index as usize].result(index as usize) {
                sink.show(&self.chunk, record, ran)?;
            }
        }
        Ok(())
    }
}

struct Dispatch {
    steering: Steering,
    requests: Vec<Sender<Request>>,
    replies: Receiver<Reply>,
    free: Vec<Slot>,
    /// In input order.
    in_flight: VecDeque<Slot>,
    /// How many chunks came before those in flight.
    retired: usize,
    clock: u64,
    failure: Option<Error>,
    modifies_packets: bool,
}

impl Dispatch {
    /// Whatever ends the reading, the chunks in flight are still run, counted and shown.
    fn run(
        &mut self,
        feed: &mut dyn Feed,
        mut sink: Option<Sink<'_>>,
        monitor: &mut Monitor<'_>,
        abandon: &AtomicBool,
        has_panicked: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut more, mut stopped_at, mut sizer) = (Ok(true), None, BatchSizer::new());
        loop {
            let is_reading = more == Ok(true) && stopped_at.is_none();
            if is_reading && let Some(slot) = self.free.pop() {
                more = self.send_next(slot, feed);
                self.receive(Duration::ZERO, monitor);
            } else if self.in_flight.is_empty() || has_panicked() {
                return more.map(drop);
            } else {
                self.receive(TICK, monitor);
            }
            if let Err(error) =
                self.retire(sink.as_mut()).and(self.failure.take().map_or(Ok(()), Err))
            {
                (more, sink) = (Err(error), None);
                abandon.store(true, Ordering::Relaxed);
            }
            if sizer.ticks()
                && monitor.tick(feed.fraction_read())
                && stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                abandon.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Reads a chunk and hands it out, or returns false at the end.
    fn send_next(&mut self, mut slot: Slot, feed: &mut dyn Feed) -> Result<bool> {
        if !feed.fill(slot.chunk_mut())? {
            return Ok(false);
        }
        slot.steer(&self.steering, &mut self.clock);
        let serial = self.retired + self.in_flight.len();
        for (job, requests) in slot.jobs.iter_mut().zip(&self.requests) {
            if !job.records.is_empty() {
                let request =
                    Request { serial, chunk: Arc::clone(&slot.chunk), job: mem::take(job) };
                // This fails only if the worker has panicked, which `run` detects.
                let _ = requests.send(request);
                slot.jobs_out += 1;
            }
        }
        self.in_flight.push_back(slot);
        Ok(true)
    }

    /// Takes in the replies that have come, and waits up to `timeout` for the first.
    fn receive(&mut self, timeout: Duration, monitor: &mut Monitor<'_>) {
        let first = self.replies.recv_timeout(timeout);
        for Reply { stats, failure, done } in first.into_iter().chain(self.replies.try_iter()) {
            monitor.add(stats);
            self.failure = self.failure.take().or(failure);
            if let Some(Done { serial, worker_index, job }) = done {
                let slot = &mut self.in_flight[serial - self.retired];
                slot.jobs[worker_index] = job;
                slot.jobs_out -= 1;
            }
        }
    }

    /// Shows and frees the oldest chunks, as far as they are finished.
    fn retire(&mut self, mut sink: Option<&mut Sink<'_>>) -> Result<()> {
        while let Some(mut slot) = self.in_flight.pop_front_if(|slot| slot.jobs_out == 0) {
            self.retired += 1;
            if let Some(sink) = &mut sink {
                slot.show(sink)?;
            }
            if self.modifies_packets {
                slot.chunk_mut().mark_modified();
            }
            self.free.push(slot);
        }
        Ok(())
    }
}
