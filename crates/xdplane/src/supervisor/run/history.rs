//! Keeps each program's counters across replacements in the live engine.
//!
//! A chain counts for its programs, and the next chain inherits those counters. A single program
//! has none: its counts are the plane's totals since it was attached.

use super::programs_of;
use crate::live::Report;
use crate::supervisor::counters::{Counts, ProgramCounters};
use crate::{Engine, Result};

#[derive(Default)]
pub struct History {
    /// The plane's totals when the present programs were attached, and when they were detached.
    start: Report,
    pub end: Option<Report>,
    /// What the programs had counted before their present counters began.
    earlier: Vec<ProgramCounters>,
}

impl History {
    pub fn counters(&self, engine: &Engine, now: &Report) -> Result<Vec<ProgramCounters>> {
        let (is_single, now) = (engine.lone_stage().is_some(), self.end.as_ref().unwrap_or(now));
        let mut programs = ProgramCounters::all(&programs_of(engine)?);
        for program in &mut programs {
            let earlier = self.earlier.iter().find(|old| old.name == program.name);
            program.verdicts = Counts::by_verdict(|verdict| {
                let recent = match is_single {
                    true => now.verdict(verdict).saturating_sub(self.start.verdict(verdict)),
                    false => program.verdicts.get(verdict.name()),
                };
                recent + earlier.map_or(0, |old| old.verdicts.get(verdict.name()))
            });
            program.packets = program.verdicts.iter().map(|(_, packets)| packets).sum();
        }
        Ok(programs)
    }

    /// Programs that stay keep their counts.
    pub fn replace(&mut self, old: Option<&Engine>, new: &Engine, now: Report) {
        if let Some(old) = old.filter(|old| old.lone_stage().or(new.lone_stage()).is_some()) {
            self.earlier = self.counters(old, &now).unwrap_or_default();
        }
        let present = programs_of(new).unwrap_or_default();
        self.earlier.retain(|old| present.iter().any(|program| program.name() == old.name));
        (self.start, self.end) = (now, None);
    }
}
