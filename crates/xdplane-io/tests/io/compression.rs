//! zstd, xz and lz4, against their own tools.

use std::io::{ErrorKind, Read, Seek, Write};

use xdplane_io::{CHUNK_LEN, Format, Precision, ReadError, Reader, Source, Writer, decompress};
use xdplane_testkit::tool;

use crate::support::{column, read, try_read, write};
use crate::synthesis::{LITTLE, frame, pcap};

const TOOLS: [(&str, &str); 4] = [("gzip", "gz"), ("zstd", "zst"), ("xz", "xz"), ("lz4", "lz4")];

fn through(name: &str, option: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(bytes).and_then(|()| input.rewind()).unwrap();
    let output = tool(name)?.arg(option).stdin(input).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    Some(output.stdout)
}

fn capture(packets: usize) -> Vec<u8> {
    pcap(1, &(0..packets).map(|index| frame(60 + index % 1400)).collect::<Vec<_>>())
}

#[test]
fn streams_may_be_joined_and_hold_skippable_frames() {
    let plain = capture(400);
    for (name, _) in TOOLS {
        let parts = [&plain[..10], &[], &plain[10..700], &plain[700..]];
        let Some(parts) =
            parts.map(|part| through(name, "-c", part)).into_iter().collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let skippable = LITTLE.words(&[0x184d_2a53, 4, 0]);
        let between = if matches!(name, "zstd" | "lz4") { &skippable[..] } else { &[] };
        let file = [between, &parts.join(between), between].concat();
        assert!(read(&file) == read(&plain), "{name}");
        let mut bytes = Vec::new();
        decompress(&file[..]).unwrap().read_to_end(&mut bytes).unwrap();
        assert!(bytes == plain, "{name}");
    }
}

#[test]
fn no_cut_and_no_damage_goes_unnoticed() {
    let plain = capture(3);
    for (name, _) in TOOLS {
        let Some(file) = through(name, "-c", &plain) else { continue };
        let unpack = |bytes: &[u8]| {
            let mut out = Vec::new();
            decompress(bytes).and_then(|mut all| all.read_to_end(&mut out)).map(|_| out)
        };
        for len in 6..file.len() {
            let error = unpack(&file[..len]).expect_err(name);
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{name} at {len}: {error}");
        }
        for at in 6..file.len() {
            let mut damaged = file.clone();
            damaged[at] ^= 0x10;
            assert!(unpack(&damaged).ok().is_none_or(|out| out == plain), "{name} at {at}");
        }
        let message = try_read(&file[..file.len() - 1]).1.unwrap().to_string();
        assert!(message.starts_with(&format!("the {name} data is cut short")), "{message}");
    }
}

#[test]
fn the_tools_unpack_what_is_written() {
    // More than one of zstd's frames.
    let packets = read(&capture(6500));
    let plain = write(&packets, Format::PCAPNG, Precision::Nano);
    for (name, extension) in TOOLS {
        let format = Format::from_path(format!("a.pcapng.{extension}"));
        let file = write(&packets, format, Precision::Nano);
        assert!(file.len() < plain.len() / 4, "{name}: {}", file.len());
        assert!(through(name, "-dc", &file).is_none_or(|bytes| bytes == plain), "{name}");

        let mut writer = Writer::new(Vec::new(), format, Precision::Nano).unwrap();
        for time in 0..3 {
            writer.write(time, &frame(60), 0).and_then(|()| writer.flush()).unwrap();
            writer.flush().unwrap();
        }
        let flushed = writer.finish().unwrap();
        assert_eq!(column(&read(&flushed), |packet| packet.timestamp), [0, 1, 2], "{name}");
        through(name, "-dc", &flushed);
    }
}

#[test]
fn another_compression_is_refused_before_the_file_is_touched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.pcap.bz2");
    let error = Writer::create(&path, Precision::Nano).err().unwrap();
    assert!(error.to_string().contains(".bz2") && !path.exists(), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_may_fall_silent_inside_a_block() {
    use std::os::fd::AsRawFd;
    for (name, _) in TOOLS {
        let Some(header) = through(name, "-c", &pcap(1, &[])) else { continue };
        let packet = through(name, "-c", &LITTLE.pcap_record(0, 0, &frame(60), 60)).unwrap();
        let (output, mut input) = std::io::pipe().unwrap();
        input.write_all(&[&header, &packet[..12]].concat()).unwrap();
        let mut reader = Reader::open(format!("/dev/fd/{}", output.as_raw_fd())).unwrap();
        let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
        let mut next = || -> Result<_, ReadError> {
            Ok(reader.next_chunk(&mut buffer, &mut records)?.then_some(records.len()))
        };
        assert_eq!([(); 3].map(|()| next().unwrap()), [Some(0); 3], "{name}");
        input.write_all(&packet[12..]).unwrap();
        drop(input);
        assert_eq!(std::iter::from_fn(|| next().unwrap()).sum::<usize>(), 1, "{name}");
    }
}
