//! Counting some of the packets of a capture that is in the page cache, as whole processes.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use xdplane::unstable::bench::{Report, Section, Target};

use crate::binary::{Binary, output, summary, time};

const NAMES: [&str; 3] = ["xdplane run count -r", "tcpdump -nr FILE --count udp", "cat"];
const EXPRESSIONS: [&str; 3] = [
    "udp src port 123",
    "tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn and src net 10.0.0.0/9",
    "portrange 1-1023 or (vlan and portrange 1-1023)",
];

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
    report.add(&section)?;
    EXPRESSIONS.into_iter().try_for_each(|it| expression(report, binary, packets, it))
}

fn expression(report: &mut Report, binary: &Binary, packets: u64, text: &str) -> Result<()> {
    let capture = binary.capture(packets)?;
    let mut commands = [binary.run(&format!("drop:{text}")), Command::new("tcpdump")];
    let [xdplane, tcpdump] = &mut commands;
    xdplane.arg("-r").arg(&capture);
    tcpdump.arg("-nr").arg(&capture).args(["--count", text]);
    let ours = summary(&output(xdplane)?, packets)?["verdicts"]["DROP"].take();
    let theirs = counted_by(tcpdump)?;
    ensure!(ours == theirs, "`{text}` matches {ours} packets in xdplane, and {theirs} in tcpdump");

    let times = report.sampling.interleave(&mut commands, |it| Ok(time(it)? / packets as f64))?;
    let section =
        Section::new(format!("`{text}` on that capture"), "ns a packet", &["Command", "time"]);
    let mut section =
        section.with_rows(["xdplane run drop:EXPR -r", "tcpdump -nr FILE --count EXPR"], &times);
    section.check("Times as fast as tcpdump", times[1].over(&times[0]), Target::AtLeast(4.0));
    report.add(&section)
}

fn counted_by(tcpdump: &mut Command) -> Result<u64> {
    Ok(output(tcpdump)?.split_whitespace().next().unwrap_or_default().parse()?)
}
