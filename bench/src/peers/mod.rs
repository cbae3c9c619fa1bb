//! The same bytecode, packets and map contents on xdplane and on its peers.
//!
//! A new workload goes in `workloads/` or `end_to_end/`, and a new peer in `peer.rs`.

mod chart;
mod clang;
mod compare;
mod end_to_end;
mod group;
mod instructions;
mod library;
mod native;
mod peer;
mod row;
mod targets;
mod unchecked;
mod workloads;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use xdplane::unstable::bench::{Check, Machine, Sampling};

use self::end_to_end::{RUNS, Setting};
use self::group::{Group, selectors};
use self::peer::Peer;
use self::row::Row;
use self::workloads::WORKLOADS;

/// Runs the same bytecode, packets and map contents on xdplane and on its peers.
#[derive(Args)]
pub struct Arguments {
    /// The workloads or groups to measure [default: everything]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(names()))]
    workloads: Vec<String>,
    /// The peers to measure beside xdplane [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Take fewer and shorter samples, and compare the results of fewer packets
    #[arg(long)]
    quick: bool,
    /// Print one JSON object instead of the tables
    #[arg(long)]
    json: bool,
    /// Also draw the figures, in a new SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Count instructions under callgrind instead of timing [default peer: native]
    #[arg(long)]
    instructions: bool,
    /// Only run N packets of one workload through xdplane or one peer, for a profiler
    #[arg(long = "loop", value_name = "N")]
    #[arg(conflicts_with_all = ["quick", "json", "chart", "instructions"])]
    only_loop: Option<usize>,
    /// After the loop, run its harness alone, so that its instructions can be subtracted
    #[arg(long, hide = true, requires = "only_loop")]
    then_harness: bool,
    /// The `xdplane` command to time [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    xdplane: Option<PathBuf>,
}

/// The groups, then the workloads.
fn names() -> Vec<&'static str> {
    let workloads = WORKLOADS.iter().map(|spec| (spec.name, spec.group));
    let all = workloads.chain(RUNS.iter().map(|spec| (spec.name, spec.group)));
    let mut names = Vec::from(Group::ALL.map(Group::name));
    for name in all.flat_map(|(name, group)| selectors(name, group)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some(packets) = arguments.only_loop {
        return only_loop(arguments, packets);
    }
    let machine = Machine::this();
    machine.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    if let Some(path) = arguments.chart.as_ref().filter(|path| path.exists()) {
        bail!("{} exists; remove it, or name another file", path.display());
    }
    arguments.say(&format!("{machine}Medians, with the middle half of the rounds."));
    let rows = measure(arguments)?;
    let targets = if arguments.instructions { Vec::new() } else { targets::check(&rows) };
    if !targets.is_empty() {
        let lines = targets.iter().map(|target| format!("\n  {target}"));
        arguments.say(&format!("\nTargets{}", lines.collect::<String>()));
    }
    if arguments.json {
        let all = json!({
            "rows": rows.iter().map(Row::json).collect::<Value>(),
            "targets": targets.iter().map(Check::json).collect::<Value>(),
            "machine": machine.json(),
            "warnings": machine.warnings(),
        });
        println!("{all}");
    }
    if let Some(path) = &arguments.chart {
        File::create_new(path)
            .and_then(|mut file| file.write_all(chart::draw(&rows).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Prints each row as soon as it has been measured.
fn measure(arguments: &Arguments) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut add = |name: &str, row: Result<Row>| {
        let row = row.with_context(|| format!("workload `{name}`"))?;
        arguments.say(&format!("\n{row}"));
        rows.push(row);
        anyhow::Ok(())
    };
    for spec in WORKLOADS.iter().filter(|spec| arguments.selects(spec.name, spec.group)) {
        let row = match arguments.instructions {
            true => Ok(instructions::count(
                spec,
                std::iter::once(Peer::Xdplane).chain(arguments.others()),
            )),
            false => compare::measure(spec, arguments),
        };
        add(spec.name, row)?;
    }
    let setting = Setting::new(arguments);
    let runs = RUNS.iter().filter(|spec| arguments.selects(spec.name, spec.group));
    for spec in runs.filter(|_| !arguments.instructions) {
        add(spec.name, spec.measure(&setting))?;
    }
    ensure!(!rows.is_empty(), "--instructions does not apply to `scaling` and `commands`");
    Ok(rows)
}

fn only_loop(arguments: &Arguments, packets: usize) -> Result<()> {
    let Some(spec) = WORKLOADS.iter().find(|spec| arguments.workloads == [spec.name]) else {
        bail!("--loop takes exactly one workload, and none of `scaling` or `commands`");
    };
    ensure!(arguments.peers.len() <= 1, "--loop takes at most one peer");
    let peer = arguments.peers.first().copied().unwrap_or(Peer::Xdplane);
    instructions::run_alone(spec, peer, packets, arguments.then_harness)
}

impl Arguments {
    fn sampling(&self) -> Sampling {
        let (rounds, millis) = if self.quick { (7, 5) } else { (21, 15) };
        Sampling { rounds, duration: Duration::from_millis(millis) }
    }

    /// For what takes a whole run or a compilation for each sample.
    fn slow_sampling(&self) -> Sampling {
        Sampling { rounds: if self.quick { 3 } else { 7 }, ..self.sampling() }
    }

    fn selects(&self, name: &'static str, group: Group) -> bool {
        let is_named = |word: &String| selectors(name, group).contains(&word.as_str());
        self.workloads.is_empty() || self.workloads.iter().any(is_named)
    }

    fn others(&self) -> impl Iterator<Item = Peer> {
        let is_wanted = |peer: &Peer| match self.peers[..] {
            [] => !self.instructions || *peer == Peer::Native,
            _ => self.peers.contains(peer),
        };
        Peer::value_variants()[1..].iter().copied().filter(is_wanted)
    }

    fn say(&self, text: &str) {
        if !self.json {
            println!("{text}");
        }
    }
}
