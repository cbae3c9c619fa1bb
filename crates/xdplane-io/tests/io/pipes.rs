//! Live input: packets come as they arrive, and silence never traps the caller.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use rustix::fs::{CWD, Mode, mkfifoat};
use xdplane_io::{CHUNK_LEN, Precision, ReadError, Reader, Source};

use crate::support::drain;
use crate::synthesis::{LITTLE, frame, gzip, pcap};

/// How many packets the next chunk has, or `None` at the end.
fn next(reader: &mut Reader) -> Option<usize> {
    let mut records = Vec::new();
    reader.next_chunk(&mut vec![0; CHUNK_LEN], &mut records).unwrap().then_some(records.len())
}

#[test]
fn packets_do_not_wait_for_a_full_chunk() {
    let record = LITTLE.pcap_record(0, 0, &frame(60), 60);
    let block = LITTLE.enhanced(0, 0, &frame(60), &[]);
    for (header, packet) in
        [(gzip(&pcap(1, &[])), gzip(&record)), (pcap(1, &[]), record), (LITTLE.pcapng(&[]), block)]
    {
        let (output, mut input) = std::io::pipe().unwrap();
        input.write_all(&header).unwrap();
        let mut reader = Reader::open(format!("/dev/fd/{}", output.as_raw_fd())).unwrap();
        assert_eq!((reader.file_len(), reader.precision()), (None, Precision::Micro));
        assert_eq!([next(&mut reader), next(&mut reader)], [Some(0); 2], "silence is not the end");
        input.write_all(&packet).unwrap();
        assert_eq!(next(&mut reader), Some(1));
        drop(input);
        let (packets, error) = drain(reader, CHUNK_LEN);
        assert!(packets.is_empty() && error.is_none());
    }
}

#[test]
fn the_wait_for_a_named_pipe_s_writer_can_be_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    assert!(matches!(Reader::open_until(&path, || true), Err(ReadError::Stopped)));

    let write_late = || {
        let mut pipe = File::options().write(true).open(&path).unwrap();
        pipe.write_all(&pcap(1, &[frame(60)])).unwrap();
        false
    };
    let (packets, error) = drain(Reader::open_until(&path, write_late).unwrap(), CHUNK_LEN);
    assert!(packets.len() == 1 && error.is_none());
}
