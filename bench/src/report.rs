//! The printed report.

use xdplane::bench::Machine;

use crate::Effort;
use crate::measure::Summary;

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Target {
    /// The relation and its bound, and whether the figure meets them.
    pub fn judge(self, figure: f64) -> (&'static str, f64, bool) {
        match self {
            Self::AtLeast(bound) => ("at least", bound, figure >= bound),
            Self::AtMost(bound) => ("at most", bound, figure <= bound),
            Self::Under(bound) => ("under", bound, figure < bound),
        }
    }

    pub fn describe(self, figure: f64) -> String {
        let (relation, bound, met) = self.judge(figure);
        format!("{figure:8.2}  target {relation} {bound}: {}", if met { "met" } else { "MISSED" })
    }
}

pub fn machine(effort: Effort) {
    let machine = Machine::this();
    machine.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    println!("{machine}Medians of {} rounds, with the middle half.", effort.rounds);
}

pub fn heading(text: &str) {
    println!("\n{text}");
}

pub fn note(text: &str) {
    println!("  {text}");
}

pub fn row(name: &str, summary: Summary) {
    println!("  {name:<34}{summary}");
}

pub fn judge(what: &str, figure: f64, target: Target) {
    println!("  {what:<34}{}", target.describe(figure));
}
