//! `cgroup_skb` programs, on both backends and against Linux.

mod context;
mod corpus;
mod helpers;
mod storage;

use xdplane::replay::Replay;
use xdplane::{Direction, Engine, Object, Outcome, Verdict};

use crate::common::{assert_says, builder, builtin, compile, kernel, refusal, run_on_both};

const SOURCE: [u8; 4] = [192, 0, 2, 1];
const DESTINATION: [u8; 4] = [198, 51, 100, 2];

/// From port 1000 to port 53, with `payload` after the ports.
pub fn ipv4(protocol: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = (24 + payload.len() as u16).to_be_bytes();
    let start = [0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0x12, 0x34];
    [&ethernet(0x0800)[..], &start, &SOURCE, &DESTINATION, &[3, 232, 0, 53], payload].concat()
}

/// As [`ipv4`], from 101:101:... to 202:202:..., behind a hop-by-hop header.
fn ipv6(protocol: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = (12 + payload.len() as u16).to_be_bytes();
    let (start, options) = ([0x60, 0, 0, 0, high, low, 0, 64], [protocol, 0, 1, 4, 0, 0, 0, 0]);
    [&ethernet(0x86dd)[..], &start, &[1; 16], &[2; 16], &options, &[3, 232, 0, 53], payload]
        .concat()
}

fn ethernet(kind: u16) -> Vec<u8> {
    [&[2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2][..], &kind.to_be_bytes()].concat()
}

fn tagged(frame: &[u8]) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, 7], &frame[12..]].concat()
}

/// Packets of every shape that a filter's view depends on.
fn assorted() -> Vec<Vec<u8>> {
    let to = |address: [u8; 6]| [&address[..], &ipv4(17, &[7; 9])[6..]].concat();
    let padded = [ipv4(17, &[0; 4]), vec![0xee; 18]].concat();
    let counting: Vec<_> = (0..9000).map(|index| index as u8).collect();
    let mut packets = vec![padded, tagged(&ipv6(6, &[2; 16])), ipv4(6, &counting), ipv6(17, &[])];
    packets.extend([[0; 6], [0xff; 6], [1, 0, 0x5e, 0, 0, 1]].map(to));
    packets
}

/// A filter with this body, which may call `report` with any number.
pub fn filter(direction: &str, body: &str) -> Option<Vec<u8>> {
    filter_after("", direction, body)
}

pub fn filter_after(declarations: &str, direction: &str, body: &str) -> Option<Vec<u8>> {
    compile(&format!(
        r#"{declarations}
        struct {{ __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 16); }} out SEC(".maps");
        #define report(number) ({{ __u64 it = (number); bpf_ringbuf_output(&out, &it, 8, 0); }})
        SEC("cgroup_skb/{direction}") int filter(struct __sk_buff *ctx) {{ {body} }}"#
    ))
}

fn reported(outcome: &Outcome) -> Vec<u64> {
    outcome.events().iter().map(|event| crate::common::words(event.data())[0]).collect()
}

#[track_caller]
fn assert_linux_agrees(object: &[u8], packets: &[Vec<u8>]) {
    let Some(()) = kernel::available() else { return };
    for backend in crate::common::BACKENDS {
        let mut pair = kernel::pair(&builder(object).backend(backend));
        let comparison = kernel::compare(&mut pair, packets);
        kernel::assert_same(&comparison);
        assert_eq!(comparison.packets(), packets.len() as u64);
    }
}

