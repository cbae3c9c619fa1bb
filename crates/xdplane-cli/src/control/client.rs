//! The side that asks.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use xdplane::control::{Connection, connect};

use super::request::{self, Command, Following};
use super::wire::{self, tag};
use crate::commands::status::Attached;
use crate::load::input::Input;
use crate::process::{Exit, console, signals};

/// A connection to the process that has an interface. It is good for one request.
pub struct Run<'a> {
    interface: &'a str,
    stream: UnixStream,
}

pub fn find(interface: &str) -> Result<Option<Run<'_>>> {
    match connect(interface)? {
        Connection::Open(stream) => return Ok(Some(Run { interface, stream })),
        Connection::Absent => {}
        _ => console::warn(format_args!(
            "{}: ignoring a control socket of another user's, which has not shown any right to \
             the interface; `ss -xlp` names its process",
            console::escape(interface)
        )),
    }
    Ok(None)
}

impl Run<'_> {
    /// Has the run carry out a command, and shows its output.
    pub fn ask(self, command: Command, files: &[Input]) -> Result<Exit> {
        // The run goes through with a change, so wait to say what it was.
        command.is_change().then(signals::install).transpose()?;
        // A server that stops reading has said why.
        let _ = request::send(&self.stream, command, files);
        let _ = self.stream.shutdown(Shutdown::Write);
        self.show_replies()
    }

    pub fn status(self) -> Result<Attached> {
        let interface = self.interface;
        self.stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let (status, output) = console::capture(|| self.ask(Command::Status, &[]));
        if status? != Exit::Done {
            bail!("{interface}: {}", output.stderr.trim().trim_start_matches("error: "));
        }
        serde_json::from_str(&output.stdout)
            .with_context(|| format!("{interface}: the run's status"))
    }

    /// A signal ends it as its limits do.
    pub fn follow(self, following: Following) -> Result<Exit> {
        let _ = request::send(&self.stream, Command::Events(following), &[]);
        let stream = self.stream.try_clone()?;
        let watch = move || {
            while !signals::wants_stop() {
                thread::sleep(Duration::from_millis(50));
            }
            stream.shutdown(Shutdown::Write)
        };
        thread::Builder::new().spawn(watch).context("cannot start a thread")?;
        self.show_replies()
    }

    fn show_replies(&self) -> Result<Exit> {
        loop {
            let (tag, bytes) = wire::read_frame(&self.stream, usize::MAX).with_context(|| {
                format!("{}: the run has ended, or has too many clients", self.interface)
            })?;
            let text = String::from_utf8_lossy(&bytes);
            match (tag, &bytes[..]) {
                // The server may be another user's, and this terminal root's.
                (tag::STDOUT, _) => console::print(&console::escape_lines(&text))?,
                (tag::STDERR, _) => console::say(text.strip_suffix('\n').unwrap_or(&text)),
                (tag::EXIT, [0]) => return Ok(Exit::Done),
                (tag::EXIT, [1]) => return Ok(Exit::Finding),
                (tag::EXIT, _) => return Ok(Exit::Failed),
                _ => {}
            }
        }
    }
}
