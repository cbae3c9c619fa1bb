//! Captures that are cut, damaged, or not captures at all.

use std::io::{self, Cursor, ErrorKind, Read};

use xdplane_io::{CHUNK_LEN, Damage, Position, ReadError, Reader};

use crate::support::{drain, read, read_in_pieces, try_read};
use crate::synthesis::{LITTLE, frame, gzip, pcap};

fn message(file: &[u8]) -> String {
    try_read(file).1.expect("an error").to_string()
}

#[test]
fn other_things_are_named() {
    for (file, words) in [
        (&b""[..], "it is empty"),
        (&gzip(b""), "it is empty"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "ELF file"),
        (b"12:00:00.000000 IP 192.0.2.1 > 192.0.2.2: ICMP\n", "it is text"),
        (b"\x28\xb5\x2f\xfd\x04\x58", "zstd data is cut short"),
        (b"\xfd7zXZ\0\0\x04", "xz data is cut short"),
        (b"BZh91AY&SY", "`bzip2 -dc"),
        (b"\x04\x22\x4d\x18\x64\x40", "lz4 data is cut short"),
        (&gzip(&gzip(b"twice")), "`gzip -dc"),
        (b"snoop\0\0\0", "neither pcap nor pcapng"),
        (&pcap(1, &[])[..10], "at byte 10, inside its file header"),
    ] {
        assert!(message(file).contains(words), "{}", message(file));
    }
}

#[test]
fn the_system_s_errors_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let missing = Reader::open(folder.path().join("absent"));
    assert!(matches!(missing, Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound));
    assert!(matches!(Reader::open(folder.path()), Err(ReadError::Io(_))));

    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(ErrorKind::ConnectionReset.into())
        }
    }
    let reader = Reader::new(Cursor::new(pcap(1, &[frame(60)])).chain(Failing)).unwrap();
    let (packets, error) = drain(reader, CHUNK_LEN);
    assert_eq!(packets.len(), 1);
    assert!(
        matches!(error, Some(ReadError::Io(error)) if error.kind() == ErrorKind::ConnectionReset)
    );
}

#[test]
fn a_cut_anywhere_keeps_the_packets_before_it() {
    let record = LITTLE.pcap_record(0, 0, &frame(20), 20);
    let block = LITTLE.enhanced(0, 0, &frame(20), &[]);
    for (header, record) in [(pcap(1, &[]), record), (LITTLE.pcapng(&[]), block)] {
        let file = [header.clone(), record.repeat(3)].concat();
        for cut in header.len()..file.len() {
            let (whole, rest) =
                ((cut - header.len()) / record.len(), (cut - header.len()) % record.len());
            let (packets, error) = try_read(&file[..cut]);
            assert_eq!(packets.len(), whole);
            let position = Position {
                frame: whole as u64 + 1,
                offset: (cut - rest) as u64,
                decompressed: false,
            };
            let expected = (rest > 0).then_some(ReadError::Cut { position, present: rest as u64 });
            assert_eq!(format!("{error:?}"), format!("{expected:?}"));
        }
    }
}

#[test]
fn a_cut_in_an_oversized_packet_names_its_start() {
    let file = pcap(1, &[frame(60), frame(3 * CHUNK_LEN)]);
    assert_eq!(try_read(&file[..600_100]).0.len(), 1);
    assert!(
        message(&file[..600_100]).contains("cut short at frame 2 (byte 100): only 600000 bytes")
    );
}

#[test]
fn cut_gzip_keeps_the_packets_before_the_cut() {
    let plain = pcap(1, &(60..400).map(frame).collect::<Vec<_>>());
    let (all, file) = (read(&plain), gzip(&plain));
    for (cut, at_least) in [(5, 0), (file.len() / 2, 50), (file.len() - 4, all.len())] {
        let (packets, error) = try_read(&file[..cut]);
        assert!(packets.len() >= at_least && all.starts_with(&packets));
        let Some(ReadError::CutCompressed { position, .. }) = error else { panic!("{error:?}") };
        assert_eq!((position.frame, position.decompressed), (packets.len() as u64 + 1, true));
    }
}

#[test]
fn a_wrong_gzip_checksum_is_reported() {
    let mut file = gzip(&pcap(1, &[frame(60)]));
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    let (_, error) = read_in_pieces(&file, &[usize::MAX], CHUNK_LEN);
    assert!(matches!(error, Some(ReadError::DamagedCompressed { .. })), "{error:?}");
}

/// The damage found in `record` when it follows the one packet of `start`.
fn damage_after(start: &[u8], record: &[u8]) -> Damage {
    let (packets, error) = try_read(&[start, record].concat());
    let Some(ReadError::Damaged { position, damage }) = error else { panic!("{error:?}") };
    assert_eq!((packets.len(), position.frame, position.offset), (1, 2, start.len() as u64));
    damage
}

fn with_word(mut bytes: Vec<u8>, at: usize, word: u32) -> Vec<u8> {
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    bytes
}

#[test]
fn damaged_pcap_lengths() {
    for (captured, original) in [(1_000_000, 60), (u32::MAX, u32::MAX)] {
        let damage =
            damage_after(&pcap(1, &[frame(60)]), &LITTLE.words(&[0, 0, captured, original]));
        assert_eq!(damage, Damage::PacketLen { captured, original });
    }
}

#[test]
fn damaged_pcapng_blocks() {
    let packet = || LITTLE.enhanced(0, 0, &frame(60), &[]);
    let huge = LITTLE.block(0x7777, &frame(CHUNK_LEN));
    for (block, damage) in [
        (with_word(packet(), 4, 0), Damage::BlockLen(0)),
        (with_word(packet(), 4, 28), Damage::BlockLen(28)),
        (with_word(packet(), 4, 91), Damage::BlockLen(91)),
        (with_word(packet(), 4, 0xffff_fff0), Damage::BlockLen(0xffff_fff0)),
        (with_word(packet(), 4, 88), Damage::BlockEnd(88)),
        (with_word(huge, 4, 200_000), Damage::BlockEnd(200_000)),
        (with_word(packet(), 20, 61), Damage::Overrun(61)),
        (with_word(packet(), 20, u32::MAX), Damage::Overrun(u32::MAX)),
        (LITTLE.simple(&frame(60), 61), Damage::Overrun(61)),
        (with_word(packet(), 8, 1), Damage::UnknownInterface(1)),
        (with_word(LITTLE.section(), 8, 0), Damage::ByteOrder),
        (with_word(LITTLE.section(), 12, 2), Damage::Version(2, 0)),
    ] {
        assert_eq!(damage_after(&LITTLE.pcapng(&[packet()]), &block), damage);
    }
}

#[test]
fn a_damaged_file_header_fails_at_once() {
    for file in [with_word(pcap(1, &[]), 4, 9), with_word(LITTLE.section(), 12, 9)] {
        let error = Reader::new(Cursor::new(file)).err().unwrap().to_string();
        assert!(error.contains("at frame 1 (byte 0): format version 9.0 is unknown"), "{error}");
    }
}

#[test]
fn interfaces_cannot_use_up_memory() {
    let file = LITTLE.pcapng(&[LITTLE.interface(1, 0, &[]).repeat(70_000)]);
    assert!(message(&file).contains("more than 65536 interfaces"));
}
