//! Long frames, and packets that a snap length cut.

use serde_json::json;

use crate::packets::{Packet, SECOND};
use crate::support::{BACKENDS, Folder};

const PROGRAMS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32);
        __type(value, __u32); } jumps SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, __u32);
        __type(value, __u32); } words SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __type(key, int); __type(value, int);
        } samples SEC(".maps");
    char LICENSE[] SEC("license") = "GPL";
    /* Each looks as far as twice the TTL says. */
    #define FAR(size) if (DATA + 34 > END) return XDP_ABORTED; \
        volatile __u8 *data = DATA; __u32 offset = 2 * data[22]; volatile __u8 *far = data + offset; \
        if (far + (size) > END) return XDP_PASS
    XDP(whole) {
        volatile __u8 *data = DATA, *end = END;
        return data + 34 <= end && (data[16] << 8 | data[17]) == (__u16)(end - data - 14) ? XDP_PASS : XDP_DROP;
    }
    XDP(reads) { FAR(1); return *far ? XDP_DROP : XDP_PASS; }
    XDP(writes) { FAR(1); *far = 9; return XDP_DROP; }
    XDP(loads) { FAR(1); __u8 byte = 0; bpf_xdp_load_bytes(ctx, offset, &byte, 1); return byte ? XDP_DROP : XDP_PASS; }
    XDP(looks_up) { FAR(1); if (far + 1 < data + 4) return 0; bpf_map_lookup_elem(&words, (void *)far - 3); return XDP_DROP; }
    XDP(sums) { FAR(1); return bpf_csum_diff(0, 0, (void *)far - 3, 4, 0) ? XDP_DROP : XDP_PASS; }
    XDP(samples_it) { FAR(1); bpf_perf_event_output(ctx, &samples, (offset + 1ull) << 32 | 0xffffffff, &offset, 4); return XDP_DROP; }
    XDP(calls) { bpf_tail_call(ctx, &jumps, 0); return XDP_ABORTED; }
    XDP(wraps) { return bpf_xdp_adjust_head(ctx, -20) ? XDP_ABORTED : XDP_TX; }
    XDP(shortens) { return bpf_xdp_adjust_tail(ctx, 64 - (END - DATA)) || bpf_xdp_adjust_tail(ctx, 100) ? 0 : reads(ctx) + 1; }
"#;

/// A frame of `len` bytes whose payload is ones, of which `saved` are in the capture.
fn frame(len: usize, saved: usize, ttl: u8) -> Packet {
    let mut packet = Packet::udp(SECOND, ttl);
    packet.data.truncate(42);
    packet.data.resize(saved.min(len), 1);
    packet.data[16..18].copy_from_slice(&((len - 14) as u16).to_be_bytes());
    Packet { original_len: len as u32, ..packet }
}

fn folder(packets: &[Packet]) -> Option<Folder> {
    let source =
        PROGRAMS.replace("XDP(reads)", "static __always_inline int reads(struct xdp_md *ctx)");
    Folder::with_capture(packets).with_program(&(source + "XDP(deep) { return reads(ctx); }"))
}

fn engines() -> impl Iterator<Item = String> {
    BACKENDS.into_iter().flat_map(|it| [1, 2].map(|n| format!("--backend {it} --workers {n}")))
}

#[test]
fn a_program_without_frags_gets_the_whole_frame() {
    let lengths = [60, 3520, 3521, 9000, 65_549, 185_000, 512 * 1024];
    let packets = lengths.map(|len| frame(len, len, 64));
    let Some(folder) = folder(&packets) else { return };
    for engine in engines() {
        let summary = folder.summary(&format!("run test.o:whole -r in.pcap -w out.pcap {engine}"));
        assert_eq!(summary["verdicts"]["PASS"], lengths.len(), "{engine}");
        assert_eq!(summary["bytes"], lengths.iter().sum::<usize>());
        assert!(folder.capture("out.pcap") == packets);
        folder.run(&format!("run test.o:wraps -r in.pcap -w out.pcap {engine}")).exits(0);
        let written = folder.capture("out.pcap");
        assert!(written.iter().map(|it| &it.data[20..]).eq(packets.iter().map(|it| &it.data)));
    }
    folder.run("diff test.o:whole pass -r in.pcap").exits(0);
}

#[test]
fn the_kernels_test_run_cannot_speak_for_a_long_frame() {
    let Some(folder) = folder(&[frame(9000, 9000, 64)]).filter(|_| has_kernel()) else { return };
    folder.run("run test.o:whole -r in.pcap --backend kernel").exits(1).says("first 3,520 bytes");
    folder.run("diff test.o:whole -r in.pcap").exits(0).prints("same");
    folder
        .write("long.pcap", crate::packets::encode(&[frame(60, 60, 1), frame(99_000, 99_000, 1)]));
    folder.run("diff test.o:whole -r long.pcap").exits(1).prints("inconclusive");
}

pub fn has_kernel() -> bool {
    let refused = Folder::new().run("run pass --generate 1 --backend kernel");
    refused.code == Some(0) || xdplane_testkit::skip::<()>(&refused.stderr).is_some()
}

