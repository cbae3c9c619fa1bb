//! Counts instructions by running the `xdplane` binary again, under callgrind.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::case::{CASES, DIRECTIONS, Fixture, PACKETS};
use crate::Direction;
use crate::tools::bench::Samples;

const FUNCTION: &str = concat!(module_path!(), "::counted");
const ROUNDS: usize = 16;

pub fn is_installed() -> bool {
    Command::new("valgrind").arg("--version").output().is_ok()
}

/// For each direction, each case's instructions a packet.
pub fn count_all() -> Result<[Vec<Samples>; 2]> {
    let counts = (0..CASES.len()).map(count).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|column| counts.iter().map(|case| Samples::exactly(case[column])).collect()))
}

/// Callgrind counts only within [`counted`], and writes a file as each call ends.
fn count(case: usize) -> Result<[f64; 2]> {
    let folder = tempfile::tempdir()?;
    let output = Command::new("valgrind")
        .current_dir(folder.path())
        .args(["--tool=callgrind", "--callgrind-out-file=out"])
        .args(["--toggle-collect", "--dump-after"].map(|option| format!("{option}={FUNCTION}")))
        .arg(std::env::current_exe()?)
        .args(["bench", "--be-counted", &case.to_string()])
        .output()?;
    ensure!(output.status.success(), "valgrind: {}", String::from_utf8_lossy(&output.stderr));
    let total = |dump: usize| {
        let text = std::fs::read_to_string(folder.path().join(format!("out.{dump}"))).ok()?;
        text.lines().find_map(|line| line.strip_prefix("summary: ")?.trim().parse::<f64>().ok())
    };
    let totals =
        total(1).zip(total(2)).context("callgrind counted nothing; is the binary stripped?")?;
    Ok(<[f64; 2]>::from(totals).map(|total| total / (ROUNDS * PACKETS) as f64))
}

/// Runs one row of the `groups` table, by index. This is what callgrind watches.
pub fn run_case(case: usize) -> Result<()> {
    let mut fixture = Fixture::new(CASES.get(case).context("there is no such case")?)?;
    DIRECTIONS.into_iter().try_for_each(|direction| {
        fixture.run(direction)?;
        counted(&mut fixture, direction)
    })
}

#[inline(never)]
fn counted(fixture: &mut Fixture, direction: Direction) -> Result<()> {
    (0..ROUNDS).try_for_each(|_| fixture.run(direction).map(drop))
}
