//! `status --metrics`

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Watched;
use crate::args::TargetArgs;
use crate::metrics::{self, Endpoint};
use crate::process::{Exit, console, signals};

/// Prints the counters once, or serves them until it is told to stop.
pub fn export(target: &TargetArgs, address: Option<SocketAddr>) -> Result<Exit> {
    let watched = Watched::new(target)?;
    let first = watched.gather()?;
    let Some(address) = address else {
        console::print(&metrics::render(&first))?;
        first.silent.iter().for_each(|(_, why)| console::error(&anyhow!("{why}")));
        return Ok(if first.silent.is_empty() { Exit::Done } else { Exit::Failed });
    };
    signals::install()?;
    let _server =
        Endpoint::bind(address)?.serve(move || Ok(metrics::render(&watched.gather()?)))?;
    while !signals::wants_stop() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(Exit::Done)
}
