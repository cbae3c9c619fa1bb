//! Ring buffers and perf events.

use xdplane::{EventKind, Outcome};

use super::{Case, E2BIG, EAGAIN, EFAULT, EINVAL, EOPNOTSUPP, Probe, input};
use crate::common::{linux, words};

const RING: &str = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } out SEC(".maps");"#;
const PERF: &str = "MAP(out, PERF_EVENT_ARRAY, int, int, 0);";

/// Linux must give the same results and records. The oracle reads none, so its rings would fill.
#[track_caller]
fn check<const N: usize>(probe: &Probe, cases: &[Case<N>]) -> Vec<Outcome> {
    let outcomes = probe.check_without_linux(cases);
    let Some((_, mut loaded)) = linux::load(&probe.object, 0) else { return outcomes };
    let mut batch = loaded.batch().unwrap();
    for ((arguments, result), ours) in cases.iter().zip(&outcomes) {
        let run = batch.run(&input(arguments, 64), 0).unwrap();
        assert_eq!(words(run.data)[0] as i64, *result, "Linux, for {arguments:?}");
        assert_eq!(run.events().count(), ours.events().len(), "{arguments:?}");
        assert!(run.events().zip(ours.events()).all(|(linux, ours)| linux.matches(ours.data())));
    }
    outcomes
}

fn records(outcome: &Outcome) -> Vec<&[u8]> {
    outcome.events().iter().map(|event| event.data()).collect()
}

#[test]
fn records_come_in_the_order_of_their_reservation() {
    let body = "__u8 *first = bpf_ringbuf_reserve(&out, 1, 0);
        if (!first) return -1;
        *first = a;
        long result = bpf_ringbuf_output(&out, &a, 3, c);
        if (b) bpf_ringbuf_discard(first, 0); else bpf_ringbuf_submit(first, 0);
        return result;";
    let Some(probe) = Probe::new(RING, body) else { return };
    let outcomes = check(&probe, &[([7, 0, 0], 0), ([8, 1, 2], 0), ([9, 0, 4], EINVAL)]);
    assert_eq!(records(&outcomes[0]), [&[7][..], &[7, 0, 0]]);
    assert_eq!(records(&outcomes[1]), [[8, 0, 0]]);
    assert_eq!(records(&outcomes[2]), [[9]]);
    let event = &outcomes[0].events()[0];
    assert_eq!((event.kind(), event.map()), (EventKind::Ringbuf, Some("out")));
}

#[test]
fn one_packet_can_fill_a_ring_and_the_next_finds_it_empty() {
    let body = "static char big[1016];
        long result = 0;
        for (int i = 0; i < 4; i++)
            if (i < a) result = bpf_ringbuf_output(&out, big, sizeof(big), 0);
        void *huge = bpf_ringbuf_reserve(&out, 4088, 0);
        if (huge) bpf_ringbuf_discard(huge, 0);
        return result + !!huge;";
    let Some(probe) = Probe::new(RING, body) else { return };
    let outcomes = check(&probe, &[([3], 0), ([4], EAGAIN), ([0], 0), ([3], 0)]);
    assert_eq!(outcomes.iter().map(|ran| ran.events().len()).collect::<Vec<_>>(), [3, 3, 0, 3]);
}

#[test]
fn a_ring_can_be_queried() {
    let body = "bpf_ringbuf_output(&out, &a, 5, 0); return bpf_ringbuf_query(&out, a);";
    let Some(probe) = Probe::new(RING, body) else { return };
    check(&probe, &[([0], 16), ([1], 4096), ([2], 32), ([3], 64), ([99], 0)]);
}

#[test]
fn a_ring_is_rounded_up_as_loaders_do() {
    let ring = RING.replace("4096", "5000");
    let Some(probe) = Probe::new(&ring, "return bpf_ringbuf_query(&out, 1);") else { return };
    check(&probe, &[([], 8192)]);
}

#[test]
fn mistakes_with_a_record_are_faults() {
    let reserve = "volatile __u8 *record = bpf_ringbuf_reserve(&out, 10, 0);";
    let submit = "bpf_ringbuf_submit((void *)record, 0);";
    let mistakes = [
        (format!("{reserve} // here\n if (record && !a) {submit}"), "record open"),
        (format!("{reserve}\n record[9 + a] = 1; // here\n {submit}"), "offset 10"),
        (format!("{reserve} {submit}\n if (a) {submit} // here\n"), "not an open record"),
    ];
    for (body, says) in mistakes {
        let Some(probe) = Probe::new(RING, &format!("{body} return 0;")) else { return };
        probe.check_fault(0, 1, &[says]);
    }
}

#[test]
fn a_perf_record_can_carry_the_start_of_the_packet() {
    let body = "__u16 tag = 0x0201;
        return bpf_perf_event_output(ctx, &out, a << 32 | (__u32)b, &tag, sizeof(tag));";
    let Some(probe) = Probe::new(PERF, body) else { return };
    let cases = [
        ([0, -1], 0),
        ([64, -1], 0),
        ([65, -1], EFAULT),
        ([1 << 20, -1], EINVAL),
        ([0, 1 << 20], E2BIG),
    ];
    let outcomes = check(&probe, &cases);
    assert_eq!(records(&outcomes[0]), [[1, 2]]);
    assert_eq!(records(&outcomes[1]), [[&[1, 2], &input(&[64, -1], 64)[..]].concat()]);
    assert_eq!(outcomes[1].events()[0].kind(), EventKind::Perf);

    let mut engine = probe.builder().workers(2).build().unwrap();
    let outcomes = engine.workers()[1].run_batch([0, 1].map(|cpu| input(&[0, cpu], 64))).unwrap();
    super::assert_results(&outcomes, &[([0], EOPNOTSUPP), ([1], 0)]);
}

#[test]
fn maps_may_declare_the_type_of_their_records() {
    for (kind, call) in [
        ("RINGBUF", "bpf_ringbuf_output(&out, &seen, sizeof(seen), 0)"),
        ("PERF_EVENT_ARRAY", "bpf_perf_event_output(ctx, &out, -1U, &seen, sizeof(seen))"),
    ] {
        let map = format!(
            r#"struct seen {{ long a, b; }};
            struct {{
                __uint(type, BPF_MAP_TYPE_{kind}); __uint(max_entries, 4096); __type(value, struct seen);
            }} out SEC(".maps");"#
        );
        let body = format!("struct seen seen = {{ a, b }}; return {call};");
        let Some(probe) = Probe::new(&map, &body) else { return };
        assert_eq!(words(check(&probe, &[([5, 6], 0)])[0].events()[0].data()), [5, 6]);
    }
}
