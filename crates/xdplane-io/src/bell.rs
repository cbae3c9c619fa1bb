//! Wakes a thread that sleeps on file descriptors.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

/// Once rung, it stays readable until it is silenced. Its clones are the same bell.
#[derive(Clone, Debug)]
pub struct Bell(Arc<OwnedFd>);

impl Bell {
    /// A silent bell.
    pub fn new() -> io::Result<Self> {
        let fd = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(fd)))
    }

    /// Wakes whoever waits, or is about to.
    pub fn ring(&self) {
        // It fails only when the bell is already ringing.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Stops the ringing.
    pub fn silence(&self) {
        // It fails only when the bell is already silent.
        let _ = rustix::io::read(&self.0, &mut [0u8; 8]);
    }

    /// What to poll.
    pub fn signal(&self) -> &Arc<OwnedFd> {
        &self.0
    }

    /// Sleeps until the bell rings, one of `others` is readable, `limit` passes or a signal comes.
    pub fn wait(&self, others: &[impl AsFd], limit: Option<Duration>) {
        let fds = others.iter().map(AsFd::as_fd).chain([self.0.as_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // After any failure the caller looks for work, as it does after success.
        let _ = rustix::event::poll(&mut fds, limit.as_ref());
        if fds.last().is_some_and(|bell| !bell.revents().is_empty()) {
            self.silence();
        }
    }
}
