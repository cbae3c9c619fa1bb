//! Peak resident memory, which should not depend on the size of the capture.

use std::process::Command;

use anyhow::Result;

use crate::Effort;
use crate::binary::{Binary, output, summary};
use crate::measure::in_turns;
use crate::report::{self, Target};

const PEAK_MIB: Target = Target::Under(64.0);
/// "The same", allowing for the noise in the kernel's count of pages.
const GROWTH: Target = Target::Under(1.1);

pub fn measure(binary: &Binary, Effort { rounds, packets }: Effort) -> Result<()> {
    let mut sizes = [packets / 10, packets];
    let peaks = in_turns(&mut sizes, rounds, |&mut packets| peak_mib(binary, packets))?;
    report::heading("Peak memory of `xdplane run count -r`: MiB");
    for (packets, peak) in sizes.iter().zip(&peaks) {
        report::row(&format!("{packets} packets"), *peak);
    }
    report::judge("greatest", peaks[0].greatest.max(peaks[1].greatest), PEAK_MIB);
    report::judge("growth at ten times the input", peaks[1].median / peaks[0].median, GROWTH);
    Ok(())
}

/// Asks GNU time: a child of our own would start from this process's peak.
fn peak_mib(binary: &Binary, packets: u64) -> Result<f64> {
    let (count, kibibytes) = (binary.run("count"), tempfile::NamedTempFile::new()?);
    let mut time = Command::new("time");
    time.args(["-f", "%M", "-o"]).arg(kibibytes.path());
    time.arg(count.get_program()).args(count.get_args()).arg("-r").arg(binary.capture(packets)?);
    summary(&output(&mut time)?, packets)?;
    Ok(std::fs::read_to_string(kibibytes)?.trim().parse::<f64>()? / 1024.0)
}
