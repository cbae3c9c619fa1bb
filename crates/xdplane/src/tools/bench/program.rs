//! Times a user's program on packets in memory, in one or more backends.

use std::time::Duration;

use anyhow::{Context, Result};

use super::packet_loop::{EngineLoop, PacketCursor, PacketLoop};
use super::sampling::{Samples, Sampling, timed};
use crate::{Backend, Direction, Engine};

/// A slow program gets fewer rounds, so that the whole comparison takes about this long.
const TIME_BUDGET: Duration = Duration::from_secs(10);

/// A program in one backend, with its packets.
#[derive(Debug)]
pub struct TimedProgram {
    /// What runs it.
    pub backend: Backend,
    /// Each packet's return code on the first pass.
    pub codes: Vec<u32>,
    one_pass: Duration,
    packet_loop: EngineLoop,
    cursor: PacketCursor,
}

impl TimedProgram {
    /// Makes a first pass for the results, and a second to estimate the time.
    pub fn new(
        engine: Engine,
        packets: &[Vec<u8>],
        directions: &[Option<Direction>],
    ) -> Result<Self> {
        let (backend, cursor) = (engine.backend(), PacketCursor::whole(packets.len()));
        let mut packet_loop = EngineLoop::directed(engine, packets, directions)?;
        let results = packet_loop.results(0..packets.len()).context("the first pass")?;
        let codes = results.into_iter().map(|(code, _)| code).collect();
        let (done, one_pass) = timed(|| packet_loop.run(0..packets.len()));
        Ok(done.map(|_| Self { backend, codes, one_pass, packet_loop, cursor })?)
    }

    /// Returns each contender's ns a packet.
    pub fn compare(contenders: &mut [Self], sampling: Sampling) -> Result<Vec<Samples>> {
        let round: Duration = contenders.iter().map(|contender| 3 * contender.one_pass).sum();
        let rounds = sampling.rounds.min((TIME_BUDGET.div_duration_f64(round) as usize).max(3));
        Sampling { rounds, ..sampling }.interleave(contenders, |contender| {
            Ok(contender.cursor.sample(&mut contender.packet_loop, 3 * sampling.duration)?)
        })
    }
}
