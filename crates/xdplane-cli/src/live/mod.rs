//! The commands that use real interfaces for as long as they run.

mod capture;
mod commands;
mod describe;
mod followers;
mod loader;
mod packets;
mod relay;
mod run;
mod running;
mod send;
mod shared;
mod stages;

use std::time::Duration;

use anyhow::Result;
pub use capture::capture;
pub use run::run;
pub use send::Sender;
use xdplane::attach::Interface;
use xdplane::live::{Plane, PlaneBuilder};

use crate::args::EngineArgs;

/// How often a live command looks up from its work.
const TICK: Duration = Duration::from_millis(50);

pub fn index_of(interface: &str) -> Result<u32> {
    Ok(Interface::named(interface)?.index())
}

/// Opens a plane with a worker for each queue, and for each CPU that a cpumap is given.
fn open(choices: PlaneBuilder, args: &EngineArgs) -> Result<Plane> {
    if let Some(workers) = args.chosen_workers() {
        return Ok(choices.workers(workers).open()?);
    }
    let (plane, wanted) = (choices.clone().open()?, args.redirects.workers());
    Ok(if plane.workers() < wanted { choices.workers(wanted).open()? } else { plane })
}
