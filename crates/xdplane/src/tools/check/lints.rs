//! Merges the analysis's lints, which are per instruction, into one diagnostic for each mistake.

use std::collections::HashMap;

use xdplane_vm::{Lint, Location};

use super::search::Witnesses;
use super::{Diagnostic, Label, Level};
use crate::SourceLine;
use crate::types::list;

/// The licences that Linux considers compatible with the GPL.
const GPL: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

pub(super) fn suits_gpl(license: &str) -> bool {
    GPL.contains(&license)
}

/// For each kind of lint on each line, the one that reaches furthest is reported.
pub(super) fn by_line(
    program: &str,
    id: u32,
    lints: Vec<Lint>,
    witnesses: &Witnesses,
) -> Vec<Diagnostic> {
    let (mut groups, mut indices) = (Vec::<Vec<Lint>>::new(), HashMap::new());
    for lint in lints {
        let index = *indices.entry((lint.code, lint.at.place.clone())).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(lint);
    }
    let diagnose = |group: Vec<Lint>| {
        let witness = |lint: &Lint| witnesses.get(&(id, lint.at.pc));
        let packet = group.iter().find_map(witness).cloned();
        let is_certain = packet.is_some() || group.iter().any(|lint| lint.certain);
        let level = if is_certain { Level::Fault } else { Level::NotVerified };
        let Lint { code, message, help, at, cause, .. } =
            group.into_iter().rev().max_by_key(|lint| lint.reach)?;
        let labels = [at].into_iter().chain(cause).map(label).collect();
        let help = Some(help.into());
        Some(Diagnostic { labels, help, packet, ..Diagnostic::new(level, code, program, message) })
    };
    groups.into_iter().filter_map(diagnose).collect()
}

fn label(Location { place, line, label, .. }: Location) -> Label {
    Label { place, source: line.as_ref().map(SourceLine::new), text: label }
}

/// One short bounds check or missing null check affects every later access. So the most severe,
/// earliest diagnostic is reported, and lists the others.
pub(super) fn by_cause(mut found: Vec<Diagnostic>) -> Vec<Diagnostic> {
    found.sort_by_key(|diagnostic| diagnostic.level);
    let mut kept: Vec<(Diagnostic, Vec<String>)> = Vec::new();
    for new in found {
        let has_same_cause = |(old, _): &&mut (Diagnostic, _)| {
            // For a lock or a record that is not released, the second label is the return, not a
            // cause.
            let is_cause = new.place(1).is_some() && !matches!(new.code, "lock" | "record");
            old.code == new.code
                && (new.code == "licence" || is_cause && old.place(1) == new.place(1))
        };
        match kept.iter_mut().find(has_same_cause) {
            Some((_, others)) => others.extend(new.place(0).map(String::from)),
            None => kept.push((new, Vec::new())),
        }
    }
    let finish = |(mut diagnostic, others): (Diagnostic, Vec<String>)| {
        if !others.is_empty() {
            let others = list(others.iter().map(String::as_str));
            diagnostic.notes.push(format!("the same cause affects {others}"));
        }
        diagnostic
    };
    kept.into_iter().map(finish).collect()
}
