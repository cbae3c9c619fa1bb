//! The packet rates of each second.

use std::collections::HashMap;
use std::time::Duration;

use xdplane::replay::Report;

use crate::builtins::Insight;
use crate::numbers::rate;
use crate::summary::VERDICTS;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Rates<'a> {
    insight: &'a Insight,
    /// When the rates were last shown, and the totals then.
    shown_at: Duration,
    totals: HashMap<String, u64>,
}

impl<'a> Rates<'a> {
    pub fn new(insight: &'a Insight) -> Self {
        Self { insight, shown_at: Duration::ZERO, totals: HashMap::new() }
    }

    /// Once a second, a line for each counter that has moved.
    pub fn due(&mut self, report: &Report) -> Vec<String> {
        let interval = report.elapsed() - self.shown_at;
        if interval < INTERVAL {
            return Vec::new();
        }
        self.shown_at = report.elapsed();
        let lines = self.counters(report).into_iter().filter_map(|(label, total)| {
            let packets = total - self.totals.insert(label.clone(), total).unwrap_or(0);
            (packets > 0).then(|| format!("{label}: {}", rate(packets, interval)))
        });
        lines.collect()
    }

    fn counters(&self, report: &Report) -> Vec<(String, u64)> {
        let mut counters = match self.insight.protocols() {
            // Traffic that is not IP moves no protocol's counter, but should still show.
            Some(protocols) if !protocols.is_empty() => protocols
                .iter()
                .map(|(number, total)| (format!("proto {number}"), *total))
                .collect(),
            _ => Vec::from(VERDICTS.map(|verdict| (verdict.to_string(), report.verdict(verdict)))),
        };
        counters.push(("skipped".into(), report.skipped()));
        counters
    }
}
