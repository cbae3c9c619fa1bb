//! Output files: their formats, their failures, and what other tools make of them.

use std::io::{Cursor, ErrorKind};

use xdplane_io::{Format, Precision, Writer};
use xdplane_testkit::tool;

use crate::support::{FORMATS, column, read};
use crate::synthesis::{MICRO, NANO, frame};

#[test]
fn the_name_chooses_the_format() {
    for (name, format) in [
        ("a.pcap", Format::PCAP),
        ("-", Format::PCAP),
        ("a.pcapng/b", Format::PCAP),
        ("a.PcapNG", Format::PCAPNG),
        ("a.gz", Format::PCAP.gzipped()),
        ("a.pcapng.gz", Format::PCAPNG.gzipped()),
    ] {
        assert_eq!(Format::from_path(name), format, "{name}");
    }
}

#[test]
fn pcap_has_the_precision_asked_for_and_counts_what_it_loses() {
    for (precision, magic, second, inexact) in
        [(Precision::Micro, MICRO, 2000, 2), (Precision::Nano, NANO, 2999, 1)]
    {
        let mut writer = Writer::new(Vec::new(), Format::PCAP, precision).unwrap();
        for timestamp in [1000, 2999, 1_000_000_000 << 32] {
            writer.write(timestamp, &frame(60), 0).unwrap();
        }
        assert_eq!(writer.inexact_timestamps(), inexact);
        let file = writer.finish().unwrap();
        assert_eq!(file[..4], magic.to_le_bytes());
        let last = u64::from(u32::MAX) * 1_000_000_000;
        assert_eq!(column(&read(&file), |p| p.timestamp), [1000, second, last]);
    }
}

#[test]
fn a_full_destination_is_reported_by_finish_or_before() {
    for format in FORMATS {
        for packets in [1, 20_000] {
            let attempt = || {
                let mut writer = Writer::new(Cursor::new([0; 40]), format, Precision::Nano)?;
                (0..packets).try_for_each(|time| writer.write(time, &frame(60), 0))?;
                writer.finish()
            };
            assert_eq!(attempt().unwrap_err().kind(), ErrorKind::WriteZero, "{format:?}");
        }
    }
}

#[test]
fn flush_shows_the_packets_so_far() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.pcap", "a.pcapng"] {
        let path = folder.path().join(name);
        let mut writer = Writer::create(&path, Precision::Micro).unwrap();
        writer.write(0, &frame(60), 0).unwrap();
        writer.flush().unwrap();
        assert_eq!(read(&std::fs::read(path).unwrap()).len(), 1);
    }
}

#[test]
fn tcpdump_reads_its_longest_frame_and_its_time() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.pcap", "a.pcapng"] {
        let Some(mut tcpdump) = tool("tcpdump") else { return };
        let path = folder.path().join(name);
        let mut writer = Writer::create(&path, Precision::Nano).unwrap();
        writer.write(1_700_000_000_123_456_789, &frame(262_144), 262_144).unwrap();
        writer.finish().unwrap();
        let input = std::fs::File::open(path).unwrap();
        let output = tcpdump.args(["--nano", "-ttenqr-"]).stdin(input).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(
            text.starts_with("1700000000.123456789 ") && text.contains("length 262144"),
            "{text}"
        );
    }
}
