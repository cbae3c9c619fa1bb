//! A firewall's walk over 50 rules.

use anyhow::Result;
use fastrand::Rng;
use xdplane::Verdict;

use super::flow::{Flow, TCP, padded};
use super::{WARM, Workload, pick, several};
use crate::peers::clang::{self, Cpu};

const RULES: usize = 50;

/// A quarter of the packets are made to match some rule. The others meet every rule.
pub fn rules(rng: &mut Rng, cpu: Cpu) -> Result<Workload> {
    let listed = several(RULES, || Flow::mixed(rng));
    let packets = several(WARM, || {
        let flow = if rng.u8(..4) == 0 { pick(rng, &listed) } else { Flow::mixed(rng) };
        flow.packet(rng.usize(80..=128))
    });
    let rules =
        listed.iter().zip(0_u32..).map(|(flow, index)| (index.to_ne_bytes(), rule(rng, flow)));
    let workload = Workload::compiled(clang::program("rules.c"), cpu, packets)?;
    let takes_long_path = |code, _: &[u8]| code == Verdict::Drop.code();
    Ok(Workload { written: &["hits"], takes_long_path, ..workload }.with_entries("rules", rules))
}

/// A `struct rule` that the flow matches. It names the source's network, the destination or the
/// service's port, and may have conditions that most packets meet.
fn rule(rng: &mut Rng, flow: &Flow) -> [u8; 128] {
    let (mut v4, mut v6) = ([[0; 4]; 4], [[0; 16]; 2]);
    let (mut protocol, mut port) = (0, range(false, 0, 0));
    match (rng.u8(..3), flow.is_v6) {
        (0, false) => [v4[0], v4[1]] = [padded(&[&flow.source[..3]]), [255, 255, 255, 0]],
        (1, false) => [v4[2], v4[3]] = [padded(&[&flow.destination]), [255; 4]],
        (0, true) => v6[0] = flow.source,
        (1, true) => v6[1] = flow.destination,
        _ => {
            let number = flow.destination_port;
            (protocol, port) = (flow.protocol, range(true, number - rng.u16(..8), number));
        }
    }
    const ACK: u8 = 0x10;
    let flags = if protocol == TCP && rng.bool() { ACK } else { 0 };
    let action = if rng.u8(..4) == 0 { Verdict::Tx } else { Verdict::Drop };
    padded(&[
        &[1, u8::from(rng.u8(..16) != 0), action.code() as u8, protocol],
        v4.as_flattened(),
        v6.as_flattened(),
        &range(rng.u8(..4) == 0, 2, 128),
        &range(rng.u8(..4) == 0, 60, 1400),
        &range(rng.u8(..4) == 0, 1024, u16::MAX),
        &port,
        &[0, 0, flags, flags],
    ])
}

fn range(is_set: bool, low: u16, high: u16) -> [u8; 6] {
    padded(&[[u16::from(is_set), low, high].map(u16::to_ne_bytes).as_flattened()])
}
