//! What a capture says of a packet apart from its bytes: its direction and its check sequence.

use xdplane_io::Direction::{Incoming, Outgoing};
use xdplane_io::{CHUNK_LEN, Direction, Skip};

use crate::link_types::ip;
use crate::link_wrappers::{nflog, pflog, pktap};
use crate::support::{column, drain, open, read};
use crate::synthesis::{BIG, LITTLE, Order, frame, pcap};

/// The direction that the file's one packet is marked with.
fn mark(file: &[u8]) -> Option<Direction> {
    let skip = |wanted| {
        let mut reader = open(file);
        reader.only(wanted);
        drain(reader, CHUNK_LEN).0[0].skip
    };
    match [None, Some(Incoming), Some(Outgoing)].map(skip) {
        [None, None, None] => None,
        [None, Some(Skip::Direction(Outgoing)), None] => Some(Outgoing),
        [None, None, Some(Skip::Direction(Incoming))] => Some(Incoming),
        other => panic!("{other:?}"),
    }
}

#[test]
fn link_headers_give_the_direction() {
    let of = |link, header: &[u8]| mark(&pcap(link, &[[header, &ip(4)].concat()]));
    let v1 = |kind, device| of(113, &BIG.halves(&[kind, device, 0, 0, 0, 0, 0, 0x0800]));
    let v2 = |kind: u16| of(276, &BIG.halves(&[0x0800, 0, 0, 2, 1, kind << 8, 0, 0, 0, 0]));
    for (kind, direction) in [(0, Incoming), (1, Incoming), (3, Incoming), (4, Outgoing)] {
        assert_eq!([v1(kind, 1), v2(kind)], [Some(direction); 2]);
    }
    assert_eq!([v1(0, 772), v1(4, 772)], [None, Some(Outgoing)], "loopback");
    for (out, direction) in [(0, Some(Incoming)), (1, Some(Outgoing))] {
        assert_eq!(of(204, &[out, 0xff, 3, 0, 0x21]), direction);
        assert_eq!(of(205, &[out, 0x0f, 0, 8, 0]), direction);
        assert_eq!(of(166, &[out, 3, 0, 0x21]), direction);
        assert_eq!(of(226, &[&[1, 2, 0, out][..], &[0; 20]].concat()), direction);
        assert_eq!(of(117, &pflog(out + 1)), direction);
        assert_eq!(of(258, &pktap(12, u32::from(out) + 1)), direction);
    }
    let hook = |family, hook| {
        mark(&pcap(239, &[nflog(LITTLE, family, &[(1, &[8, 0, hook, 0]), (9, &ip(4))])])).unwrap()
    };
    assert_eq!(
        [0, 1, 2, 3, 4].map(|n| hook(2, n)),
        [Incoming, Incoming, Incoming, Outgoing, Outgoing]
    );
    assert_eq!([hook(5, 0), hook(5, 1)], [Incoming, Outgoing], "the netdev family");
}

/// Enhanced and obsolete blocks for 61 saved bytes, on an interface that declares 2 bytes of FCS.
fn flagged(order: Order, flags: u32, original_len: u32) -> [Vec<u8>; 2] {
    let options = [order.option(1, b"comment"), order.option(2, &order.words(&[flags]))].concat();
    let body = [order.words(&[0, 0, 0, 61, original_len]), frame(61), vec![0; 3], options].concat();
    let interface = order.interface(1, 0, &order.option(13, &[2]));
    [6, 2].map(|kind| [order.section(), interface.clone(), order.block(kind, &body)].concat())
}

#[test]
fn pcapng_flags_give_the_direction_and_the_check_sequence() {
    for order in [LITTLE, BIG] {
        for (flags, direction) in [(0, None), (1, Some(Incoming)), (2, Some(Outgoing)), (3, None)] {
            assert_eq!(flagged(order, flags, 61).map(|file| mark(&file)), [direction; 2]);
        }
        for (flags, original, lens) in [
            (4 << 5, 61, (57, 57)),
            (0, 61, (59, 59)),
            (4 << 5, 63, (59, 59)),
            (4 << 5, 200, (61, 196)),
        ] {
            for file in flagged(order, flags, original) {
                assert_eq!(column(&read(&file), |p| (p.data.len(), p.original_len)), [lens]);
            }
        }
        assert_eq!(read(&flagged(order, 1 << 24, 61)[0])[0].skip, Some(Skip::BadFcs));
    }
}
