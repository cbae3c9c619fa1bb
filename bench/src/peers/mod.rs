//! The same bytecode, packets and map contents on xdplane and on its peers.
//!
//! A new workload goes in `workloads/`, and a new peer in `peer.rs`.

mod chart;
mod end_to_end;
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

use anyhow::{Context, Result, bail};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use xdplane::Backend;
use xdplane::unstable::bench::{Check, Machine, PacketCursor, PacketLoop, Sampling, timed};

use self::peer::{Expected, LoadedPeer, Peer};
use self::row::Row;
use self::workloads::{WORKLOADS, WorkloadSpec};

/// Runs the same bytecode, packets and map contents on xdplane and on its peers.
#[derive(Args)]
pub struct Arguments {
    /// What to measure [default: everything]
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
    /// Only run N packets of one workload through xdplane, in `packet_loop`, for a profiler
    #[arg(long = "loop", value_name = "N", conflicts_with_all = ["peers", "quick", "json", "chart"])]
    only_loop: Option<usize>,
    /// The `xdplane` command for `replay` [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    xdplane: Option<PathBuf>,
}

fn names() -> impl Iterator<Item = &'static str> {
    WORKLOADS.iter().map(|spec| spec.name).chain(end_to_end::NAMES)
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
    let sampling = arguments.sampling();
    say(format!("{machine}Medians of {} rounds, with the middle half.", sampling.rounds));
    let is_wanted = |name: &&str| {
        arguments.workloads.is_empty() || arguments.workloads.iter().any(|it| it == name)
    };
    let mut rows = Vec::new();
    for name in names().filter(is_wanted) {
        let row = match WORKLOADS.iter().find(|spec| spec.name == name) {
            Some(spec) => compare(spec, arguments),
            None => end_to_end::measure(name, arguments),
        };
        let row = row.with_context(|| format!("workload `{name}`"))?;
        say(format!("\n{row}"));
        rows.push(row);
    }
    let targets = targets::check(&rows);
    if !targets.is_empty() {
        say(targets.iter().fold("\nTargets".into(), |text, target| format!("{text}\n  {target}")));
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

impl Arguments {
    fn sampling(&self) -> Sampling {
        let (rounds, millis) = if self.quick { (7, 5) } else { (21, 15) };
        Sampling { rounds, duration: Duration::from_millis(millis) }
    }

    fn others(&self) -> impl Iterator<Item = Peer> {
        let is_wanted = |peer: &Peer| self.peers.is_empty() || self.peers.contains(peer);
        Peer::value_variants()[1..].iter().copied().filter(is_wanted)
    }
}

fn compare(spec: &WorkloadSpec, arguments: &Arguments) -> Result<Row> {
    let mut row = Row::new(spec.name);
    let workload = match spec.make() {
        Ok(workload) => workload,
        Err(why) => return Ok(row.without(Peer::Xdplane, &why)),
    };
    let packets = workload.packets.len();
    let mut ours = peer::engine_loop(&workload, Backend::Jit)?;
    let expected =
        Expected::of(&mut ours, &workload, if arguments.quick { 1 << 14 } else { packets })?;
    let mut contenders: Vec<(Peer, Box<dyn LoadedPeer>, PacketCursor)> =
        vec![(Peer::Xdplane, Box::new(ours), PacketCursor::new(packets))];
    for peer in arguments.others() {
        match peer.load(&workload) {
            Ok(mut loaded) => {
                expected
                    .check(&mut *loaded)
                    .with_context(|| format!("{peer} differs from xdplane"))?;
                contenders.push((peer, loaded, PacketCursor::new(packets)));
            }
            Err(why) => row = row.without(peer, &why),
        }
    }
    // A large workload takes longer to warm the caches again.
    let duration = arguments.sampling().duration * if packets > 100_000 { 6 } else { 1 };
    let times = arguments.sampling().interleave(&mut contenders, |(_, loaded, cursor)| {
        Ok(cursor.sample(&mut **loaded, duration)?)
    })?;
    Ok(row.with(contenders.iter().map(|(peer, ..)| peer), times))
}

fn only_loop(names: &[String], packets: usize) -> Result<()> {
    let Some(spec) = WORKLOADS.iter().find(|spec| names == [spec.name]) else {
        bail!("--loop takes exactly one workload, other than {}", end_to_end::NAMES.join(" and "));
    };
    xdplane::unstable::bench::write_perf_map();
    let workload = spec.make()?;
    let mut loaded = Peer::Xdplane.load(&workload)?;
    let cursor = PacketCursor::new(workload.packets.len());
    let (done, time) = timed(|| packet_loop(&mut *loaded, cursor, packets));
    println!("{packets} packets, {:.2} ns each", time.as_nanos() as f64 / packets.max(1) as f64);
    done
}

/// Profilers select this function by name.
#[inline(never)]
fn packet_loop(
    loaded: &mut dyn PacketLoop,
    mut cursor: PacketCursor,
    mut left: usize,
) -> Result<()> {
    while left > 0 {
        let step = cursor.step();
        let count = step.len().min(left);
        loaded.run(step.start..step.start + count)?;
        left -= count;
    }
    Ok(())
}
