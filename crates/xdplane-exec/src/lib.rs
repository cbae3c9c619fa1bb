//! Runs a command, and answers its `bpf(2)` calls from xdplane's engine.
//!
//! No such call reaches Linux, so the command needs no privilege and gains none. This works for any
//! binary, static or not, on x86-64. On other systems the crate is empty.
//!
//! | Module | Job |
//! |---|---|
//! | `sys` | The system calls that need `unsafe` |
//! | `caller` | What an answer needs of the process that asks: its memory and its descriptors |
//! | `kernel` | The answers: maps, programs, pins, links and netlink |
//! | `tracer` | Stops the command at the calls that matter, and acts as the `caller` |
//! | `replay` | Feeds captures to what is attached |
//! | `run` | Starts all of that, and collects the outcome |

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod caller;
mod error;
#[doc(hidden)]
pub mod fuzz;
mod kernel;
mod replay;
mod report;
mod run;
mod settings;
mod sys;
mod tracer;

pub use error::Error;
pub use replay::{Replay, Replayed};
pub use report::Message;
pub use run::{Outcome, Packets, run};
pub use settings::{Settings, Traced};
pub use sys::signals::die_by;
