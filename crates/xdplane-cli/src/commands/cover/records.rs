//! The counts for other programs: lcov's tracefile, and JSON.

use std::slice;

use serde_json::{Value, json};
use xdplane::cover::{File, Line};

use super::Runs;
use super::totals::{Ratio, Totals};
use crate::process::console;

pub fn lcov(files: &[File]) -> String {
    files.iter().map(record).collect()
}

fn record(file: &File) -> String {
    let Totals { lines, branches, .. } = Totals::of(slice::from_ref(file));
    // The format has no escapes, and a line end would start another record.
    let mut text = format!("TN:\nSF:{}\n", console::escape(&file.name));
    for line in &file.lines {
        for (block, branch) in line.branches.iter().enumerate() {
            for (way, runs) in branch.runs.iter().enumerate() {
                let runs = if branch.runs == [0, 0] { "-".into() } else { runs.to_string() };
                text += &format!("BRDA:{},{block},{way},{runs}\n", line.number);
            }
        }
    }
    text += &format!("BRF:{}\nBRH:{}\n", branches.all, branches.run);
    text.extend(
        file.lines.iter().filter_map(|line| Some(format!("DA:{},{}\n", line.number, line.runs?))),
    );
    text + &format!("LF:{}\nLH:{}\nend_of_record\n", lines.all, lines.run)
}

pub fn json(files: &[File], runs: &Runs) -> String {
    let ratio = |Ratio { run, all }| json!({"run": run, "all": all});
    let line = |line: &Line| {
        let branches = line.branches.iter();
        let branches =
            branches.map(|branch| json!({"runs": branch.runs, "leads_to": branch.leads_to}));
        let branches = Value::from_iter(branches);
        let runs = line.runs.or(line.branches.iter().map(|it| it.runs.iter().sum()).max())?;
        Some(json!({"line": line.number, "text": line.text, "runs": runs, "branches": branches}))
    };
    let file = |file: &File| json!({"name": file.name, "lines": Value::from_iter(file.lines.iter().filter_map(line))});
    let totals = Totals::of(files);
    console::json(&json!({
        "format": 1,
        "packets": runs.packets,
        "faults": runs.faults,
        "unknown": runs.unknown,
        "tests": runs.tests,
        "failed_tests": runs.failed_tests,
        "lines": ratio(totals.lines),
        "branches": ratio(totals.branches),
        "covered": ratio(totals.both()),
        "files": Value::from_iter(files.iter().map(file)),
    })) + "\n"
}
