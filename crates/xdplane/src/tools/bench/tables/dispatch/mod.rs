//! What it costs to get a packet to the right program.

mod chain;
#[cfg(target_os = "linux")]
mod ports;
mod strategy;
mod tail_calls;
mod workload;

use anyhow::Result;

use crate::tools::bench::Report;

const PROGRAMS: [u32; 7] = [1, 2, 4, 5, 16, 64, 256];

pub fn measure(report: &mut Report) -> Result<()> {
    let indirect_call = tail_calls::measure(report)?;
    chain::measure(report, indirect_call)?;
    #[cfg(target_os = "linux")]
    ports::measure(report)?;
    Ok(())
}
