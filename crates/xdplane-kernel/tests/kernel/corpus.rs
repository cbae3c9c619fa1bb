//! Real programs, written by other people, and a loader that shares no code with ours.

use std::path::Path;

use xdplane_abi::MapType;
use xdplane_abi::verdict::xdp;
use xdplane_io::{CHUNK_LEN, Reader, Source};
use xdplane_kernel::{Loaded, Options};
use xdplane_object::Object;
use xdplane_testkit::{corpus, shared, tool};

use crate::support::{PACKET, kernel, shared_clock};

fn load(path: &Path, program: &str, options: Options) -> Loaded {
    let mut object = Object::parse(&std::fs::read(path).unwrap()).unwrap();
    for map in object.maps.iter_mut().filter(|map| map.max_entries == 0) {
        map.max_entries = if map.kind == MapType::PERF_EVENT_ARRAY { 0 } else { 2 };
    }
    Loaded::new(&object, object.program_index(program).unwrap(), options)
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[test]
fn every_xdp_program_loads_with_either_clock() {
    let (Some(()), Some(folder)) = (kernel(), corpus("")) else { return };
    let Some(index) = shared("corpus/programs.tsv") else { return };
    let index = std::fs::read_to_string(index).unwrap();
    let rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|row| row[2] == "xdp").collect();
    assert!(rows.len() >= 88);
    for row in rows {
        let (path, program, helpers, features) = (folder.join(row[0]), row[1], row[5], row[7]);
        let mut loaded = load(&path, program, Options::default());
        assert_eq!(loaded.notes(), [""; 0], "{row:?}");
        assert_eq!(loaded.prints(), helpers.contains("trace_printk"), "{row:?}");
        assert_eq!(loaded.check_test_run().is_err(), features.contains("devmap_cpumap_prog"));
        // Running the others would write to the machine's trace buffer.
        if loaded.check_test_run().is_ok() && !loaded.prints() {
            assert!(loaded.batch().unwrap().run(&PACKET, 0).is_ok(), "{row:?}");
        }
        if helpers.contains("ktime") || helpers.contains("processor_id") {
            assert!(!load(&path, program, shared_clock(0)).rewritten_helpers().is_empty());
        }
    }
}

/// For each packet, the verdict and the bytes in hex; `None` if the kernel would not run it.
type Results = Vec<Option<(String, String)>>;

fn replay(loaded: &mut Loaded, capture: &Path) -> Results {
    let (mut reader, mut batch) = (Reader::open(capture).unwrap(), loaded.batch().unwrap());
    let (mut buffer, mut records, mut results) = (vec![0; CHUNK_LEN], Vec::new(), Vec::new());
    while reader.next_chunk(&mut buffer, &mut records).unwrap() {
        for record in &records {
            results.push(batch.run(&buffer[record.range()], 0).ok().map(|run| {
                let hex = run.data.iter().map(|byte| format!("{byte:02x}")).collect();
                (xdp::NAMES[run.code as usize].into(), hex)
            }));
        }
    }
    results
}

fn oracle(object: &Path, program: &str, capture: &Path) -> Option<Results> {
    let (script, target) = (shared("kernel-oracle")?, format!("{}:{program}", object.display()));
    let output = tool("python3")?.arg(script).arg(target).arg(capture).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let result = |line: &str| {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        Some((line["verdict"].as_str()?.into(), line["data"].as_str()?.into()))
    };
    Some(String::from_utf8(output.stdout).unwrap().lines().map(result).collect())
}

#[test]
fn verdicts_and_bytes_are_those_under_libbpf() {
    let cases = [
        ("samples/xdp2_kern.o", "xdp_prog1", "wikipedia.pcap"),
        ("samples/xdp_adjust_tail_kern.o", "_xdp_icmp", "afs.pcap"),
        ("selftests/test_xdp_vlan.o", "xdp_prognum2", "icmp_dot1q.pcap"),
        ("selftests/test_xdp_adjust_tail_shrink.o", "_xdp_adjust_tail_shrink", "gso-ipv4.pcap"),
        ("selftests/test_xdp_noinline.o", "balancer_ingress_v4", "various_gre.pcap"),
        ("xdp-tools/xdpfilt_dny_all.o", "xdpfilt_dny_all", "vxlan.pcap"),
    ];
    let (Some(()), Some(folder), Some(captures)) = (kernel(), corpus(""), shared("captures"))
    else {
        return;
    };
    for (object, program, capture) in cases {
        let (object, capture) = (folder.join(object), captures.join(capture));
        let Some(expected) = oracle(&object, program, &capture) else { return };
        assert!(expected.iter().any(Option::is_some));
        let found = replay(&mut load(&object, program, Options::default()), &capture);
        assert!(found == expected, "{program} differs on {}", capture.display());
    }
}
