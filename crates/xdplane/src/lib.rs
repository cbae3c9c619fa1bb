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
//! The engine gives Linux's result, but has no verifier. A program that Linux would refuse still
//! loads, and its mistake shows as a [`Fault`] on the packet that triggers it.

#[cfg(target_os = "linux")]
pub mod attach;
#[doc(hidden)]
pub mod bench;
mod boot_time;
mod builder;
mod builtin;
mod carry;
pub mod check;
mod clang;
#[cfg(target_os = "linux")]
pub mod control;
pub mod cover;
pub mod diff;
mod engine;
mod error;
mod event;
mod filtering;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]
pub mod groups;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod installed;
mod kernel;
mod kernel_types;
#[cfg(target_os = "linux")]
pub mod live;
mod loader;
mod loss;
mod map;
mod map_file;
mod map_text;
mod notes;
mod object;
mod outcome;
mod program;
mod redirect;
pub mod replay;
mod routes;
mod runtime;
mod sizes;
mod slots;
mod source_line;
pub mod spec;
mod stage;
mod targets;
mod text_file;
pub mod trace;
mod worker;

pub use builder::{Backend, EngineBuilder};
pub use carry::Setting;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, EventKind};
pub use filtering::Direction;
pub use kernel_types::KernelTypes;
pub use loss::Loss;
pub use map::Map;
pub use map_file::MapFile;
pub use map_text::{List, LoadMode, MapUpdate, TextLoad};
pub use object::Object;
pub use outcome::{Fault, Outcome, Unknown, Verdict};
pub use redirect::{Destination, Redirect};
pub use routes::Routes;
pub use source_line::SourceLine;
pub use stage::Stage;
pub use worker::Worker;
