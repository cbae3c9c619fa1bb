//! The engine through its public library, on both backends and against Linux.
//!
//! One binary, because each would link Cranelift again.

#[cfg(target_os = "linux")]
mod attach;
mod builtins;
mod byte_order;
mod chains;
mod check;
mod common;
mod compilers;
mod conntrack;
mod corpus;
mod diff;
mod diff_layouts;
mod event_lines;
mod expressions;
mod faults;
mod field_cases;
mod filters;
mod functions;
mod globals;
mod groups;
mod helpers;
mod instructions;
mod library;
mod lists;
#[cfg(target_os = "linux")]
mod live;
mod loading;
mod map_files;
mod map_operations;
mod map_text;
mod maps;
mod other_loaders;
mod pipeline;
mod prefixes;
mod provenance;
mod refusals;
mod replacing;
mod replay;
mod routes;
mod snapshots;
mod specs;
mod timers;
mod timing;
mod unwritten;
