//! Each program's counts in the live engine, across replacements.
//!
//! A chain counts for its programs, and hands those counters on to the next chain. A lone program
//! has none: it has had all of the plane's packets since it came.

use anyhow::Result;
use xdplane::live::Report;
use xdplane::{Engine, Stage, Verdict};

use crate::report::summary::VERDICTS;
use crate::report::summary::stages::StageRow;

#[derive(Default)]
pub struct Stages {
    /// The plane's totals when the present programs came, and when they were detached.
    start: Report,
    pub end: Option<Report>,
    /// What the programs had counted before their present counters began.
    earlier: Vec<StageRow>,
}

impl Stages {
    pub fn rows(&self, engine: &Engine, now: &Report) -> Result<Vec<StageRow>> {
        let (lone, now) = (engine.lone_stage(), self.end.as_ref().unwrap_or(now));
        let row = |stage: &Stage| {
            let earlier = self.earlier.iter().find(|row| row.name == stage.name());
            let count = |verdict: Verdict| {
                let lately = match lone {
                    Some(_) => now.verdict(verdict).saturating_sub(self.start.verdict(verdict)),
                    None => stage.verdict(verdict),
                };
                lately + earlier.map_or(0, |row| row.verdicts.get(verdict.name()))
            };
            let verdicts = VERDICTS.into_iter().map(|verdict| (verdict, count(verdict))).collect();
            StageRow { packets: VERDICTS.map(count).iter().sum(), verdicts, ..StageRow::new(stage) }
        };
        Ok(engine.stages()?.iter().chain(&lone).map(row).collect())
    }

    /// Programs that stay keep their counts.
    pub fn switch(&mut self, old: Option<&Engine>, new: &Engine, now: Report) {
        let is_lone = |engine: &Engine| engine.lone_stage().is_some();
        if let Some(old) = old.filter(|old| is_lone(old) || is_lone(new)) {
            self.earlier = self.rows(old, &now).unwrap_or_default();
        }
        let present = self.rows(new, &now).unwrap_or_default();
        self.earlier.retain(|old| present.iter().any(|row| row.name == old.name));
        (self.start, self.end) = (now, None);
    }
}
