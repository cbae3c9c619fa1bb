//! The `xdplane` command, timed from start to exit. Its captures are in the page cache.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use xdplane::unstable::bench::{Samples, Sampling};

use super::Setting;
use crate::binary::{output, summary, time};
use crate::peers::clang::{self, Cpu};
use crate::peers::row::{Row, Unit};

const PACKETS: u64 = 10_000_000;
/// Packets in a run that writes a line for each.
const LINES: u64 = 1_000_000;
const ARRAY_SIZES: [&str; 2] = ["totals=33554432", "totals=256"];

/// `xdplane run count -r` against `cat`.
pub fn replay(row: Row, setting: &Setting) -> Result<Row> {
    let binary = setting.binary()?;
    let capture = binary.capture(PACKETS)?;
    let mut commands = [binary.run("count"), Command::new("cat")];
    summary(&output(commands[0].arg("-r").arg(&capture))?, PACKETS)?;
    commands[1].arg(&capture).stdout(Stdio::null());
    Ok(row.with(["xdplane", "cat"], times(setting.arguments.sampling(), commands, PACKETS)?))
}

/// `-w`, which must write as many bytes as it has read.
pub fn write(row: Row, setting: &Setting) -> Result<Row> {
    let capture = setting.binary()?.capture(PACKETS)?;
    let written = |out: &mut dyn Read| std::io::copy(out, &mut std::io::sink());
    let expected = (capture.metadata()?.len(), written);
    with_output(
        row,
        setting,
        &["pass".into(), "-r".into(), capture.into()],
        "-w",
        PACKETS,
        expected,
    )
}

/// `--events`, with a ring-buffer record of 16 bytes for each packet.
pub fn events(row: Row, setting: &Setting) -> Result<Row> {
    with_events(row, setting, "--events")
}

/// The same, with each record decoded as a struct of five fields.
pub fn typed_events(row: Row, setting: &Setting) -> Result<Row> {
    with_events(row, setting, "--event-type records=flow --events")
}

fn with_events(row: Row, setting: &Setting, options: &str) -> Result<Row> {
    let capture = setting.binary()?.capture_of(LINES, &["--mix", "udp"])?;
    let object = clang::for_ebpf(&clang::program("calls.c"), Cpu::V3)?;
    let run = [function(&object, "reserve"), "-r".into(), capture.into()];
    with_output(row.in_unit(Unit::NsAnEvent), setting, &run, options, LINES, (LINES, lines))
}

pub fn packets(row: Row, setting: &Setting) -> Result<Row> {
    let run = ["pass".into(), "-r".into(), setting.binary()?.capture(LINES)?.into()];
    with_output(row, setting, &run, "--packets", LINES, (LINES, lines))
}

fn lines(out: &mut dyn Read) -> std::io::Result<u64> {
    BufReader::new(out).split(b'\n').try_fold(0, |lines, line| line.map(|_| lines + 1))
}

/// A run whose `options` end with one that writes to /dev/null, against the run without them.
/// First it writes to a pipe instead, where `measure` must find the `expected` amount.
fn with_output(
    row: Row,
    setting: &Setting,
    arguments: &[OsString],
    options: &str,
    packets: u64,
    (expected, measure): (u64, impl Fn(&mut dyn Read) -> std::io::Result<u64>),
) -> Result<Row> {
    let binary = setting.binary()?;
    let [mut piped, mut with, without] = [(); 3].map(|()| {
        let mut command = binary.command();
        command.arg("run").args(arguments);
        command
    });
    piped.args(options.split(' ')).arg("-").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = piped.spawn()?;
    let amount = measure(child.stdout.as_mut().context("there is no pipe")?)?;
    ensure!(child.wait()?.success() && amount == expected, "it wrote {amount}, not {expected}");
    with.args(options.split(' ')).arg("/dev/null");
    let times = times(setting.arguments.slow_sampling(), [with, without], packets)?;
    Ok(row.with(["xdplane", "no-output"], times))
}

/// The instructions that `xdplane bench groups` counts for a socket in a group with `meter`.
pub fn meter(row: Row, setting: &Setting) -> Result<Row> {
    let printed = output(setting.binary()?.command().args(["bench", "groups", "--json"]))?;
    let (report, row): (Value, _) =
        (serde_json::from_str(&printed)?, row.in_unit(Unit::Instructions));
    let Some(own_group) = report["sections"][1]["rows"].as_array().and_then(|it| it.last()) else {
        return Ok(row.without("xdplane", &anyhow!("counting instructions needs valgrind")));
    };
    let directions = ["send", "receive"];
    let counts = directions.iter().map(|&it| own_group["figures"][it]["median"].as_f64());
    let counts = counts.map(|count| count.map(Samples::exactly)).collect::<Option<_>>();
    Ok(row.with(directions, counts.context("`xdplane bench groups` printed no counts")?))
}

/// `diff` of a program with itself, both in the engine.
pub fn diff_array(row: Row, setting: &Setting) -> Result<Row> {
    on_arrays(row, setting, |program| ["diff".into(), program.clone(), program])
}

pub fn dump_array(row: Row, setting: &Setting) -> Result<Row> {
    on_arrays(row, setting, |program| ["run".into(), program, "--dump-maps=-".into()])
}

/// A command whose program touches one entry of a large array, against the same with a small one.
fn on_arrays(row: Row, setting: &Setting, arguments: fn(OsString) -> [OsString; 3]) -> Result<Row> {
    let object = clang::for_ebpf(&clang::program("calls.c"), Cpu::V3)?;
    let binary = setting.binary()?;
    let commands = ARRAY_SIZES.map(|size| {
        let mut command = binary.command();
        command.args(arguments(function(&object, "total")));
        command.args(["--generate", "1000", "--mix", "udp", "--map-size", size]);
        command
    });
    let times = times(setting.arguments.slow_sampling(), commands, 1_000_000)?;
    Ok(row.in_unit(Unit::Milliseconds).with(["xdplane", "small-array"], times))
}

fn function(object: &Path, name: &str) -> OsString {
    OsString::from_iter([object.as_os_str(), ":".as_ref(), name.as_ref()])
}

/// Each command's nanoseconds, divided by `divisor`.
fn times(sampling: Sampling, mut commands: [Command; 2], divisor: u64) -> Result<Vec<Samples>> {
    sampling.interleave(&mut commands, |command| Ok(time(command)? / divisor as f64))
}
