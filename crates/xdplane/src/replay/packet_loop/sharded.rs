//! Each worker generates and runs its own share. Only tallies cross threads, once a tick.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{panic, thread};

use xdplane_vm::Environment;

use super::{single, spawn};
use crate::Result;
use crate::replay::feed::{Chunk, GeneratorFeed};
use crate::replay::monitor::Monitor;
use crate::replay::pace::{Pace, TICK};
use crate::replay::packet_loop::worker::Lane;

pub(super) fn run(
    environment: &Environment,
    lanes: Vec<Lane<'_>>,
    feed: &GeneratorFeed,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let (workers, stop) = (lanes.len(), &AtomicBool::new(false));
    thread::scope(|scope| {
        // Should this closure end early, the workers find the receiver gone, and stop.
        let (sender, tallies) = mpsc::channel();
        let threads = lanes.into_iter().enumerate().map(move |(worker, mut lane)| {
            let sender = sender.clone();
            spawn(scope, worker, move || {
                let mut share = feed.share(worker, workers);
                let chunk = Chunk::new(environment, &share)?;
                let report = |tally, _| sender.send(tally).is_err() || stop.load(Ordering::Relaxed);
                let outcome = single::run(&mut lane, &mut share, chunk, None, report);
                let _ = sender.send(lane.take_tally());
                outcome
            })
        });
        let threads = threads.collect::<Result<Vec<_>>>()?;

        let mut pace = Pace::new();
        loop {
            match tallies.recv_timeout(TICK) {
                Ok(tally) => monitor.add(tally),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if pace.ticks() && monitor.tick(None) {
                stop.store(true, Ordering::Relaxed);
            }
        }
        let mut outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes.try_for_each(|outcome| outcome.unwrap_or_else(|why| panic::resume_unwind(why)))
    })
}
