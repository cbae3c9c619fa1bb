//! One worker's part of a chunk, and the thread that runs it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use xdplane_io::{Record, Skip};
use xdplane_maps::Target;
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Event, Events};

use super::worker::ReplayWorker;
use crate::engine::Captured;
use crate::packet::{PacketResult, PassOffset};
use crate::replay::feed::Chunk;
use crate::replay::stats::WorkerStats;
use crate::{Error, Result};

/// It is sent to the worker and back, and keeps its allocations for the next chunk.
#[derive(Default)]
pub(super) struct Job {
    /// Their numbers and timestamps are those that the program is to see.
    pub records: Vec<Record>,
    /// One for each record that was dealt with, if results are wanted.
    results: Vec<StoredResult>,
    /// The bytes of packets that ran on a copy.
    copies: Vec<u8>,
    /// Each event's frame number is an index into `results`.
    events: Box<Events>,
}

/// A [`PacketResult`] that outlives its batch.
struct StoredResult {
    code: u32,
    fault: Option<Box<xdplane_vm::Fault>>,
    unknown: Option<Box<xdplane_vm::Fault>>,
    target: Target,
    copy: Option<(Range<usize>, u32)>,
    skb_verdict: Option<SkbVerdict>,
    skip: Option<Skip>,
}

impl Job {
    pub fn clear(&mut self) {
        self.records.clear();
        self.results.clear();
        self.copies.clear();
        self.events.clear();
    }

    /// What became of a record, unless the job was abandoned before it.
    pub fn result(&self, index: usize) -> Option<PacketResult<'_>> {
        let kept = self.results.get(index)?;
        let copy =
            kept.copy.clone().map(|(range, len)| Captured { bytes: &self.copies[range], len });
        Some(PacketResult {
            code: kept.code,
            fault: kept.fault.as_deref(),
            unknown: kept.unknown.as_deref(),
            target: kept.target,
            copy,
            events: Some((&self.events, index)),
            skb_verdict: kept.skb_verdict.as_ref(),
            skip: kept.skip,
        })
    }

    fn keep(&mut self, ran: PacketResult<'_>) {
        let copy = ran.copy.map(|Captured { bytes, len }| {
            self.copies.extend_from_slice(bytes);
            (self.copies.len() - bytes.len()..self.copies.len(), len)
        });
        ran.events()
            .for_each(|event| self.events.add(Event { frame: self.results.len(), ..event }));
        self.results.push(StoredResult {
            code: ran.code,
            fault: ran.fault.copied().map(Box::new),
            unknown: ran.unknown.copied().map(Box::new),
            target: ran.target,
            copy,
            skb_verdict: ran.skb_verdict.copied(),
            skip: ran.skip,
        });
    }
}

pub(super) struct Request {
    /// Which chunk of the input it is, from 0.
    pub serial: usize,
    pub chunk: Arc<Chunk>,
    pub job: Job,
}

pub(super) struct Reply {
    pub stats: WorkerStats,
    /// Why the job was left unfinished, if the worker could not go on.
    pub failure: Option<Error>,
    /// `None` while a slow job goes on.
    pub done: Option<Done>,
}

/// A finished request. The worker no longer refers to the chunk.
pub(super) struct Done {
    pub serial: usize,
    pub worker_index: usize,
    pub job: Job,
}

pub(super) struct JobRunner<'a> {
    pub worker_index: usize,
    pub worker: ReplayWorker<'a>,
    pub replies: Sender<Reply>,
    pub keeps_results: bool,
    pub abandon: &'a AtomicBool,
}

impl JobRunner<'_> {
    /// Runs requests until either channel is closed.
    pub fn serve(mut self, requests: Receiver<Request>) {
        for Request { serial, chunk, mut job } in requests {
            let failure = self.run(&chunk, &mut job).err();
            drop(chunk);
            if !self.reply(failure, Some(Done { serial, worker_index: self.worker_index, job })) {
                return;
            }
        }
    }

    fn run(&mut self, chunk: &Chunk, job: &mut Job) -> Result<()> {
        let mut at = 0;
        while at < job.records.len() && !self.abandon.load(Ordering::Relaxed) {
            let done =
                self.worker.run_batch(&chunk.buffer, &job.records[at..], PassOffset::default());
            at += done;
            if self.keeps_results {
                (0..done).for_each(|index| job.keep(self.worker.result(index)));
            }
            self.worker.take_failure()?;
            if self.worker.sizer.ticks_after(done) && !self.reply(None, None) {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if the channel is closed.
    fn reply(&mut self, failure: Option<Error>, done: Option<Done>) -> bool {
        self.replies.send(Reply { stats: self.worker.take_stats(), failure, done }).is_ok()
    }
}
