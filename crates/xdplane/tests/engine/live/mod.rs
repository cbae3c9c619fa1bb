//! Planes and sockets, on interfaces in memory and on veth pairs.

mod direct;
mod endurance;
mod faults;
mod jumbo;
mod redirect;
mod verdicts;
mod veth;

use std::time::Duration;

use xdplane::live::{MemoryInterface, Plane, PlaneBuilder, Report, Socket};
use xdplane::{Engine, EngineBuilder, Loss};
use xdplane_testkit::net::{PATIENCE, Udp, wait_until};

use crate::common::{builder, compile};

/// Redirects every packet to its queue's socket.
const TO_SOCKET: &str = r#"
    MAP(xsks_map, XSKMAP, __u32, __u32, 8);
    SEC("xdp.frags") int to_socket(struct xdp_md *ctx) {
        return bpf_redirect_map(&xsks_map, ctx->rx_queue_index, XDP_PASS);
    }"#;

/// Returns the first byte of the UDP payload.
const AS_TOLD: &str = r#"
    SEC("xdp") int as_told(struct xdp_md *ctx) { PACKET(__u8, bytes, 43); return bytes[42]; }"#;

fn program(source: &str) -> Option<EngineBuilder> {
    compile(source).map(|object| builder(&object))
}

fn numbered(number: u32) -> Vec<u8> {
    Udp::default().numbered(number, 64)
}

fn numbers(range: std::ops::Range<u32>) -> Vec<Vec<u8>> {
    range.map(numbered).collect()
}

fn bounced(mut packet: Vec<u8>) -> Vec<u8> {
    packet[..12].rotate_left(6);
    packet
}

/// A plane on one interface in memory, called `mem`.
fn in_memory(queues: u32, choices: PlaneBuilder) -> (MemoryInterface, Plane) {
    let wire = MemoryInterface::new("mem", queues).unwrap();
    let plane = choices.memory(&wire).open().unwrap();
    (wire, plane)
}

fn attach(plane: &Plane, interface: &str, program: EngineBuilder) -> Engine {
    let engine = plane.load(program).unwrap();
    plane.attach(interface, &engine).unwrap();
    engine
}

#[track_caller]
fn wait_for(plane: &Plane, condition: impl Fn(&Report) -> bool) -> Report {
    assert!(wait_until(PATIENCE, || condition(&plane.report())), "{:?}", plane.report());
    plane.report()
}

#[track_caller]
fn wait_for_notice(plane: &Plane, part: &str) {
    let mut all = Vec::new();
    let found = wait_until(PATIENCE, || {
        all.extend(plane.notices());
        all.iter().any(|notice| notice.contains(part))
    });
    assert!(found, "no {part:?} in {all:?}");
}

#[track_caller]
fn take(socket: &mut Socket, count: usize) -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    while packets.len() < count {
        let batch = socket.receive(PATIENCE).unwrap();
        assert!(
            !batch.is_empty(),
            "{} of {count} came: {:?}",
            packets.len(),
            socket.plane().report()
        );
        packets.extend(batch.iter().map(<[u8]>::to_vec));
    }
    packets
}

fn has_nothing(socket: &mut Socket) -> bool {
    socket.receive(Duration::ZERO).unwrap().is_empty()
}

fn losses(report: &Report) -> Vec<(Loss, u64)> {
    report.losses().collect()
}

fn all_lost(report: &Report) -> u64 {
    report.losses().map(|(_, packets)| packets).sum()
}
