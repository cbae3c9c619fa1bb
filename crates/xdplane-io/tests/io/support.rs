//! Drains sources into packets that are easy to compare.

use std::io::{self, Cursor, ErrorKind, Read};

use proptest::test_runner::{Config, RngSeed};
use xdplane_io::{
    CHUNK_LEN, Format, MIN_CHUNK_LEN, Precision, ReadError, Reader, Skip, Source, Writer,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub number: u64,
    pub timestamp: u64,
    pub data: Vec<u8>,
    pub original_len: u32,
    pub snapped: bool,
    pub skip: Option<Skip>,
}

pub type Outcome = (Vec<Packet>, Option<ReadError>);

/// Each chunk's buffer starts dirty, as the engine's would.
pub fn drain(mut source: impl Source, chunk_len: usize) -> Outcome {
    let (mut packets, mut records, mut buffer) = (Vec::new(), Vec::new(), vec![0; chunk_len]);
    loop {
        buffer.fill(0xaa);
        match source.next_chunk(&mut buffer, &mut records) {
            Ok(true) => packets.extend(records.iter().map(|record| Packet {
                number: record.number,
                timestamp: record.timestamp,
                data: buffer[record.range()].to_vec(),
                original_len: record.original_len,
                snapped: record.is_snapped(),
                skip: record.skip(),
            })),
            end => {
                assert!(records.is_empty());
                assert!(matches!(source.next_chunk(&mut buffer, &mut records), Ok(false)));
                return (packets, end.err());
            }
        }
    }
}

/// Returns at most the next of `limits` bytes from each read; a limit of 0 is an interruption.
struct Trickle {
    bytes: Cursor<Vec<u8>>,
    limits: std::iter::Cycle<std::vec::IntoIter<usize>>,
}

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.limits.next().unwrap().min(buffer.len()) {
            0 => Err(ErrorKind::Interrupted.into()),
            len => self.bytes.read(&mut buffer[..len]),
        }
    }
}

pub fn read_in_pieces(file: &[u8], limits: &[usize], chunk_len: usize) -> Outcome {
    let limits = Vec::from(limits).into_iter().cycle();
    match Reader::new(Trickle { bytes: Cursor::new(file.to_vec()), limits }) {
        Ok(reader) => drain(reader, chunk_len),
        Err(error) => (Vec::new(), Some(error)),
    }
}

/// Reads `file` at once and in short reads, and checks that the two agree.
pub fn try_read(file: &[u8]) -> Outcome {
    let (packets, error) = read_in_pieces(file, &[usize::MAX], CHUNK_LEN);
    let limits =
        if file.len() < 1000 { &[1, 0][..] } else { &[1, 0, 7, 1500.max(file.len() / 100)] };
    let (again, error_again) = read_in_pieces(file, limits, MIN_CHUNK_LEN);
    assert!(packets == again, "short reads changed the packets");
    assert_eq!(format!("{error:?}"), format!("{error_again:?}"));
    (packets, error)
}

pub fn read(file: &[u8]) -> Vec<Packet> {
    let (packets, error) = try_read(file);
    assert!(error.is_none(), "{error:?}");
    packets
}

pub fn open(file: &[u8]) -> Reader {
    Reader::new(Cursor::new(file.to_vec())).unwrap()
}

pub fn write(packets: &[Packet], format: Format, precision: Precision) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), format, precision).unwrap();
    for packet in packets {
        writer.write(packet.timestamp, &packet.data, packet.original_len).unwrap();
    }
    assert_eq!(writer.inexact_timestamps(), 0);
    writer.finish().unwrap()
}

pub fn column<T>(packets: &[Packet], field: impl Fn(&Packet) -> T) -> Vec<T> {
    packets.iter().map(field).collect()
}

pub const FORMATS: [Format; 4] =
    [Format::PCAP, Format::PCAPNG, Format::PCAP.gzipped(), Format::PCAPNG.gzipped()];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
