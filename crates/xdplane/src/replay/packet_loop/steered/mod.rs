//! Steers each packet to a worker by its flow, as a NIC does. The workers run their packets in
//! place, and results are delivered in input order.
//!
//! The workers also share the reading and the steering, which take longer than a short program.

mod pipeline;
mod slot;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};
use xdplane_vm::Environment;

use self::pipeline::{Pipeline, Source, Task};
use self::slot::Slot;
use super::job::Job;
use super::sink::Sink;
use super::spawn;
use super::worker::ReplayWorker;
use crate::replay::batch_size::{BatchSizer, TICK};
use crate::replay::feed::{Chunk, Feed};
use crate::replay::monitor::Monitor;
use crate::replay::stats::WorkerStats;
use crate::replay::steering::Steering;
use crate::{Error, Result};

/// Enough to keep the workers busy while some are reading, or a flow is bursty.
const CHUNKS_IN_FLIGHT: usize = 8;

/// How long the workers may run after a stop, so that no packet in the middle is left out.
const GRACE: Duration = Duration::from_millis(250);

pub(super) fn run(
    environment: &Environment,
    workers: Vec<ReplayWorker<'_>>,
    feed: &mut (dyn Feed + Send),
    sink: Option<Sink<'_>>,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let slots = (0..CHUNKS_IN_FLIGHT).map(|_| Slot::new(environment, feed, workers.len()));
    let (free, steering) = (slots.collect::<Result<_>>()?, feed.steering(workers.len()));
    let pipeline = Pipeline::new(feed, free, workers[0].modifies_packets());
    let shared = &Shared {
        state: Mutex::new(State { pipeline, stats: Vec::new(), failure: None, is_over: false }),
        wake_worker: Condvar::new(),
        wake_caller: Condvar::new(),
        abandon: AtomicBool::new(false),
        steering,
        keeps_results: sink.is_some(),
    };
    thread::scope(|scope| {
        let _dismissal = Dismissal(shared);
        let start = |(index, worker)| spawn(scope, index, move || shared.work(index, worker));
        let threads = workers.into_iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
        // A worker ends early only by a panic, which the scope passes on.
        shared.supervise(sink, monitor, || threads.iter().any(|thread| thread.is_finished()))
    })
}

struct Shared<'a> {
    /// It is held only between tasks.
    state: Mutex<State<'a>>,
    wake_worker: Condvar,
    wake_caller: Condvar,
    /// Whether to leave the remaining packets of the jobs.
    abandon: AtomicBool,
    steering: Steering,
    keeps_results: bool,
}

struct State<'a> {
    pipeline: Pipeline<'a>,
    /// What the workers have counted since the caller last looked.
    stats: Vec<WorkerStats>,
    /// Why a worker could not go on.
    failure: Option<Error>,
    is_over: bool,
}

type Guard<'g, 'a> = MutexGuard<'g, State<'a>>;

/// Ends the workers, however the caller's thread leaves.
struct Dismissal<'s, 'a>(&'s Shared<'a>);

impl Drop for Dismissal<'_, '_> {
    fn drop(&mut self) {
        self.0.abandon.store(true, Ordering::Relaxed);
        self.0.state.lock().is_over = true;
        self.0.wake_worker.notify_all();
    }
}

