//! What each further program adds to a chain.

use anyhow::{Result, ensure};

use crate::engine::Staging;
use crate::tools::bench::{Report, Section, Target, fixtures};
use crate::{Engine, Verdict};

const LENGTHS: [u32; 6] = [1, 2, 4, 5, 16, 32];

/// `indirect_call` is the ns that a packet takes with one indirect call.
pub fn measure(report: &mut Report, indirect_call: f64) -> Result<()> {
    let (link, packet) = (Engine::builder(&fixtures::chain_link()?), fixtures::packet([2; 6]));
    let mut chains = Vec::new();
    for length in LENGTHS {
        let engine = (1..length).fold(link.clone(), |chain, _| chain.then(link.clone())).build()?;
        // One batch, which stays in the cache.
        let mut staging = Staging::new(&engine.environment)?;
        let frames: Vec<_> = (0..64).map_while(|_| staging.push(&packet, 0)).collect();
        chains.push((engine, frames, staging));
    }
    let times = report.sampling.interleave(&mut chains, |(engine, frames, _)| {
        report.sampling.time(|| Ok((0..256).map(|_| engine.workers[0].run_frames(frames)).sum()))
    })?;
    for (engine, ..) in &chains[1..] {
        let passed = engine.stages()?.last().map(|last| last.verdict(Verdict::Pass));
        ensure!(passed > Some(0), "no packet reached the end of a chain");
    }

    let columns = ["Programs", "whole chain", "each further one"];
    let mut section = Section::new("Chain of trivial programs", "ns a packet", &columns);
    section.row(LENGTHS[0], &times[..1]);
    let mut worst = 0.0_f64;
    for (length, time) in LENGTHS.into_iter().zip(&times).skip(1) {
        let each = time.with(&times[0], |all, one| (all - one) / f64::from(length - 1));
        worst = worst.max(each.median());
        section.row(length, [time, &each]);
    }
    let bound = f64::max(1.5, indirect_call / 2.0);
    section.check("Each further program, at worst", worst, Target::AtMost(bound));
    section.note("Each tests the packet's length and type, and in a chain its verdict is counted.");
    report.add(&section)
}
