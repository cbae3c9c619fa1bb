//! Shows the packets that have run to whoever wants them, many at a time.

use std::io;
use std::sync::Arc;

use xdplane_io::{Record, Status};

use super::job::Job;
use super::worker::BatchResults;
use crate::engine::Program;
use crate::packet::{Packet, PassOffset};
use crate::replay::feed::Chunk;
use crate::types::VERDICTS;
use crate::{Error, Result};

pub(in crate::replay) type OnBatch<'a> = Box<dyn FnMut(&PacketBatch<'_>) -> io::Result<()> + 'a>;

pub(super) struct Sink<'a> {
    pub program: Arc<Program>,
    pub on_batch: OnBatch<'a>,
}

impl Sink<'_> {
    /// `records` are those of `chunk` that the results are for.
    #[inline]
    pub fn show(&mut self, chunk: &Chunk, records: &[Record], results: Results<'_>) -> Result<()> {
        let (program, buffer, shift) = (&*self.program, &chunk.buffer[..], chunk.shift);
        let ends_read = records.as_ptr_range().end == chunk.records().as_ptr_range().end;
        (self.on_batch)(&PacketBatch { program, buffer, records, shift, results, ends_read })
            .map_err(Error::io)
    }
}

/// Consecutive packets of a replay, after their run.
#[derive(Clone, Copy)]
pub struct PacketBatch<'a> {
    program: &'a Program,
    /// Where the records find their packets.
    buffer: &'a [u8],
    records: &'a [Record],
    shift: PassOffset,
    results: Results<'a>,
    ends_read: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Results<'a> {
    /// One worker has just run them.
    Worker(BatchResults<'a>),
    /// Each worker's job, and for each record its worker and its index in that job.
    Jobs(&'a [Job], &'a [(u32, u32)]),
}

impl<'a> PacketBatch<'a> {
    /// In the order of the input.
    #[inline(always)]
    pub fn packets(&self) -> impl Iterator<Item = Packet<'a>> + use<'a> {
        let Self { program, buffer, records, shift, results, .. } = *self;
        records.iter().enumerate().filter_map(
            #[inline(always)]
            move |(index, record)| {
                let ran = match &results {
                    Results::Worker(batch) => batch.get(index),
                    Results::Jobs(jobs, routes) => {
                        let (worker, index) = routes[index];
                        jobs[worker as usize].result(index as usize)?
                    }
                };
                Some(Packet { program, buffer, record, shift, ran })
            },
        )
    }

    /// Whether they are the last that one read of the input has brought. The next may have to wait.
    pub fn ends_read(&self) -> bool {
        self.ends_read
    }

    /// Whether a tc program has sent a copy of any of them.
    pub(in crate::replay) fn has_clones(&self) -> bool {
        match self.results {
            Results::Worker(batch) => batch.logs.tc.is_some_and(|log| !log.clones.is_empty()),
            Results::Jobs(jobs, _) => jobs.iter().any(Job::has_clones),
        }
    }

    /// Gives `save` the timestamp, the bytes and the whole length of each packet with these verdicts.
    #[inline(always)]
    pub(in crate::replay) fn save_each(
        &self,
        wanted: Verdicts,
        mut save: impl FnMut(u64, &[u8], u32) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { records, shift, .. } = *self;
        if let Results::Worker(BatchResults { frames, staging: Some(staging), .. }) = self.results
            && staging.truncated.is_empty()
        {
            for (record, frame) in records.iter().zip(frames) {
                if wanted.has(frame.verdict) {
                    save(shift.saved_timestamp(record), staging.bytes(frame), frame.size())?;
                }
            }
            return Ok(());
        }
        for packet in self.packets().filter(|it| it.skipped().is_none() && wanted.has(it.ran.code))
        {
            save(shift.saved_timestamp(packet.record), packet.data(), packet.original_len())?;
        }
        Ok(())
    }

    /// The packets with these verdicts as they are to be saved, and the bytes in which they lie.
    /// `None` if any has run on a copy.
    pub(in crate::replay) fn select<'r>(
        &self,
        wanted: Verdicts,
        room: &'r mut Vec<Record>,
    ) -> Option<(&'a [u8], &'r [Record])>
    where
        'a: 'r,
    {
        let Self { buffer, records, shift, .. } = *self;
        Some(match self.results {
            Results::Worker(BatchResults { staging: Some(_), .. }) => return None,
            Results::Worker(BatchResults { frames, .. }) => {
                if shift.nanos == shift.lead && frames.iter().all(|it| wanted.has(it.verdict)) {
                    return Some((buffer, &records[..frames.len()]));
                }
                let ran =
                    records.iter().zip(frames).map(|(it, frame)| (*it, wanted.has(frame.verdict)));
                (buffer, compact(ran, shift, room))
            }
            Results::Jobs(jobs, _) if jobs.iter().any(Job::has_copies) => return None,
            Results::Jobs(jobs, routes) => {
                let ran = records.iter().zip(routes).map(|(record, &(worker, index))| {
                    let code = jobs[worker as usize].code(index as usize);
                    (*record, code.is_some_and(|code| wanted.has(code)))
                });
                (buffer, compact(ran, shift, room))
            }
        })
    }
}

/// Keeps the records that are wanted. It has no branch for that, since verdicts are hard to predict.
#[inline(never)]
fn compact(
    all: impl ExactSizeIterator<Item = (Record, bool)>,
    shift: PassOffset,
    room: &mut Vec<Record>,
) -> &[Record] {
    let status = Status::Unmarked;
    let blank = Record { number: 0, timestamp: 0, offset: 0, len: 0, original_len: 0, status };
    room.resize(room.len().max(all.len()), blank);
    let (room, mut len) = (&mut room[..], 0);
    for (record, is_wanted) in all {
        room[len] = Record { timestamp: shift.saved_timestamp(&record), ..record };
        len += usize::from(is_wanted);
    }
    &room[..len]
}

/// A set of return codes. Any that Linux does not know counts as ABORTED.
#[derive(Clone, Copy)]
pub(in crate::replay) struct Verdicts(u32);

impl Verdicts {
    pub fn new(wanted: [bool; VERDICTS]) -> Self {
        let each = wanted.into_iter().chain([wanted[0]]);
        Self(each.rfold(0, |bits, is_wanted| bits << 1 | u32::from(is_wanted)))
    }

    #[inline]
    pub fn has(self, code: u32) -> bool {
        self.0 >> code.min(VERDICTS as u32) & 1 != 0
    }
}
