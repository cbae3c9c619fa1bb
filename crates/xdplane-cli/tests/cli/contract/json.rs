//! The JSON of the commands that need no privilege. `control/contract.rs` has the others.

use serde_json::Value;

use super::Schema;
use crate::packets::{Packet, with_ttls};
use crate::pipeline::{self, PIPELINE};
use crate::support::Folder;

/// The TTL chooses a fault, events, a change to the packet or a redirect.
const PROGRAM: &str = r#"
    char LICENSE[] SEC("license") = "GPL";
    struct alert { __u32 ttl; } last;
    struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __u32); __type(value, __u64);
             __uint(max_entries, 8); } seen SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } alerts SEC(".maps");
    XDP(run) {
        if (DATA + 34 > END) return XDP_DROP;
        __u32 ttl = DATA[22];
        __u64 one = 1;
        if (ttl == 1) return DATA[99];
        if (ttl == 2) return bpf_redirect(3, 0);
        bpf_map_update_elem(&seen, &ttl, &one, 0);
        last.ttl = ttl;
        bpf_ringbuf_output(&alerts, &last, sizeof last, 0);
        bpf_printk("ttl %u", ttl);
        DATA[22] = 64;
        return XDP_PASS;
    }"#;

const SPEC: &str = r#"
    format = 1
    program = "test.o"
    [[test]]
    name = "fails"
    packet = { ipv4.ttl = 3, udp.dst_port = 7 }
    expect.verdict = "DROP""#;

fn folder() -> Option<Folder> {
    let mut packets = with_ttls([1, 2, 3]);
    packets.push(Packet::new(0, vec![0; 5]));
    Folder::with_capture(&packets).with_program(PROGRAM)
}

#[test]
fn a_pipeline_writes_the_json_of_the_snapshot() {
    let (Some(folder), mut schema) = (pipeline::folder(), Schema::default()) else { return };
    schema.add("run", &folder.summary(&format!("run {PIPELINE} --packets packets")));
    folder.json_lines("packets").iter().for_each(|line| schema.add("packets", line));
    schema.add("trace", &folder.summary(&format!("trace {PIPELINE} --packet 3")));
    schema.compare("pipeline");
}

#[test]
fn a_replay_writes_the_json_of_the_snapshot() {
    let (Some(folder), mut schema) = (folder(), Schema::default()) else { return };
    for (name, programs) in
        [("count", "count"), ("block", "block"), ("meter", "meter"), ("chain", "flows drop")]
    {
        schema.add(name, &folder.summary(&format!("run {programs} --generate 9 --mix udp")));
    }
    let outputs = "--packets packets --events events --event-type alerts=alert --dump-maps maps";
    schema.add("run", &folder.run(&format!("run test.o -r in.pcap {outputs} --json")).json());
    for name in ["packets", "events"] {
        folder.json_lines(name).iter().for_each(|line| schema.add(name, line));
    }
    schema.add("maps", &serde_json::from_slice::<Value>(&folder.read("maps")).unwrap());
    schema.compare("replay");
}

#[test]
fn the_tools_print_the_json_of_the_snapshot() {
    let (Some(folder), mut schema) = (folder(), Schema::default()) else { return };
    folder.write("spec.toml", SPEC);
    for arguments in [
        "check test.o --linux 6.12",
        "cover test.o -r in.pcap",
        "diff test.o pass -r in.pcap",
        "test spec.toml",
        "trace test.o -r in.pcap --packet 1",
        "trace test.o -r in.pcap --packet 2",
        "trace test.o -r in.pcap --packet 3 --instructions",
    ] {
        let run = folder.run(&format!("{arguments} --json"));
        schema.add(arguments.split(' ').next().unwrap(), &run.json());
    }
    schema.compare("tools");
}
