//! The commands that use real interfaces for as long as they run.

mod capture;
mod commands;
mod describe;
mod followers;
mod loader;
mod packets;
mod persist;
mod relay;
mod run;
mod running;
mod send;
mod shared;
mod stages;

use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use xdplane::attach::Interface;
use xdplane::live::{Plane, PlaneBuilder};

use crate::args::EngineArgs;
use crate::process::{console, signals};

pub use capture::capture;
pub use run::run;
pub use send::Sender;

/// How often a live command looks up from its work.
const TICK: Duration = Duration::from_millis(50);

/// From now on no terminal, and no reader of messages, can hold the process up.
pub fn stay_up() -> Result<()> {
    signals::ignore_job_control()?;
    console::never_wait()
}

/// A service of `Type=notify` counts as started from here on.
fn tell_systemd() {
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        console::warn(format_args!("cannot tell systemd that the run is ready: {error}"));
    }
}

pub fn index_of(interface: &str) -> Result<u32> {
    Ok(Interface::named(interface)?.index())
}

/// Opens a plane with a worker for each queue, and for each CPU that a cpumap is given.
fn open(choices: PlaneBuilder, args: &EngineArgs) -> Result<Plane> {
    // Each queue takes a few descriptors. If they still run out, that error says so.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    if let Some(workers) = args.chosen_workers() {
        return Ok(choices.workers(workers).open()?);
    }
    let (plane, wanted) = (choices.clone().open()?, args.redirects.workers());
    Ok(if plane.workers() < wanted { choices.workers(wanted).open()? } else { plane })
}
