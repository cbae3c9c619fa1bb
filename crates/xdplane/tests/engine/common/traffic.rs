//! Realistic packets.

use xdplane_io::{CHUNK_LEN, Reader, Source, Traffic};

/// The generator's default mix, with exactly `flows` flows.
pub fn generated(packets: u64, flows: u64) -> Vec<Vec<u8>> {
    frames(Traffic::builder().flows(flows).build().unwrap().packets(0..packets))
}

/// The longest frame that the kernel's test run takes.
pub const TEST_RUN: usize = 73_152;
/// The longest that it shows a program whole, as a live host does.
pub const LINEAR: usize = 3520;

pub fn captured_up_to(len: usize) -> Option<Vec<Vec<u8>>> {
    Some(captured()?.into_iter().filter(|frame| frame.len() <= len).collect())
}

/// Every packet of the public captures that Linux would run.
pub fn captured() -> Option<Vec<Vec<u8>>> {
    let index = xdplane_testkit::shared("captures/index.tsv")?;
    let rows = std::fs::read_to_string(&index).unwrap();
    let names = rows.lines().skip(1).filter_map(|row| row.split('\t').next());
    Some(names.flat_map(|name| frames(Reader::open(index.with_file_name(name)).unwrap())).collect())
}

fn frames(mut source: impl Source) -> Vec<Vec<u8>> {
    let (mut frames, mut records, mut buffer) = (Vec::new(), Vec::new(), vec![0; CHUNK_LEN]);
    while source.next_chunk(&mut buffer, &mut records).unwrap() {
        let runnable = records.iter().filter(|record| record.skip().is_none());
        frames.extend(runnable.map(|record| buffer[record.range()].to_vec()));
    }
    frames
}
