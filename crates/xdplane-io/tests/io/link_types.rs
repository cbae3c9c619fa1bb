//! Packets that need an Ethernet header, and those that cannot have one.

use xdplane_io::{MAX_FRAME_LEN, Skip};

use crate::support::{column, read};
use crate::synthesis::{BIG, LITTLE, frame, pcap};

const MAC: [u8; 6] = [0x00, 0x00, 0x5e, 0x00, 0x53, 0x07];
const MADE_UP: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];

/// The frame that `packet` becomes, which must not depend on the kind of record around it.
pub fn convert(link: u16, packet: &[u8]) -> Result<Vec<u8>, Skip> {
    let pcapng =
        |block: Vec<u8>| [BIG.section(), BIG.interface(link, 0, &[]), block.repeat(3)].concat();
    let files = [
        pcap(link.into(), &vec![packet.to_vec(); 3]),
        pcapng(BIG.enhanced(0, 0, packet, &[])),
        pcapng(BIG.simple(packet, packet.len() as u32)),
    ];
    let packets: Vec<_> = files.iter().flat_map(|file| read(file)).collect();
    assert!(packets.iter().all(|packet| !packet.snapped));
    let frames = column(&packets, |p| p.skip.map_or_else(|| Ok(p.data.clone()), Err));
    assert!(frames == vec![frames[0].clone(); 9]);
    frames[0].clone()
}

pub fn ip(version: u8) -> Vec<u8> {
    [vec![version << 4], frame(39)].concat()
}

pub fn made_up(version: u8) -> Result<Vec<u8>, Skip> {
    let ether_type = if version == 4 { [0x08, 0x00] } else { [0x86, 0xdd] };
    Ok([&MADE_UP[..], &ether_type, &ip(version)].concat())
}

/// Converts the same cooked packet in both versions.
fn cooked(direction: u8, device: u16, address: &[u8], protocol: u16) -> Result<Vec<u8>, Skip> {
    let (len, mut tail) = (address.len() as u8, address.to_vec());
    tail.resize(8, 0);
    let v1 = [
        BIG.halves(&[direction.into(), device, len.into()]),
        tail.clone(),
        BIG.halves(&[protocol]),
    ];
    let v2 = [BIG.halves(&[protocol, 0, 0, 1, device]), vec![direction, len], tail];
    let frame = convert(113, &[v1.concat(), ip(4)].concat());
    assert_eq!(convert(276, &[v2.concat(), ip(4)].concat()), frame);
    frame
}

#[test]
fn raw_ip() {
    for link in [101, 12, 14] {
        assert_eq!(convert(link, &ip(4)), made_up(4));
        assert_eq!(convert(link, &ip(6)), made_up(6));
        assert_eq!(convert(link, &ip(5)), Err(Skip::NotIp));
    }
    assert_eq!(convert(228, &ip(4)), made_up(4));
    assert_eq!(convert(229, &ip(6)), made_up(6));
}

#[test]
fn loopback_from_any_system() {
    for (link, order) in [(0, LITTLE), (0, BIG), (108, BIG)] {
        let with = |family, version| convert(link, &[order.words(&[family]), ip(version)].concat());
        assert_eq!(with(2, 4), made_up(4));
        for family in [10, 23, 24, 26, 28, 30] {
            assert_eq!(with(family, 6), made_up(6));
        }
        assert_eq!(with(16, 4), Err(Skip::NotIp));
    }
}

#[test]
fn cooked_packets_keep_their_source_and_their_class_of_destination() {
    assert_eq!(cooked(0, 1, &MAC, 0x0800), Ok([&MADE_UP[..6], &MAC, &[8, 0], &ip(4)].concat()));
    assert_eq!(cooked(4, 0xfffe, &[], 0x0800), made_up(4));
    assert_eq!(cooked(0, 778, &[192, 0, 2, 1], 0x0800), made_up(4));
    assert_eq!(cooked(1, 1, &MAC, 0x0806).unwrap()[..6], [0xff; 6]);
    assert_eq!(cooked(2, 1, &MAC, 0x0800).unwrap()[..3], [0x01, 0x00, 0x5e]);
    assert_eq!(cooked(2, 1, &MAC, 0x86dd).unwrap()[..2], [0x33, 0x33]);
}

#[test]
fn cooked_protocols_that_are_not_ether_types() {
    assert_eq!(cooked(0, 1, &MAC, 4).unwrap()[12..14], [0, 40], "LLC gets its length");
    assert_eq!(cooked(0, 824, &[], 4), Err(Skip::CookedDevice(824)));
    assert_eq!(cooked(0, 280, &[], 0x000c), Err(Skip::CookedDevice(280)));
    assert_eq!(cooked(0, 1, &MAC, 0x00f5), Err(Skip::CookedProtocol(0xf5)));
}

#[test]
fn limits_apply_to_the_frame_that_results() {
    for (link, len) in [(113, 15), (276, 19), (0, 3), (101, 0)] {
        assert_eq!(convert(link, &frame(len)), Err(Skip::TooShort));
    }
    assert_eq!(convert(228, &frame(MAX_FRAME_LEN - 14)).unwrap().len(), MAX_FRAME_LEN);
    assert_eq!(convert(228, &frame(MAX_FRAME_LEN - 13)), Err(Skip::TooLong));
}

#[test]
fn the_original_length_follows_the_new_header() {
    let packet = &read(&[pcap(101, &[]), LITTLE.pcap_record(0, 0, &ip(4), 1500)].concat())[0];
    assert_eq!((packet.data.len(), packet.original_len, packet.snapped), (54, 1514, true));
}

#[test]
fn other_link_types_are_skipped_by_name() {
    assert_eq!(convert(227, &frame(100_000)), Err(Skip::LinkType(227)));
    let reason = convert(227, &frame(60)).unwrap_err();
    assert_eq!(reason.to_string(), "link type 227 (CAN_SOCKETCAN) has no Ethernet form");
    assert_eq!(
        Skip::CookedDevice(824).to_string(),
        "captured on a netlink device (hardware type 824)"
    );
}
