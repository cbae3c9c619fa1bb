//! Ring buffers and perf event arrays. Each test writes enough to wrap its ring.

use xdplane_kernel::{Event, Options};

use crate::support::*;

#[test]
fn ring_records_come_in_order_without_the_discarded() {
    let source = r#"
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 100); } ring SEC(".maps");
        int count;
        SEC("xdp") int run(struct xdp_md *ctx) {
            char start[21] = {};
            void *unwanted = bpf_ringbuf_reserve(&ring, 16, 0);
            if (unwanted) bpf_ringbuf_discard(unwanted, 0);
            bpf_xdp_load_bytes(ctx, 0, start, sizeof(start));
            count++;
            return bpf_ringbuf_output(&ring, start, sizeof(start), 0) | bpf_ringbuf_output(&ring, &count, 4, 0);
        }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    let map = fixture.index("ring");
    let mut batch = fixture.loaded.batch().unwrap();
    for count in 1..2000 {
        let (packet, count) = ([count as u8; 60], word(count));
        let run = batch.run(&packet, 0).unwrap();
        let expected = [&packet[..21], &count].map(|bytes| Event { map, bytes, padded: false });
        assert_eq!((run.code, run.events().collect::<Vec<_>>()), (0, expected.into()));
    }
}

#[test]
fn perf_records_carry_the_packet_and_are_padded() {
    let source = r#"
        MAP(samples, PERF_EVENT_ARRAY, int, int, 0);
        SEC("xdp") int run(struct xdp_md *ctx) {
            __u64 len = bpf_xdp_get_buff_len(ctx);
            char tag = 7;
            return bpf_perf_event_output(ctx, &samples, len << 32 | BPF_F_CURRENT_CPU, &tag, 1)
                 | bpf_perf_event_output(ctx, &samples, bpf_get_smp_processor_id(), &tag, 1);
        }"#;
    let Some(object) = build(source, &[]) else { return };
    for options in [Options::default(), shared_clock(0)] {
        let mut fixture = Fixture::of(object.clone(), Options { cpu: last_cpu(), ..options });
        let mut batch = fixture.loaded.batch().unwrap();
        for len in 1000..1600 {
            let packet: Vec<u8> = (0..len).map(|at| (at + len) as u8).collect();
            let run = batch.run(&packet, 0).unwrap();
            let [whole, tag] = run.events().collect::<Vec<_>>()[..] else { panic!("{}", run.code) };
            assert!(whole.matches(&[&[7], &packet[..]].concat()) && !whole.matches(&[7]), "{len}");
            assert_eq!((run.code, tag.map, tag.bytes.len(), tag.bytes[0]), (0, 0, 4, 7));
        }
    }
}
