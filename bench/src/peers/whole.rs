//! Whole replays, with their reading and their threads.

use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, ensure};
use xdplane::replay::{Input, Replay, Traffic};
use xdplane::{Engine, Object};

use super::{Arguments, Row};
use crate::binary::{Binary, output, summary};
use crate::measure::{in_turns, timed};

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
    let times = in_turns(&mut commands, arguments.rounds(), |command| {
        let (printed, nanoseconds) = timed(|| output(command));
        printed.map(|_| nanoseconds / PACKETS as f64)
    })?;
    Ok(row.with(["xdplane", "cat"], times))
}

/// `count`, whose map is per CPU, on generated packets: two workers against one.
fn workers(row: Row, arguments: &Arguments) -> Result<Row> {
    if std::thread::available_parallelism()?.get() < 2 {
        return Ok(row.without("xdplane", &anyhow!("two workers need two cores")));
    }
    let packets = if arguments.quick { 20_000_000 } else { 50_000_000 };
    let (count, traffic) = (Object::builtin("count")?, Traffic::new().size("64").mix("udp"));
    let times = in_turns(&mut [2, 1], arguments.rounds(), |&mut workers| {
        let mut engine = Engine::builder(&count).workers(workers).build()?;
        let replay = Replay::new(Input::generate(&traffic, packets)?);
        let (report, nanoseconds) = timed(|| replay.run(&mut engine));
        report.map_err(|unfinished| unfinished.into_parts().1)?;
        let counted = engine.map("protocols")?.sum(17_u32.to_ne_bytes())?;
        ensure!(counted == Some(packets), "{workers} workers counted {counted:?} of {packets}");
        Ok(nanoseconds / packets as f64)
    })?;
    Ok(row.with(["xdplane", "one-worker"], times))
}
