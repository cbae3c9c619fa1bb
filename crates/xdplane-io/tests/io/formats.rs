//! Every flavour of pcap and pcapng.

use xdplane_io::{CHUNK_LEN, MAX_FRAME_LEN, Precision, Reader, Skip, Source};

use crate::support::{column, open, read};
use crate::synthesis::{BIG, LITTLE, MICRO, MODIFIED, NANO, frame, gzip, pcap};

#[test]
fn pcap_in_every_byte_order_and_magic() {
    for order in [LITTLE, BIG] {
        for (magic, timestamp, precision) in [
            (MICRO, 4_000_000_000_000_123_000, Precision::Micro),
            (MODIFIED, 4_000_000_000_000_123_000, Precision::Micro),
            (NANO, 4_000_000_000_000_000_123, Precision::Nano),
        ] {
            let extra = vec![7; if magic == MODIFIED { 8 } else { 0 }];
            let record = [order.words(&[4_000_000_000, 123, 61, 61]), extra, frame(61)].concat();
            let file = [order.pcap_header(magic, 1), record.repeat(2)].concat();
            let packets = column(&read(&file), |p| (p.number, p.timestamp, p.data.clone()));
            assert_eq!(packets, [(1, timestamp, frame(61)), (2, timestamp, frame(61))]);
            assert_eq!(open(&file).precision(), precision);
        }
    }
}

#[test]
fn a_capture_may_have_no_packets() {
    for file in [pcap(1, &[]), LITTLE.section(), BIG.pcapng(&[])] {
        assert_eq!(read(&file), []);
    }
}

#[test]
fn snapped_packets_are_told_from_whole_ones() {
    let records = [1500, 96, 0].map(|original| LITTLE.pcap_record(0, 0, &frame(96), original));
    let packets = read(&[pcap(1, &[]), records.concat()].concat());
    assert_eq!(
        column(&packets, |p| (p.snapped, p.original_len)),
        [(true, 1500), (false, 96), (false, 96)]
    );
}

#[test]
fn a_declared_check_sequence_is_removed() {
    let pcapng = |fcs_len| {
        let interface = BIG.interface(1, 0, &BIG.option(13, &[fcs_len]));
        [BIG.section(), interface, BIG.enhanced(0, 0, &frame(64), &[])].concat()
    };
    for file in [pcap(0x2400_0001, &[frame(64)]), pcapng(4), pcapng(32)] {
        let packet = &read(&file)[0];
        assert_eq!((&packet.data[..], packet.snapped), (&frame(64)[..60], false));
    }
    // Without the bit that vouches for it, the length means nothing.
    assert_eq!(read(&pcap(0x2000_0001, &[frame(64)]))[0].data, frame(64));
}

#[test]
fn frames_that_linux_would_not_run_are_skipped() {
    let lens = [
        0,
        13,
        14,
        MAX_FRAME_LEN,
        MAX_FRAME_LEN + 1,
        MAX_FRAME_LEN + 17_000,
        3 * CHUNK_LEN + 1,
        60,
    ];
    let (short, long) = (Some(Skip::TooShort), Some(Skip::TooLong));
    let frames = lens.map(frame);
    let enhanced = BIG.pcapng(&frames.each_ref().map(|data| BIG.enhanced(0, 0, data, &[])));
    let simple = BIG.pcapng(&frames.each_ref().map(|data| BIG.simple(data, data.len() as u32)));
    for file in [pcap(1, &frames), enhanced, simple] {
        let packets = read(&file);
        assert_eq!(
            column(&packets, |p| p.skip),
            [short, short, None, None, long, long, long, None]
        );
        assert_eq!(column(&packets, |p| p.original_len as usize), lens);
        assert_eq!(column(&packets, |p| p.number), [1, 2, 3, 4, 5, 6, 7, 8]);
        assert!(packets[3].data == frames[3] && packets[7].data == frames[7]);
    }
}

#[test]
fn any_clock_resolution_and_offset() {
    use Precision::{Micro, Nano};
    for (resolution, offset, ticks, timestamp, precision) in [
        (0, 0, 5, 5_000_000_000, Micro),
        (3, 0, 5, 5_000_000, Micro),
        (7, 0, 5, 500, Nano),
        (12, 0, 5_999, 5, Nano),
        (127, 0, u64::MAX, 0, Nano),
        (0x80 | 8, 0, 257, 1_003_906_250, Nano),
        (0x80 | 32, 0, 3 << 31, 1_500_000_000, Nano),
        (6, 100, 5, 100_000_005_000, Micro),
        (9, -1, 1_000_000_007, 7, Nano),
        (9, i64::MIN, 7, 0, Nano),
        (0, 0, u64::MAX, u64::MAX, Micro),
    ] {
        for order in [LITTLE, BIG] {
            let options = [order.option(9, &[resolution]), order.option(14, &order.long(offset))];
            let interface = order.interface(1, 0, &options.concat());
            let file =
                [order.section(), interface, order.enhanced(0, ticks, &frame(60), &[])].concat();
            assert_eq!(read(&file)[0].timestamp, timestamp, "resolution {resolution}");
            assert_eq!(open(&file).precision(), precision, "resolution {resolution}");
        }
    }
}

