//! Replacing attached programs while packets flow.

use std::sync::atomic::{AtomicBool, Ordering};

use xdplane::attach::{Events, PinDir};
use xdplane_testkit::net::BpfFs;

use super::*;

/// A packet that finds the program array empty is ABORTED.
pub const TALLY: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __type(key, __u32); __type(value, __u64);
             __uint(max_entries, 1); } seen SEC(".maps");
    const volatile int verdict = XDP_DROP;
    SEC("xdp") int tally(struct xdp_md *ctx) {
        __u32 zero = 0;
        __u64 *count = bpf_map_lookup_elem(&seen, &zero);
        if (count) ++*count;
        return verdict;
    }
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __type(key, __u32);
             __array(values, int (void *)); } jumps SEC(".maps") = { .values = { (void *)&tally } };
    const volatile __u32 slot = 0;
    SEC("xdp") int test(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, slot); return XDP_ABORTED; }"#;

const REPLACEMENTS: u32 = 200;

/// Sends for as long as `work` lasts, up to a bound, and gives the number of packets.
fn under_load(net: &Net, work: impl FnOnce()) -> u64 {
    const MOST: u64 = 20_000_000;
    let (stop, sender, frame) =
        (AtomicBool::new(false), net.peer.sender("p0"), Udp::default().frame());
    std::thread::scope(|scope| {
        let turns = (0..MOST).take_while(|_| !stop.load(Ordering::Relaxed));
        let sending = scope.spawn(|| turns.inspect(|_| sender.send(&frame)).count() as u64);
        let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        stop.store(true, Ordering::Relaxed);
        done.map(|()| sending.join().unwrap()).unwrap()
    })
}

/// Every packet has one of the two verdicts, and both have occurred.
fn assert_none_missed(sent: u64, totals: &Counters, seen: xdplane::Map) {
    let [dropped, passed] = [Verdict::Drop, Verdict::Pass].map(|verdict| totals.verdict(verdict));
    assert_eq!((dropped + passed, seen.sum([0; 4]).unwrap()), (sent, Some(sent)));
    assert!(dropped > 0 && passed > 0);
    assert_eq!(totals.stages()[0].packets(), sent);
}

#[test]
fn two_hundred_replacements_under_load_miss_no_packet() {
    on(quiet(), |net| {
        let Some(builder) = program(TALLY) else { return };
        let mut engine = attachable(builder.clone());
        let mut attachment = Attachment::new(&engine, ["v0"], None).unwrap();
        let sent = under_load(net, || {
            for turn in 0..REPLACEMENTS {
                let new = builder.clone().set("verdict", 1 + turn % 2).replacing(&engine);
                engine = new.build().unwrap();
                attachment.replace(&engine).unwrap();
            }
        });
        assert_none_missed(
            sent,
            &after(sent, || attachment.counters()),
            engine.map("seen").unwrap(),
        );
    });
}

#[test]
fn two_hundred_pinned_replacements_under_load_miss_no_packet() {
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(TALLY).zip(BpfFs::new()) else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let mut first = attachable(builder.clone().set("slot", 1));
        first.insert_program("jumps", 1, "tally").unwrap();
        pins.attach(&{ first }, "v0", None).unwrap();
        let sent = under_load(net, || {
            for turn in 0..REPLACEMENTS {
                let old = pins.find("v0").unwrap().unwrap();
                let new = builder.clone().set("slot", 1).set("verdict", 1 + turn % 2);
                pins.replace(&old, &new.replacing_pinned(&old).build().unwrap()).unwrap();
            }
        });
        let last = pins.find("v0").unwrap().unwrap();
        assert_none_missed(sent, &after(sent, || last.counters()), last.map("seen").unwrap());
    });
}

#[test]
fn events_go_on_across_a_replacement() {
    on(quiet(), |net| {
        let Some(builder) = program(events::SENDS) else { return };
        let old = attachable(builder.clone());
        let mut events = Events::new(&old).unwrap();
        let mut attachment = Attachment::new(&old, ["v0"], None).unwrap();
        send(net, 1);
        after(1, || attachment.counters());
        let new = builder.fresh_map("ring").replacing(&old).build().unwrap();
        attachment.replace(&new).unwrap();
        send(net, 1);
        events.switch_to(&new).unwrap();
        assert!(events::take(&mut events, 6).iter().any(|event| event.data() == b"number 2"));
        assert_eq!(events.lost(), 0);
    });
}

#[test]
fn a_map_of_maps_keeps_what_it_was_given() {
    let source = r#"
        struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u32);
                       __uint(max_entries, 1); } first SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __type(key, __u32); __uint(max_entries, 2);
                 __array(values, struct inner); } outer SEC(".maps") = { .values = { &first } };
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u32 zero = 0, one = 1, *verdict;
            void *inner = bpf_map_lookup_elem(&outer, &one);
            return inner && (verdict = bpf_map_lookup_elem(inner, &zero)) ? *verdict : XDP_ABORTED;
        }"#;
    on(quiet(), |net| {
        let Some(builder) = program(source) else { return };
        let (mut old, key) = (attachable(builder.clone()), 1_u32.to_ne_bytes());
        old.insert_inner_map("outer", key).unwrap().insert([0; 4], key).unwrap();
        let mut attachment = Attachment::new(&old, ["v0"], None).unwrap();
        let refusal = builder.clone().fresh_map("first").replacing(&old).build().unwrap_err();
        assert_says(refusal, &["the new map `first`", "`EngineBuilder::fresh_map(outer)`"]);
        let new = builder.replacing(&{ old }).build().unwrap();
        attachment.replace(&new).unwrap();
        send(net, 1);
        assert_eq!(after(1, || attachment.counters()).verdict(Verdict::Drop), 1);
        assert_eq!(new.inner_map("outer", key).unwrap().unwrap().sum([0; 4]).unwrap(), Some(1));
    });
}
