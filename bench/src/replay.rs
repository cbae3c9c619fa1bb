//! Counting the UDP packets of a capture that is in the page cache, as whole processes.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::Effort;
use crate::binary::{Binary, output, summary};
use crate::measure::{in_turns, timed};
use crate::report::{self, Target};

const NAMES: [&str; 3] = ["xdplane run count -r", "tcpdump -nr FILE --count udp", "cat"];
const LEAD_OVER_TCPDUMP: Target = Target::AtLeast(3.0);

pub fn measure(binary: &Binary, Effort { rounds, packets }: Effort) -> Result<()> {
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

    let times = in_turns(&mut commands, rounds, |command| {
        let (printed, nanoseconds) = timed(|| output(command));
        printed.map(|_| nanoseconds / packets as f64)
    })?;
    report::heading(&format!("A capture of {packets} 64-byte packets: ns a packet"));
    NAMES.iter().zip(&times).for_each(|(name, time)| report::row(name, *time));
    report::judge("times as fast as tcpdump", times[1].median / times[0].median, LEAD_OVER_TCPDUMP);
    Ok(())
}

fn counted_by(tcpdump: &mut Command) -> Result<u64> {
    Ok(output(tcpdump)?.split_whitespace().next().unwrap_or_default().parse()?)
}
