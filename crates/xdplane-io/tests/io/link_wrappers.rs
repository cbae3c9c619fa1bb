//! Firewall logs, serial links, capture cards, switch tags and Wi-Fi.

use xdplane_io::Skip;
use xdplane_testkit::tool;

use crate::link_types::{convert, ip, made_up};
use crate::support::read;
use crate::synthesis::{BIG, LITTLE, MICRO, Order, pcap};

const TO: [u8; 6] = [2, 0, 0, 0, 0, 0xa];
const FROM: [u8; 6] = [2, 0, 0, 0, 0, 0xb];
const STATION: [u8; 6] = [2, 0, 0, 0, 0, 0xc];

/// UDP from 192.0.2.1:4000 to 192.0.2.2:4001.
fn udp() -> Vec<u8> {
    let ip = [0x4500, 48, 0, 0, 0x4011, 0, 0xc000, 0x0201, 0xc000, 0x0202];
    [BIG.halves(&ip), BIG.halves(&[4000, 4001, 28, 0]), vec![7; 20]].concat()
}

fn ethernet(tag: &[u8]) -> Vec<u8> {
    [&TO[..], &FROM, tag, &[8, 0], &udp()].concat()
}

pub fn nflog(order: Order, family: u8, attributes: &[(u16, &[u8])]) -> Vec<u8> {
    let mut packet = vec![family, 0, 0, 1];
    for (kind, value) in attributes {
        packet.extend([&order.halves(&[value.len() as u16 + 4, *kind]), *value].concat());
        packet.resize(packet.len().next_multiple_of(4), 0);
    }
    packet
}

pub fn pflog(direction: u8) -> Vec<u8> {
    [&[61, 2][..], &[0; 58], &[direction, 0, 0, 0]].concat()
}

pub fn pktap(link: u32, flags: u32) -> Vec<u8> {
    [LITTLE.words(&[108, 1, link]), vec![0; 24], LITTLE.words(&[flags]), vec![0; 68]].concat()
}

fn wifi(control: [u8; 2], addresses: [[u8; 6]; 3], more: &[u8]) -> Vec<u8> {
    let snap = [0xaa, 0xaa, 3, 0, 0, 0, 8, 0];
    [&control[..], &[0; 2], &addresses.concat(), &[0; 2], more, &snap, &udp()].concat()
}

/// Packets that hold `udp()`, and whether each has the addresses `FROM` and `TO`.
fn samples() -> Vec<(u16, Vec<u8>, bool)> {
    let bare = |link, header: &[u8]| (link, [header, &udp()].concat(), false);
    let framed =
        |link, header: &[u8], end: &[u8]| (link, [header, &ethernet(&[]), end].concat(), true);
    let mut crc = flate2::Crc::new();
    crc.update(&ethernet(&[]));
    let fcs = crc.sum().to_le_bytes();
    let erf = |len| [&[0; 8][..], &[0x82, 0, 0, 0, 0, 0, 0, len], &[0; 10]].concat();
    let preamble = [0x55, 0x55, 0x55, 0x55, 0x55, 0x55, 0x55, 0xd5];
    let data = wifi([8, 0], [TO, FROM, STATION], &[]);
    let radiotap = [&[0, 0, 25, 0, 3, 0, 0, 0x80][..], &[0; 16], &[0x30]].concat();
    let padded = wifi([0x88, 1], [STATION, FROM, TO], &[0; 4]);
    vec![
        bare(8, &[&[0, 0x40][..], &[0; 14]].concat()),
        bare(9, &[0xff, 3, 0, 0x21]),
        bare(9, &[0, 0x21]),
        bare(9, &[0x21]),
        bare(50, &[0xff, 3, 0, 0x21]),
        bare(50, &[0x0f, 0, 8, 0]),
        bare(51, &[0x11, 0, 0, 1, 0, 50, 0, 0x21]),
        bare(104, &[0x0f, 0, 8, 0]),
        bare(109, &LITTLE.words(&[2, 7, 0])),
        bare(117, &pflog(1)),
        bare(166, &[0, 3, 0, 0x21]),
        bare(226, &[&[1, 2][..], &[0; 22]].concat()),
        bare(242, &[&[0; 40][..], &[8, 0, 0, 0]].concat()),
        bare(258, &pktap(12, 1)),
        framed(258, &pktap(1, 1), &[]),
        framed(178, b"MGC\x81\0\0", &[]),
        framed(192, &[0, 0, 8, 0, 1, 0, 0, 0], &[]),
        framed(197, &erf(66), &[&fcs[..], &[0; 4]].concat()),
        framed(197, &erf(62), &[0; 2]),
        framed(240, &[0; 4], &fcs),
        framed(241, &[&[0; 4][..], &preamble].concat(), &fcs),
        framed(274, &preamble, &fcs),
        framed(282, &[0; 4], &[]),
        (281, ethernet(&[0, 0, 0x20, 1]), true),
        (284, ethernet(&[0xc0, 8, 0, 1]), true),
        (285, ethernet(&[0xda, 0xda, 0, 0, 0xc0, 8, 0, 1]), true),
        (105, data.clone(), true),
        (105, wifi([8, 2], [TO, STATION, FROM], &[]), true),
        (105, wifi([0x88, 3], [STATION, STATION, TO], &[&FROM[..], &[0; 2]].concat()), true),
        (127, [&radiotap[..], &padded, &fcs].concat(), true),
        (119, [&LITTLE.words(&[0x44, 144])[..], &[0; 136], &data].concat(), true),
        (163, [&BIG.words(&[0x8021_1001, 64])[..], &[0; 56], &data].concat(), true),
    ]
}

