//! Whose map or global a name means.

use xdplane::{ErrorKind, MapFile};

use super::{chain, everywhere};
use crate::common::{assert_says, builder, builtin, compile, compile_with, packet, refusal, words};

const TALLY: &str = r#"
    MAP(seen, ARRAY, __u32, __u64, 2);
    const volatile __u64 step = 1;
    __u64 total;
    SEC("xdp") int tally(struct xdp_md *ctx) {
        __u64 *count = bpf_map_lookup_elem(&seen, &(__u32){0});
        if (count) *count += step;
        total += step;
        return XDP_PASS;
    }"#;

#[test]
fn members_have_their_own_maps_and_globals_through_a_map_file_too() {
    let Some(object) = compile(TALLY) else { return };
    let members = [builder(&object).set("step", 5), builder(&object), builtin("count")];
    let builder = chain(members).set("tally#2:step", 7).map_size("tally:seen", 3);
    for mut first in everywhere(&builder) {
        first.run(packet(&[])).unwrap();
        let mut saved = Vec::new();
        first.write_maps(&mut saved).unwrap();
        assert!(!String::from_utf8_lossy(&saved).contains("xdplane_"));
        let saved = MapFile::from_reader(&saved[..]).unwrap();
        let mut engine = builder.clone().backend(first.backend()).maps(&saved).build().unwrap();
        engine.run(packet(&[])).unwrap();

        let seen = ["tally:seen", "tally#2:seen"].map(|name| engine.map(name).unwrap());
        assert_eq!(seen.each_ref().map(|map| map.sum([0; 4]).unwrap()), [Some(10), Some(14)]);
        assert_eq!(seen.map(|map| map.keys().unwrap().len()), [3, 2]);
        assert_eq!(words(&engine.global("tally#2:total").unwrap()), [14]);
        for name in ["protocols", "count:protocols"] {
            assert_eq!(engine.map(name).unwrap().name(), "protocols");
        }
        assert_eq!(engine.map("xdplane_counts").unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn a_name_that_several_members_have_is_refused_with_the_choices() {
    let Some(object) = compile(TALLY) else { return };
    let twice = builder(&object).then(builder(&object));
    assert_says(refusal(&twice.clone().set("step", 2)), &["several", "tally:step, tally#2:step"]);
    assert_says(refusal(&twice.clone().map_size("seen", 2)), &["tally:seen, tally#2:seen"]);
    let engine = twice.build().unwrap();
    assert_says(engine.map("seen").unwrap_err(), &["tally:seen, tally#2:seen"]);
    assert_says(engine.global("total").unwrap_err(), &["tally:total, tally#2:total"]);
}

#[test]
fn a_pinned_map_must_be_declared_alike() {
    let source = r#"
        struct pair { __u32 first; TYPE second; };
        struct {
            __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4); __uint(pinning, 1);
            __type(key, __u32); __type(value, struct pair);
        } shared SEC(".maps");
        SEC("xdp") int uses(struct xdp_md *ctx) { return XDP_PASS; }"#;
    let Some(one) = compile_with(source, &["-DTYPE=__u32"]) else { return };
    let other = compile_with(source, &["-DTYPE=__u16"]).unwrap();
    let error = refusal(&builder(&one).then(builder(&other)));
    assert_says(
        error,
        &["map `shared`", "pinned", "`value.second` has changed from __u32 to __u16"],
    );
}
