//! Wakes a thread that sleeps on file descriptors.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

/// An eventfd, which stays readable from a wake-up until it is reset. Clones share it.
#[derive(Clone, Debug)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    /// A waker with no wake-up pending.
    pub fn new() -> io::Result<Self> {
        let fd = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(fd)))
    }

    /// Wakes whoever waits, or is about to.
    pub fn wake(&self) {
        // It fails only when a wake-up is already pending.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Clears any pending wake-up.
    pub fn reset(&self) {
        // It fails only when none is pending.
        let _ = rustix::io::read(&self.0, &mut [0u8; 8]);
    }

    /// What to poll.
    pub fn signal(&self) -> &Arc<OwnedFd> {
        &self.0
    }

    /// Sleeps until it is woken, one of `others` is readable, `limit` passes or a signal comes.
    pub fn wait(&self, others: &[impl AsFd], limit: Option<Duration>) {
        let fds = others.iter().map(AsFd::as_fd).chain([self.0.as_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // After any failure the caller looks for work, as it does after success.
        let _ = rustix::event::poll(&mut fds, limit.as_ref());
        if fds.last().is_some_and(|waker| !waker.revents().is_empty()) {
            self.reset();
        }
    }
}
