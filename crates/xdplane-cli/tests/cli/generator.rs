//! `--generate` and its options.

use serde_json::json;
use xdplane_io::{CHUNK_LEN, Source, Traffic};

use crate::packets::{Packet, decode};
use crate::support::Folder;

fn generated(options: &str) -> Vec<Packet> {
    decode(Folder::new().run(&format!("run {options} -w -")).exits(0).stdout)
}

#[test]
fn the_summary_has_the_agreed_shape() {
    let mut summary = Folder::new().summary("run count --generate 10k --size 64 --mix udp");
    assert!(summary["seconds"].take().as_f64().unwrap() > 0.0);
    let verdicts = json!({"ABORTED": 0, "DROP": 10_000, "PASS": 0, "TX": 0, "REDIRECT": 0});
    let expected = json!({
        "format": 1, "packets": 10_000, "bytes": 640_000, "seconds": null, "skipped": 0,
        "truncated": 0, "faults": 0, "unknown": 0, "verdicts": verdicts,
        "protocols": {"17": 10_000},
    });
    assert_eq!(summary, expected);
}

#[test]
fn options_shape_the_traffic() {
    let packets = generated("pass --generate 500 --size 100-102 --mix tcp --interval 2500ns");
    assert!(packets.iter().all(|packet| (100..=102).contains(&packet.data.len())));
    assert!(packets.iter().all(|packet| packet.data[23] == 6));
    assert_eq!(packets[499].time - packets[0].time, 499 * 2500);
    assert_ne!(generated("pass --generate 9 --seed 1"), generated("pass --generate 9 --seed 2"));
    Folder::new().run("run flows --generate 20k --flows 7k").exits(0).prints("7,000 flows");
    assert_eq!(generated("pass --generate 0"), []);
}

#[test]
fn impossible_traffic_refuses() {
    for (options, reason) in [
        ("--size 10", "sizes run from 60"),
        ("--mix quic", "`quic` cannot be in a mix"),
        ("--mix tcp,ipv6 --size 64", "raise the size"),
        ("--flows 0", "0 flows"),
    ] {
        Folder::new().run(&format!("run count --generate 1 {options}")).refuses(reason);
    }
}

/// With few flows the period is run again from memory; with many it is generated throughout.
#[test]
fn later_periods_and_passes_are_the_generators_own_packets_even_after_a_program_wrote() {
    const PASS: u64 = 12_000;
    for flows in [10, 1_000_000] {
        let traffic = Traffic::builder().flows(flows).size("80".parse().unwrap()).build().unwrap();
        let mut expected = [frames(&traffic, PASS), frames(&traffic, PASS)].concat();
        expected.truncate(20_000);
        for (program, workers) in [("pass", 1), ("bounce", 1), ("bounce", 3)] {
            let options = format!("--flows {flows} --size 80 --workers {workers}");
            let packets =
                generated(&format!("{program} --generate {PASS} --loop 2 -c 20k {options}"));
            assert_eq!(packets.len(), expected.len());
            for (index, (mut packet, frame)) in (0..).zip(packets.into_iter().zip(&expected)) {
                packet.data[..12].rotate_left(if program == "bounce" { 6 } else { 0 });
                assert_eq!((&packet.data, packet.time), (frame, traffic.timestamp(index)));
            }
        }
    }
}

fn frames(traffic: &Traffic, count: u64) -> Vec<Vec<u8>> {
    let (mut buffer, mut records, mut frames) = (vec![0; CHUNK_LEN], Vec::new(), Vec::new());
    let mut generator = traffic.packets(0..count);
    while generator.next_chunk(&mut buffer, &mut records).unwrap() {
        frames.extend(records.iter().map(|record| buffer[record.range()].to_vec()));
    }
    frames
}