#[test]
fn each_gives_the_frame_that_a_host_would_show() {
    let anonymous = [&made_up(4).unwrap()[..14], &udp()].concat();
    for (link, packet, has_addresses) in samples() {
        let expected = if has_addresses { ethernet(&[]) } else { anonymous.clone() };
        assert_eq!(convert(link, &packet), Ok(expected), "link type {link}");
        for len in 0..packet.len() {
            let record = LITTLE.pcap_record(0, 0, &packet[..len], packet.len() as u32);
            let cut = &read(&[pcap(link.into(), &[]), record].concat())[0];
            // Without its end, an ERF record cannot show that it has no FCS.
            assert!(cut.skip.is_some() || cut.original_len == 62 || link == 197, "{link} at {len}");
        }
    }
    let with_ht_control = wifi([0x88, 0x80], [TO, FROM, STATION], &[0; 6]);
    assert_eq!(convert(105, &with_ht_control), Ok(ethernet(&[])));
    let tagged = convert(284, &ethernet(&[0xe0, 8, 0xa0, 7]));
    assert_eq!(tagged, Ok(ethernet(&[0x81, 0, 0xa0, 7])));
}

#[test]
fn tcpdump_finds_the_same_packet_in_them() {
    // Those that it has no printer for, on Linux.
    const UNKNOWN: [u16; 5] = [117, 197, 242, 258, 274];
    let path = tempfile::NamedTempFile::new().unwrap();
    let mut missed = Vec::new();
    for (link, packet, _) in samples().into_iter().filter(|(link, ..)| !UNKNOWN.contains(link)) {
        let Some(mut tcpdump) = tool("tcpdump") else { return };
        std::fs::write(&path, pcap(link.into(), &[packet])).unwrap();
        let output = tcpdump.arg("-nr-").stdin(path.reopen().unwrap()).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if !text.contains("192.0.2.1.4000 > 192.0.2.2.4001: UDP, length 20") {
            missed.push((link, text));
        }
    }
    assert_eq!(missed, []);
}

#[test]
fn frames_without_a_readable_packet_say_which_kind_they_are() {
    let with = |control, more: &[u8]| convert(105, &wifi(control, [TO, FROM, STATION], more));
    assert_eq!(with([0x80, 0], &[]), Err(Skip::NoPayload(105)), "a beacon");
    assert_eq!(with([0x48, 0], &[]), Err(Skip::NoPayload(105)), "null data");
    assert_eq!(with([8, 0x40], &[]), Err(Skip::Encoded(105)), "protected");
    assert_eq!(with([8, 4], &[]), Err(Skip::Encoded(105)), "a fragment");
    assert_eq!(with([0x88, 0], &[0x80, 0]), Err(Skip::Encoded(105)), "an aggregate");
    assert_eq!(convert(9, &[0xff, 3, 0xc0, 0x21, 9]), Err(Skip::NoPayload(9)));
    assert_eq!(convert(9, &[0xfd, 1, 2]), Err(Skip::Encoded(9)));
    assert_eq!(convert(9, &[&[0x57][..], &ip(6)].concat()), made_up(6));
}

#[test]
fn nflog_keeps_addresses_tags_and_lengths() {
    for order in [LITTLE, BIG] {
        let log = |family, attributes: &[(u16, &[u8])], cut: usize| {
            let packet = nflog(order, family, attributes);
            let record =
                order.pcap_record(0, 0, &packet[..packet.len() - cut], packet.len() as u32);
            read(&[order.pcap_header(MICRO, 239), record].concat()).remove(0)
        };
        let (whole, udp) = (ethernet(&[]), udp());
        let logged = [(10, &b"dropped: \0"[..]), (15, &[0, 1]), (16, &whole[..14]), (9, &udp)];
        assert_eq!(log(2, &logged, 0).data, whole);
        let source = [&[0, 6, 0, 0][..], &FROM, &[0, 0]].concat();
        assert_eq!(log(2, &[(8, &source), (9, &udp), (11, &[0; 4])], 0).data[6..], whole[6..]);

        let tag = &nflog(order, 0, &[(1, &[0x81, 0]), (2, &[0, 7])])[4..];
        let bridged = [(1, &[8, 0, 2, 0][..]), (0x8014, tag), (21, &whole[..14]), (9, &udp)];
        assert_eq!(log(7, &bridged, 0).data, ethernet(&[0x81, 0, 0, 7]));

        for cut in [log(2, &logged, 23), log(2, &[(9, &udp[..25])], 0)] {
            assert_eq!((cut.data.len(), cut.original_len), (39, 62));
        }
        assert_eq!(log(2, &logged[..3], 0).skip, Some(Skip::Encoded(239)));
    }
}

#[test]
fn a_cooked_packet_keeps_its_vlan_tag() {
    let tagged = ethernet(&[0x81, 0, 0x20, 7]);
    let header = [&BIG.halves(&[0, 1, 6])[..], &FROM, &[0; 2]].concat();
    assert_eq!(convert(113, &[&header, &tagged[12..]].concat()).unwrap()[6..], tagged[6..]);
}
