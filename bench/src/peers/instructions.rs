//! Runs one runtime alone: for a profiler, or under callgrind to count its instructions.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use xdplane::unstable::bench::{PacketCursor, PacketLoop, Samples, timed};

use super::clang;
use super::group::Group;
use super::peer::Peer;
use super::row::{Row, Unit};
use super::workloads::WorkloadSpec;
use crate::binary::output;

/// Each peer's instructions a packet, less those of the harness.
pub fn count(spec: &WorkloadSpec, peers: impl Iterator<Item = Peer>) -> Row {
    let mut row = Row::new(spec.name, spec.group).in_unit(Unit::Instructions);
    let mut counts = Vec::new();
    for peer in peers {
        match count_one(spec, peer) {
            Ok(count) => counts.push((peer, Samples::exactly(count))),
            Err(why) => row = row.without(peer, &why),
        }
    }
    let (peers, counts): (Vec<_>, _) = counts.into_iter().unzip();
    row.with(peers, counts)
}

/// Callgrind writes a file at each [`mark`]: for the set-up, the loop and the harness.
fn count_one(spec: &WorkloadSpec, peer: Peer) -> Result<f64> {
    ensure!(peer != Peer::Kernel, "callgrind cannot follow the kernel");
    let packets = if spec.group == Group::Loops { 1 << 12 } else { 1 << 16 };
    let folder = tempfile::tempdir()?;
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", "--dump-instr=yes", "--dump-before=getppid"]);
    valgrind.arg(format!("--callgrind-out-file={}/out", folder.path().display()));
    valgrind.arg(std::env::current_exe()?).args(["peers", spec.name, "--then-harness"]);
    valgrind.args([format!("--peers={peer}"), format!("--loop={packets}")]);
    let last_line = |error: anyhow::Error| {
        anyhow!("{}", format!("{error:#}").trim().rsplit("Error: ").next().unwrap_or_default())
    };
    output(&mut valgrind).map_err(last_line)?;
    let total = |dump: &str| {
        let text = fs::read_to_string(folder.path().join(dump)).ok()?;
        text.lines().find_map(|line| line.strip_prefix("summary: ")?.trim().parse::<f64>().ok())
    };
    let totals = total("out.2").zip(total("out.3"));
    let (whole, harness) = totals.context("callgrind counted nothing")?;
    let kept = clang::built(&format!("{}.{peer}.callgrind", spec.name))?;
    fs::copy(folder.path().join("out.2"), kept)?;
    Ok((whole - harness) / f64::from(packets))
}

/// Runs this many packets, after one pass that warms the maps. The harness alone may follow.
pub fn run_alone(
    spec: &WorkloadSpec,
    peer: Peer,
    packets: usize,
    then_harness: bool,
) -> Result<()> {
    xdplane::unstable::bench::write_perf_map();
    let workload = spec.make()?;
    let (mut loaded, len) = (peer.load(&workload)?, workload.packets.len());
    loaded.run(0..len)?;
    mark();
    let (done, time) = timed(|| packet_loop(&mut *loaded, len, packets, false));
    mark();
    if then_harness {
        packet_loop(&mut *loaded, len, packets, true)?;
        mark();
    }
    println!("{packets} packets, {:.2} ns each", time.as_nanos() as f64 / packets.max(1) as f64);
    done
}

/// Calls `getppid`, which nothing else does. Callgrind finds it even if this binary is stripped.
fn mark() {
    std::hint::black_box(std::os::unix::process::parent_id());
}

/// Profilers select this function by name.
#[inline(never)]
fn packet_loop(
    loaded: &mut dyn PacketLoop,
    len: usize,
    mut left: usize,
    is_harness: bool,
) -> Result<()> {
    let mut cursor = PacketCursor::new(len);
    while left > 0 {
        let step = cursor.step();
        let step = step.start..step.end.min(step.start + left);
        left -= step.len();
        if is_harness {
            loaded.run_harness(step)?;
        } else {
            loaded.run(step)?;
        }
    }
    Ok(())
}
