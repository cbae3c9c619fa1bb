//! One workload's figures, as text and as JSON.

use std::fmt;

use serde_json::{Map, Value, json};
use xdplane::unstable::bench::Samples;

pub struct Row {
    pub workload: &'static str,
    /// Nanoseconds a packet, xdplane's first.
    times: Vec<(String, Samples)>,
    /// The peers that did not run, each with the reason.
    absent: Vec<(String, String)>,
}

impl Row {
    pub fn new(workload: &'static str) -> Self {
        Self { workload, times: Vec::new(), absent: Vec::new() }
    }

    pub fn with(self, names: impl IntoIterator<Item: ToString>, times: Vec<Samples>) -> Self {
        Self { times: names.into_iter().map(|name| name.to_string()).zip(times).collect(), ..self }
    }

    pub fn without(mut self, name: impl ToString, why: &anyhow::Error) -> Self {
        self.absent.push((name.to_string(), format!("{why:#}")));
        self
    }

    pub fn median(&self, name: &str) -> Option<f64> {
        self.times.iter().find(|(peer, _)| peer == name).map(|(_, time)| time.median())
    }

    /// A peer's time divided by xdplane's.
    pub fn speedup_over(&self, name: &str) -> Option<f64> {
        Some(self.median(name)? / self.times[0].1.median())
    }

    pub fn json(&self) -> Value {
        let each = |figure: fn(&Samples) -> Value| -> Map<_, _> {
            self.times.iter().map(|(name, time)| (name.clone(), figure(time))).collect()
        };
        let absent = self.absent.iter().map(|(name, why)| (name.clone(), json!(why)));
        json!({
            "workload": self.workload,
            "ns": each(|time| json!(rounded(time.median()))),
            "middle_half": each(|time| json!([0, 2].map(|at| rounded(time.quartiles()[at])))),
            "not_run": absent.collect::<Map<_, _>>(),
        })
    }
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:15}{:34}times xdplane's", self.workload, "ns a packet")?;
        for (name, time) in &self.times {
            let [low, median, high] = time.quartiles();
            let time = format!("{median:8.2}  ({low:.2} to {high:.2})");
            write!(f, "\n  {name:13}{time:34}{:6.2}", median / self.times[0].1.median())?;
        }
        self.absent.iter().try_for_each(|(name, why)| write!(f, "\n  {name:13}not run: {why}"))
    }
}
