//! The program's clock, `--loop` and `-c`.

use crate::packets::{Packet, SECOND, with_ttls};
use crate::support::Folder;

/// Puts the time at the packet's end.
const STAMP: &str =
    "XDP(run) { *(volatile __u64 *)(DATA + 52) = bpf_ktime_get_ns(); return XDP_PASS; }";

#[test]
fn the_clock_never_goes_back_but_packets_keep_their_own_times() {
    let mut packets = [10, 30, 20].map(|second| Packet::udp(second * SECOND, 1));
    // Flows of their own, which may meet different workers.
    (0..).zip(&mut packets).for_each(|(host, packet)| packet.data[29] = host);
    let Some(folder) = Folder::with_capture(&packets).with_program(STAMP) else { return };
    for workers in [1, 8] {
        folder.run(&format!("run test.o -r in.pcap --loop 2 -w out --workers {workers}")).exits(0);
        let seconds = |packet: Packet| {
            let seen = u64::from_ne_bytes(*packet.data.last_chunk().unwrap());
            (packet.time / SECOND, seen / SECOND)
        };
        let times: Vec<_> = folder.capture("out").into_iter().map(seconds).collect();
        assert_eq!(times, [(10, 10), (30, 30), (20, 30), (40, 40), (60, 60), (50, 60)]);
    }
}

/// A small capture is looped from memory, and a large one is read again.
#[test]
fn every_pass_has_the_captures_own_bytes_and_new_numbers() {
    for len in [60, 70_000] {
        let mut packets = with_ttls(1..=70);
        for packet in &mut packets {
            packet.data.resize(len, 7);
            packet.original_len = len as u32;
        }
        let folder = Folder::with_capture(&packets);
        folder.run("run bounce -r in.pcap --loop 3 -w out").exits(0);
        let written = folder.capture("out");
        assert_eq!(written.len(), 210);
        for (second, (mut got, sent)) in (1..).zip(written.into_iter().zip(packets.iter().cycle()))
        {
            got.data[..12].rotate_left(6);
            assert!(got.data == sent.data && got.time == second * SECOND, "packet {second}");
        }
    }
    let folder = Folder::with_capture(&with_ttls([1, 2]));
    folder.run("run drop -r in.pcap --loop 1G -c 5 --packets log").exits(0);
    let numbers: Vec<_> = folder.json_lines("log").iter().map(|line| line["n"].clone()).collect();
    assert_eq!(numbers, [1, 2, 3, 4, 5]);
}

#[test]
fn count_is_a_limit_and_not_a_demand() {
    let folder = Folder::with_capture(&with_ttls([1, 2, 3]));
    for (limit, packets) in [("0", 0), ("2", 2), ("1k", 3)] {
        assert_eq!(folder.summary(&format!("run drop -r in.pcap -c {limit}"))["packets"], packets);
    }
}
