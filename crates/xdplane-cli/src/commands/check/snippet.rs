//! A diagnostic, as a compiler would show it.

use std::io::IsTerminal;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level as Style, Renderer, Snippet};
use xdplane::SourceLine;
use xdplane::check::{Diagnostic, Label, Level};

use crate::format::listing::{short_path, source_text};
use crate::format::numbers::counted;
use crate::process::console::escape;

/// Lines further apart are shown as two excerpts, since one excerpt needs a line break for each
/// line between them.
const MAX_GAP: u32 = 100_000;

pub fn render(found: &Diagnostic, shows_log: bool, needs_engine: bool) -> String {
    let is_warning =
        found.level == Level::NotVerified || found.level == Level::Unsupported && !needs_engine;
    let style = if is_warning { Style::WARNING } else { Style::ERROR };
    let title = style.primary_title(escape(&format!("{}: {}", found.heading(), found.message)));
    let mut notes: Vec<_> =
        found.labels.iter().filter(|label| label.source.is_none()).map(unplaced).collect();
    notes.extend(found.notes.iter().cloned());
    notes.extend(found.packet.as_ref().map(|packet| {
        format!("it faulted there on a trial packet of {}", counted(packet.len() as u64, "byte"))
    }));
    if found.verifier_log.is_some() && !shows_log {
        notes.push("--verifier-log shows the verifier's whole log".into());
    }
    let group = Group::with_title(title)
        .elements(excerpts(&found.labels))
        .elements(notes.iter().map(|note| Style::NOTE.message(escape(note))))
        .elements(found.help.iter().map(|help| Style::HELP.message(escape(help))));
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if has_colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n"
}

fn unplaced(label: &Label) -> String {
    let text = if label.text.is_empty() { "here" } else { &label.text };
    format!("{}: {text} (build with -g to see source lines)", label.place)
}

type Excerpt = Snippet<'static, annotate_snippets::Annotation<'static>>;
type Marked<'a> = (AnnotationKind, &'a SourceLine, &'a str);

fn excerpts(labels: &[Label]) -> Vec<Excerpt> {
    let kinds = [AnnotationKind::Primary, AnnotationKind::Context];
    let marked = kinds.into_iter().zip(labels);
    let marked: Vec<Marked<'_>> = marked
        .filter_map(|(kind, label)| Some((kind, label.source.as_ref()?, &*label.text)))
        .collect();
    let are_near = |(_, a, _): &Marked<'_>, (_, b, _): &Marked<'_>| {
        a.file == b.file && a.line.abs_diff(b.line) < MAX_GAP
    };
    marked.chunk_by(are_near).map(excerpt).collect()
}

/// The object records only the lines that have instructions. The lines between are elided, not
/// shown as blank.
fn excerpt(marked: &[Marked<'_>]) -> Excerpt {
    let mut marked = marked.to_vec();
    marked.sort_by_key(|(_, source, _)| source.line);
    let first = marked[0].1;
    let (mut text, mut annotations, mut start, mut line) = (String::new(), Vec::new(), 0, None);
    for (kind, source, label) in marked {
        if line != Some(source.line) {
            let gap = source.line - line.unwrap_or(source.line);
            text.extend((0..gap).map(|skipped| if skipped == 0 { "\n" } else { "...\n" }));
            (start, line) = (text.len(), Some(source.line));
            text.push_str(&indented(&source.text));
        }
        let Range { start: from, end } = statement(source);
        let label = Some(escape(label)).filter(|label| !label.is_empty());
        annotations.push(kind.span(start + from..start + end).label(label));
    }
    let path = escape(&short_path(&first.file));
    Snippet::source(text + "\n").path(path).line_start(first.line as usize).annotations(annotations)
}

/// Leading tabs are left for the renderer to widen, so that its heading has the source's column.
fn indented(line: &str) -> String {
    let (tabs, rest) = line.split_at(line.len() - line.trim_start_matches('\t').len());
    tabs.to_owned() + &source_text(rest)
}

/// The bytes to underline in the line as it is shown: the name at the column, or all of it.
fn statement(source: &SourceLine) -> Range<usize> {
    let shown = indented(&source.text);
    let whole = shown.len() - shown.trim_start().len()..shown.len();
    let before = (source.column as usize).checked_sub(1).and_then(|at| source.text.get(..at));
    let Some(at) = before.map(|before| indented(before).len()) else { return whole };
    let name = shown[at..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    match name.unwrap_or(shown.len() - at) {
        0 => whole,
        len => at..at + len,
    }
}
