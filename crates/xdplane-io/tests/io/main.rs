//! The crate's behaviour as its callers see it. One binary, so that it links once.

mod bad_input;
mod blocks;
mod compression;
mod directions;
mod flow_hash;
mod formats;
mod generator;
#[cfg(target_os = "linux")]
mod host;
mod link_types;
mod link_wrappers;
mod pipes;
mod properties;
mod real_captures;
mod support;
mod synthesis;
mod writing;
