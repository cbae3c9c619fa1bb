//! The printed report.

use std::fs;

use crate::Effort;
use crate::measure::Summary;

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    Under(f64),
}

pub fn machine(effort: Effort) {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("unknown model", |(_, name)| name);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or("unknown".into());
    println!("CPU:    {model}, {}, {cores} cores", std::env::consts::ARCH);
    println!("Kernel: {} {}", std::env::consts::OS, kernel.trim());
    println!("Each figure is the median of {} rounds (least to greatest).", effort.rounds);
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
    let (met, relation, bound) = match target {
        Target::AtLeast(bound) => (figure >= bound, "at least", bound),
        Target::Under(bound) => (figure < bound, "under", bound),
    };
    let verdict = if met { "met" } else { "MISSED" };
    println!("  {what:<34}{figure:8.2}  target {relation} {bound}: {verdict}");
}
