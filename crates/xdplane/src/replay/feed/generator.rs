//! Feeds generated traffic.
//!
//! The packets repeat after a period. A short period is generated once and then reused.

use std::ops::Range;

use xdplane_io::{Generator, Source, Traffic};

use super::recording::Recording;
use super::{Chunk, Feed};
use crate::Result;
use crate::packet::PassOffset;
use crate::replay::steering::Steering;

pub(in crate::replay) struct GeneratorFeed {
    traffic: Traffic,
    pass_len: u64,
    /// What is yet to be fed, counted over all passes.
    positions: Range<u64>,
    /// The period, or one worker's part of it.
    period: Option<Recording>,
    /// How far the program's clock is ahead of the timestamps.
    lead: u64,
}

impl GeneratorFeed {
    /// Feeds `total` packets, and starts from the first again after each `pass_len`. The program's
    /// clock starts no earlier than `start`.
    pub fn new(traffic: Traffic, pass_len: u64, total: u64, start: u64) -> Self {
        let lead = start.saturating_sub(traffic.timestamp(0));
        let is_small = traffic.period_bytes() <= Recording::MAX_BYTES as u64;
        let period = is_small.then(|| record(&traffic, traffic.period().min(total)));
        Self { traffic, pass_len, positions: 0..total, period, lead }
    }

    /// The share of one worker among several: whole flows, with their own numbers and times.
    pub fn share(&self, worker: usize, workers: usize) -> Self {
        let (mut traffic, mut positions) = (self.traffic.clone(), self.positions.clone());
        let steering = self.steering(workers);
        let is_own = |frame: &[u8]| steering.worker_for(frame) == worker;
        let period = self.period.as_ref().map(|period| period.filter(is_own));
        if period.is_none() {
            traffic = traffic.part(is_own);
        }
        if period.as_ref().map_or(traffic.samples().count(), Recording::buffer_len) == 0 {
            positions = 0..0;
        }
        Self { traffic, pass_len: self.pass_len, positions, period, lead: self.lead }
    }

    fn shift(&self, packets: u64) -> PassOffset {
        let nanos = self.traffic.timestamp(packets) - self.traffic.timestamp(0);
        PassOffset { number: packets, nanos: nanos.saturating_add(self.lead), lead: self.lead }
    }
}

impl Feed for GeneratorFeed {
    fn buffer_len(&self) -> usize {
        self.period.as_ref().map_or(Generator::CHUNK_LEN, Recording::buffer_len)
    }

    fn steering(&self, workers: usize) -> Steering {
        match &self.period {
            Some(period) => Steering::balanced(period.frames(), workers),
            None => Steering::balanced(self.traffic.samples(), workers),
        }
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.positions.is_empty() {
            return Ok(false);
        }
        let position = self.positions.start;
        let index = position % self.pass_len;
        let most = (self.pass_len - index).min(self.positions.end - position);
        if let Some(period) = &self.period {
            let covered = most.min(self.traffic.period());
            period.load(chunk);
            chunk.len = chunk.records.partition_point(|record| record.number <= covered);
            chunk.shift = self.shift(position);
            self.positions.start += covered;
        } else {
            let mut generator = self.traffic.packets(index..index + most);
            let made = generator.next_chunk(&mut chunk.buffer, &mut chunk.records);
            made.expect("the generator never fails");
            chunk.len = chunk.records.len();
            chunk.shift = self.shift(position - index);
            self.positions.start += generator.position() - index;
        }
        Ok(true)
    }
}

fn record(traffic: &Traffic, packets: u64) -> Recording {
    let (mut buffer, mut records) = (vec![0; Generator::CHUNK_LEN], Vec::new());
    let (mut generator, mut recording) = (traffic.packets(0..packets), Recording::default());
    while let Ok(true) = generator.next_chunk(&mut buffer, &mut records) {
        let fits = records.iter().all(|record| recording.push(&buffer, record));
        assert!(fits, "a recording packs frames as the generator does");
    }
    recording
}
