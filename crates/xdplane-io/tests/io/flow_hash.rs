//! Which parts of a frame steer it, and how evenly.

use etherparse::PacketBuilder;
use xdplane_io::{CHUNK_LEN, Size, Traffic, flow_hash};

use crate::support::drain;

fn udp(ipv6: bool) -> Vec<u8> {
    let ethernet = PacketBuilder::ethernet2([2; 6], [4; 6]);
    let ip =
        if ipv6 { ethernet.ipv6([1; 16], [2; 16], 64) } else { ethernet.ipv4([1; 4], [2; 4], 64) };
    let mut frame = Vec::new();
    ip.udp(1000, 2000).write(&mut frame, &[0; 8]).unwrap();
    frame
}

/// Those of `places` where a changed bit changes the hash.
fn steering(frame: &[u8], places: impl Iterator<Item = usize>) -> Vec<usize> {
    let steers = |&at: &usize| {
        let mut changed = frame.to_vec();
        changed[at] ^= 0x40;
        flow_hash(&changed) != flow_hash(frame)
    };
    places.filter(steers).collect()
}

/// Every place in `frame` but the EtherType.
fn places(frame: &[u8]) -> impl Iterator<Item = usize> + use<> {
    (0..12).chain(14..frame.len())
}

#[test]
fn addresses_protocol_and_ports_steer() {
    let (v4, v6) = (udp(false), udp(true));
    // Byte 21 is the fragment offset.
    assert_eq!(steering(&v4, places(&v4)), [vec![21, 23], (26..38).collect()].concat());
    assert_eq!(steering(&v6, places(&v6)), [vec![20], (22..58).collect()].concat());
}

#[test]
fn the_directions_of_a_flow_differ() {
    let mut reply = udp(false);
    reply[26..34].rotate_left(4);
    reply[34..38].rotate_left(2);
    assert_ne!(flow_hash(&reply), flow_hash(&udp(false)));
}

#[test]
fn options_and_extension_headers_are_stepped_over() {
    let (mut v4, mut v6) = (udp(false), udp(true));
    v4[14] = 0x46;
    v4.splice(34..34, [1; 4]);
    assert_eq!(flow_hash(&v4), flow_hash(&udp(false)));
    v6[20] = 0;
    v6.splice(54..54, [17, 0, 1, 4, 0, 0, 0, 0]);
    assert_eq!(flow_hash(&v6), flow_hash(&udp(true)));
}

#[test]
fn fragments_and_other_frames_go_by_addresses() {
    let (mut v4, mut v6, mut arp) = (udp(false), udp(true), udp(false));
    v4[20] = 0x20;
    assert_eq!(steering(&v4, places(&v4)), Vec::from_iter(26..34));
    v6[20] = 44;
    assert_eq!(steering(&v6, 21..v6.len()), Vec::from_iter(22..54));
    arp[13] = 0x06;
    assert_eq!(steering(&arp, places(&arp)), Vec::from_iter(0..12));
}

#[test]
fn flows_spread_evenly_by_high_or_low_bits() {
    let traffic = Traffic::builder().size(Size::Fixed(80)).flows(16_000).build().unwrap();
    let random =
        drain(traffic.packets(0..16_000), CHUNK_LEN).0.into_iter().map(|packet| packet.data);
    let ports =
        (0..16_000_u16).map(|port| [&udp(false)[..34], &port.to_be_bytes(), &[0, 53]].concat());
    for frames in [random.collect::<Vec<_>>(), ports.collect()] {
        let mut loads = [0; 32];
        for hash in frames.iter().map(|frame| flow_hash(frame) as usize) {
            loads[hash % 16] += 1;
            loads[16 + (hash >> 28)] += 1;
        }
        assert!(loads.iter().all(|load| (800..1200).contains(load)), "{loads:?}");
    }
}
