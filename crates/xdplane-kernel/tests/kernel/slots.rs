//! Tail calls and maps of maps.

use xdplane_abi::map_type::update;
use xdplane_kernel::Errno;
use xdplane_object::Slot;

use crate::support::*;

const TAIL_CALLS: &str = r#"
    #define JUMPS(name) struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 4); \
        __type(key, int); __array(values, int (void *)); } name SEC(".maps")
    int middle(void *), last(void *), classify(void *);
    JUMPS(first) = { .values = { [1] = middle } };
    JUMPS(second) = { .values = { [2] = last } };
    JUMPS(foreign) = { .values = { [0] = classify } };
    SEC("tc") int classify(void *ctx) { return 0; }
    SEC("xdp") int last(void *ctx) { return 30; }
    SEC("xdp") int spare(void *ctx) { return 40; }
    SEC("xdp.frags") int unlike(void *ctx) { return 50; }
    SEC("xdp") int middle(void *ctx) { bpf_tail_call(ctx, &second, 2); return 20; }
    SEC("xdp") int run(void *ctx) { bpf_tail_call(ctx, &first, 1); return 10; }"#;

#[test]
fn tail_calls_follow_initialisers_and_later_changes() {
    let Some(mut fixture) = Fixture::new(TAIL_CALLS) else { return };
    let program = |name| Slot::Program(fixture.object.program_index(name).unwrap());
    let [last, spare, unlike] = ["last", "spare", "unlike"].map(program);
    let second = fixture.index("second");
    assert_eq!(fixture.code(), 30);
    assert_eq!(fixture.loaded.slots(second).unwrap(), [(word(2).to_vec(), last)]);
    assert_eq!(fixture.loaded.slots(fixture.index("foreign")).unwrap(), []);

    fixture.loaded.set_slot(second, &word(2), spare).unwrap();
    assert_eq!(fixture.code(), 40);
    assert_eq!(fixture.loaded.slot(second, &word(2)).unwrap(), Some(spare));

    let error = fixture.loaded.set_slot(second, &word(2), unlike).unwrap_err();
    assert_eq!(error.errno(), Some(Errno::EINVAL));
    assert_says(fixture.loaded.set_slot(second, &word(2), Slot::Map(0)).unwrap_err(), "not maps");

    assert!(fixture.map("second").delete(&word(2)).unwrap());
    assert_eq!(fixture.code(), 20);
    assert_eq!(fixture.loaded.slot(second, &word(2)).unwrap(), None);
}

#[test]
fn maps_of_maps_hold_declared_and_new_maps() {
    let source = r#"
        struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);
                       __type(key, int); __type(value, int); } declared SEC(".maps");
        struct { __uint(type, KIND); __uint(max_entries, 4); __type(key, int);
                 __array(values, struct inner); } outer SEC(".maps") = { .values = { [2] = &declared } };
        SEC("xdp") int run(struct xdp_md *ctx) {
            int two = 2, zero = 0;
            void *inner = bpf_map_lookup_elem(&outer, &two);
            int *value = inner ? bpf_map_lookup_elem(inner, &zero) : 0;
            return value ? *value : 0;
        }"#;
    for kind in ["BPF_MAP_TYPE_ARRAY_OF_MAPS", "BPF_MAP_TYPE_HASH_OF_MAPS"] {
        let Some(mut fixture) = Fixture::new(&source.replace("KIND", kind)) else { return };
        let (outer, declared) = (fixture.index("outer"), fixture.index("declared"));
        fixture.map("declared").update(&word(0), &word(5), update::ANY).unwrap();
        assert_eq!(fixture.code(), 5);
        assert_eq!(fixture.loaded.slots(outer).unwrap(), [(word(2).to_vec(), Slot::Map(declared))]);

        let new = fixture.loaded.add_inner_map(outer, None).unwrap();
        assert_eq!((new, fixture.loaded.map_count()), (2, 3));
        fixture.loaded.map(new).unwrap().update(&word(0), &word(6), update::ANY).unwrap();
        fixture.loaded.set_slot(outer, &word(2), Slot::Map(new)).unwrap();
        assert_eq!(fixture.code(), 6);
        assert_eq!(fixture.loaded.slot(outer, &word(2)).unwrap(), Some(Slot::Map(new)));
        assert_says(fixture.loaded.add_inner_map(declared, None).unwrap_err(), "not a map of maps");
    }
}
