//! Maps with timers, which Linux fires.

use xdplane::attach::{PinDir, Pinned};
use xdplane_testkit::net::BpfFs;

use super::*;

/// A packet starts the timer of the entry that its byte 42 names, which then ticks for ever.
const TICKING: &str = r#"
    struct clock { __u32 version, ticks; struct bpf_timer timer; };
    MAP(clocks, HASH, __u8, struct clock, 8);
    __u64 packets;
    const volatile __u32 version = 1;
    static int tick(void *map, __u8 *key, struct clock *clock) {
        clock->version = version;
        if (!clock->ticks++) bpf_printk("started");
        bpf_timer_start(&clock->timer, 5000000, 0);
        return 0;
    }
    SEC("tcx/ingress") int start(struct __sk_buff *skb) {
        struct clock zero = {}, *clock;
        __u8 key = 0;
        packets++;
        bpf_skb_load_bytes(skb, 42, &key, 1);
        bpf_map_update_elem(&clocks, &key, &zero, BPF_NOEXIST);
        if (!(clock = bpf_map_lookup_elem(&clocks, &key))) return 2;
        bpf_timer_init(&clock->timer, &clocks, 1);
        bpf_timer_set_callback(&clock->timer, tick);
        bpf_timer_start(&clock->timer, 0, 0);
        return 0;
    }"#;

/// The version of the callback that makes an entry's next ticks.
#[track_caller]
fn ticking_version(pinned: &Pinned, key: u8) -> u8 {
    let clocks = pinned.map("clocks").unwrap();
    let read = || clocks.get([key]).unwrap().unwrap_or(vec![0; 8]);
    let ticks = || u32::from_ne_bytes(read()[4..8].try_into().unwrap());
    let first = ticks();
    assert!(wait_until(PATIENCE, || ticks() > first + 1), "timer {key} has stopped");
    read()[0]
}

#[test]
fn timers_outlive_their_loader_and_keep_their_callbacks_across_replacements() {
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(TICKING).zip(BpfFs::new()) else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let start = |key| net.peer.sender("p0").send(&Udp::default().numbered(key, 64));
        pins.attach(&attachable(builder.clone()), "v0", None).unwrap();
        start(1);
        let mut pinned = pins.find("v0").unwrap().unwrap();
        assert_eq!(ticking_version(&pinned, 1), 1);
        assert_eq!(pinned.events().unwrap().next(PATIENCE).unwrap()[0].data(), b"started");

        for version in [2, 3] {
            let engine = builder.clone().set("version", version).replacing_pinned(&pinned);
            let engine = engine.build().unwrap();
            assert_says(engine.changes().concat(), &["each timer calls the old program's"]);
            pinned = pins.replace(&pinned, &engine).unwrap();
            start(version);
        }
        assert_eq!([1, 2, 3].map(|key| ticking_version(&pinned, key)), [1, 2, 3]);
        start(2);
        after(4, || pinned.counters());
        assert_eq!(ticking_version(&pinned, 2), 3);

        let larger = builder.map_size("clocks", 9).replacing_pinned(&pinned);
        assert_says(larger.clone().build().unwrap_err(), &["would not have its timer"]);
        // The first timer keeps the first program loaded, which is no other user of the map.
        let fresh = pins.replace(&pinned, &larger.fresh_map("clocks").build().unwrap()).unwrap();
        assert_eq!(fresh.map("clocks").unwrap().keys().unwrap().len(), 0);
    });
}

#[test]
fn the_engine_does_not_resize_a_map_with_timers_either() {
    let Some(builder) = program(TICKING) else { return };
    let old = builder.clone().build().unwrap();
    let larger = builder.map_size("clocks", 9).replacing(&old);
    assert_says(larger.build().unwrap_err(), &["would not have its timer", "fresh_map(clocks)"]);
}
