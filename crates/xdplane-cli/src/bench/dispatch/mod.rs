//! What it costs to get a packet to the right program.

mod tail_calls;

use anyhow::Result;

use super::{Effort, Report};

const PROGRAMS: [u32; 7] = [1, 2, 4, 5, 16, 64, 256];

pub fn measure(report: &mut Report, effort: Effort) -> Result<()> {
    tail_calls::measure(report, effort)?;
    Ok(())
}
