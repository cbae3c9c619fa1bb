//! The results of tests, for people and for scripts.

use serde_json::json;

use super::{Case, Ending, count};
use crate::process::console::{self, escape};

const FORMAT: u32 = 1;

/// Each with its word for one test, and for several.
const ENDINGS: [(Ending, &str, &str); 4] = [
    (Ending::Passed, "ok", "passed"),
    (Ending::Failed, "FAILED", "failed"),
    (Ending::Error, "ERROR", "errors"),
    (Ending::Skipped, "skipped", "skipped"),
];

/// With the differences of a test that failed below it.
pub fn line(case: &Case) -> String {
    let (_, word, _) = ENDINGS[case.ending as usize];
    let differences = case.messages.iter().filter(|_| case.ending == Ending::Failed);
    let lines = differences.map(|message| format!("        {message}"));
    let title = format!("{word:7} {}: {}", case.spec, case.title());
    [title].into_iter().chain(lines).map(|line| escape(&line) + "\n").collect()
}

pub fn totals(cases: &[Case]) -> String {
    let counts =
        ENDINGS.iter().filter_map(|&(ending, _, word)| match (ending, count(cases, ending)) {
            (Ending::Error | Ending::Skipped, 0) => None,
            (Ending::Error, 1) => Some("1 error".into()),
            (_, count) => Some(format!("{count} {word}")),
        });
    format!("\n{}\n", counts.collect::<Vec<_>>().join(", "))
}

pub fn json(cases: &[Case]) -> String {
    let mut object = json!({ "format": FORMAT });
    for (ending, _, word) in ENDINGS {
        object[word] = count(cases, ending).into();
    }
    let test = |case: &Case| {
        json!({
            "spec": case.spec,
            "name": case.name,
            "line": case.line,
            "backend": case.backend.map(|backend| backend.to_string()),
            "result": ENDINGS[case.ending as usize].1.to_lowercase(),
            "messages": case.messages,
            "seconds": case.time.as_secs_f64(),
        })
    };
    object["tests"] = cases.iter().map(test).collect();
    console::json(&object) + "\n"
}
