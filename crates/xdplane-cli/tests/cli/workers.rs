//! `--workers`

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::support::Folder;

/// Several chunks of traffic.
fn folder_with_traffic(options: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("run pass --generate 12k {options} -w in.pcap")).exits(0);
    folder
}

fn without_time(mut summary: Value) -> Value {
    summary["seconds"].take();
    summary
}

#[test]
fn a_stateless_program_gives_the_same_outputs_on_any_number() {
    let in_place = "XDP(run) { DATA[0] ^= DATA[29]; return DATA[29] % 5; }";
    let resizing = "XDP(run) { bpf_xdp_adjust_tail(ctx, DATA[29] - 30); return DATA[70] % 2 + 2; }";
    for (source, exit_code) in [(in_place, 0), (resizing, 1)] {
        let Some(folder) = folder_with_traffic("").with_program(source) else { return };
        let outputs = |workers| {
            let options = format!("-w out --packets log --json --workers {workers}");
            let summary = folder.run(&format!("run test.o -r in.pcap {options}")).exits(exit_code);
            (without_time(summary.json()), folder.read("out"), folder.read("log"))
        };
        let alone = outputs(1);
        assert!(outputs(2) == alone && outputs(7) == alone);
    }
}

#[test]
fn a_flow_meets_one_worker_in_order() {
    // Each packet takes away its worker's number, and how many that worker had seen before.
    let source = "__u32 seen[4];
    XDP(run) {
        __u32 cpu = bpf_get_smp_processor_id() & 3;
        DATA[0] = cpu;
        *(volatile __u32 *)(DATA + 1) = seen[cpu]++;
        return XDP_PASS;
    }";
    let Some(folder) = folder_with_traffic("--mix udp --flows 50").with_program(source) else {
        return;
    };
    folder.run("run test.o -r in.pcap -w out --workers 4").exits(0);
    let (mut workers, mut seen) = (HashMap::new(), [0; 4]);
    for packet in folder.capture("out") {
        let (worker, flow) = (packet.data[0], packet.data[26..38].to_vec());
        assert_eq!(*workers.entry(flow).or_insert(worker), worker);
        assert_eq!(packet.data[1..5], u32::to_ne_bytes(seen[usize::from(worker)]));
        seen[usize::from(worker)] += 1;
    }
    assert_eq!((workers.len(), workers.values().collect::<HashSet<_>>().len()), (50, 4));
}

#[test]
fn totals_are_exact_however_the_work_is_shared() {
    let folder = folder_with_traffic("");
    for source in [
        "-r in.pcap",
        "-r in.pcap --loop 3",
        "--generate 1G",
        "--generate 1G --flows 1",
        "--generate 1G --flows 1M",
        "--generate 5000 --loop 9",
        "--generate 5000 --loop 9 --flows 1M",
        "--generate 2",
    ] {
        let summary = |workers| {
            without_time(
                folder.summary(&format!("run count {source} -c 30001 --workers {workers}")),
            )
        };
        assert_eq!(summary(5), summary(1), "{source}");
    }
    assert_eq!(folder.summary("run drop --generate 1G -c 30001 --workers 64")["packets"], 30_001);
}

#[test]
fn generated_flows_are_shared_out_evenly_and_alike_with_an_output() {
    let folder = Folder::new();
    let counts = |output: &str| {
        let run = format!("run count --generate 50k --mix udp --workers 2 --dump-maps - {output}");
        let values = folder.run(&run).exits(0).json()["maps"]["protocols"]["entries"][0].take();
        let count = |worker: usize| {
            u64::from_str_radix(values["values"][worker].as_str().unwrap(), 16)
                .unwrap()
                .swap_bytes()
        };
        [count(0), count(1)]
    };
    let [first, second] = counts("");
    assert!(first + second == 50_000 && first.abs_diff(second) < 300, "{first} and {second}");
    assert_eq!(counts("-w out.pcap"), [first, second]);
}

#[test]
fn workers_that_share_the_reading_give_the_outputs_of_one() {
    let source = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } out SEC(".maps");
    XDP(run) {
        __u64 time = bpf_ktime_get_ns();
        if (DATA[29] & 1) bpf_ringbuf_output(&out, &time, sizeof(time), 0);
        return XDP_PASS;
    }"#;
    let Some(folder) = folder_with_traffic("").with_program(source) else { return };
    let whole = folder.read("in.pcap");
    folder.write("cut.pcap", &whole[..whole.len() / 2]);
    folder.run("run pass -r in.pcap -c 3000 -w small.pcapng").exits(0);
    folder.run("run pass -r small.pcapng -w small.pcap.gz").exits(0);
    for (source, exit_code) in [
        ("-r cut.pcap", 2),
        ("-r small.pcapng --loop 3", 0),
        ("-r in.pcap -r small.pcap.gz -r small.pcapng --loop 2 -c 25000", 0),
    ] {
        let outputs = |workers| {
            let options = format!("-w out --events log --json --workers {workers}");
            let summary = folder.run(&format!("run test.o {source} {options}")).exits(exit_code);
            (without_time(summary.json()), folder.read("out"), folder.read("log"))
        };
        assert!(outputs(3) == outputs(1), "{source}");
    }
}
