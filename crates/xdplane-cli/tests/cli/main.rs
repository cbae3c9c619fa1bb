//! The `xdplane` binary, as a user meets it.

#[cfg(target_os = "linux")]
mod attach;
mod bad_input;
mod bench;
mod captures;
mod chains;
mod check;
mod contract;
#[cfg(target_os = "linux")]
mod control;
mod cover;
#[cfg(target_os = "linux")]
mod drivers;
mod engine;
mod expressions;
mod faults;
#[cfg(target_os = "linux")]
mod filters;
mod frames;
mod generator;
#[cfg(target_os = "linux")]
mod guest;
mod host_state;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod instructions;
mod lists;
#[cfg(target_os = "linux")]
mod live;
mod loading;
mod maps_and_diff;
#[cfg(target_os = "linux")]
mod operations;
mod outputs;
mod overwriting;
mod packets;
mod pipeline;
mod redirects;
mod several_captures;
mod signals;
mod specs;
mod support;
mod time;
mod timers;
mod trace;
#[cfg(target_os = "linux")]
mod tutorial;
mod usage;
mod workers;
mod write_errors;
