//! The built-in programs, on generated, cut and captured packets.

use std::collections::BTreeMap;

use xdplane::{Engine, Verdict};

use crate::common::{
    assert_linux_agrees, builtin, engines, run_everywhere, run_on_both, traffic, words,
};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");

/// Generated packets, and some of them cut at every length that ends inside a header.
fn whole_and_cut() -> Vec<Vec<u8>> {
    let mut packets = traffic::generated(1000, 100);
    let cuts = |packet: &Vec<u8>| -> Vec<_> {
        (14..packet.len().min(70)).map(|len| packet[..len].to_vec()).collect()
    };
    let cut: Vec<_> = packets[..40].iter().flat_map(cuts).collect();
    packets.extend(cut);
    packets
}

/// The IP protocol of a frame that holds a whole IP header behind at most two VLAN tags.
fn protocol(frame: &[u8]) -> Option<u8> {
    let mut rest = &frame[12..];
    for _ in 0..2 {
        if let [0x81, 0x00, ..] | [0x88, 0xa8, ..] = rest {
            rest = rest.get(4..)?;
        }
    }
    match rest {
        [0x08, 0x00, header @ ..] if header.len() >= 20 => Some(header[9]),
        [0x86, 0xdd, header @ ..] if header.len() >= 40 => Some(header[6]),
        _ => None,
    }
}

fn check_verdicts_and_bytes(packets: &[Vec<u8>]) {
    use Verdict::{Drop, Pass, Tx};
    let verdicts =
        [("drop", Drop), ("pass", Pass), ("count", Drop), ("bounce", Tx), ("flows", Pass)];
    for (name, verdict) in verdicts {
        let outcomes = run_on_both(&builtin(name), packets);
        for (packet, outcome) in packets.iter().zip(&outcomes) {
            let mut expected = packet.clone();
            expected[..12].rotate_left(if name == "bounce" { 6 } else { 0 });
            assert_eq!((outcome.verdict(), outcome.data()), (verdict, &*expected), "{name}");
        }
        let object = std::fs::read(format!("{PROGRAMS}/{name}.o")).unwrap();
        assert_linux_agrees(&object, packets, &outcomes);
    }
}

fn check_protocol_counts(packets: &[Vec<u8>]) {
    let mut expected = [0; 256];
    packets
        .iter()
        .filter_map(|packet| protocol(packet))
        .for_each(|n| expected[usize::from(n)] += 1);
    assert!(expected[6] > 0 && expected[17] > 0);
    for mut engine in engines(&builtin("count")) {
        engine.run_batch(packets).unwrap();
        let map = engine.map("protocols").unwrap();
        let counts = (0..256_u32).map(|key| map.sum(key.to_ne_bytes()).unwrap().unwrap());
        assert_eq!(counts.collect::<Vec<_>>(), expected);
    }
}

/// The oracle shows no maps, so a program around `flows` writes each flow's totals in the packet.
fn check_flow_totals(packets: &[Vec<u8>]) {
    let show = r#"
        SEC("xdp") int show_totals(struct xdp_md *ctx) {
            struct cursor cursor = start_of(ctx);
            __u32 *shown = cursor.at;
            struct flow flow = {};
            count_flows(ctx);
            if ((void *)(shown + 2) > cursor.end || !find_flow(&cursor, &flow))
                return XDP_DROP;
            struct totals *totals = bpf_map_lookup_elem(&flows, &flow);
            if (!totals)
                return XDP_ABORTED;
            shown[0] = totals->packets;
            shown[1] = totals->bytes;
            return XDP_PASS;
        }"#;
    let flows = std::fs::read_to_string(format!("{PROGRAMS}/flows.c")).unwrap();
    let source = flows.replace("SEC(\"xdp\")", "INLINE") + show;
    let Some(object) = xdplane_testkit::compile(&source, &["-I", PROGRAMS]) else { return };
    for (packet, outcome) in packets.iter().zip(run_everywhere(&object, packets)) {
        let verdict = if protocol(packet).is_some() { Verdict::Pass } else { Verdict::Drop };
        assert_eq!(outcome.verdict(), verdict);
    }
}

#[test]
fn verdicts_and_bytes_on_generated_traffic() {
    check_verdicts_and_bytes(&whole_and_cut());
}

#[test]
fn verdicts_and_bytes_on_captures() {
    let Some(packets) = traffic::captured_up_to(traffic::LINEAR) else { return };
    check_verdicts_and_bytes(&packets);
}

#[test]
fn maps_on_generated_traffic() {
    check_protocol_counts(&whole_and_cut());
    check_flow_totals(&whole_and_cut());
}

#[test]
fn maps_on_captures() {
    let Some(packets) = traffic::captured_up_to(traffic::LINEAR) else { return };
    check_protocol_counts(&packets);
    check_flow_totals(&packets);
}

/// The packets and bytes of each flow.
fn flow_totals(engine: &Engine) -> BTreeMap<Vec<u8>, Vec<u64>> {
    let map = engine.map("flows").unwrap();
    let entry = |key: Vec<u8>| (key.clone(), words(&map.get(key).unwrap().unwrap()));
    map.keys().unwrap().into_iter().map(entry).collect()
}

#[test]
fn flows_finds_each_generated_flow_and_all_its_bytes() {
    let mut packets = traffic::generated(5000, 300);
    let [jit, interpreted] = engines(&builtin("flows")).map(|mut engine| {
        engine.run_batch(&packets).unwrap();
        flow_totals(&engine)
    });
    assert_eq!(jit, interpreted);
    assert_eq!(jit.len(), 300);
    packets.retain(|packet| protocol(packet).is_some());
    let sums = [0, 1].map(|field| jit.values().map(|totals| totals[field] as usize).sum::<usize>());
    assert_eq!(sums, [packets.len(), packets.concat().len()]);
}

#[test]
fn flows_counts_what_a_full_map_leaves_out() {
    let packets = traffic::generated(2000, 100);
    let ip_packets = packets.iter().filter_map(|packet| protocol(packet)).count() as u64;
    for mut engine in engines(&builtin("flows").map_size("flows", 10)) {
        engine.run_batch(&packets).unwrap();
        let totals = flow_totals(&engine);
        let tracked: u64 = totals.values().map(|totals| totals[0]).sum();
        assert_eq!(totals.len(), 10);
        assert_eq!(words(&engine.global("untracked").unwrap()), [ip_packets - tracked]);
    }
}
