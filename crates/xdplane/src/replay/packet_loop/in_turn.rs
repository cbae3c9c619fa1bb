//! Several workers take turns on one thread, each with the packets of its own flows.
//!
//! This is for programs with timers. Workers that run at once are seconds apart in the capture, so no
//! moment would be right for a callback that changes what another worker's packets find.

use xdplane_io::Record;

use super::sink::{Results, Sink};
use super::worker::ReplayWorker;
use crate::Result;
use crate::replay::feed::{Chunk, Feed};
use crate::replay::monitor::Monitor;
use crate::types::MAX_BATCH;

/// What is counted after the last tick stays in the workers.
pub(super) fn run(
    workers: &mut [ReplayWorker<'_>],
    feed: &mut dyn Feed,
    mut chunk: Chunk,
    mut sink: Option<Sink<'_>>,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let (steering, mut clock) = (feed.steering(workers.len()), 0);
    let mut stops = |workers: &mut [ReplayWorker<'_>], feed: &dyn Feed| {
        workers.iter_mut().for_each(|worker| monitor.add(worker.take_stats()));
        monitor.tick(feed.fraction_read())
    };
    while feed.fill(&mut chunk)? {
        let owner = |record: &Record| steering.worker_for(&chunk.buffer[record.range()]);
        let mut waiting = chunk.records();
        while let Some(index) = waiting.first().map(owner) {
            let own = waiting[1..].iter().take(MAX_BATCH).take_while(|it| owner(it) == index);
            let (worker, turn) = (&mut workers[index], &waiting[..1 + own.count()]);
            worker.advance_clock(clock);
            let done;
            (done, waiting) = waiting.split_at(worker.run_batch(&chunk.buffer, turn, chunk.shift));
            clock = worker.clock();
            if let Some(sink) = &mut sink {
                sink.show(&chunk, done, Results::Worker(worker.results()))?;
            }
            worker.take_failure()?;
            if worker.sizer.ticks_after(done.len()) && stops(workers, feed) {
                return Ok(());
            }
        }
        // A pipe may have kept us waiting, and brought too few packets to make a tick.
        if workers[0].sizer.ticks() && stops(workers, feed) {
            return Ok(());
        }
        if workers[0].modifies_packets() {
            chunk.mark_modified();
        }
    }
    Ok(())
}
