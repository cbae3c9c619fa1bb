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
//! Each module imports only later ones: `tap`, `test_run`, `load`, `attach`, `rewrite`, `events`, `map`,
//! `program`, `host`, `error`, `sys`.
//!
//! The crate builds on any system. Outside Linux every load ends in [`Error::NeedsLinux`].

mod attach;
mod error;
mod events;
mod host;
mod load;
mod map;
mod program;
mod rewrite;
mod sys;
mod tap;
mod test_run;

pub use attach::{
    Cgroup, ExplainRefusal, Link, Mode, Origin, Sharing, Steering, TcxProgram, Trampoline, XdpLink,
};
pub use error::{Error, Refusal, Result};
pub use events::{Event, Listener};
pub use host::claims::Claims;
pub use host::kconfig::read_kconfig;
pub use host::objects::READ_ONLY;
pub use host::privilege::{probe, probe_type};
pub use host::vmlinux::types_with;
pub use load::{Loaded, Options};
pub use map::{Map, MapTypes, Reference, loaded_types, wait_for_programs};
pub use program::ProgramHandle;
pub use rewrite::clock::{Redirect, SharedClock, SkbCall, Through};
pub use rewrite::metadata::is_read_by as reads_metadata;
pub use rewrite::reporting;
pub use sys::{LinkInfo, LinkTarget, ProgramInfo, is_bpf_file_system, possible_cpus, release};
pub use tap::{PacketCopy, Seat, Tap, TapLink, TapOptions, TapPlace, TapPoint};
pub use test_run::{Batch, PipelineTimer, Run, SkbContext, Timer, shortest_skb};
pub use xdplane_abi::Errno;
