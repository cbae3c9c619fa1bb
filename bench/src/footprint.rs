//! Peak resident memory, which should not depend on the size of the capture.

use std::process::Command;

use anyhow::Result;
use xdplane::unstable::bench::{Report, Section, Target};

use crate::binary::{Binary, output, summary};

pub fn measure(report: &mut Report, binary: &Binary, packets: u64) -> Result<()> {
    let mut sizes = [packets / 10, packets];
    let peaks = report.sampling.interleave(&mut sizes, |&mut packets| peak_mib(binary, packets))?;
    let title = "Peak memory of `xdplane run count -r`";
    let mut section = Section::new(title, "MiB", &["Packets", "peak"]).with_rows(sizes, &peaks);
    section.check("Greatest", peaks[0].max().max(peaks[1].max()), Target::AtMost(64.0));
    // The margin is for noise in the kernel's count of pages.
    section.check("Growth at ten times the input", peaks[1].over(&peaks[0]), Target::AtMost(1.1));
    report.add(&section)
}

/// Uses GNU time, because a direct child would inherit this process's peak.
fn peak_mib(binary: &Binary, packets: u64) -> Result<f64> {
    let (count, kibibytes) = (binary.run("count"), tempfile::NamedTempFile::new()?);
    let mut time = Command::new("time");
    time.args(["-f", "%M", "-o"]).arg(kibibytes.path());
    time.arg(count.get_program()).args(count.get_args()).arg("-r").arg(binary.capture(packets)?);
    summary(&output(&mut time)?, packets)?;
    Ok(std::fs::read_to_string(kibibytes)?.trim().parse::<f64>()? / 1024.0)
}
