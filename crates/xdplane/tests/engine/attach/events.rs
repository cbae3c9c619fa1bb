//! Following the events of attached programs.

use std::time::Duration;

use xdplane::attach::Events;
use xdplane::{Event, EventKind};

use super::*;

pub const SENDS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(key_size, 4);
             __uint(value_size, 4); } perf SEC(".maps");
    struct mark { __u32 number; } mark;
    SEC("xdp") int test(struct xdp_md *ctx) {
        mark.number++;
        bpf_ringbuf_output(&ring, &mark, sizeof mark, 0);
        bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, &mark, sizeof mark);
        bpf_printk("number %u", mark.number);
        return XDP_DROP;
    }"#;

pub fn take(events: &mut Events, count: usize) -> Vec<Event> {
    let mut taken = Vec::new();
    assert!(wait_until(PATIENCE, || {
        taken.extend(events.next(Duration::from_millis(20)).unwrap());
        taken.len() >= count
    }));
    assert_eq!(taken.len(), count);
    taken
}

#[test]
fn each_event_is_delivered_or_counted_as_lost() {
    on(quiet(), |net| {
        let Some(engine) = program(SENDS).map(attachable) else { return };
        assert_eq!(engine.notes(), [""; 0]);
        let mut events = Events::new(&engine).unwrap();
        let attachment = Attachment::new(&engine, ["v0"], None).unwrap();
        send(net, 1);
        let shown =
            |event: &Event| (event.kind(), event.map().map(String::from), event.data().to_vec());
        let mut first: Vec<_> = take(&mut events, 3).iter().map(shown).collect();
        first.sort_by_key(|(_, map, _)| map.clone());
        let expected = [
            (EventKind::Printk, None, b"number 1".to_vec()),
            (EventKind::Perf, Some("perf".into()), vec![1, 0, 0, 0]),
            (EventKind::Ringbuf, Some("ring".into()), vec![1, 0, 0, 0]),
        ];
        assert_eq!((first, events.lost()), (expected.into(), 0));

        // More than a ring of the largest pages holds.
        send(net, 5000);
        after(5001, || attachment.counters());
        let lost = events.lost() as usize;
        assert!(lost > 0);
        take(&mut events, 3 * 5000 - lost);
    });
}

#[test]
fn prints_read_as_the_engine_writes_them_wherever_the_format_is() {
    let source = r#"
        static __attribute__((noinline)) void deep(int number) { bpf_printk("deep %d%%", number); }
        struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u64);
                 __uint(max_entries, 1); } numbers SEC(".maps");
        SEC("xdp") int test(struct xdp_md *ctx) {
            char early[] = "on the stack, before a call: %llx %s\n", word[] = "word";
            __u32 zero = 0, address = 0x0100007f;
            int len = ctx->data_end - ctx->data;
            __u64 *number = bpf_map_lookup_elem(&numbers, &zero);
            if (number) bpf_trace_printk(early, sizeof early, *number - 1, word);
            int printed = bpf_printk("nothing");
            bpf_printk("%d %pI4", printed, &address);
            bpf_printk("%d %d %d %d %d", 1, 2, 3, 4, len);
            for (int turn = 0; turn < 2; turn++) deep(len + turn);
            return XDP_DROP;
        }"#;
    on(quiet(), |net| {
        let Some(builder) = program(source) else { return };
        let expected = builder.clone().build().unwrap().run(Udp::default().frame()).unwrap();
        let engine = attachable(builder);
        assert_eq!(engine.notes(), [""; 0]);
        let mut events = Events::new(&engine).unwrap();
        let _attachment = Attachment::new(&engine, ["v0"], None).unwrap();
        send(net, 1);
        assert_eq!(take(&mut events, 6), expected.events());
    });
}

#[test]
fn a_print_that_cannot_be_followed_is_announced() {
    let made_at_run_time = r#"SEC("xdp") int test(struct xdp_md *ctx) {
        char format[] = "-------";
        format[3] = 'a' + (ctx->rx_queue_index & 3);
        bpf_trace_printk(format, sizeof format);
        return XDP_DROP; }"#;
    let refused = r#"SEC("xdp") int test(void *ctx) { bpf_printk("%q", 1); return XDP_DROP; }"#;
    for source in [made_at_run_time, refused] {
        let Some(builder) = linux::available().and_then(|()| program(source)) else { return };
        assert_says(attachable(builder).notes().concat(), &["machine's trace buffer"]);
    }
}
