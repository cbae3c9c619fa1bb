//! The whole life of a process that loads and compiles a built-in, and runs one packet.

use anyhow::Result;
use xdplane::unstable::bench::{Report, Samples, Section, Target, timed};

use crate::binary::{Binary, output, summary};

pub fn measure(report: &mut Report, binary: &Binary) -> Result<()> {
    let mut programs = ["drop", "count", "flows"];
    let times = report.sampling.interleave(&mut programs, |program| {
        let (printed, time) = timed(|| output(binary.run(program).args(["--generate", "1"])));
        summary(&printed?, 1).map(|_| time.as_secs_f64() * 1e3)
    })?;
    let title = "Start-up, as `xdplane run PROGRAM --generate 1`";
    let mut section = Section::new(title, "ms", &["Program", "time"]).with_rows(programs, &times);
    let slowest = times.iter().map(Samples::median).fold(0.0, f64::max);
    section.check("Slowest", slowest, Target::AtMost(20.0));
    report.add(&section)
}
