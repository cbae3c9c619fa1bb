//! Gathers the workers' tallies into the report, and decides when to stop.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::tally::{Faults, Tally};
use super::{FaultSite, OnProgress, Report};
use crate::program::Program;
use crate::{Engine, Fault};

pub(super) struct Monitor<'a> {
    program: Arc<Program>,
    report: Report,
    /// Indices into the report's fault sites.
    sites: HashMap<Place, usize>,
    start: Instant,
    expected_packets: Option<u64>,
    duration: Option<Duration>,
    on_progress: Option<OnProgress<'a>>,
    stopping: bool,
}

/// Unrolling and inlining make many instructions of one line, but its author made one mistake.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Line(Arc<str>, u32),
    Instruction { program: u32, pc: usize },
}

impl<'a> Monitor<'a> {
    pub fn new(
        engine: &Engine,
        expected_packets: Option<u64>,
        duration: Option<Duration>,
        on_progress: Option<OnProgress<'a>>,
    ) -> Self {
        Self {
            program: Arc::clone(&engine.workers[0].program),
            report: Report::default(),
            sites: HashMap::new(),
            start: Instant::now(),
            expected_packets,
            duration,
            on_progress,
            stopping: false,
        }
    }

    pub fn add(&mut self, tally: Tally) {
        self.report.counts.add(tally.counts);
        let mut faults: Vec<_> = tally.faults.into_values().collect();
        faults.sort_unstable_by_key(|faults| faults.first_packet);
        faults.iter().for_each(|faults| self.add_faults(faults));
    }

    fn add_faults(&mut self, faults: &Faults) {
        let place = match self.program.line(&faults.first) {
            Some(line) => Place::Line(Arc::clone(&line.file), line.line),
            None => Place::Instruction { program: faults.first.program, pc: faults.first.pc },
        };
        let first = |count| {
            let fault = Fault::new(&self.program, &faults.first);
            FaultSite { fault, packet: faults.first_packet, count }
        };
        let sites = &mut self.report.fault_sites;
        let index = *self.sites.entry(place).or_insert_with(|| {
            sites.push(first(0));
            sites.len() - 1
        });
        let site = &mut sites[index];
        site.count += faults.count;
        // A slower worker may bring an earlier packet.
        if faults.first_packet < site.packet {
            *site = first(site.count);
        }
    }

    /// Shows the progress, and says whether to stop. Once it has said so it always does.
    pub fn tick(&mut self, fraction_read: Option<f64>) -> bool {
        let report = &mut self.report;
        report.elapsed = self.start.elapsed();
        let of_packets = self.expected_packets.map(|all| report.packets() as f64 / all as f64);
        let of_time = self.duration.map(|all| report.elapsed.div_duration_f64(all));
        let fractions = [fraction_read, of_packets, of_time].into_iter().flatten();
        report.fraction_done = fractions.reduce(f64::max).map(|fraction| fraction.min(1.0));

        self.stopping |= self.duration.is_some_and(|duration| report.elapsed >= duration);
        self.stopping |= self.on_progress.as_mut().is_some_and(|show| show(report).is_break());
        self.stopping
    }

    pub fn finish(self) -> Report {
        Report { elapsed: self.start.elapsed(), fraction_done: Some(1.0), ..self.report }
    }
}
