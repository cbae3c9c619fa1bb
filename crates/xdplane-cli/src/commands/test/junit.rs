//! The results of tests as JUnit XML: a suite for each spec.

use std::time::Duration;

use super::{Case, Ending, count};
use crate::process::console::escape;

pub fn render(cases: &[Case]) -> String {
    let suites: String = cases.chunk_by(|a, b| a.spec == b.spec).map(suite).collect();
    let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
    format!("{declaration}\n<testsuites {}>\n{suites}</testsuites>\n", totals(cases))
}

fn totals(cases: &[Case]) -> String {
    let [failures, errors, skipped] =
        [Ending::Failed, Ending::Error, Ending::Skipped].map(|ending| count(cases, ending));
    let (tests, time) =
        (cases.len(), cases.iter().map(|case| case.time).sum::<Duration>().as_secs_f64());
    format!(
        r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#
    )
}

fn suite(cases: &[Case]) -> String {
    let (name, tests) = (xml_text(&cases[0].spec), cases.iter().map(case).collect::<String>());
    format!("  <testsuite name=\"{name}\" {}>\n{tests}  </testsuite>\n", totals(cases))
}

fn case(case: &Case) -> String {
    let lines = case.messages.iter().flat_map(|message| message.lines());
    let lines: Vec<_> = lines.map(xml_text).collect();
    let problem = |tag: &str| {
        let first = lines.first().map_or("", String::as_str);
        format!("<{tag} message=\"{first}\">{}</{tag}>", lines.join("\n"))
    };
    let inside = match case.ending {
        Ending::Passed => String::new(),
        Ending::Failed => problem("failure"),
        Ending::Error => problem("error"),
        Ending::Skipped => "<skipped/>".into(),
    };
    let (spec, name, line, time) =
        (xml_text(&case.spec), xml_text(&case.title()), case.line, case.time.as_secs_f64());
    format!(
        "    <testcase classname=\"{spec}\" name=\"{name}\" file=\"{spec}\" line=\"{line}\" \
         time=\"{time:.3}\">{inside}</testcase>\n"
    )
}

/// XML has no way at all to write most control characters, or the last two of the first plane.
fn xml_text(text: &str) -> String {
    let text = escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
