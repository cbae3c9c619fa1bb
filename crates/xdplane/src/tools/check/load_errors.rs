//! Turns load errors, from the engine and from the kernel, into diagnostics.

use xdplane_abi::program_type::LoadType;
use xdplane_kernel::{Loaded, Options, Refusal};
use xdplane_object::{Object, ProgramKind};

use super::{Answer, Diagnostic, Label, Level, Report};
use crate::{Error, ErrorKind, Result};

const NO_EXIT: &str = "the function ends without an exit";
const CUT_SHORT: &str = "clang leaves out what follows a sure mistake; look for a pointer that is \
                         used here on the side of its test where it is NULL";

/// An error that is not about the object called `name` is returned as it is.
pub(super) fn of_engine(
    error: Error,
    name: &str,
    object: &Object,
    index: usize,
) -> Result<Vec<Diagnostic>> {
    let (text, kind) = (error.to_string(), error.kind());
    let is_refusal = matches!(kind, ErrorKind::Unsupported | ErrorKind::Limit | ErrorKind::BadFile);
    let text = text.strip_prefix(&format!("{name}: ")).filter(|_| is_refusal).ok_or(error)?;
    let lines = object.link(index).map(|linked| linked.lines).unwrap_or_default();
    let labels: Vec<_> = lines.iter().map(Label::at).collect();
    // Several reasons come under a heading, a line each.
    let reasons: Vec<_> = text.split("\n  ").collect();
    let (lead, reasons) = match &reasons[..] {
        [_heading, reasons @ ..] if !reasons.is_empty() => ("the program needs ", reasons),
        only => ("", only),
    };
    let diagnose = |reason: &&str| {
        let placed = reason.split_once(": ").and_then(|(place, rest)| {
            Some((labels.iter().find(|label| label.place == place)?.clone(), rest))
        });
        let message =
            placed.as_ref().map_or(reason.to_string(), |(_, rest)| format!("{lead}{rest}"));
        let program = &object.programs[index].name;
        let labels = placed.into_iter().map(|(label, _)| label).collect();
        let mut found = Diagnostic::new(Level::Unsupported, "engine", program, message);
        if found.message.starts_with(NO_EXIT) {
            (found.message, found.help) = (NO_EXIT.into(), Some(CUT_SHORT.into()));
        }
        Diagnostic { labels, ..found }
    };
    Ok(reasons.iter().map(diagnose).collect())
}

/// Asks the kernel about program types that the engine does not run. A program that needs an attach
/// target, or whose type this kernel lacks, stays [`Answer::NotAsked`].
pub(super) fn ask_about_other_types(object: &Object, report: &mut Report) {
    for (index, spec) in object.programs.iter().enumerate() {
        if spec.kind == ProgramKind::Other
            && let Some(other) = LoadType::of_unsupported(&spec.section)
            && xdplane_kernel::probe_type(other)
        {
            let mut found = Vec::new();
            report.programs[index].kernel = ask_kernel(object, index, Some(other), &mut found);
            report.add(found);
        }
    }
}

/// Loads the program in the kernel, whose answer overrides our unproven lints.
pub(super) fn ask_kernel(
    object: &Object,
    index: usize,
    other_type: Option<LoadType>,
    found: &mut Vec<Diagnostic>,
) -> Answer {
    let refusal = match Loaded::new(object, index, Options { other_type, ..Options::default() }) {
        Ok(_) => {
            found.retain(|ours| {
                ours.level == Level::Unsupported
                    || ours.packet.is_some()
                    || ours.code == "unwritten"
            });
            return Answer::Yes;
        }
        Err(xdplane_kernel::Error::Refused(refusal)) => explained(*refusal, found),
        Err(error) => Diagnostic::new(
            Level::Refused,
            "kernel",
            &object.programs[index].name,
            error.to_string(),
        ),
    };
    found.insert(0, refusal);
    Answer::No
}

/// The verifier reports where it stopped. Our lint for that line, if there is one, explains why.
fn explained(refusal: Refusal, found: &mut Vec<Diagnostic>) -> Diagnostic {
    let Refusal { program, errno, message, line, log, notes, .. } = refusal;
    let message = if message.is_empty() { errno.to_string() } else { message };
    let labels = line.iter().map(Label::at).collect();
    let verifier_log = Some(log).filter(|log| !log.is_empty());
    let base = Diagnostic::new(Level::Refused, "kernel", &program, message);
    let mut theirs = Diagnostic { labels, notes, verifier_log, ..base };
    let is_same = |ours: &Diagnostic| {
        let is_there =
            |label: usize| ours.place(label).is_some() && ours.place(label) == theirs.place(0);
        let says = |words: &[&str]| words.iter().any(|word| theirs.message.contains(word));
        match ours.code {
            "engine" => false,
            // For these the verifier stops wherever it happens to be.
            "loop" => says(&["loop", "too large", "too complex", "back-edge"]),
            "stack-size" => says(&["combined stack"]),
            "lock" | "record" => is_there(0) || is_there(1),
            _ => is_there(0),
        }
    };
    if let Some(ours) = found.iter().position(is_same).map(|at| found.remove(at)) {
        theirs.notes.insert(0, ours.message);
        let Diagnostic { code, labels, help, packet, .. } = ours;
        theirs = Diagnostic { code, labels, help, packet, ..theirs };
    }
    theirs
}
