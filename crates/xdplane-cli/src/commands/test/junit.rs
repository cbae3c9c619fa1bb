//! The results of tests as JUnit XML: a suite for each spec.

use std::time::Duration;

use super::{Case, Outcome, count};
use crate::format::listing::markup_text;

pub fn render(cases: &[Case]) -> String {
    let suites: String = cases.chunk_by(|a, b| a.spec == b.spec).map(suite).collect();
    let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
    format!("{declaration}\n<testsuites {}>\n{suites}</testsuites>\n", totals(cases))
}

fn totals(cases: &[Case]) -> String {
    let [failures, errors, skipped] =
        [Outcome::Failed, Outcome::Error, Outcome::Skipped].map(|outcome| count(cases, outcome));
    let (tests, time) =
        (cases.len(), cases.iter().map(|case| case.time).sum::<Duration>().as_secs_f64());
    format!(
        r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#
    )
}

fn suite(cases: &[Case]) -> String {
    let (name, tests) = (markup_text(&cases[0].spec), cases.iter().map(case).collect::<String>());
    format!("  <testsuite name=\"{name}\" {}>\n{tests}  </testsuite>\n", totals(cases))
}

fn case(case: &Case) -> String {
    let lines = case.messages.iter().flat_map(|message| message.lines());
    let lines: Vec<_> = lines.map(markup_text).collect();
    let problem = |tag: &str| {
        let first = lines.first().map_or("", String::as_str);
        format!("<{tag} message=\"{first}\">{}</{tag}>", lines.join("\n"))
    };
    let inside = match case.outcome {
        Outcome::Passed => String::new(),
        Outcome::Failed => problem("failure"),
        Outcome::Error => problem("error"),
        Outcome::Skipped => "<skipped/>".into(),
    };
    let (spec, name, line, time) =
        (markup_text(&case.spec), markup_text(&case.title()), case.line, case.time.as_secs_f64());
    format!(
        "    <testcase classname=\"{spec}\" name=\"{name}\" file=\"{spec}\" line=\"{line}\" \
         time=\"{time:.3}\">{inside}</testcase>\n"
    )
}
