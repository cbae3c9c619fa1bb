//! Whole replays, with their reading and their threads.

use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use xdplane::replay::{Input, Replay, Traffic};
use xdplane::unstable::bench::timed;
use xdplane::{Engine, Object};

use super::{Arguments, Row};
use crate::binary::{Binary, output, summary, time};

pub const NAMES: [&str; 2] = ["replay", "workers"];

pub fn measure(name: &'static str, arguments: &Arguments) -> Result<Row> {
    match name {
        "replay" => replay(Row::new(name), arguments),
        _ => workers(Row::new(name), arguments),
    }
}

/// `xdplane run count -r` against `cat`, from start to exit, on a capture in the page cache.
fn replay(row: Row, arguments: &Arguments) -> Result<Row> {
    const PACKETS: u64 = 10_000_000;
    let binary = arguments.xdplane.clone().map_or_else(Binary::build, Binary::at)?;
    let capture = binary.capture(PACKETS)?;
    let mut commands = [binary.run("count"), Command::new("cat")];
    summary(&output(commands[0].arg("-r").arg(&capture))?, PACKETS)?;
    commands[1].arg(&capture).stdout(Stdio::null());
    let times =
        arguments.sampling().interleave(&mut commands, |it| Ok(time(it)? / PACKETS as f64))?;
    Ok(row.with(["xdplane", "cat"], times))
}

/// `count`, whose map is per CPU, on generated packets: two workers against one. Two engines that
/// share nothing show how far the machine's cores are independent.
fn workers(row: Row, arguments: &Arguments) -> Result<Row> {
    if thread::available_parallelism()?.get() < 2 {
        return Ok(row.without("xdplane", &anyhow!("two workers need two cores")));
    }
    let packets = if arguments.quick { 20_000_000 } else { 100_000_000 };
    let setups = &mut [(1, 2), (1, 1), (2, 1)];
    let times = arguments.sampling().interleave(setups, |&mut (engines, workers)| {
        let slowest = thread::scope(|scope| {
            let start = |_| scope.spawn(move || time_count(workers, packets / engines));
            let threads: Vec<_> = (0..engines).map(start).collect();
            let mut times = threads.into_iter().map(|it| it.join().expect("no engine panics"));
            times.try_fold(0.0, |slowest, time| time.map(|time| time.max(slowest)))
        });
        Ok(slowest? / packets as f64)
    })?;
    Ok(row.with(["xdplane", "one-worker", "two-engines"], times))
}

fn time_count(workers: usize, packets: u64) -> Result<f64> {
    let mut engine = Engine::builder(&Object::builtin("count")?).workers(workers).build()?;
    let replay = Replay::new(Input::generate(&Traffic::new().size("64").mix("udp"), packets)?);
    let (report, time) = timed(|| replay.run(&mut engine));
    report.map_err(|unfinished| unfinished.into_parts().1)?;
    let counted = engine.map("protocols")?.sum(17_u32.to_ne_bytes())?;
    ensure!(counted == Some(packets), "{workers} workers counted {counted:?} of {packets}");
    Ok(time.as_nanos() as f64)
}
