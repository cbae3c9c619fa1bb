//! Programs on real interfaces, run by Linux.
//!
//! An [`Attachment`] lasts no longer than the process. One that is made through a [`PinDir`] stays
//! until it is detached, and any later process can find it there. Both need root, and take an
//! engine that was built [`for_attachment`](crate::EngineBuilder::for_attachment).
//!
//! ```no_run
//! use xdplane::attach::Attachment;
//! use xdplane::{Engine, Object, Verdict};
//!
//! let old = Engine::builder(&Object::open("filter.o")?).for_attachment().build()?;
//! let mut attachment = Attachment::new(&old, ["eth0"], None)?;
//!
//! let new = Engine::builder(&Object::open("filter2.o")?).replacing(&old).build()?;
//! attachment.replace(&new)?;
//! println!("{} dropped", attachment.counters()?.verdict(Verdict::Drop));
//! # Ok::<(), xdplane::Error>(())
//! ```
//!
//! An engine with tc programs goes on each of its [`Hook`](crate::Hook)s, beside any tc programs
//! of other tools. A replacement may add and remove hooks.
//!
//! Interfaces are those of the calling thread's network namespace. A [`PinDir`] also puts
//! `cgroup_skb` programs on a [`Cgroup`]: see [`PinDir::attach_filters`].

mod attachment;
mod cgroup;
mod clsact;
mod counters;
mod events;
mod foreign;
mod holder;
mod hook_program;
mod interface;
pub(crate) mod nic_settings;
mod pins;
pub(crate) mod redirect_targets;
pub(crate) mod requirements;
mod setup;
mod snapshot;
mod switch;
pub(crate) mod tap;
mod warnings;
mod xdp;

pub use attachment::Attachment;
pub use cgroup::{Cgroup, CgroupProgram};
pub use counters::Counters;
pub use events::Events;
pub use foreign::Foreign;
pub use hook_program::HookProgram;
pub use interface::{Interface, Mode, Occupant};
pub(crate) use pins::tap::PinnedTap;
pub use pins::{NewFilter, PinDir, Pinned, PinnedFilter};
