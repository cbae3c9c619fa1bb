//! A timer lasts exactly as long as its entry.

use super::*;
use crate::common::{BACKENDS, compile, engines};

#[test]
fn the_host_cancels_a_timer_by_replacing_or_deleting_its_entry() {
    for kind in ["HASH", "LRU_HASH", "ARRAY"] {
        let Some(flows) = flows_with(&[&format!("-DKIND=BPF_MAP_TYPE_{kind}")]) else { return };
        for mut engine in engines(&flows) {
            engine.run_batch([1, 2, 3].map(|key| start(key, MS, STAY))).unwrap();
            let map = engine.map("flows").unwrap();
            map.insert(1_u32.to_ne_bytes(), [0xff; 48]).unwrap();
            assert_eq!(entry(&engine, 1).unwrap(), [!0, 0, 0, !0, !0, !0]);
            match kind {
                "ARRAY" => map.insert(2_u32.to_ne_bytes(), [0; 48]).unwrap(),
                _ => assert!(map.remove(2_u32.to_ne_bytes()).unwrap()),
            }
            // This takes the slot that has just been freed.
            map.insert(4_u32.to_ne_bytes(), [0; 48]).unwrap();
            assert_eq!(expiries(&advance(&mut engine, MS)), [[3, MS]]);
            let text = map.value_text(map.get(3_u32.to_ne_bytes()).unwrap().unwrap());
            assert_eq!(text, "{action=1, delay=1000000, runs=1, result=0}");
        }
    }
}

#[test]
fn an_evicted_entry_loses_its_timer() {
    let Some(flows) = flows_with(&["-DKIND=BPF_MAP_TYPE_LRU_HASH"]) else { return };
    for mut engine in engines(&flows.map_size("flows", 4)) {
        engine.run_batch((0..20).map(|key| start(key, MS, STAY))).unwrap();
        let left = Vec::from_iter(
            (0..20).filter(|&key| entry(&engine, key).is_some()).map(|key| [key.into(), MS]),
        );
        assert_eq!((left.len(), expiries(&advance(&mut engine, MS))), (4, left));
    }
}

#[test]
fn an_inner_map_has_timers_and_a_callback_can_set_another() {
    let source = r#"
        struct entry { struct bpf_spin_lock lock; struct bpf_timer timer; long sum; };
        struct inner {
            __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4);
            __type(key, long); __type(value, struct entry);
        } first SEC(".maps"), second SEC(".maps");
        struct {
            __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 2); __type(key, int);
            __array(values, struct inner);
        } outer SEC(".maps") = { .values = { &first, &second } };
        static int last(void *map, long *key, struct entry *entry) {
            long next = *key + 1;
            struct entry new = { .sum = entry->sum + 100 };
            bpf_map_update_elem(map, &next, &new, 0);
            return 0;
        }
        static int add(void *map, long *key, struct entry *entry) {
            entry->sum += *key;
            bpf_timer_set_callback(&entry->timer, last);
            bpf_timer_start(&entry->timer, 5000, 0);
            return 0;
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            int index = 1;
            long key = 7;
            struct entry new = {}, *entry;
            void *map = bpf_map_lookup_elem(&outer, &index);
            if (!map || bpf_map_update_elem(map, &key, &new, 0)) return XDP_DROP;
            if (!(entry = bpf_map_lookup_elem(map, &key))) return XDP_DROP;
            bpf_timer_init(&entry->timer, map, 1);
            bpf_timer_set_callback(&entry->timer, add);
            return bpf_timer_start(&entry->timer, 5000, 0) ? XDP_DROP : XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    for mut engine in engines(&builder(&object)) {
        assert_eq!(engine.run([0; 64]).unwrap().fault(), None);
        let runs = advance(&mut engine, MS);
        let ran = Vec::from_iter(runs.iter().map(|run| (run.function(), run.map(), run.fault())));
        assert_eq!(ran, [("add", "second", None), ("last", "second", None)]);
        let added = engine.map("second").unwrap().get(8_u64.to_ne_bytes()).unwrap().unwrap();
        assert_eq!(words(&added), [0, 0, 0, 107]);
    }
}

#[test]
fn a_timer_goes_on_calling_the_program_that_set_it() {
    let Some(flows) = flows() else { return };
    for backend in BACKENDS {
        let version = |number: u64| flows.clone().backend(backend).set("version", number);
        let mut engine = version(1).build().unwrap();
        engine.run_batch([start(1, 2 * MS, REPEAT), start(2, 3 * MS, DELETE)]).unwrap();
        for number in [2, 3] {
            engine = version(number).replacing(&engine).build().unwrap();
        }
        engine.run(start(2, 3 * MS, DELETE)).unwrap();
        let runs = advance(&mut engine, 4 * MS);
        let seen = runs.iter().flat_map(TimerRun::events).map(|it| (it.map(), words(it.data())));
        let expected = [[1, 2 * MS, 0, 1], [2, 3 * MS, 0, 3], [1, 4 * MS, 0, 1]];
        assert_eq!(Vec::from_iter(seen), expected.map(|it| (Some("expiries"), it.to_vec())));

        // Its map is kept, though no program uses it.
        let mut kept = crate::common::builtin("pass").replacing(&engine).build().unwrap();
        assert_eq!(expiries(&advance(&mut kept, 6 * MS)), [[1, 6 * MS]]);
        let mut fresh = version(4).replacing(&kept).fresh_map("flows").build().unwrap();
        assert_eq!(advance(&mut fresh, 20 * MS), []);
    }
}
