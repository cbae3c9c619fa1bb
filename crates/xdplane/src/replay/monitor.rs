//! Adds the workers' counters to the report, and decides when to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::OnProgress;
use super::stats::WorkerStats;
use crate::Engine;
use crate::engine::Program;
use crate::types::{Report, UnknownCause};

pub(super) struct Monitor<'a> {
    program: Arc<Program>,
    report: Report,
    start: Instant,
    expected_packets: Option<u64>,
    duration: Option<Duration>,
    on_progress: Option<OnProgress<'a>>,
    stopping: bool,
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
            start: Instant::now(),
            expected_packets,
            duration,
            on_progress,
            stopping: false,
        }
    }

    pub fn add(&mut self, stats: WorkerStats) {
        self.report.counts.add(&stats.counts);
        for met in stats.unknowns.into_values() {
            let unknown = self.program.unknown(&met.first);
            let (packet, count) = (met.first_packet, met.count);
            self.report.add_unknowns(unknown.map(|unknown| UnknownCause {
                unknown,
                packet,
                count,
            }));
        }
        let mut faults: Vec<_> = stats.faults.into_values().collect();
        faults.sort_unstable_by_key(|faults| faults.first_packet);
        for faults in faults {
            self.program.report_faults(
                &mut self.report,
                &faults.first,
                faults.first_packet,
                faults.count,
            );
        }
    }

    /// Reports progress, and returns whether to stop. Once true, it stays true.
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