#[test]
fn return_codes_are_verdicts_and_on_egress_congestion_notices() {
    let packets: Vec<_> = (0..5).map(|code| ipv4(17, &[code])).collect();
    let body = "__u8 code = 0; bpf_skb_load_bytes(ctx, 24, &code, 1); return code";
    let (drop, pass, aborted) = (Verdict::Drop, Verdict::Pass, Verdict::Aborted);
    for (direction, verdicts, congested) in [
        ("ingress", [drop, pass, aborted, aborted, aborted], vec![]),
        ("egress", [drop, pass, drop, pass, aborted], vec![2, 3]),
    ] {
        let Some(object) = filter(direction, &format!("{body};")) else { return };
        let outcomes = run_on_both(&builder(&object), &packets);
        assert_eq!(outcomes.iter().map(Outcome::verdict).collect::<Vec<_>>(), verdicts);
        assert_eq!(Vec::from_iter((0..5).filter(|&code| outcomes[code].congestion())), congested);
        assert_says(outcomes[4].fault().unwrap(), &["test.c:4", "returned 4", "1 to pass"]);
    }
    assert_linux_agrees(&filter("egress", &format!("{body} & 3;")).unwrap(), &packets);
}

#[test]
fn what_is_not_ip_is_not_filtered() {
    let Some(object) = filter("ingress", "return 0;") else { return };
    let arp = [ethernet(0x0806), vec![0; 28]].concat();
    let packets = [arp, ipv4(17, &[]), ipv4(17, &[])[..33].to_vec(), ipv6(17, &[])[..53].to_vec()];
    for backend in kernel::all_backends() {
        let mut engine = builder(&object).backend(backend).build().unwrap();
        assert_eq!(engine.run(&packets[0]).unwrap().verdict(), Verdict::Pass);
        let report = Replay::new(kernel::input(&packets)).run(&mut engine).unwrap();
        assert_eq!((report.verdict(Verdict::Drop), report.skipped()), (1, 3));
    }
}

#[test]
fn an_xdp_program_is_chosen_before_filters_and_cannot_call_them() {
    let source = r#"MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
        SEC("xdp") int run(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 0); return XDP_TX; }"#;
    let Some(bytes) = filter_after(source, "egress", "return 1;") else { return };
    let object = Object::from_bytes(&bytes).unwrap();
    assert_eq!(object.programs().collect::<Vec<_>>(), ["run"]);
    assert_eq!(object.filters().collect::<Vec<_>>(), [("filter", Direction::Egress)]);
    let mut engine = Engine::builder(&object).build().unwrap();
    assert_eq!((engine.program(), engine.direction()), ("run", None));
    assert_says(engine.insert_program("jumps", 0, "filter").unwrap_err(), &["cannot call"]);
    let named = builder(&bytes).program("filter").build().unwrap();
    assert_eq!(named.direction(), Some(Direction::Egress));
}

#[test]
fn each_type_of_program_is_refused_the_helpers_of_the_other() {
    let source = r#"SEC("xdp") int run(void *ctx) { return bpf_skb_cgroup_id(ctx); }"#;
    let body = "return !bpf_xdp_adjust_head((void *)ctx, 1);";
    let Some(object) = filter_after(source, "egress", body) else { return };
    assert_says(
        refusal(&builder(&object)),
        &["test.c:1", "bpf_skb_cgroup_id", "to tc and cgroup_skb"],
    );
    assert_says(refusal(&builder(&object).program("filter")), &["adjust_head", "only to XDP"]);
}

#[test]
fn the_meter_counts_by_direction_and_protocol() {
    let packets = [ipv4(17, &[0; 6]), ipv6(17, &[]), ipv4(6, &[0; 16])];
    for backend in kernel::all_backends() {
        for (direction, function) in (0..).zip(["meter_ingress", "meter_egress"]) {
            let mut engine = builtin("meter").program(function).backend(backend).build().unwrap();
            engine.run_batch(&packets).unwrap();
            let traffic = engine.map("traffic").unwrap();
            let totals = |protocol: u64| {
                let key = [1, protocol << 32 | direction].map(u64::to_le_bytes).concat();
                crate::common::words(&traffic.get(key).unwrap().unwrap())
            };
            assert_eq!([totals(17), totals(6)], [[2, 30 + 52], [1, 40]]);
            assert_eq!(traffic.keys().unwrap().len(), 2);
        }
    }
}
