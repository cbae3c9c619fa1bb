//! Several programs as one object, with libxdp's meaning.
//!
//! [`Object::join`] puts the members' maps, globals, types and code side by side.
//! [`Object::wrap`] then generates the program that calls each in turn and counts its verdict.
//! The result is an object like any other, so whatever loads, runs or explains a program does the
//! same for a chain, and Linux needs no program extensions.

mod code;
mod counters;
mod generated;
mod join;
mod loaded;
mod names;
mod run_config;
mod segments;
mod tap_point;
pub mod taps;
mod types;
mod wrap;

pub use code::{load_packet_len, load_verdict_field};
pub use counters::Counts;
pub use generated::Generated;
pub use join::{EntryPoint, Part};
pub use loaded::{LoadedMap, LoadedProgram, SHORT_NAME};
pub use segments::Packing;

#[cfg(doc)]
use crate::Object;

pub use crate::object::{Actions, Added, Member, RunConfig};
