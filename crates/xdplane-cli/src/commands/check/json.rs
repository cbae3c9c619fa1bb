//! The report of `check`, as JSON.

use serde_json::{Value, json};
use xdplane::check::{Answer, Diagnostic, Label, Level, Linux, Report};

use crate::format::listing::source_json;
use crate::process::console;

pub fn render(report: &Report, is_fine: bool, shows_log: bool) -> String {
    let programs = report.programs.iter().map(|program| {
        json!({
            "name": program.name,
            "section": program.section,
            "instructions": program.instructions,
            "helpers": program.helpers,
            "engine": answer(program.engine),
            "kernel": answer(program.kernel),
            "verifier": match program.verifier {
                Answer::Yes => Some("accepts"),
                Answer::No => Some("refuses"),
                Answer::Undecided => Some("undecided"),
                _ => None,
            },
            "verified_instructions": program.verified_instructions,
            "stack_bytes": program.stack_bytes,
            "oldest_linux": release(program.oldest_linux),
        })
    });
    let maps = report.maps.iter().map(|map| {
        json!({
            "name": map.name,
            "type": map.kind,
            "key_type": map.key_type,
            "key_size": map.key_size,
            "value_type": map.value_type,
            "value_size": map.value_size,
            "max_entries": map.max_entries,
        })
    });
    let globals = report.globals.iter().map(|global| {
        json!({
            "name": global.name,
            "section": global.section,
            "type": global.c_type,
            "size": global.size,
            "value": global.value,
        })
    });
    let diagnostics = report.diagnostics.iter().map(|found| diagnostic(found, shows_log));
    console::json(&json!({
        "format": 1,
        "ok": is_fine,
        "linux": report.linux.to_string(),
        "oldest_linux": release(report.oldest_linux),
        "instruction_limit": report.linux.insn_limit(),
        "license": report.license,
        "programs": Value::from_iter(programs),
        "maps": Value::from_iter(maps),
        "globals": Value::from_iter(globals),
        "diagnostics": Value::from_iter(diagnostics),
        "kernel_error": report.kernel_error.as_ref().map(ToString::to_string),
        "notes": report.notes,
    })) + "\n"
}

fn release(linux: Option<Linux>) -> Option<String> {
    linux.as_ref().map(Linux::to_string)
}

fn answer(answer: Answer) -> Option<bool> {
    (answer != Answer::NotAsked).then_some(answer == Answer::Yes)
}

fn diagnostic(found: &Diagnostic, shows_log: bool) -> Value {
    let level = match found.level {
        Level::Refused => "refused",
        Level::Unsupported => "unsupported",
        Level::Fault => "fault",
        _ => "undecided",
    };
    let label = |label: &Label| {
        let mut value = source_json(label.source.as_ref());
        (value["place"], value["label"]) = (json!(label.place), json!(label.text));
        value
    };
    json!({
        "level": level,
        "code": found.code,
        "linux": release(found.linux),
        "program": found.program,
        "message": found.message,
        "at": found.labels.first().map(label),
        "cause": found.labels.get(1).map(label),
        "notes": found.notes,
        "help": found.help,
        "packet": found.packet.as_ref().map(hex::encode),
        "verifier_log": found.verifier_log.as_ref().filter(|_| shows_log),
    })
}
