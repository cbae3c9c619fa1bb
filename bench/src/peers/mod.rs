//! The same bytecode, packets and map contents on xdplane and on its peers.
//!
//! A new workload goes in `workloads/`, and a new peer in `side.rs`.

mod chart;
mod library;
mod native;
mod row;
mod side;
mod targets;
mod unchecked;
mod whole;
mod workloads;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use xdplane::Backend;
use xdplane::bench::{Laps, Looping, Machine};

use self::row::Row;
use self::side::{Expected, Peer, Side};
use self::workloads::{RECIPES, Recipe};
use crate::measure::{in_turns, timed};

/// Runs the same bytecode, packets and map contents on xdplane and on its peers.
#[derive(Args)]
pub struct Arguments {
    /// What to measure [default: everything]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(names()))]
    workloads: Vec<String>,
    /// Whom to measure beside xdplane [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Take fewer and shorter samples, and compare the results of fewer packets
    #[arg(long)]
    quick: bool,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
    /// Also draw the figures, in a new SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Only run N packets of one workload through xdplane, in `packet_loop`, for a profiler
    #[arg(long = "loop", value_name = "N", conflicts_with_all = ["peers", "quick", "json", "chart"])]
    only_loop: Option<usize>,
    /// The `xdplane` command for `replay` [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    xdplane: Option<PathBuf>,
}

fn names() -> impl Iterator<Item = &'static str> {
    RECIPES.iter().map(|recipe| recipe.name).chain(whole::NAMES)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let machine = Machine::this();
    machine.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    if let Some(packets) = arguments.only_loop {
        return only_loop(&arguments.workloads, packets);
    }
    if let Some(path) = arguments.chart.as_ref().filter(|path| path.exists()) {
        bail!("{} exists; remove it, or name another file", path.display());
    }
    let say = |text: String| (!arguments.json).then(|| println!("{text}"));
    say(format!("{machine}Medians of {} rounds, with the middle half.", arguments.rounds()));
    let is_wanted = |name: &&str| {
        arguments.workloads.is_empty() || arguments.workloads.iter().any(|it| it == name)
    };
    let mut rows = Vec::new();
    for name in names().filter(is_wanted) {
        let row = match RECIPES.iter().find(|recipe| recipe.name == name) {
            Some(recipe) => compare(recipe, arguments),
            None => whole::measure(name, arguments),
        };
        let row = row.with_context(|| format!("workload `{name}`"))?;
        say(format!("\n{row}"));
        rows.push(row);
    }
    let targets = targets::judge(&rows);
    if !targets.is_empty() {
        say(targets.iter().fold("\nTargets".into(), |text, target| format!("{text}\n  {target}")));
    }
    if arguments.json {
        let all = json!({
            "rows": rows.iter().map(Row::json).collect::<Value>(),
            "targets": targets.iter().map(targets::Judged::json).collect::<Value>(),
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

impl Arguments {
    fn rounds(&self) -> usize {
        if self.quick { 7 } else { 21 }
    }

    /// A large workload takes longer to win back the caches.
    fn turn(&self, packets: usize) -> Duration {
        let millis = if self.quick { 5 } else { 15 };
        Duration::from_millis(if packets > 100_000 { 6 * millis } else { millis })
    }

    fn others(&self) -> impl Iterator<Item = Peer> {
        let is_wanted = |peer: &Peer| self.peers.is_empty() || self.peers.contains(peer);
        Peer::value_variants()[1..].iter().copied().filter(is_wanted)
    }
}

fn compare(recipe: &Recipe, arguments: &Arguments) -> Result<Row> {
    let mut row = Row::new(recipe.name);
    let workload = match recipe.make() {
        Ok(workload) => workload,
        Err(why) => return Ok(row.without(Peer::Xdplane, &why)),
    };
    let packets = workload.packets.len();
    let mut ours = side::engine_loop(&workload, Backend::Jit)?;
    let expected =
        Expected::of(&mut ours, &workload, if arguments.quick { 1 << 14 } else { packets })?;
    let mut sides: Vec<(Peer, Box<dyn Side>, Laps)> =
        vec![(Peer::Xdplane, Box::new(ours), Laps::new(packets))];
    for peer in arguments.others() {
        match peer.load(&workload) {
            Ok(mut side) => {
                expected
                    .check(&mut *side)
                    .with_context(|| format!("{peer} differs from xdplane"))?;
                sides.push((peer, side, Laps::new(packets)));
            }
            Err(why) => row = row.without(peer, &why),
        }
    }
    let turn = arguments.turn(packets);
    let sample =
        |(_, side, laps): &mut (_, Box<dyn Side>, Laps)| Ok(laps.sample(&mut **side, turn)?);
    let times = in_turns(&mut sides, arguments.rounds(), sample)?;
    Ok(row.with(sides.iter().map(|(peer, ..)| peer), times))
}

fn only_loop(names: &[String], packets: usize) -> Result<()> {
    let Some(recipe) = RECIPES.iter().find(|recipe| names == [recipe.name]) else {
        bail!("--loop takes exactly one workload, other than {}", whole::NAMES.join(" and "));
    };
    xdplane::bench::write_perf_map();
    let workload = recipe.make()?;
    let mut side = Peer::Xdplane.load(&workload)?;
    let laps = Laps::new(workload.packets.len());
    let (done, nanoseconds) = timed(|| packet_loop(&mut *side, laps, packets));
    println!("{packets} packets, {:.2} ns each", nanoseconds / packets.max(1) as f64);
    done
}

/// Profilers know it by name.
#[inline(never)]
fn packet_loop(side: &mut dyn Looping, mut laps: Laps, mut left: usize) -> Result<()> {
    while left > 0 {
        let step = laps.step();
        let count = step.len().min(left);
        side.run(step.start..step.start + count)?;
        left -= count;
    }
    Ok(())
}
