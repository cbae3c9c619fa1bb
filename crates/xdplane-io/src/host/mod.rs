//! Reading and changing the host's network, mostly through netlink.
//!
//! Everything here belongs to the network namespace of the thread that calls or makes it. Handles
//! stay with that namespace when they move to another thread.

mod alt_names;
mod control_socket;
mod features;
mod link;
mod netlink;
mod queues;
mod route;
mod routing;
mod rule;
mod settings;
mod sys;
mod sysfs;
mod tap;
mod tc;
mod veth;
mod watch;
mod xdp;

use std::io;
use std::os::unix::fs::MetadataExt;

pub use control_socket::{ConnectResult, ControlListener};
pub use link::{Counters, Link, XdpMode, XdpProgram};
pub use queues::Queues;
pub use route::{Path, Route, RouteKind};
pub use routing::{Address, Forwarding, Neighbour, Routing};
pub use rule::{Rule, RuleAction};
pub use settings::{Promiscuous, Setting};
pub use sysfs::Sysfs;
pub use tap::{Tap, TapQueue};
pub use tc::{Filter, FilterQdisc};
pub use veth::Namespace;
pub use watch::{Changes, Follower, Watch};

/// A number that only the calling thread's network namespace has. From Linux 5.14 on, no later
/// namespace gets it either, until the next boot.
pub fn namespace_id() -> io::Result<u64> {
    sys::namespace_cookie(&netlink::Socket::new()?)
        .or_else(|_| Ok(std::fs::metadata("/proc/thread-self/ns/net")?.ino()))
}

/// Says what was being done, and keeps the error's kind.
fn while_trying(what: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {what}: {error}"))
}
