//! The replay's packet loop. `worker` runs a batch, and `single`, `sharded`, `steered` and
//! `in_turn` are the ways to distribute packets to workers.

mod in_turn;
mod job;
mod sharded;
mod single;
pub(super) mod sink;
mod steered;
pub(super) mod worker;

use std::sync::Arc;
use std::thread::{self, Builder, Scope, ScopedJoinHandle};

use sink::{OnBatch, Sink};
use worker::ReplayWorker;

use super::Input;
use super::feed::{
    CaptureFeed, Chunk, DirectedFeed, Feed, FilteredFeed, GeneratorFeed, ReadAhead, Sequence,
};
use super::input::Origin;
use super::monitor::Monitor;
use crate::{Engine, Error, ErrorKind, Result};

pub(super) fn run(
    engine: &mut Engine,
    input: Input,
    limit: u64,
    on_batch: Option<OnBatch<'_>>,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let program = Arc::clone(&engine.workers[0].program);
    let takes_turns = engine.workers.len() > 1 && program.has_timers();
    engine.workers.iter_mut().for_each(|it| it.cpu.timers.serves_all_workers = takes_turns);
    let mut sink = on_batch.map(|on_batch| Sink { program, on_batch });
    let environment = &*engine.environment;
    let workers = engine.workers.iter_mut().map(|worker| ReplayWorker::new(worker, environment));
    let mut workers = workers.collect::<Result<Vec<_>>>()?;

    // The limit counts only the packets that match a filter.
    let (packets_left, limit) = (limit, if input.filter.is_some() { u64::MAX } else { limit });
    let is_generated = matches!(input.origin, Origin::Generator { .. });
    let mut feed: Box<dyn Feed + Send> = match input.origin {
        Origin::Capture(files) => Box::new(CaptureFeed::new(
            Sequence::new(
                files,
                input.directions.wanted.flatten(),
                input.filter.clone(),
                input.not_before,
            ),
            input.passes,
            limit,
        )),
        Origin::Generator { traffic, packets } => {
            let total = packets.saturating_mul(input.passes).min(limit);
            let feed = GeneratorFeed::new(traffic, packets, total, input.not_before);
            if workers.len() > 1
                && sink.is_none()
                && !input.directions.need_attention()
                && input.filter.is_none()
                && !takes_turns
            {
                return sharded::run(environment, workers, &feed, monitor);
            }
            Box::new(feed)
        }
    };
    if let Some(filter) = &input.filter {
        let program = filter.ethernet().ok().filter(|_| is_generated).cloned();
        feed = Box::new(FilteredFeed { feed, program, packets_left });
    }
    if input.directions.need_attention() {
        feed = Box::new(DirectedFeed { feed, directions: input.directions });
    }
    if takes_turns {
        let chunk = Chunk::new(environment, &*feed)?;
        let outcome = in_turn::run(&mut workers, &mut *feed, chunk, sink, monitor);
        workers.iter_mut().for_each(|worker| monitor.add(worker.take_stats()));
        return outcome;
    }
    let [worker] = &mut workers[..] else {
        return steered::run(environment, workers, &mut *feed, sink, monitor);
    };
    let mut run = |feed: &mut dyn Feed| {
        let chunk = Chunk::new(environment, feed)?;
        single::run(worker, feed, chunk, sink.as_mut(), |stats, fraction_read| {
            monitor.add(stats);
            monitor.tick(fraction_read)
        })
    };
    let has_second_core = || thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let overlapped = (feed.suits_reading_ahead() && has_second_core()).then(|| {
        thread::scope(|scope| Some(run(&mut ReadAhead::start(scope, environment, &mut *feed)?)))
    });
    let outcome = overlapped.flatten().unwrap_or_else(|| run(&mut *feed));
    monitor.add(worker.take_stats());
    outcome
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    worker: usize,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().name(format!("worker {worker}")).spawn_scoped(scope, work).map_err(|cause| {
        let message = format!("cannot start a thread for worker {worker}: {cause}; use fewer");
        Error::new(ErrorKind::Io, message)
    })
}
