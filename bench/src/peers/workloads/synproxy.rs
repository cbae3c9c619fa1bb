//! Linux's SYN proxy under a flood.

use anyhow::Result;
use fastrand::Rng;
use xdplane::Verdict;
use xdplane::unstable::bench::Layout;

use super::flow::{Flow, TCP, padded};
use super::{WARM, Workload, linux, pick, several};
use crate::peers::clang::{self, Cpu};

const PORTS: [u16; 3] = [443, 80, 8080];
/// The status of a connection that is tracked.
const CONFIRMED: u64 = 1 << 3;

/// Nine packets in ten are SYNs. Half of the others belong to a connection, and half have an
/// invalid cookie.
pub fn synproxy(rng: &mut Rng) -> Result<Workload> {
    let client = |rng: &mut Rng| {
        let is_v6 = rng.u8(..5) == 0;
        Flow { destination_port: pick(rng, &PORTS), ..Flow::random(rng, is_v6, TCP) }
    };
    let established = several(200, || client(rng));
    let packets = several(WARM, || match rng.u8(..20) {
        0 => pick(rng, &established).packet(128),
        1 => client(rng).packet(128),
        _ => client(rng).syn(rng),
    });
    let connections = established.iter().map(|flow| {
        let len = if flow.is_v6 { 16 } else { 4 };
        let key = padded::<36>(&[&flow.source[..len], &flow.destination[..len], &flow.ports()]);
        (key, CONFIRMED.to_ne_bytes())
    });
    let ports = (0_u32..).zip(PORTS).map(|(index, port)| (index.to_ne_bytes(), port.to_ne_bytes()));
    linux::unpack("6.12", &["progs/xdp_synproxy_kern.c", "progs/bpf_compiler.h"])?;
    let workload = Workload::compiled(clang::program("synproxy.c"), Cpu::V3, packets)?
        .configured(|builder| builder.program("syncookie_xdp"))
        .with_entries("connections", connections)
        .with_entries("allowed_ports", ports);
    Ok(Workload {
        layout: Layout::Copied,
        written: &["values"],
        takes_long_path: |code, _| code == Verdict::Tx.code(),
        make_comparable: hide_secret_and_clock,
        ..workload
    })
}

/// Each runtime has its own secret and clock. So a SYN-ACK loses its cookie and the time in its
/// timestamp, and its checksum is replaced by the sum that shows whether it was right.
fn hide_secret_and_clock(code: u32, packet: &mut [u8]) {
    if code != Verdict::Tx.code() {
        return;
    }
    let (addresses, tcp) = if packet[14] >> 4 == 6 { (22, 54) } else { (26, 34) };
    let words = packet[addresses..].as_chunks().0.iter().map(|&it| u16::from_be_bytes(it));
    let sum = words.map(usize::from).sum::<usize>() + usize::from(TCP) + packet.len() - tcp;
    let tcp = &mut packet[tcp..];
    tcp[16..18].copy_from_slice(&((sum % 0xffff) as u16).to_be_bytes());
    tcp[4..8].fill(0);
    // The low six bits of the timestamp encode the client's options.
    tcp[28..31].fill(0);
    tcp[31] &= 0x3f;
}
