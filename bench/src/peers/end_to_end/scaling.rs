//! Two workers against one. Two engines that share nothing show how far the machine's cores are
//! independent.

use std::thread;

use anyhow::{Result, anyhow, ensure};
use xdplane::replay::{Input, Replay, Report, Traffic};
use xdplane::unstable::bench::{Sampling, timed};
use xdplane::{Engine, EngineBuilder, Object, Verdict};

use super::Setting;
use crate::peers::clang::{self, Cpu};
use crate::peers::row::Row;

/// The entries of the shared LRU map, and of the hash map.
const ENTRIES: u64 = 1 << 16;
/// Packets in a run of a program that changes a shared map.
const PACKETS: u64 = 2_000_000;

/// `count`, whose map is per CPU.
pub fn workers(row: Row, setting: &Setting) -> Result<Row> {
    let packets = if setting.arguments.quick { 20_000_000 } else { 100_000_000 };
    let builder = Engine::builder(&Object::builtin("count")?);
    let input = |packets| Ok(Input::generate(&small_datagrams(), packets)?);
    compare(row, setting.arguments.sampling(), &builder, packets, input, |engine, report| {
        Ok(engine.map("protocols")?.sum(17_u32.to_ne_bytes())? == Some(report.packets()))
    })
}

/// Nearly every packet inserts an entry and evicts another.
pub fn shared_lru(row: Row, setting: &Setting) -> Result<Row> {
    lru(row, setting, |packets| generated(16 * ENTRIES, packets))
}

/// The same, from a capture in the page cache, which must be read and steered.
pub fn shared_capture(row: Row, setting: &Setting) -> Result<Row> {
    let (binary, flows) = (setting.binary()?, (16 * ENTRIES).to_string());
    let capture = |packets| binary.capture_of(packets, &["--mix", "udp", "--flows", &flows]);
    let (whole, half) = (capture(PACKETS)?, capture(PACKETS / 2)?);
    lru(row, setting, |packets| Ok(Input::open(if packets == PACKETS { &whole } else { &half })?))
}

fn lru(row: Row, setting: &Setting, input: impl Fn(u64) -> Result<Input> + Sync) -> Result<Row> {
    let builder = program("churn")?.map_size("recent", ENTRIES as u32);
    compare(row, setting.arguments.slow_sampling(), &builder, PACKETS, input, |engine, report| {
        let is_nearly_full = entries(engine, "recent")? > ENTRIES / 2;
        Ok(is_nearly_full && report.verdict(Verdict::Pass) > report.packets() / 10 * 9)
    })
}

/// Half of the packets insert an entry, and half delete one.
pub fn shared_hash(row: Row, setting: &Setting) -> Result<Row> {
    hash(row, setting, "insert_or_delete", |entries, report| {
        report.verdict(Verdict::Pass) == report.verdict(Verdict::Drop) + entries
    })
}

/// Every packet replaces its flow's entry.
pub fn shared_update(row: Row, setting: &Setting) -> Result<Row> {
    hash(row, setting, "update", |entries, _| entries == ENTRIES / 4)
}

fn hash(
    row: Row,
    setting: &Setting,
    name: &str,
    is_right: fn(u64, &Report) -> bool,
) -> Result<Row> {
    let (sampling, input) = (setting.arguments.slow_sampling(), |n| generated(ENTRIES / 4, n));
    compare(row, sampling, &program(name)?, PACKETS, input, |engine, report| {
        Ok(is_right(entries(engine, "lengths")?, report))
    })
}

fn program(name: &str) -> Result<EngineBuilder> {
    let object = clang::for_ebpf(&clang::program("calls.c"), Cpu::V3)?;
    Ok(Engine::builder(&Object::open(object)?).program(name))
}

fn small_datagrams() -> Traffic {
    Traffic::new().size("64").mix("udp")
}

fn generated(flows: u64, packets: u64) -> Result<Input> {
    Ok(Input::generate(&small_datagrams().flows(flows), packets)?)
}

fn entries(engine: &Engine, map: &str) -> Result<u64> {
    Ok(engine.map(map)?.keys()?.len() as u64)
}

/// Each of two engines gets half of the packets. `is_right` judges each engine after its run.
fn compare(
    row: Row,
    sampling: Sampling,
    builder: &EngineBuilder,
    packets: u64,
    input: impl Fn(u64) -> Result<Input> + Sync,
    is_right: impl Fn(&Engine, &Report) -> Result<bool> + Sync,
) -> Result<Row> {
    if thread::available_parallelism()?.get() < 2 {
        return Ok(row.without("xdplane", &anyhow!("two workers need two cores")));
    }
    let run = |workers, packets| -> Result<f64> {
        let mut engine = builder.clone().workers(workers).build()?;
        let replay = Replay::new(input(packets)?);
        let (report, time) = timed(|| replay.run(&mut engine));
        let report = report.map_err(|unfinished| unfinished.into_parts().1)?;
        let ran_all = report.packets() == packets && report.verdict(Verdict::Aborted) == 0;
        ensure!(ran_all && is_right(&engine, &report)?, "{workers} workers gave wrong results");
        Ok(time.as_nanos() as f64)
    };
    let times = sampling.interleave(&mut [(1, 2), (1, 1), (2, 1)], |&mut (engines, workers)| {
        let slowest = thread::scope(|scope| {
            let start = |_| scope.spawn(|| run(workers, packets / engines));
            let threads: Vec<_> = (0..engines).map(start).collect();
            let mut times = threads.into_iter().map(|it| it.join().expect("no engine panics"));
            times.try_fold(0.0, |slowest, time| time.map(|time| time.max(slowest)))
        });
        Ok(slowest? / packets as f64)
    })?;
    Ok(row.with(["xdplane", "one-worker", "two-engines"], times))
}
