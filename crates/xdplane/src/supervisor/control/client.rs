//! The side of the control socket that sends a request.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;

use super::protocol::{self, Command, Reply};
use super::socket::{Connection, connect};
use crate::supervisor::status::{MapSelection, TargetStatus};
use crate::supervisor::{File, Warn};
use crate::{Error, ErrorKind, Result};

/// A connection to the process that runs programs on an interface. It carries one request.
pub struct Client {
    interface: String,
    stream: UnixStream,
}

impl Client {
    /// Returns `None` if no process that can be trusted is listening.
    pub fn connect(interface: &str, warn: Warn) -> Result<Option<Self>> {
        match connect(interface)? {
            Connection::Open(stream) => {
                return Ok(Some(Self { interface: interface.into(), stream }));
            }
            Connection::Absent => {}
            Connection::Untrusted => warn(&format!(
                "{interface}: ignoring a control socket of another user, who has not shown any \
                 right to the interface; `ss -xlp` names its process"
            )),
        }
        Ok(None)
    }

    /// The interface that it was made for.
    pub fn interface(&self) -> &str {
        &self.interface
    }

    /// Sends the request. If the server stops reading it, the replies say why.
    pub fn send(&self, command: impl Serialize, files: &[File]) {
        let _ = protocol::write_request(&self.stream, command, files);
    }

    /// Says that the client wants nothing more, which ends a subscription to events.
    pub fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    /// Waits for the next part of the answer.
    pub fn receive(&self) -> Result<Reply> {
        let about = || format!("{}: the run has ended, or has too many clients", self.interface);
        protocol::read_reply(&self.stream).map_err(|error| error.about(about()))
    }

    /// Asks the run for the status of this interface.
    pub fn status(self) -> Result<TargetStatus> {
        self.ask(&Command::Status)
    }

    /// The same, with what the metrics show of its maps.
    pub fn metrics(self, selection: &MapSelection) -> Result<TargetStatus> {
        self.ask(&Command::Metrics(selection.clone()))
    }

    fn ask(self, command: &Command<()>) -> Result<TargetStatus> {
        let failed = |why: &str| Error::new(ErrorKind::Io, why).about(&self.interface);
        let _ = self.stream.set_read_timeout(Some(Duration::from_secs(30)));
        self.send(command, &[]);
        self.hang_up();
        match self.receive()? {
            Reply::Stdout(json) => serde_json::from_str(&json)
                .map_err(|error| failed(&format!("the run's status: {error}"))),
            Reply::Stderr(text) => Err(failed(text.trim().trim_start_matches("error: "))),
            Reply::Bytes(_) | Reply::Exit(_) => Err(failed("the run sent no status")),
        }
    }
}
