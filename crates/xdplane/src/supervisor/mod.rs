//! Supervises programs on live interfaces. Not part of the stable API.
//!
//! | Module | Job |
//! |---|---|
//! | `run` | Attaches, replaces and watches a run's programs, in the kernel or in the engine |
//! | `control` | Lets other processes reach a run: the socket, its protocol, and both ends |
//! | `status`, `counters` | Describe what is attached to an interface or a cgroup |
//! | `query` | Gathers the status from runs, pins and the kernel |
//! | `metrics` | Renders a status for Prometheus, and serves it |
//! | `tap` | Copies packets with their verdicts, and carries the copies to a client or a file |
//! | `capture`, `sender` | Take packets from a plane's queues, and send a replay's packets out |
//!
//! Nothing here prints. A function that has warnings takes a [`Warn`] callback.

#[cfg(target_os = "linux")]
pub mod capture;
#[cfg(target_os = "linux")]
pub mod control;
pub mod counters;
#[cfg(target_os = "linux")]
pub mod metrics;
#[cfg(target_os = "linux")]
mod packets;
#[cfg(target_os = "linux")]
pub mod query;
#[cfg(target_os = "linux")]
pub mod run;
#[cfg(target_os = "linux")]
pub mod sender;
#[cfg(target_os = "linux")]
pub mod server;
#[cfg(target_os = "linux")]
pub mod status;
#[cfg(target_os = "linux")]
pub mod tap;

use std::time::{Duration, SystemTime};

/// Shows a warning. Its text may quote names with control characters in them.
pub type Warn = fn(&str);

/// A file that has been read, so that it can be sent to a run.
pub struct File {
    /// What messages call it.
    pub name: String,
    /// Its contents.
    pub bytes: Vec<u8>,
}

/// The longest that a live loop waits before it checks whether to stop.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The time since 1970.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
