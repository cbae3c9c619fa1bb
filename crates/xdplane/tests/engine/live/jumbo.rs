//! Packets that span several frames.

use xdplane::unstable::frames_out;

use super::*;
use crate::common::builtin;

fn jumbo(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn wide() -> (MemoryInterface, Plane) {
    let wire = MemoryInterface::new("mem", 1).unwrap();
    wire.set_mtu(9000);
    (wire.clone(), Plane::builder().memory(&wire).frame_size(2048).open().unwrap())
}

fn through(program: EngineBuilder, packets: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (wire, plane) = wide();
    attach(&plane, "mem", program);
    packets.iter().for_each(|packet| wire.inject(0, packet));
    let report = plane.close();
    assert_eq!(report.bytes(), packets.iter().map(|packet| packet.len() as u64).sum::<u64>());
    assert_eq!((report.packets(), frames_out(&plane)), (packets.len() as u64, 0));
    wire.take_sent(0)
}

#[test]
fn long_and_short_packets_are_sent_back_in_order() {
    let packets = [60, 9014, 1792, 1793, 64, 5000].map(jumbo);
    assert!(through(builtin("bounce"), &packets) == packets.map(bounced));
}

#[test]
fn a_program_reaches_and_resizes_all_of_a_long_packet() {
    let source = r#"SEC("xdp.frags") int edit(struct xdp_md *ctx) {
        __u32 len = bpf_xdp_get_buff_len(ctx), word;
        if (bpf_xdp_load_bytes(ctx, len - 4, &word, 4) || bpf_xdp_store_bytes(ctx, 4000, &word, 4))
            return XDP_DROP;
        return bpf_xdp_adjust_tail(ctx, -3000) ? XDP_DROP : XDP_TX;
    }"#;
    let Some(program) = program(source) else { return };
    let mut expected = jumbo(9000);
    expected.copy_within(8996.., 4000);
    assert!(through(program, &[jumbo(9000)]) == [&expected[..6000]]);
}

#[test]
fn a_program_without_fragments_sees_a_long_packet_whole() {
    let source = r#"SEC("xdp") int measure(struct xdp_md *ctx) {
        return DATA_END - DATA == 9000 ? XDP_TX : XDP_DROP;
    }"#;
    let Some(program) = program(source) else { return };
    assert!(through(program, &[jumbo(8999), jumbo(9000)]) == [jumbo(9000)]);
}

#[test]
fn a_socket_receives_sends_and_returns_long_packets() {
    let (wire, plane) = wide();
    let mut socket = plane.socket("mem", 0).bind().unwrap();
    let packets = [9000, 60, 4000].map(jumbo);
    packets.iter().for_each(|packet| wire.inject(0, packet));
    let batch = socket.receive(PATIENCE).unwrap();
    assert!(batch.iter().eq(&packets));
    batch.send_back().unwrap();
    socket.send(&packets).unwrap();
    assert!(wire.take_sent(0) == [packets.clone(), packets].concat());
    assert_eq!(frames_out(&plane), 0);
}
