//! Public captures, against their index and against Wireshark.

use std::path::PathBuf;

use xdplane_io::{CHUNK_LEN, Reader};
use xdplane_testkit::{shared, tool};

use crate::support::{FORMATS, Packet, column, drain, open, read, write};

struct Capture {
    path: PathBuf,
    link_type: String,
    indexed_count: usize,
    packets: Vec<Packet>,
}

fn captures() -> Option<Vec<Capture>> {
    let index = shared("captures/index.tsv")?;
    let text = std::fs::read_to_string(&index).unwrap();
    let captures = text.lines().skip(1).map(|line| {
        let fields: Vec<_> = line.split('\t').collect();
        let path = index.with_file_name(fields[0]);
        let (packets, error) = drain(Reader::open(&path).unwrap(), CHUNK_LEN);
        assert!(error.is_none(), "{path:?}: {error:?}");
        Capture {
            path,
            link_type: fields[5].into(),
            indexed_count: fields[6].parse().unwrap(),
            packets,
        }
    });
    Some(captures.collect())
}

#[test]
fn counts_match_the_index_and_nothing_is_skipped() {
    let Some(captures) = captures() else { return };
    assert!(captures.len() >= 26);
    for Capture { path, indexed_count, packets, .. } in captures {
        assert_eq!(packets.len(), indexed_count, "{path:?}");
        assert!(packets.iter().all(|packet| packet.skip.is_none()), "{path:?}");
    }
}

#[test]
fn rewriting_keeps_bytes_lengths_and_times() {
    let Some(captures) = captures() else { return };
    let kept = |packet: &Packet| (packet.timestamp, packet.data.clone(), packet.original_len);
    for Capture { path, mut packets, .. } in captures {
        packets.retain(|packet| packet.skip.is_none());
        let precision = open(&std::fs::read(&path).unwrap()).precision();
        for format in FORMATS {
            let rewritten = read(&write(&packets, format, precision));
            assert!(column(&rewritten, kept) == column(&packets, kept), "{path:?} as {format:?}");
        }
    }
}

#[test]
#[ignore = "slow: starts tshark for each capture"]
fn numbers_times_and_lengths_are_wireshark_s() {
    let (Some(captures), Some(_)) = (captures(), tool("tshark")) else { return };
    for Capture { path, link_type, packets, .. } in captures {
        let fields = ["-eframe.time_epoch", "-eframe.len", "-eframe.cap_len", "-eframe.protocols"];
        let mut tshark = std::process::Command::new("tshark");
        let output = tshark.arg("-nr").arg(&path).arg("-Tfields").args(fields).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.split('\t').collect()).collect();
        for packet in packets.iter().filter(|packet| packet.skip.is_none()) {
            let row = &rows[packet.number as usize - 1];
            let growth = match (&*link_type, row[3].starts_with("null")) {
                ("linux-sll", _) => -2,
                ("linux-sll2", _) => -6,
                ("rawip", _) => 14,
                (_, true) => 10,
                _ => 0,
            };
            let lens = [row[1], row[2]].map(|len| len.parse::<i64>().unwrap() + growth);
            assert_eq!(lens, [packet.original_len.into(), packet.data.len() as i64], "{path:?}");
            let time = row[0].replace('.', "");
            assert!(time.is_empty() || time.parse() == Ok(packet.timestamp), "{path:?}: {row:?}");
        }
    }
}
