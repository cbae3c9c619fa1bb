//! One worker's part of a chunk, and what became of it.

use xdplane_io::{Record, Skip};
use xdplane_maps::Target;
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Event, Events, Fault};

use super::worker::BatchResults;
use crate::engine::{Captured, TcLog};
use crate::packet::{Logs, PacketResult};

/// It goes to the worker and back, and keeps its allocations for the next chunk.
#[derive(Default)]
pub(super) struct Job {
    /// Each has the latest timestamp of the chunk so far, whichever worker's packet had that.
    pub records: Vec<Record>,
    /// One for each record that was dealt with, if results are wanted.
    results: Vec<StoredResult>,
    /// The bytes of packets that ran on a copy.
    copies: Vec<u8>,
    /// In these, a packet's index is that in `results`.
    faults: Vec<Fault>,
    unknowns: Vec<Fault>,
    events: Box<Events>,
    skb_verdicts: Vec<SkbVerdict>,
    tc: Option<Box<TcLog>>,
}

/// A [`PacketResult`] that outlives its batch.
struct StoredResult {
    code: u32,
    skip: Option<Skip>,
    target: Target,
    /// Where its bytes start, how many there are, and its whole length.
    copy: Option<(usize, u32, u32)>,
}

impl Job {
    pub fn clear(&mut self) {
        self.records.clear();
        self.results.clear();
        self.copies.clear();
        self.faults.clear();
        self.unknowns.clear();
        self.events.clear();
        self.skb_verdicts.clear();
        self.tc.iter_mut().for_each(|log| log.clear());
    }

    /// What became of a record, unless the job was abandoned before it.
    #[inline(always)]
    pub fn result(&self, index: usize) -> Option<PacketResult<'_>> {
        let &StoredResult { code, skip, target, copy } = self.results.get(index)?;
        let copy = copy.map(|(start, saved, len)| Captured {
            bytes: &self.copies[start..][..saved as usize],
            len,
        });
        let logs = Logs {
            faults: &self.faults,
            unknowns: &self.unknowns,
            events: Some(&self.events),
            skb_verdicts: &self.skb_verdicts,
            timers: &[],
            tc: self.tc.as_deref(),
        };
        Some(PacketResult { code, target, copy, skip, logs, index })
    }

    /// What the program returned for a record, if it ran.
    #[inline]
    pub fn code(&self, index: usize) -> Option<u32> {
        self.results.get(index).filter(|result| result.skip.is_none()).map(|result| result.code)
    }

    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    pub fn has_clones(&self) -> bool {
        self.tc.as_ref().is_some_and(|log| !log.clones.is_empty())
    }

    /// Keeps the results of the next `count` records.
    pub fn keep(&mut self, batch: BatchResults<'_>, count: usize) {
        let (first, logs) = (self.results.len(), batch.logs);
        self.results.extend((0..count).map(|index| {
            let PacketResult { code, target, copy, skip, .. } = batch.get(index);
            let copy = copy.map(|Captured { bytes, len }| {
                self.copies.extend_from_slice(bytes);
                (self.copies.len() - bytes.len(), bytes.len() as u32, len)
            });
            StoredResult { code, skip, target, copy }
        }));
        let renumber = |fault: &Fault| Fault { frame: first + fault.frame, ..*fault };
        self.faults.extend(logs.faults.iter().map(renumber));
        self.unknowns.extend(logs.unknowns.iter().map(renumber));
        for event in logs.events.into_iter().flat_map(Events::iter) {
            self.events.add(Event { frame: first + event.frame, ..event });
        }
        if let Some(log) = logs.tc {
            self.tc.get_or_insert_default().append_at(first, log);
        }
        if !logs.skb_verdicts.is_empty() {
            self.skb_verdicts.resize(first, SkbVerdict::default());
            self.skb_verdicts.extend_from_slice(logs.skb_verdicts);
        }
    }
}
