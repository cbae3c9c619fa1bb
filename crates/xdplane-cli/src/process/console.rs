//! Standard output and standard error. Nothing here panics, or lets text from a file send control
//! sequences to a terminal.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Error, Result};
pub use xdplane::unstable::terminal::{escape, json_text};

use crate::process::background_writer::BackgroundWriter;

pub const CANNOT_PRINT: &str = "cannot write standard output";

static BROKEN: AtomicBool = AtomicBool::new(false);
/// Standard output and standard error, in a command that must not wait for them.
static WRITERS: OnceLock<[BackgroundWriter; 2]> = OnceLock::new();
static LOST_LINES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CAPTURED: RefCell<Option<Captured>> = const { RefCell::new(None) };
}

/// What would have been written.
#[derive(Default)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
}

impl Captured {
    pub fn show(&self) -> Result<()> {
        self.stderr.strip_suffix('\n').into_iter().for_each(say);
        print(&self.stdout)
    }
}

/// Collects what this thread prints during `work`, to be shown later or sent to a client.
pub fn capture<T>(work: impl FnOnce() -> T) -> (T, Captured) {
    let outer = CAPTURED.replace(Some(Captured::default()));
    let result = work();
    (result, CAPTURED.replace(outer).unwrap_or_default())
}

/// Inside [`capture`], takes what has been written so far.
pub fn take_captured() -> Captured {
    CAPTURED.with_borrow_mut(|captured| captured.as_mut().map(std::mem::take)).unwrap_or_default()
}

fn is_captured(keep: impl FnOnce(&mut Captured)) -> bool {
    CAPTURED.with_borrow_mut(|captured| captured.as_mut().map(keep).is_some())
}

/// From now on a message never waits for its reader. Past a backlog, messages are lost and counted.
pub fn never_wait() -> Result<()> {
    const BACKLOG: usize = 1 << 20;
    let writer = |stream: &dyn AsFd| {
        let stream = stream.as_fd().try_clone_to_owned()?;
        BackgroundWriter::start(BACKLOG, false, || Ok(stream.into()))
    };
    let writers = [writer(&io::stdout())?, writer(&io::stderr())?];
    WRITERS.get_or_init(|| writers);
    Ok(())
}

/// Waits briefly for queued messages to reach standard error.
pub fn finish() {
    if WRITERS.get().is_some_and(|[_, stderr]| stderr.drain_queue().is_err()) {
        BROKEN.store(true, Ordering::Relaxed);
    }
}

/// Writes to standard output, as it is.
pub fn print(text: &str) -> Result<()> {
    if is_captured(|output| output.stdout += text) {
        return Ok(());
    }
    if let Some([stdout, _]) = WRITERS.get() {
        stdout.clone().write_all(text.as_bytes())?;
        return stdout.drain_queue().map_err(Error::msg).context(CANNOT_PRINT);
    }
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context(CANNOT_PRINT)
}

/// Writes one line of JSON to standard output.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(json_text(&serde_json::to_string(value)?) + "\n"))
}

/// Writes a line, or several, to standard error.
pub fn say(message: impl Display) {
    let lines: String = message.to_string().split('\n').map(|line| escape(line) + "\n").collect();
    if !is_captured(|output| output.stderr += &lines) && !write_to_stderr(&lines) {
        BROKEN.store(true, Ordering::Relaxed);
    }
}

fn write_to_stderr(lines: &str) -> bool {
    let Some([_, stderr]) = WRITERS.get() else {
        return io::stderr().write_all(lines.as_bytes()).is_ok();
    };
    if !stderr.has_room() {
        LOST_LINES.fetch_add(lines.lines().count(), Ordering::Relaxed);
        return false;
    }
    let gap = match LOST_LINES.swap(0, Ordering::Relaxed) {
        0 => String::new(),
        lost => format!("warning: {lost} lines are missing here, as nothing was reading them\n"),
    };
    stderr.clone().write_all((gap + lines).as_bytes()).is_ok()
}

pub fn notes(notes: &[String]) {
    notes.iter().for_each(|note| say(format_args!("note: {}", escape(note))));
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Warns in one line, even if the text holds a line break.
pub fn warn_line(text: &str) {
    warn(escape(text));
}

pub fn error(error: &anyhow::Error) {
    say(format_args!("error: {error:#}"));
}

/// Whether a write to standard error has failed. Only the exit code can report that.
pub fn is_broken() -> bool {
    BROKEN.load(Ordering::Relaxed)
}

/// Like [`escape`], but keeps the line breaks.
pub fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// A JSON string, which also escapes the controls that JSON itself would let through.
pub fn json_string(text: impl Display) -> String {
    json(&text.to_string().into())
}

/// Any JSON on one line, with its strings as from [`json_string`].
pub fn json(value: &serde_json::Value) -> String {
    json_text(&value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\x1b[2J\n\u{9b}\u{202e}\"";

    #[test]
    fn controls_become_escapes() {
        assert_eq!(escape(HOSTILE), r#"é\u{1b}[2J\n\u{9b}\u{202e}""#);
    }

    #[test]
    fn json_keeps_the_text_but_shows_no_control() {
        let quoted = json_string(HOSTILE);
        assert_eq!(escape(&quoted), quoted);
        assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), HOSTILE);
    }
}
