//! Reading and writing in large blocks gives the same bytes as doing so packet by packet.

use std::io::{self, ErrorKind, IoSlice, Write};

use fastrand::Rng;
use xdplane_io::{CHUNK_LEN, Format, Precision, Reader, Record, Source, Writer};

use crate::support::{FORMATS, open, read};
use crate::synthesis::frame;

/// Stretches of short, mixed and long frames, of which some are cut.
fn capture(random: &mut Rng, format: Format, longest: usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), format, Precision::Nano).unwrap();
    for (stretch, most) in (0..).zip([70, 1600, longest, 70]) {
        for index in 0..400_000 / most as u64 + 2 {
            let time = stretch * 1_000_000_000 + index * 1000 + u64::from(random.u8(..50) == 0);
            writer.write(time, &frame(random.usize(60..=most)), random.u32(..64)).unwrap();
        }
    }
    writer.finish().unwrap()
}

/// Takes a random part of each write, until it is full.
struct Grudging {
    bytes: Vec<u8>,
    room: usize,
    random: Rng,
}

impl Write for Grudging {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let (start, most) = (self.bytes.len(), self.random.usize(1..100_000));
        match self.random.u8(..8) {
            _ if start >= self.room => return Err(ErrorKind::StorageFull.into()),
            0 => return Err(ErrorKind::Interrupted.into()),
            _ => slices.iter().for_each(|bytes| self.bytes.extend_from_slice(bytes)),
        }
        self.bytes.truncate(self.room.min(start + most));
        Ok(self.bytes.len() - start)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes `file` again in batches, with one packet in `rarity` dropped, changed, moved, cut or delayed.
/// Returns that, and what single writes make of the same packets.
fn rewrite(
    file: &[u8],
    (format, precision): (Format, Precision),
    rarity: u32,
    room: usize,
) -> io::Result<[(u64, Vec<u8>); 2]> {
    let mut random = Rng::with_seed(rarity.into());
    let destination = Grudging { bytes: Vec::new(), room, random: random.fork() };
    let mut batched = Writer::new(destination, format, precision)?;
    let mut single = Writer::new(Vec::new(), format, precision)?;
    let (mut reader, mut buffer, mut records) = (open(file), vec![0; CHUNK_LEN], Vec::new());
    while reader.next_chunk(&mut buffer, &mut records).unwrap() {
        for record in records.iter().filter(|_| random.u32(..rarity) == 0) {
            // The byte after a frame may be pcapng's padding.
            buffer[record.range().end - usize::from(record.number % 2 == 0)] ^= 1;
        }
        for batch in records.chunks(random.usize(1..300)) {
            let kept = batch.iter().filter_map(|&record| match random.u32(..4 * rarity) {
                0 => None,
                1 => Some(Record { offset: random.u32(..2000), ..record }),
                2 => Some(Record { len: record.len - 1, ..record }),
                3 => Some(Record { timestamp: record.timestamp + 1000, ..record }),
                _ => Some(record),
            });
            let kept: Vec<_> = kept.collect();
            for record in &kept {
                single.write(record.timestamp, &buffer[record.range()], record.original_len)?;
            }
            batched.write_records(&buffer, &kept)?;
        }
    }
    Ok([
        (batched.inexact_timestamps(), batched.finish()?.bytes),
        (single.inexact_timestamps(), single.finish()?),
    ])
}

#[test]
fn batches_are_written_as_their_packets_would_be() {
    for from in [Format::PCAP, Format::PCAPNG] {
        let file = capture(&mut Rng::with_seed(1), from, 9000);
        let precisions = FORMATS[..3].iter().map(|&format| (format, Precision::Nano));
        for to in precisions.chain([(Format::PCAP, Precision::Micro)]) {
            for rarity in [3, 40, 1 << 20] {
                let [batched, single] = rewrite(&file, to, rarity, usize::MAX).unwrap();
                let is_compressed = to.0.compression().unwrap().is_some();
                let is_same =
                    batched == single || is_compressed && read(&batched.1) == read(&single.1);
                assert!(is_same, "{from:?} to {to:?}, one in {rarity}");
            }
        }
    }
}

#[test]
fn a_disk_that_fills_up_during_a_batch_is_reported() {
    let (file, to) =
        (capture(&mut Rng::with_seed(2), Format::PCAP, 9000), (Format::PCAP, Precision::Nano));
    let whole = rewrite(&file, to, 40, usize::MAX).unwrap()[0].1.len();
    for room in [0, whole / 3, whole - 1] {
        assert_eq!(rewrite(&file, to, 40, room).unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

#[test]
fn a_reader_gives_the_same_packets_whichever_blocks_are_fetched_for_it() {
    let (mut random, folder) = (Rng::with_seed(3), tempfile::tempdir().unwrap());
    for (format, longest) in [(Format::PCAP, 9000), (Format::PCAPNG, 9000), (Format::PCAP, 520_000)]
    {
        let (file, path) = (capture(&mut random, format, longest), folder.path().join("in"));
        std::fs::write(&path, &file).unwrap();
        let expected: Vec<_> = read(&file).into_iter().map(|it| (it.number, it.data)).collect();
        for wrong_in_four in [0, 1, 2] {
            let (mut reader, mut found) = (Reader::open(&path).unwrap(), Vec::new());
            let (mut buffer, mut records, mut fetches) = (vec![0; CHUNK_LEN], Vec::new(), 0);
            loop {
                let later = usize::from(random.u8(..4) < wrong_in_four);
                let fetched = reader.next_block().and_then(|it| it.later(later).fetch(&mut buffer));
                fetches += usize::from(fetched.is_some());
                if !reader.next_chunk_from(fetched, &mut buffer, &mut records).unwrap() {
                    break;
                }
                found.extend(records.iter().map(|it| (it.number, buffer[it.range()].to_vec())));
            }
            assert!(found == expected && (fetches > 2 || cfg!(not(unix))), "{format:?}, {longest}");
            assert_eq!(reader.bytes_consumed(), file.len() as u64);
        }
    }
}
