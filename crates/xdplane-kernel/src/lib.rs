//! The same object in Linux: xdplane's own loader, through `bpf(2)`.
//!
//! [`Loaded`] owns one program, the programs that it can tail-call and the object's maps. Dropping
//! it leaves nothing behind, unless a [`Link`] attaches the program or something has been pinned.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use xdplane_kernel::{Loaded, Options};
//!
//! let object = xdplane_object::Object::parse(&std::fs::read("filter.o")?)?;
//! let mut loaded = Loaded::new(&object, 0, Options::default())?;
//! let mut batch = loaded.batch()?;
//! let run = batch.run(&[0; 60], 0)?;
//! println!("code {}, {} bytes, {} events", run.code, run.data.len(), run.events().count());
//! # Ok(()) }
//! ```
//!
//! The crate builds on any system. Outside Linux every load ends in [`Error::NeedsLinux`].

mod batch;
mod blob;
mod cgroup;
mod clock;
mod counting;
mod cpus;
mod error;
mod events;
mod grace;
mod guesses;
mod kconfig;
mod link;
mod loaded;
mod map;
mod memlock;
mod metadata;
mod objects;
mod opcodes;
mod privilege;
mod program;
mod program_type;
pub mod reporting;
mod slots;
mod source;
mod splice;
mod steering;
mod sys;
mod targets;
mod vmlinux;
mod xdp;

pub use batch::{Batch, Run};
pub use cgroup::{Cgroup, Sharing};
pub use clock::{Redirect, SharedClock, Through};
pub use cpus::possible as possible_cpus;
pub use error::{Error, Result};
pub use events::{Event, Listener};
pub use grace::wait_for_programs;
pub use kconfig::read_kconfig;
pub use link::{Link, LinkInfo, LinkTarget};
pub use loaded::{Loaded, Options};
pub use map::{Map, MapTypes, Reference};
pub use objects::READ_ONLY;
pub use privilege::{probe, probe_type};
pub use program::{ProgramHandle, ProgramInfo, Refusal, Timer};
pub use program_type::ProgramType;
pub use steering::{Origin, Steering};
pub use sys::is_bpf_file_system;
pub use vmlinux::types_with;
pub use xdp::{Ask, Mode, XdpLink};
pub use xdplane_abi::Errno;
