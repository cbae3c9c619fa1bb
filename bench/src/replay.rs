//! Counting the UDP packets of a capture that is in the page cache, as whole processes.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use xdplane::unstable::bench::{Report, Section, Target};

use crate::binary::{Binary, output, summary, time};

const NAMES: [&str; 3] = ["xdplane run count -r", "tcpdump -nr FILE --count udp", "cat"];

pub fn measure(report: &mut Report, binary: &Binary, packets: u64) -> Result<()> {
    let capture = binary.capture(packets)?;
    let mut commands = [binary.run("count"), Command::new("tcpdump"), Command::new("cat")];
    let [xdplane, tcpdump, cat] = &mut commands;
    xdplane.arg("-r").arg(&capture);
    tcpdump.arg("-nr").arg(&capture).args(["--count", "udp"]);
    cat.arg(&capture).stdout(Stdio::null());

    // tcpdump's `udp` does not look behind VLAN tags, as `count` does.
    let mut tagged = Command::new("tcpdump");
    tagged.arg("-nr").arg(&capture).args(["--count", "vlan and udp"]);
    let theirs = counted_by(tcpdump)? + counted_by(&mut tagged)?;
    let ours = summary(&output(xdplane)?, packets)?["protocols"]["17"].take();
    ensure!(ours == theirs, "xdplane counts {ours} UDP packets, and tcpdump {theirs}");

    let times = report.sampling.interleave(&mut commands, |it| Ok(time(it)? / packets as f64))?;
    let title = format!("A capture of {packets} 64-byte packets");
    let section = Section::new(title, "ns a packet", &["Command", "time"]);
    let mut section = section.with_rows(NAMES, &times);
    section.check("Times as fast as tcpdump", times[1].over(&times[0]), Target::AtLeast(3.0));
    report.add(&section)
}

fn counted_by(tcpdump: &mut Command) -> Result<u64> {
    Ok(output(tcpdump)?.split_whitespace().next().unwrap_or_default().parse()?)
}
