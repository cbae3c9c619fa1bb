//! The report of `check`, as text.

use xdplane::ErrorKind;
use xdplane::check::{Answer, Level, ProgramInfo, Report};

use super::snippet;
use crate::format::listing::columns;
use crate::format::numbers::{counted, grouped};
use crate::process::console::escape;

const MAX_DIAGNOSTICS: usize = 20;

pub fn render(report: &Report, label: &str, shows_log: bool) -> String {
    let mut parts = vec![programs(report), maps(report), globals(report)];
    parts.push(report.notes.iter().map(|note| format!("note: {}\n", escape(note))).collect());
    for found in report.diagnostics.iter().take(MAX_DIAGNOSTICS) {
        let log = found.verifier_log.iter().filter(|_| shows_log).flat_map(|log| log.lines());
        parts.push(log.map(|line| escape(line) + "\n").collect());
        parts.push(snippet::render(found, shows_log));
    }
    if let more @ 1.. = report.diagnostics.len().saturating_sub(MAX_DIAGNOSTICS) {
        parts.push(format!("and {more} more, which --json lists\n"));
    }
    parts.push(format!("{}: {}\n", escape(label), conclusion(report)));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut rows = rows.peekable();
    match rows.peek() {
        Some(_) => columns([heading.map(String::from)].into_iter().chain(rows)),
        None => String::new(),
    }
}

fn programs(report: &Report) -> String {
    let word = |answer, [yes, no]: [&str; 2]| match answer {
        Answer::Yes => yes.to_owned(),
        Answer::No => no.into(),
        _ => "not asked".into(),
    };
    let rows = report.programs.iter().map(|program| {
        [
            program.name.clone(),
            program.section.clone(),
            grouped(program.instructions as u64),
            word(program.engine, ["runs", "cannot run"]),
            word(program.kernel, ["accepts", "refuses"]),
            program.helpers.join(", "),
        ]
    });
    table(["Program", "Section", "Instructions", "Engine", "Kernel", "Helpers"], rows)
}

fn typed(name: Option<&String>, size: u32) -> String {
    match (name, counted(size.into(), "byte")) {
        // A ring buffer's records have a type, but the map has no size for them.
        (Some(name), _) if size == 0 => name.clone(),
        (Some(name), bytes) => format!("{name} ({bytes})"),
        (None, _) if size == 0 => "-".into(),
        (None, bytes) => bytes,
    }
}

fn maps(report: &Report) -> String {
    let rows = report.maps.iter().map(|map| {
        [
            map.name.clone(),
            map.kind.clone(),
            typed(map.key_type.as_ref(), map.key_size),
            typed(map.value_type.as_ref(), map.value_size),
            grouped(map.max_entries.into()),
        ]
    });
    table(["Map", "Type", "Key", "Value", "Entries"], rows)
}

fn globals(report: &Report) -> String {
    let rows = report.globals.iter().map(|global| {
        let c_type = typed(global.c_type.as_ref(), global.size);
        [global.name.clone(), global.section.clone(), c_type, global.value.clone()]
    });
    table(["Global", "Section", "Type", "Value"], rows)
}

fn conclusion(report: &Report) -> String {
    let any = |side: fn(&ProgramInfo) -> Answer, answer| {
        report.programs.iter().any(|p| side(p) == answer)
    };
    let count =
        |level| report.diagnostics.iter().filter(|found| found.level == level).count() as u64;
    let names = |is_selected: fn(&ProgramInfo) -> bool| {
        let programs = report.programs.iter().filter(|program| is_selected(program));
        programs.map(|program| escape(&program.name)).collect::<Vec<_>>().join(", ")
    };
    let unchecked = names(|p| (p.engine, p.kernel) == (Answer::NotAsked, Answer::NotAsked));
    let mut parts = vec![match count(Level::Unsupported) > 0 || any(|p| p.engine, Answer::No) {
        true => "the engine cannot run it".to_owned(),
        false if any(|p| p.engine, Answer::NotAsked) => {
            format!("the engine can run {}", names(|p| p.engine == Answer::Yes))
        }
        false => "the engine can run it".into(),
    }];
    if let faults @ 1.. = count(Level::Fault) {
        parts.push(counted(faults, "certain fault"));
    }
    if let unverified @ 1.. = count(Level::NotVerified) {
        parts.push(format!("{} not verified", counted(unverified, "place")));
    }
    parts.push(match &report.kernel_error {
        _ if any(|p| p.kernel, Answer::No) => match report.programs.len() {
            1 => "the kernel refuses it".into(),
            _ => format!("the kernel refuses {}", names(|p| p.kernel == Answer::No)),
        },
        _ if any(|p| p.kernel, Answer::Yes) => match unchecked.is_empty() {
            true => "the kernel accepts it".into(),
            false => format!("the kernel accepts {}", names(|p| p.kernel == Answer::Yes)),
        },
        Some(error) if error.kind() == ErrorKind::Privilege => {
            "the kernel was not asked, which needs root".into()
        }
        Some(error) => format!("the kernel was not asked: {error}"),
        None => "the kernel was not asked".into(),
    });
    parts.extend((!unchecked.is_empty()).then(|| format!("not checked: {unchecked}")));
    parts.join("; ")
}
