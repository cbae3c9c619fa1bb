//! The results of tests, as text and as JSON.

use serde_json::json;

use super::{Case, Outcome, count};
use crate::process::console::{self, escape};

const FORMAT: u32 = 1;

/// Each result, with its label for one test and its word in the totals.
const OUTCOMES: [(Outcome, &str, &str); 4] = [
    (Outcome::Passed, "ok", "passed"),
    (Outcome::Failed, "FAILED", "failed"),
    (Outcome::Error, "ERROR", "errors"),
    (Outcome::Skipped, "skipped", "skipped"),
];

/// A test's line, followed by its differences if it failed.
pub fn line(case: &Case) -> String {
    let (_, word, _) = OUTCOMES[case.outcome as usize];
    let differences = case.messages.iter().filter(|_| case.outcome == Outcome::Failed);
    let lines = differences.map(|message| format!("        {message}"));
    let title = format!("{word:7} {}: {}", case.spec, case.title());
    [title].into_iter().chain(lines).map(|line| escape(&line) + "\n").collect()
}

pub fn totals(cases: &[Case]) -> String {
    let counts =
        OUTCOMES.iter().filter_map(|&(outcome, _, word)| match (outcome, count(cases, outcome)) {
            (Outcome::Error | Outcome::Skipped, 0) => None,
            (Outcome::Error, 1) => Some("1 error".into()),
            (_, count) => Some(format!("{count} {word}")),
        });
    format!("\n{}\n", counts.collect::<Vec<_>>().join(", "))
}

pub fn json(cases: &[Case]) -> String {
    let mut object = json!({ "format": FORMAT });
    for (outcome, _, word) in OUTCOMES {
        object[word] = count(cases, outcome).into();
    }
    let test = |case: &Case| {
        json!({
            "spec": case.spec,
            "name": case.name,
            "line": case.line,
            "backend": case.backend.map(|backend| backend.to_string()),
            "result": OUTCOMES[case.outcome as usize].1.to_lowercase(),
            "messages": case.messages,
            "seconds": case.time.as_secs_f64(),
        })
    };
    object["tests"] = cases.iter().map(test).collect();
    console::json(&object) + "\n"
}