#[test]
fn each_section_has_its_own_order_and_interfaces() {
    let nano = BIG.interface(1, 0, &BIG.option(9, &[9]));
    let file = [
        BIG.pcapng(&[
            nano,
            BIG.enhanced(1, 5, &frame(60), &[]),
            BIG.enhanced(0, 5, &frame(61), &[]),
        ]),
        LITTLE.section(),
        LITTLE.interface(105, 0, &[]),
        LITTLE.interface(1, 0, &[]),
        LITTLE.enhanced(0, 6, &frame(62), &[]),
        LITTLE.enhanced(1, 7, &frame(63), &[]),
    ]
    .concat();
    assert_eq!(
        column(&read(&file), |p| (p.timestamp, p.data.len(), p.skip)),
        [(5, 60, None), (5000, 61, None), (6000, 0, Some(Skip::NoPayload(105))), (7000, 63, None)]
    );
    assert_eq!(open(&file).precision(), Precision::Nano);
}

#[test]
fn simple_and_obsolete_packet_blocks() {
    for order in [LITTLE, BIG] {
        let obsolete = [order.halves(&[0, 9]), order.words(&[0, 3, 61, 70]), frame(61)].concat();
        let blocks = [
            order.section(),
            order.interface(1, 61, &[]),
            order.block(2, &obsolete),
            order.simple(&frame(61), 1500),
            order.simple(&frame(57), 57),
        ];
        assert_eq!(
            column(&read(&blocks.concat()), |p| (p.timestamp, p.data.clone(), p.original_len)),
            [(3000, frame(61), 70), (3000, frame(61), 1500), (3000, frame(57), 57)]
        );
    }
}

#[test]
fn odd_options_are_ignored() {
    let not_utf8 = LITTLE.option(2, b"\xff\xfe");
    let overlong = LITTLE.halves(&[1, 4000]);
    let options = [not_utf8, LITTLE.option(14, &[1]), LITTLE.option(9, &[9]), overlong].concat();
    let packet = LITTLE.enhanced(0, 5, &frame(60), &options);
    let packets = read(&[LITTLE.section(), LITTLE.interface(1, 0, &options), packet].concat());
    assert_eq!(column(&packets, |p| (p.timestamp, p.data.clone())), [(5, frame(60))]);
}

#[test]
fn blocks_larger_than_the_buffer_are_passed_over() {
    let comments = LITTLE.option(1, &[b'x'; 60_000]).repeat(10);
    let file = LITTLE.pcapng(&[
        LITTLE.block(0x7777, &frame(3 * CHUNK_LEN)),
        LITTLE.enhanced(0, 0, &frame(60), &comments),
        LITTLE.block(0xbad, &frame(3 * CHUNK_LEN)),
        LITTLE.enhanced(0, 0, &frame(61), &[]),
    ]);
    assert_eq!(
        column(&read(&file), |p| (p.number, p.data.clone())),
        [(1, frame(60)), (3, frame(61))]
    );
}

#[test]
fn some_other_blocks_take_a_frame_number() {
    let number_after = |kind| {
        let blocks = [BIG.block(kind, &[0; 32]), BIG.enhanced(0, 0, &frame(60), &[])];
        column(&read(&BIG.pcapng(&blocks)), |p| p.number)
    };
    for listed_by_wireshark in [9, 0x204, 0x216, 0x221, 0xbad, 0x4000_0bad] {
        assert_eq!(number_after(listed_by_wireshark), [2]);
    }
    for unlisted in [4, 5, 10, 0x7777] {
        assert_eq!(number_after(unlisted), [1]);
    }
}

#[test]
fn gzip_members_may_split_a_packet() {
    let file = pcap(1, &[frame(60), frame(1500), frame(61)]);
    let members = [gzip(&file[..10]), gzip(&[]), gzip(&file[10..700]), gzip(&file[700..])];
    assert_eq!(read(&members.concat()), read(&file));
}

#[test]
fn progress_is_counted_in_bytes_of_the_file() {
    let plain = pcap(1, &vec![frame(1000); 1000]);
    for file in [gzip(&plain), plain] {
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, &file).unwrap();
        let mut reader = Reader::open(&saved).unwrap();
        assert_eq!(reader.file_len(), Some(file.len() as u64));
        let mut progress = Vec::new();
        while reader.next_chunk(&mut vec![0; CHUNK_LEN], &mut Vec::new()).unwrap() {
            progress.push(reader.bytes_consumed());
        }
        assert!(progress.len() > 3 && progress.is_sorted());
        assert_eq!(reader.bytes_consumed(), file.len() as u64);
    }
}
