//! What each further program adds to a chain.

use anyhow::{Result, ensure};
use xdplane::bench::{self, WarmBatch};
use xdplane::{Engine, Verdict};

use crate::commands::bench::{Effort, Report, Section, Target};

const LENGTHS: [u32; 6] = [1, 2, 4, 5, 16, 32];

/// `indirect_call` is in ns.
pub fn measure(report: &mut Report, effort: Effort, indirect_call: f64) -> Result<()> {
    let link = Engine::builder(&bench::link()?);
    let chain = |length| (1..length).fold(link.clone(), |chain, _| chain.then(link.clone()));
    let batches = LENGTHS.map(|length| WarmBatch::new(chain(length).build()?));
    let mut batches = batches.into_iter().collect::<Result<Vec<_>, _>>()?;
    let times = effort.in_turns(&mut batches, |batch| effort.time(|| Ok(batch.run(256))))?;
    for batch in &batches[1..] {
        let passed = batch.engine.stages()?.last().map(|last| last.verdict(Verdict::Pass));
        ensure!(passed > Some(0), "no packet reached the end of a chain");
    }

    let columns = ["Programs", "whole chain", "each further one"];
    let mut section = Section::new("Chain of trivial programs", "ns a packet", &columns);
    section.row(LENGTHS[0], &times[..1]);
    let mut worst = 0.0_f64;
    for (length, time) in LENGTHS.into_iter().zip(&times).skip(1) {
        let each = time.with(&times[0], |all, one| (all - one) / f64::from(length - 1));
        worst = worst.max(each.median());
        section.row(length, &[time.clone(), each]);
    }
    let bound = f64::max(1.5, indirect_call / 2.0);
    section.check("Each further program, at worst", worst, Target::AtMost(bound));
    section.note("Each tests the packet's length and type, and in a chain its verdict is counted.");
    report.add(&section)
}
