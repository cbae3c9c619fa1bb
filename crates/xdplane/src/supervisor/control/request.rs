//! The side of the control socket that answers a request.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;

use super::protocol::{self, Command, Reply};
use super::socket::Listener;
use crate::Result;
use crate::supervisor::File;
use crate::supervisor::server::{Phase, Server, Session};
use crate::supervisor::status::{MapSelection, TargetStatus};

/// A request that has been received in full.
pub struct Request<'a> {
    /// The interface whose socket it arrived on.
    pub interface: &'a str,
    session: &'a Session<'a, UnixStream>,
}

impl Listener {
    /// Answers requests, each on its own thread, until the server is dropped. `execute` replies
    /// to every command but `status`, and returns the exit code.
    pub fn serve<C: DeserializeOwned>(
        interface: String,
        status: impl Fn(Option<&MapSelection>) -> Result<Vec<TargetStatus>> + Send + Sync + 'static,
        execute: impl Fn(&Request<'_>, C, Vec<File>) -> u8 + Send + Sync + 'static,
    ) -> Result<Server> {
        Server::start("control", Self::bind(&interface)?, Self::accept, move |session| {
            let received = protocol::read_request(&session.stream);
            session.enter(Phase::Waiting);
            let request = Request { interface: &interface, session };
            let describe = |selection: Option<&MapSelection>| {
                let own = status(selection)?.into_iter().find(|it| it.target() == interface);
                let _ = request.reply(Reply::Stdout(serde_json::json!(own).to_string()));
                Ok(0)
            };
            let code = received.and_then(|(command, files)| match command {
                Command::Status => describe(None),
                Command::Metrics(selection) => describe(Some(&selection)),
                Command::Other(command) => Ok(execute(&request, command, files)),
            });
            // A reply fails only if the client has gone away.
            let _ = request.reply(Reply::Exit(code.unwrap_or_else(|error| {
                let _ = request.reply(Reply::Stderr(format!("error: {error}\n")));
                2
            })));
        })
    }
}

impl Request<'_> {
    /// Sends a part of the answer.
    pub fn reply(&self, reply: Reply) -> io::Result<()> {
        protocol::write_reply(&self.session.stream, &reply)
    }

    /// Lets the client stay connected, and stop reading, for as long as it likes.
    pub fn keep_open(&self) -> io::Result<()> {
        self.session.enter(Phase::Subscribed);
        self.session.stream.set_write_timeout(None)
    }

    /// Waits up to 20 ms.
    pub fn has_hung_up(&self) -> bool {
        self.hangs_up_within(Duration::from_millis(20))
    }

    /// The client has nothing more to send, so anything readable is its end.
    pub(crate) fn hangs_up_within(&self, time: Duration) -> bool {
        let (stream, timeout) = (&self.session.stream, Timespec::try_from(time).ok());
        poll(&mut [PollFd::new(stream, PollFlags::IN)], timeout.as_ref()).is_ok_and(|it| it > 0)
    }
}
