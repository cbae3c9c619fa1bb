//! The whole life of a process that loads and compiles a built-in, and runs one packet.

use anyhow::Result;

use crate::Effort;
use crate::binary::{Binary, output, summary};
use crate::measure::{in_turns, timed};
use crate::report::{self, Target};

const MILLISECONDS: Target = Target::Under(20.0);

pub fn measure(binary: &Binary, effort: Effort) -> Result<()> {
    let mut programs = ["drop", "count", "flows"];
    let times = in_turns(&mut programs, effort.rounds, |program| {
        let (printed, nanoseconds) =
            timed(|| output(binary.run(program).args(["--generate", "1"])));
        summary(&printed?, 1).map(|_| nanoseconds / 1e6)
    })?;
    report::heading("Start-up, as `xdplane run PROGRAM --generate 1`: ms");
    programs.iter().zip(&times).for_each(|(program, time)| report::row(program, *time));
    let slowest = times.iter().map(|time| time.median).fold(0.0, f64::max);
    report::judge("slowest", slowest, MILLISECONDS);
    Ok(())
}
