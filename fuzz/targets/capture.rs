//! Any bytes as a capture: every packet that it yields must be one that Linux would run.

#![no_main]

use std::io::Cursor;

use xdplane_io::{MAX_FRAME_LEN, MIN_CHUNK_LEN, MIN_FRAME_LEN, Reader, Source, flow_hash};

/// A small gzip file can hold gigabytes.
const MOST_CHUNKS: usize = 50;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut reader) = Reader::new(Cursor::new(bytes.to_vec())) else { return };
    let (mut buffer, mut records) = (vec![0; MIN_CHUNK_LEN], Vec::new());
    for _ in 0..MOST_CHUNKS {
        let Ok(true) = reader.next_chunk(&mut buffer, &mut records) else { return };
        for record in records.iter().filter(|record| record.skip().is_none()) {
            let frame = &buffer[record.range()];
            assert!((MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&frame.len()));
            std::hint::black_box(flow_hash(frame));
        }
    }
});
