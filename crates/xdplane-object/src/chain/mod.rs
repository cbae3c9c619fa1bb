//! Several programs as one object, with libxdp's meaning.
//!
//! [`Object::join`] puts the members' maps, globals, types and code side by side.
//! [`Object::wrap`] then generates the program that calls each in turn and counts its verdict.
//! The result is an object like any other, so whatever loads, runs or explains a program does the
//! same for a chain, and Linux needs no program extensions.

mod assembly;
mod counters;
mod join;
mod names;
mod run_config;
mod segments;
mod types;
mod wrap;

use std::ops::Range;

pub use counters::Counts;
pub use join::Part;
pub use run_config::{Actions, RunConfig};
pub use segments::Packing;
pub(crate) use wrap::Wrapper;

#[cfg(doc)]
use crate::Object;

/// One of the programs that an object was joined from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// Its function's name; for the second of that name `name#2`, and so on.
    pub name: String,
    /// What messages call its object.
    pub source: String,
    /// Its place in the order that the programs were given.
    pub position: usize,
    /// Its priority and chain-call actions.
    pub config: RunConfig,
    /// The key of its [`Counts`] in the map of counters.
    pub slot: u32,
    /// Its index in [`Object::programs`].
    pub program: usize,
    /// All the programs that came from its object.
    pub programs: Range<usize>,
    /// The indices of its maps. One that is pinned by name may be other members' too.
    pub maps: Vec<usize>,
    /// Its object's licence.
    pub license: String,
}