#[test]
fn a_cut_packet_runs_at_its_wire_length_and_gains_no_bytes() {
    let packets = [frame(1014, 96, 21), frame(60, 96, 21), frame(9000, 96, 47)];
    let Some(folder) = folder(&packets) else { return };
    for engine in engines() {
        for (program, verdict) in [("whole", "PASS"), ("deep", "DROP")] {
            let run = format!("run test.o:{program} -r in.pcap -w out.pcap --keep all {engine}");
            let summary = folder.summary(&run);
            let counts = ["truncated", "unknown", "bytes"].map(|key| summary[key].clone());
            assert_eq!(counts, [2, 0, 10_074].map(|n| json!(n)), "{run}");
            assert_eq!(summary["verdicts"][verdict], 3, "{run}");
            assert_eq!(folder.capture("out.pcap"), packets);
        }
        folder.run(&format!("run test.o:wraps -r in.pcap --packets log {engine}")).exits(0);
        let first = &folder.json_lines("log")[0];
        assert_eq!(first["data"], "00".repeat(20) + &packets[0].hex());
        assert_eq!(first["length"], 1034);
    }
    folder.run("diff test.o:whole pass -r in.pcap").exits(0).prints("same");
    folder.run("trace test.o:whole -r in.pcap --packet 1").exits(0).prints("1,014 bytes, of which");
    if has_kernel() {
        folder.write("in.pcap", crate::packets::encode(&packets[..2]));
        let summary = folder.summary("run test.o:whole -r in.pcap --backend kernel -w out.pcap");
        assert_eq!(summary["verdicts"]["PASS"], 2);
        assert_eq!(folder.capture("out.pcap"), packets[..2]);
        folder
            .run("run test.o:deep -r in.pcap --backend kernel")
            .exits(1)
            .says("snap length cut off");
    }
}

#[test]
fn exactly_the_packets_whose_truncated_bytes_are_touched_are_unknown() {
    let packets =
        [frame(1014, 95, 47), frame(1014, 96, 48), frame(1014, 1014, 48), frame(1014, 96, 200)];
    let Some(folder) = folder(&packets) else { return };
    let programs = ["deep", "writes", "loads", "looks_up", "sums", "samples_it"];
    for program in programs.into_iter().chain(["calls --tail-call jumps:0=deep"]) {
        for engine in engines() {
            let run = format!("run test.o:{program} -r in.pcap --json --packets log {engine}");
            let summary = folder.run(&run).exits(1).says("unknown: packet 2: ").json();
            assert_eq!((&summary["unknown"], &summary["faults"]), (&json!(2), &json!(0)), "{run}");
            let lines = folder.json_lines("log");
            let unknown: Vec<_> = lines.iter().map(|line| line["unknown"].is_string()).collect();
            assert_eq!(unknown, [false, true, false, true], "{run}");
            let saved = lines.iter().map(|line| line["data"].as_str().unwrap().len() / 2);
            assert!(saved.eq([95, 96, 1014, 96]), "{run}");
        }
    }
    folder.run("run test.o:samples_it -r in.pcap --events events").exits(1);
    assert_eq!(folder.json_lines("events")[3]["data"].as_str().unwrap()[8..], packets[3].hex());
}

#[test]
fn a_packet_that_was_shortened_is_whole_again() {
    let Some(folder) = folder(&[frame(1014, 96, 60)]) else { return };
    for engine in engines() {
        let summary =
            folder.summary(&format!("run test.o:shortens -r in.pcap -w out.pcap {engine}"));
        assert_eq!(summary["verdicts"]["TX"], 1);
        let Packet { data, original_len, .. } = folder.capture("out.pcap").remove(0);
        assert_eq!((data.len(), original_len), (164, 164));
    }
}

#[test]
fn every_tool_says_when_a_program_reads_what_was_not_saved() {
    let Some(folder) = folder(&[frame(1014, 96, 21), frame(1014, 96, 200)]) else { return };
    let why = "snap length cut off";
    for other in ["test.o:deep", "test.o:loads", "drop"] {
        let diff = folder.run(&format!("diff test.o:deep {other} -r in.pcap")).exits(1);
        diff.prints("inconclusive").prints(why);
    }
    folder.run("diff test.o:deep pass -r in.pcap").exits(1).prints("different");
    folder.run("cover test.o:deep -r in.pcap").exits(1).says(why);
    folder.run("trace test.o:deep -r in.pcap --packet 2").exits(1).prints(why);
    folder.run("trace test.o:deep -r in.pcap --packet 1").exits(0);

    let spec = |number: u32, expect: &str| {
        let test =
            format!("packet = {{ capture = 'in.pcap', number = {number} }}\nexpect.{expect}");
        folder.write(
            "spec.toml",
            format!("format = 1\nprogram = 'test.o:deep'\n[[test]]\nname = 't'\n{test}"),
        );
        folder.run("test spec.toml")
    };
    spec(1, "verdict = 'DROP'").exits(0);
    spec(1, "packet = { length = 1014, unchanged = true }").exits(0);
    spec(1, &format!("packet.payload = '{}'", "01".repeat(54))).exits(1).prints("snap length");
    spec(2, "verdict = 'PASS'").exits(1).prints(why);
}
