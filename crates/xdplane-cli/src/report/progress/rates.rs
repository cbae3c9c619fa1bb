//! The packet rates of each second.

use std::collections::HashMap;
use std::time::Duration;

use xdplane::Map;
use xdplane::replay::Report;
use xdplane::unstable::supervisor::counters::VERDICTS;

use crate::format::numbers::rate;
use crate::report::builtins;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rates {
    always_shows_verdicts: bool,
    /// When the rates were last shown, and the totals then.
    shown_at: Duration,
    totals: HashMap<String, u64>,
}

impl Rates {
    pub fn with_verdicts() -> Self {
        Self { always_shows_verdicts: true, ..Self::default() }
    }

    /// Once a second, a line for each counter that has moved.
    pub fn due(&mut self, report: &Report, protocols: impl FnOnce() -> Option<Map>) -> Vec<String> {
        let interval = report.elapsed() - self.shown_at;
        if interval < INTERVAL {
            return Vec::new();
        }
        self.shown_at = report.elapsed();
        let lines = self.counters(report, protocols()).into_iter().filter_map(|(label, total)| {
            // A replacement may start a counter afresh.
            let packets =
                total.saturating_sub(self.totals.insert(label.clone(), total).unwrap_or(0));
            (packets > 0).then(|| format!("{label}: {}", rate(packets, interval)))
        });
        lines.collect()
    }

    fn counters(&self, report: &Report, protocols: Option<Map>) -> Vec<(String, u64)> {
        let protocols = protocols.as_ref().map(builtins::protocols).unwrap_or_default();
        let mut counters = Vec::new();
        // Traffic that is not IP moves no protocol's counter, but should still show.
        if protocols.is_empty() || self.always_shows_verdicts {
            counters.extend(VERDICTS.map(|verdict| (verdict.to_string(), report.verdict(verdict))));
        }
        counters
            .extend(protocols.iter().map(|(number, total)| (format!("proto {number}"), *total)));
        counters.push(("skipped".into(), report.skipped()));
        counters.extend(report.losses().map(|(cause, total)| (format!("lost, {cause}"), total)));
        counters
    }
}
