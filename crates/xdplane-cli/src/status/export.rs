//! `status --metrics`

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

use crate::args::TargetArgs;
use crate::metrics::{self, Endpoint};
use crate::{console, signals};

/// Prints the counters once, or serves them until it is told to stop.
pub fn export(target: &TargetArgs, address: Option<SocketAddr>) -> Result<()> {
    let target = target.clone();
    let page = move || Ok(metrics::render(&super::gather(&target)?.attachments));
    let first: Result<String> = page();
    let Some(address) = address else { return console::print(&first?) };
    first.and_then(|_| signals::install())?;
    let _server = Endpoint::bind(address)?.serve(page)?;
    while !signals::wants_stop() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
