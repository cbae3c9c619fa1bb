//! Turns load errors, from the engine and from the kernel, into diagnostics.

use xdplane_kernel::Refusal;
use xdplane_object::Object;

use super::{Diagnostic, Label, Level};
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

/// A refusal, with the place and the advice that the engine has for the same mistake, if any.
pub(super) fn with_advice(refusal: Diagnostic, engines: Vec<Diagnostic>) -> Diagnostic {
    match engines.into_iter().find(|it| it.help.is_some()) {
        Some(Diagnostic { labels, help, .. }) => Diagnostic { labels, help, ..refusal },
        None => refusal,
    }
}

/// The kernel reports where it stopped. If our verifier stops there too, it explains why.
pub(super) fn of_kernel(
    error: xdplane_kernel::Error,
    program: &str,
    ours: Option<Diagnostic>,
) -> Diagnostic {
    let xdplane_kernel::Error::Refused(refusal) = error else {
        return Diagnostic::new(Level::Refused, "kernel", program, error.to_string());
    };
    let Refusal { program, errno, message, line, log, notes, .. } = *refusal;
    let message = if message.is_empty() { errno.to_string() } else { message };
    let labels = line.iter().map(Label::at).collect();
    let verifier_log = Some(log).filter(|log| !log.is_empty());
    let base = Diagnostic::new(Level::Refused, "kernel", &program, message);
    let mut theirs = Diagnostic { labels, notes, verifier_log, ..base };
    let is_same = |ours: &Diagnostic| {
        let is_there = |label: usize| ours.place(label) == theirs.place(0);
        let says = |words: &[&str]| words.iter().any(|word| theirs.message.contains(word));
        match ours.code {
            _ if ours.level != Level::Refused || ours.program != theirs.program => false,
            // For these the kernel stops wherever it happens to be.
            "loop" | "complexity" => says(&["loop", "too large", "too complex", "back-edge"]),
            "stack-size" => says(&["stack"]),
            _ => theirs.labels.is_empty() || is_there(0) || is_there(1),
        }
    };
    if let Some(Diagnostic { code, message, labels, notes, help, .. }) = ours.filter(is_same) {
        theirs.notes.splice(..0, [message].into_iter().chain(notes));
        theirs = Diagnostic { code, labels, help, ..theirs };
    }
    theirs
}
