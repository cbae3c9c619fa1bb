//! One thread takes a chunk, runs it and shows it, while it is in that core's cache.

use super::sink::{Results, Sink};
use super::worker::ReplayWorker;
use crate::Result;
use crate::replay::feed::{Chunk, Feed};
use crate::replay::stats::WorkerStats;

/// Runs all of `feed`. At each tick, `report` gets the counters and the fraction read, and returns
/// whether to stop. What is counted after the last tick stays in the worker.
pub(super) fn run(
    worker: &mut ReplayWorker<'_>,
    feed: &mut dyn Feed,
    mut chunk: Chunk,
    mut sink: Option<&mut Sink<'_>>,
    mut report: impl FnMut(WorkerStats, Option<f64>) -> bool,
) -> Result<()> {
    while feed.fill(&mut chunk)? {
        let mut waiting = chunk.records();
        while !waiting.is_empty() {
            let done;
            (done, waiting) =
                waiting.split_at(worker.run_batch(&chunk.buffer, waiting, chunk.shift));
            if let Some(sink) = &mut sink {
                sink.show(&chunk, done, Results::Worker(worker.results()))?;
            }
            worker.take_failure()?;
            if worker.sizer.ticks_after(done.len())
                && report(worker.take_stats(), feed.fraction_read())
            {
                return Ok(());
            }
        }
        // A pipe may have kept us waiting, and brought too few packets to make a tick.
        if worker.sizer.ticks() && report(worker.take_stats(), feed.fraction_read()) {
            return Ok(());
        }
        if worker.modifies_packets() {
            chunk.mark_modified();
        }
    }
    Ok(())
}
