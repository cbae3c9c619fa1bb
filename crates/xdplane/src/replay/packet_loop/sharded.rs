//! Each worker generates and runs its own share. Only counters cross threads, once per tick.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{panic, thread};

use xdplane_vm::Environment;

use super::worker::ReplayWorker;
use super::{single, spawn};
use crate::Result;
use crate::replay::batch_size::{BatchSizer, TICK};
use crate::replay::feed::{Chunk, GeneratorFeed};
use crate::replay::monitor::Monitor;

pub(super) fn run(
    environment: &Environment,
    workers: Vec<ReplayWorker<'_>>,
    feed: &GeneratorFeed,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let (count, stop) = (workers.len(), &AtomicBool::new(false));
    thread::scope(|scope| {
        // Should this closure end early, the workers find the receiver gone, and stop.
        let (sender, updates) = mpsc::channel();
        let threads = workers.into_iter().enumerate().map(move |(index, mut worker)| {
            let sender = sender.clone();
            spawn(scope, index, move || {
                let mut share = feed.share(index, count);
                let chunk = Chunk::new(environment, &share)?;
                let report = |stats, _| sender.send(stats).is_err() || stop.load(Ordering::Relaxed);
                let outcome = single::run(&mut worker, &mut share, chunk, None, report);
                let _ = sender.send(worker.take_stats());
                outcome
            })
        });
        let threads = threads.collect::<Result<Vec<_>>>()?;

        let mut sizer = BatchSizer::new();
        loop {
            match updates.recv_timeout(TICK) {
                Ok(stats) => monitor.add(stats),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if sizer.ticks() && monitor.tick(None) {
                stop.store(true, Ordering::Relaxed);
            }
        }
        let mut outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes.try_for_each(|outcome| outcome.unwrap_or_else(|why| panic::resume_unwind(why)))
    })
}
