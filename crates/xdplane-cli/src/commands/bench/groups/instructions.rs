//! Counts instructions by running this binary again, under callgrind.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xdplane::Direction;

use super::{Case, DIRECTIONS, Effort, PACKETS, Rig, Samples};

const FUNCTION: &str = concat!(module_path!(), "::counted_by_callgrind");

/// Rounds of `PACKETS` that are counted.
const ROUNDS: usize = 16;

/// For each direction, each case's instructions a packet; or why they cannot be counted.
pub fn count(cases: &[Case], effort: Effort) -> Result<Result<Vec<Vec<Samples>>, &'static str>> {
    if effort.rounds < Effort::FULL.rounds {
        return Ok(Err("they take too long for --quick"));
    }
    if Command::new("valgrind").arg("--version").output().is_err() {
        return Ok(Err("they need valgrind"));
    }
    let counts = cases.iter().map(|&case| count_case(case)).collect::<Result<Vec<_>>>()?;
    let column = |index: usize| counts.iter().map(|case| Samples::exactly(case[index])).collect();
    Ok(Ok(vec![column(0), column(1)]))
}

/// Callgrind counts only within [`counted_by_callgrind`], and writes a file as each call ends.
fn count_case(case: Case) -> Result<[f64; 2]> {
    let (folder, name) = (tempfile::tempdir()?, case.to_possible_value().context("no such case")?);
    let output = Command::new("valgrind")
        .current_dir(folder.path())
        .args(["--tool=callgrind", "--callgrind-out-file=out"])
        .args(["--toggle-collect", "--dump-after"].map(|option| format!("{option}={FUNCTION}")))
        .arg(std::env::current_exe()?)
        .args(["bench", "--be-counted", name.get_name()])
        .stdin(Stdio::null())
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

/// What runs under callgrind.
pub fn be_counted(case: Case) -> Result<()> {
    let mut rig = Rig::new(case)?;
    DIRECTIONS.into_iter().try_for_each(|direction| {
        rig.run(direction, PACKETS)?;
        counted_by_callgrind(&mut rig, direction)
    })
}

#[inline(never)]
fn counted_by_callgrind(rig: &mut Rig, direction: Direction) -> Result<()> {
    (0..ROUNDS).try_for_each(|_| rig.run(direction, PACKETS).map(drop))
}
