//! One workload's figures, as text and as JSON.

use std::fmt;

use serde_json::{Map, Value, json};
use xdplane::unstable::bench::Samples;

use super::group::Group;

/// What a row's figures are. Lower is always better.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    NsAPacket,
    NsAnEvent,
    Milliseconds,
    Instructions,
}

impl Unit {
    pub fn label(self) -> &'static str {
        match self {
            Self::NsAPacket => "ns a packet",
            Self::NsAnEvent => "ns an event",
            Self::Milliseconds => "ms",
            Self::Instructions => "instructions a packet",
        }
    }

    fn json_key(self) -> &'static str {
        match self {
            Self::NsAPacket | Self::NsAnEvent => "ns",
            Self::Milliseconds => "ms",
            Self::Instructions => "instructions",
        }
    }
}

type Figures = Vec<(String, Samples)>;

pub struct Row {
    pub workload: &'static str,
    pub group: Group,
    pub unit: Unit,
    /// The first is the one that the others are compared with.
    figures: Figures,
    /// Milliseconds from bytecode to machine code.
    compile_times: Figures,
    /// The peers that did not run, each with the reason.
    absent: Vec<(String, String)>,
}

impl Row {
    pub fn new(workload: &'static str, group: Group) -> Self {
        let (figures, compile_times, absent) = Default::default();
        Self { workload, group, unit: Unit::NsAPacket, figures, compile_times, absent }
    }

    pub fn in_unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    pub fn with(self, names: impl IntoIterator<Item: ToString>, figures: Vec<Samples>) -> Self {
        Self { figures: named(names, figures), ..self }
    }

    pub fn with_compile_times(
        self,
        names: impl IntoIterator<Item: ToString>,
        times: Vec<Samples>,
    ) -> Self {
        Self { compile_times: named(names, times), ..self }
    }

    pub fn without(mut self, name: impl ToString, why: &anyhow::Error) -> Self {
        self.absent.push((name.to_string(), format!("{why:#}")));
        self
    }

    pub fn medians(&self) -> impl Iterator<Item = (&str, f64)> {
        self.figures.iter().map(|(name, figure)| (name.as_str(), figure.median()))
    }

    pub fn median(&self, name: &str) -> Option<f64> {
        median(&self.figures, name)
    }

    /// A peer's figure divided by xdplane's.
    pub fn speedup_over(&self, name: &str) -> Option<f64> {
        Some(self.median(name)? / self.figures[0].1.median())
    }

    /// A peer's compile time divided by xdplane's.
    pub fn compile_speedup_over(&self, name: &str) -> Option<f64> {
        Some(median(&self.compile_times, name)? / self.compile_times[0].1.median())
    }

    pub fn json(&self) -> Value {
        let each = |figures: &Figures, show: fn(&Samples) -> Value| -> Map<_, _> {
            figures.iter().map(|(name, figure)| (name.clone(), show(figure))).collect()
        };
        let median = |figure: &Samples| json!(rounded(figure.median()));
        let middle_half =
            |figure: &Samples| json!([0, 2].map(|at| rounded(figure.quartiles()[at])));
        let absent = self.absent.iter().map(|(name, why)| (name.clone(), json!(why)));
        json!({
            "workload": self.workload,
            "group": self.group.name(),
            "unit": self.unit.label(),
            self.unit.json_key(): each(&self.figures, median),
            "middle_half": each(&self.figures, middle_half),
            "compile_ms": each(&self.compile_times, median),
            "not_run": absent.collect::<Map<_, _>>(),
        })
    }
}

fn named(names: impl IntoIterator<Item: ToString>, figures: Vec<Samples>) -> Figures {
    names.into_iter().map(|name| name.to_string()).zip(figures).collect()
}

fn median(figures: &Figures, name: &str) -> Option<f64> {
    figures.iter().find(|(peer, _)| peer == name).map(|(_, figure)| figure.median())
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:17}{:34}times the first", self.workload, self.unit.label())?;
        for (name, figure) in &self.figures {
            let [low, middle, high] = figure.quartiles();
            let spread =
                if low < high { format!("({low:.2} to {high:.2})") } else { String::new() };
            let ratio = middle / self.figures[0].1.median();
            write!(f, "\n  {name:15}{middle:8.2}  {spread:24}{ratio:6.2}")?;
            if let Some(time) = median(&self.compile_times, name) {
                write!(f, "   compiled in {time:.1} ms")?;
            }
        }
        self.absent.iter().try_for_each(|(name, why)| write!(f, "\n  {name:15}not run: {why}"))
    }
}
