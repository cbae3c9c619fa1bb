//! Run unmodified XDP programs in user space, without root.
//!
//! Load the object that clang built for Linux, give it packets, and look at its maps. That is all
//! that a test of an XDP program needs:
//!
//! ```
//! use xdplane::{Engine, Object, Verdict};
//!
//! let object = Object::builtin("count")?; // or Object::open("filter.o")?
//! let mut engine = Engine::builder(&object).build()?;
//!
//! let mut packet = [0; 60];
//! packet[12..14].copy_from_slice(&[0x08, 0x00]); // IPv4
//! packet[23] = 17; // UDP
//! assert_eq!(engine.run(&packet)?.verdict(), Verdict::Drop);
//! assert_eq!(engine.map("protocols")?.sum(17_u32.to_ne_bytes())?, Some(1));
//! # Ok::<(), xdplane::Error>(())
//! ```
//!
//! The engine gives Linux's result, but does not verify a program. One that Linux would refuse still
//! loads, and its mistake shows as a [`Fault`] on the packet that triggers it. [`check`] gives
//! Linux's answer beforehand.

// The shared layers have parts that only the Linux drivers use.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(target_os = "linux")]
pub mod attach;
mod engine;
mod formats;
pub mod groups;
#[cfg(target_os = "linux")]
pub mod live;
mod map;
mod object;
mod packet;
mod program_source;
pub mod replay;
mod routes;
mod supervisor;
mod text_file;
mod tools;
mod types;

pub use engine::{Backend, Engine, EngineBuilder, Setting, Worker};
pub use formats::{List, LoadMode, MapFile, MapUpdate, Snapshot, TextLoad};
pub use map::Map;
pub use object::{KernelTypes, Object};
pub use program_source::ProgramSource;
pub use routes::{Conntrack, Routes};
pub use tools::{check, cover, diff, spec, trace};
pub use types::{ClonedPacket, Redirect, Result, SourceLine, Stage};
pub use types::{Destination, Direction, Error, ErrorKind, Event, EventKind, Fault, Loss, Outcome};
pub use types::{Expression, TimerRun, Tunnel, Unknown, Verdict};
#[doc(inline)]
pub use xdplane_abi::Hook;

/// What the `xdplane` command, the Python package and the tests need beyond the stable API. It may
/// change in any release.
#[doc(hidden)]
pub mod unstable {
    pub use xdplane_abi::map_type;
    pub use xdplane_abi::remedy::{Remedy, set_spelling};
    pub use xdplane_object::value::digits;

    #[cfg(target_os = "linux")]
    pub use crate::live::device::memory::faults::{PortFault, set_fault};
    #[cfg(target_os = "linux")]
    pub use crate::live::plane::frames_out;
    pub use crate::tools::{bench, binding, hosted};
    pub use crate::types::terminal;

    pub fn type_of(map: &crate::Map) -> map_type::MapType {
        map.kind()
    }

    pub mod supervisor {
        pub use crate::supervisor::*;
    }
}
