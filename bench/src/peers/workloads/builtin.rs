//! The workloads of the built-in programs.

use std::collections::HashSet;

use anyhow::Result;
use fastrand::Rng;
use xdplane::unstable::bench::Layout;
use xdplane::{Object, Verdict};

use super::flow::{Flow, UDP, padded};
use super::{WARM, Workload, pick, several};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/xdplane/programs");

fn builtin(name: &'static str, packets: Vec<Vec<u8>>) -> Result<Workload> {
    let source = Ok(format!("{PROGRAMS}/{name}.c").into());
    Ok(Workload { builtin: Some(name), source, ..Workload::new(&Object::builtin(name)?, packets) })
}

fn udp_flows(rng: &mut Rng, count: usize) -> Vec<Flow> {
    several(count, || Flow::random(rng, false, UDP))
}

fn small_packets(flows: &[Flow]) -> Vec<Vec<u8>> {
    flows.iter().map(|flow| flow.packet(64)).collect()
}

pub fn count(rng: &mut Rng) -> Result<Workload> {
    let packets = small_packets(&udp_flows(rng, WARM));
    Ok(Workload { written: &["protocols"], ..builtin("count", packets)? })
}

pub fn count_cold(rng: &mut Rng) -> Result<Workload> {
    let packets = small_packets(&udp_flows(rng, (256 << 20) / 2048));
    Ok(Workload { packets, layout: Layout::Scattered, ..count(rng)? })
}

/// A second swap undoes the first, so it needs no fresh packets.
pub fn bounce(rng: &mut Rng) -> Result<Workload> {
    builtin("bounce", small_packets(&udp_flows(rng, WARM)))
}

pub fn flows_64k(rng: &mut Rng) -> Result<Workload> {
    flows(rng, 1 << 16, WARM)
}

pub fn flows_1m(rng: &mut Rng) -> Result<Workload> {
    flows(rng, 1 << 20, 1 << 20)
}

/// A full table. Packets come in another order than the entries, which would favour a slab.
fn flows(rng: &mut Rng, entries: usize, live: usize) -> Result<Workload> {
    let mut flows = udp_flows(rng, entries);
    let entry = |flow: &Flow| {
        let [from, to] = [flow.source, flow.destination]
            .map(|address| padded::<16>(&[&[0; 10], &[0xff; 2], &address]));
        (padded::<40>(&[&from, &to, &flow.ports(), &[flow.protocol]]), [0; 16])
    };
    let contents: Vec<_> = flows.iter().map(entry).collect();
    rng.shuffle(&mut flows);
    let workload = builtin("flows", small_packets(&flows[..live]))?;
    Ok(Workload { written: &["flows"], ..workload }
        .configured(|builder| builder.map_size("flows", entries as u32))
        .with_entries("flows", contents))
}

/// Half of the packets come from a listed prefix. Nothing would read the drop reports.
pub fn block(rng: &mut Rng) -> Result<Workload> {
    let (mut listed, mut seen) = (Vec::new(), HashSet::new());
    while listed.len() < 1_000_000 {
        let (flow, key) = prefix(rng);
        listed.extend(seen.insert(key).then_some((flow, key)));
    }
    let packets = several(1 << 18, || {
        let flow = if rng.bool() { pick(rng, &listed).0 } else { prefix(rng).0 };
        flow.packet(64)
    });
    let takes_long_path = |code, _: &[u8]| code == Verdict::Drop.code();
    Ok(Workload { written: &["reasons"], takes_long_path, ..builtin("block", packets)? }
        .configured(|builder| builder.set("report_drops", false))
        .with_entries("allowed", several(100, || (prefix(rng).1, [0; 4])))
        .with_entries("blocked", listed.iter().map(|&(_, key)| (key, [0; 4]))))
}

/// A flow, and the key of a prefix that holds its source: mostly a host or a /24.
fn prefix(rng: &mut Rng) -> (Flow, [u8; 24]) {
    let (version, length): (u32, u32) = match rng.u8(..100) {
        0..55 => (4, 32),
        55..85 => (4, 24),
        85..90 => (4, rng.u32(20..32)),
        90..95 => (6, 48),
        _ => (6, 64),
    };
    let flow = Flow::random(rng, version == 6, UDP);
    let network = u128::from_be_bytes(flow.source) & !(u128::MAX >> length);
    (flow, padded(&[&(32 + length).to_ne_bytes(), &version.to_ne_bytes(), &network.to_be_bytes()]))
}
