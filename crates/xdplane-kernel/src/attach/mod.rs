//! Attaching programs to interfaces and cgroups.

mod cgroup;
mod link;
mod steering;
mod tcx;
mod trampoline;
mod xdp;

pub use cgroup::{Cgroup, Sharing};
pub use link::Link;
pub use steering::{Origin, Steering};
pub use tcx::TcxProgram;
pub use trampoline::Trampoline;
pub use xdp::{ExplainRefusal, Mode, XdpLink};