impl<'a> Shared<'a> {
    /// The caller's part. Whatever ends the reading, the chunks that have been filled are still run,
    /// counted and shown.
    fn supervise(
        &self,
        mut sink: Option<Sink<'_>>,
        monitor: &mut Monitor<'_>,
        has_panicked: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut error, mut stopped_at, mut sizer) = (None, None, BatchSizer::new());
        let state = &mut self.state.lock();
        loop {
            if let Some(slot) = state.pipeline.retire() {
                let show = || sink.as_mut().map_or(Ok(()), |sink| slot.show(sink));
                if let Err(cause) = MutexGuard::unlocked(state, show) {
                    (state.failure, sink) = (Some(cause), None);
                }
                state.pipeline.release(slot);
            } else if state.pipeline.caller_can_fill()
                && let Some((slot, source)) = state.pipeline.fill()
            {
                fill(state, slot, source);
            } else if state.pipeline.is_finished() || has_panicked() {
                state.stats.drain(..).for_each(|stats| monitor.add(stats));
                let error = error.or(state.failure.take()).or(state.pipeline.read_error.take());
                return error.map_or(Ok(()), Err);
            } else {
                self.wake_caller.wait_for(state, TICK);
            }
            // The packets before a worker's failure are still shown.
            if let Some(failure) = state.failure.take() {
                (error, state.pipeline.is_reading) = (error.or(Some(failure)), false);
                self.abandon.store(true, Ordering::Relaxed);
            }
            if state.pipeline.has_open_task() {
                self.wake_worker.notify_one();
            }
            if sizer.ticks() {
                let (stats, fraction) = (mem::take(&mut state.stats), state.pipeline.fraction_read);
                let stops = MutexGuard::unlocked(state, || {
                    stats.into_iter().for_each(|stats| monitor.add(stats));
                    monitor.tick(fraction)
                });
                state.pipeline.is_reading &= !stops;
                if stops && stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                    self.abandon.store(true, Ordering::Relaxed);
                }
            }
        }
    }

    /// A worker's part.
    fn work(&self, index: usize, mut worker: ReplayWorker<'_>) {
        let state = &mut self.state.lock();
        while !state.is_over {
            let task = state.pipeline.task_for(index);
            let pipeline = &state.pipeline;
            if pipeline.can_retire() || pipeline.caller_can_fill() || pipeline.is_finished() {
                self.wake_caller.notify_one();
            }
            if pipeline.has_open_task() {
                self.wake_worker.notify_one();
            }
            match task {
                Some(task) => self.perform(state, task, index, &mut worker),
                None => self.wake_worker.wait(state),
            }
            while !self.keeps_results
                && let Some(slot) = state.pipeline.retire()
            {
                state.pipeline.release(slot);
            }
        }
    }

    fn perform(
        &self,
        state: &mut Guard<'_, 'a>,
        task: Task<'a>,
        index: usize,
        worker: &mut ReplayWorker<'_>,
    ) {
        match task {
            Task::Fetch(serial, mut slot, block) => {
                MutexGuard::unlocked(state, || slot.chunk_mut().fetch(block));
                state.pipeline.finish_fetch(serial, slot, index);
            }
            Task::Fill(slot, source) => fill(state, slot, source),
            Task::Steer(serial, mut slot) => {
                MutexGuard::unlocked(state, || slot.steer(&self.steering));
                state.pipeline.finish_steering(serial, slot);
                self.wake_worker.notify_all();
            }
            Task::Run(serial, chunk, mut job, clock) => {
                worker.advance_clock(clock);
                let outcome =
                    MutexGuard::unlocked(state, || self.run_job(worker, &chunk, &mut job));
                drop(chunk);
                state.stats.push(worker.take_stats());
                state.pipeline.finish_job(serial, index, job);
                if let Err(failure) = outcome {
                    state.failure.get_or_insert(failure);
                    state.pipeline.is_reading = false;
                    self.abandon.store(true, Ordering::Relaxed);
                }
            }
        }
    }

    fn run_job(&self, worker: &mut ReplayWorker<'_>, chunk: &Chunk, job: &mut Job) -> Result<()> {
        let mut at = 0;
        while at < job.records.len() && !self.abandon.load(Ordering::Relaxed) {
            let done = worker.run_batch(&chunk.buffer, &job.records[at..], chunk.shift);
            at += done;
            if self.keeps_results {
                job.keep(worker.results(), done);
            }
            worker.take_failure()?;
            if worker.sizer.ticks_after(done) {
                self.state.lock().stats.push(worker.take_stats());
            }
        }
        Ok(())
    }
}

fn fill<'a>(state: &mut Guard<'_, 'a>, mut slot: Slot, source: Source<'a>) {
    let outcome = MutexGuard::unlocked(state, || source.fill(slot.chunk_mut()));
    state.pipeline.finish_fill(slot, source, outcome);
}
