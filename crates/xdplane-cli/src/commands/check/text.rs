//! The report of `check`, as text.

use xdplane::ErrorKind;
use xdplane::check::{Answer, Level, Linux, ProgramInfo, Report};

use super::snippet;
use crate::format::listing::columns;
use crate::format::numbers::{counted, grouped};
use crate::process::console::escape;

const MAX_DIAGNOSTICS: usize = 20;

pub fn render(report: &Report, label: &str, shows_log: bool, needs_engine: bool) -> String {
    let mut parts = vec![programs(report), verification(report), maps(report), globals(report)];
    parts.push(report.notes.iter().map(|note| format!("note: {}\n", escape(note))).collect());
    for found in report.diagnostics.iter().take(MAX_DIAGNOSTICS) {
        let log = found.verifier_log.iter().filter(|_| shows_log).flat_map(|log| log.lines());
        parts.push(log.map(|line| escape(line) + "\n").collect());
        parts.push(snippet::render(found, shows_log, needs_engine));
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

fn word(answer: Answer, [yes, no]: [&str; 2]) -> String {
    match answer {
        Answer::Yes => yes,
        Answer::No => no,
        Answer::Undecided => "cannot decide",
        _ => "not asked",
    }
    .into()
}

fn programs(report: &Report) -> String {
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

fn verification(report: &Report) -> String {
    let verified = report.programs.iter().filter(|program| program.verifier != Answer::NotAsked);
    let of_limit = |count: u32| match report.linux.insn_limit() {
        Some(limit) => format!("{} of {}", grouped(count.into()), grouped(limit.into())),
        None => format!("{} (no limit)", grouped(count.into())),
    };
    let rows = verified.map(|program| {
        [
            Some(program.name.clone()),
            Some(word(program.verifier, ["accepts", "refuses"])),
            program.verified_instructions.map(of_limit),
            program.stack_bytes.map(|bytes| counted(bytes.into(), "byte")),
            program.oldest_linux.map(oldest),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".into()))
    });
    let rules = format!("Linux {}", report.linux);
    table(["Program", &rules, "Verified instructions", "Stack", "Oldest Linux"], rows)
}

fn oldest(linux: Linux) -> String {
    if linux == Linux::OLDEST { format!("{linux} or older") } else { linux.to_string() }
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
    let names = |is_selected: &dyn Fn(&ProgramInfo) -> bool| {
        let programs = report.programs.iter().filter(|program| is_selected(program));
        programs.map(|program| escape(&program.name)).collect::<Vec<_>>().join(", ")
    };
    // The programs with an answer, or "it" if that is all of them.
    let those = |side: fn(&ProgramInfo) -> Answer, answer| match report
        .programs
        .iter()
        .all(|p| side(p) == answer)
    {
        true => "it".to_owned(),
        false => names(&|p| side(p) == answer),
    };
    let (linux, mut parts) = (report.linux, Vec::new());
    let has_asked = any(|p| p.kernel, Answer::Yes) || any(|p| p.kernel, Answer::No);
    // The rules count only for a program that was not put to the kernel.
    let ruled =
        |p: &ProgramInfo| if p.kernel == Answer::NotAsked { p.verifier } else { Answer::NotAsked };
    parts.push(if report.diagnostics.iter().any(|found| found.program.is_empty()) {
        format!("Linux {linux} would refuse it")
    } else if any(|p| p.kernel, Answer::No) {
        format!("the kernel refuses {}", those(|p| p.kernel, Answer::No))
    } else if any(ruled, Answer::No) {
        format!("Linux {linux} would refuse {}", those(ruled, Answer::No))
    } else if any(ruled, Answer::Undecided) {
        format!("cannot decide whether Linux {linux} accepts {}", those(ruled, Answer::Undecided))
    } else if has_asked {
        format!("the kernel accepts {}", those(|p| p.kernel, Answer::Yes))
    } else {
        format!("Linux {linux} would accept {}", those(ruled, Answer::Yes))
    });
    parts.extend(report.oldest_linux.map(|linux| match linux == Linux::OLDEST {
        true => format!("it needs nothing newer than Linux {linux}"),
        false => format!("it needs Linux {linux} or later"),
    }));
    parts.push(match any(|p| p.engine, Answer::No) {
        true => "the engine cannot run it".to_owned(),
        false => format!("the engine can run {}", those(|p| p.engine, Answer::Yes)),
    });
    let faults = report.diagnostics.iter().filter(|found| found.level == Level::Fault).count();
    parts.extend((faults > 0).then(|| counted(faults as u64, "certain fault")));
    let unverified = report.diagnostics.iter().filter(|it| it.level == Level::NotVerified).count();
    parts.extend(
        (unverified > 0).then(|| format!("{} not verified", counted(unverified as u64, "line"))),
    );
    parts.extend((!has_asked).then(|| match &report.kernel_error {
        Some(error) if error.kind() == ErrorKind::Privilege => {
            "the kernel was not asked, which needs root".into()
        }
        Some(error) => format!("the kernel was not asked: {error}"),
        None => "the kernel was not asked".into(),
    }));
    let unchecked = names(&|p| (p.verifier, p.kernel) == (Answer::NotAsked, Answer::NotAsked));
    parts.extend((!unchecked.is_empty()).then(|| format!("not checked: {unchecked}")));
    parts.join("; ")
}
