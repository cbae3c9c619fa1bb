//! Ring buffers and perf events.

use xdplane::{EventKind, Outcome};

use super::{Case, E2BIG, EAGAIN, EFAULT, EINVAL, EOPNOTSUPP, Probe, input};
use crate::common::{builder, compile, engines, linux, run_on_both, words};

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

/// Each of a packet's first 12 bytes is a step. The JIT has most of them inline.
const STEPS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } one SEC(".maps"), two SEC(".maps");
    MAP(perf, PERF_EVENT_ARRAY, int, int, 0);
    __u8 text[2000] = "some bytes that are not zero";
    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(__u8, steps, 64);
        volatile __u8 *small = 0, *large = 0;
        #pragma nounroll
        for (int i = 0; i < 12; i++) {
            __u64 n = steps[12 + i], word = ~n, sample = n << 32 | BPF_F_CURRENT_CPU;
            switch (steps[i]) {
            case 1: if ((small = bpf_ringbuf_reserve(&one, 13, 0))) small[n & 7] = n; break;
            case 2: if ((large = bpf_ringbuf_reserve(&two, 1001, 0))) large[1000 - n] = n; break;
            case 3: if (small) bpf_ringbuf_submit((void *)small, 0); break;
            case 4: if (large) bpf_ringbuf_submit((void *)large, 0); break;
            case 5: if (small) bpf_ringbuf_discard((void *)small, 0); break;
            case 6: if (small) small[n & 15] = 7; break;
            case 7: word = bpf_ringbuf_output(&one, &word, 5, n & 7); break;
            case 8: word = bpf_ringbuf_output(&two, text, 7 * n, 0); break;
            case 9: word = bpf_perf_event_output(ctx, &perf, sample, &word, 3); break;
            case 10: word = bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, steps, 21); break;
            case 11: word = bpf_ringbuf_query(&two, n & 3); break;
            }
            steps[24 + i] = word;
            steps[36 + i] = word >> 8;
        }
        return XDP_PASS;
    }"#;

#[test]
fn any_sequence_of_calls_gives_the_same_events_and_faults_on_both_backends() {
    let Some(object) = compile(STEPS) else { return };
    let mut random = fastrand::Rng::with_seed(5);
    let phrases: [&[u8]; 16] = [
        &[1, 3],
        &[1, 3],
        &[2, 4],
        &[1, 5],
        &[1, 7, 3],
        &[1, 2, 3, 4],
        &[2, 1, 3, 4],
        &[1, 6, 3],
        &[1, 3, 6],
        &[7],
        &[8, 8, 8],
        &[9],
        &[10],
        &[11],
        &[1],
        &[3],
    ];
    let packet = |_| {
        let steps = (0..random.usize(..4)).flat_map(|_| phrases[random.usize(..phrases.len())]);
        let mut bytes: Vec<_> = steps.copied().collect();
        bytes.resize(12, 0);
        bytes.extend((12..200).map(|_| random.u8(..)));
        bytes
    };
    let packets: Vec<_> = (0..3000).map(packet).collect();
    let outcomes = run_on_both(&builder(&object), &packets);
    let faults: Vec<_> =
        outcomes.iter().filter_map(Outcome::fault).map(|it| it.to_string()).collect();
    for kind in ["record open", "not an open record", "offset 13"] {
        assert!(faults.iter().any(|fault| fault.contains(kind)), "{kind}");
    }
    for (packet, outcome) in packets.iter().zip(&outcomes) {
        if let [1, 3, 0 | 6, 0, ..] = packet[..] {
            let mut record = [0; 13];
            record[usize::from(packet[12] & 7)] = packet[12];
            assert_eq!(records(outcome), [record], "a record is what it was when it was submitted");
        }
    }
}

#[test]
fn the_target_of_a_tail_call_emits_for_its_own_packet() {
    let source = format!(
        r#"{RING} MAP(jumps, PROG_ARRAY, __u32, __u32, 2);
        SEC("xdp") int next(struct xdp_md *ctx) {{
            PACKET(__u8, bytes, 1);
            bpf_ringbuf_output(&out, bytes, 1, 0);
            return *bytes & 4 ? bytes[9999] : XDP_PASS;
        }}
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(__u8, bytes, 1);
            bpf_tail_call(ctx, &jumps, *bytes & 1);
            return XDP_DROP;
        }}"#
    );
    let Some(object) = compile(&source) else { return };
    for mut engine in engines(&builder(&object).program("test")) {
        engine.insert_program("jumps", 1, "next").unwrap();
        let outcomes = engine.run_batch((0..200).map(|number| [number; 64])).unwrap();
        for (number, outcome) in (0..).zip(&outcomes) {
            assert_eq!(records(outcome), Vec::from_iter((number & 1 == 1).then_some([number])));
            assert_eq!(outcome.fault().is_some(), number & 5 == 5);
        }
    }
}
