//! The kinds of object that load, and what they then compute.

use xdplane_abi::MapType;
use xdplane_abi::asm::assemble;
use xdplane_abi::map_type::update;
use xdplane_kernel::{Errno, Loaded, Options};
use xdplane_object::{LinkedProgram, MapSpec, pseudo};

use crate::support::*;

#[test]
fn globals_start_with_their_values_and_constants_are_frozen() {
    let source = r#"
        const volatile int step = 1;
        int total = 100, calls;
        SEC("xdp") int run(struct xdp_md *ctx) { return (total += step) + 1000 * ++calls; }"#;
    let Some(mut object) = build(source, &[]) else { return };
    object.set_global("step", "7").unwrap();
    let mut fixture = Fixture::of(object, Options::default());
    assert_eq!([fixture.code(), fixture.code()], [1107, 2114]);
    let error = fixture.map(".rodata").update(&word(0), &word(1), update::ANY).unwrap_err();
    assert_eq!(error.errno(), Some(Errno::EPERM));
    assert_says(error, "constant once loaded");
}

#[test]
fn a_legacy_map_works_with_and_without_debug_information() {
    let source = r#"
        unsigned counts[5] SEC("maps") = { BPF_MAP_TYPE_ARRAY, 4, 4, 1, 0 };
        static __noinline int bump(int *count) { return ++*count; }
        SEC("socket") int other(struct __sk_buff *skb) { return 0; }
        SEC("xdp_prog") int run(struct xdp_md *ctx) {
            int key = 0, *count = bpf_map_lookup_elem(counts, &key);
            return count ? "abcd"[bump(count) & 3] : 0;
        }"#;
    for flags in [&["-g"], &["-g0"]] {
        let Some(object) = build(source, flags) else { return };
        let mut fixture = Fixture::of(object, Options::default());
        assert_eq!([fixture.code(), fixture.code()], [98, 99]);
        assert_eq!(fixture.map("counts").lookup(&word(0)).unwrap().unwrap(), word(2));
        assert_says(
            Loaded::new(&fixture.object, 0, Options::default()).unwrap_err(),
            "SEC(\"socket\")",
        );
    }
}

#[test]
fn callbacks_global_functions_and_spin_locks_get_their_types() {
    let source = r#"
        struct guarded { struct bpf_spin_lock lock; int sum; };
        MAP(totals, ARRAY, int, struct guarded, 1);
        __noinline int square(int n) { return n * n; }
        static long add(__u32 index, int *sum) { *sum += square(index); return 0; }
        SEC("xdp") int run(struct xdp_md *ctx) {
            int key = 0, sum = 0;
            bpf_loop(4, add, &sum, 0);
            struct guarded *total = bpf_map_lookup_elem(&totals, &key);
            if (!total) return 0;
            bpf_spin_lock(&total->lock);
            sum = total->sum += sum;
            bpf_spin_unlock(&total->lock);
            return sum;
        }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    assert_eq!([fixture.code(), fixture.code()], [14, 28]);
}

/// `bpf_for` is this loop; older headers lack the macro.
#[test]
fn kfuncs_are_found_and_a_missing_weak_one_is_null() {
    let source = r#"
        struct bpf_iter_num;
        extern int bpf_iter_num_new(struct bpf_iter_num *, int, int) __weak __ksym;
        extern int *bpf_iter_num_next(struct bpf_iter_num *) __weak __ksym;
        extern void bpf_iter_num_destroy(struct bpf_iter_num *) __weak __ksym;
        extern int no_such_kfunc(void) __weak __ksym;
        SEC("xdp") int run(struct xdp_md *ctx) {
            if (no_such_kfunc) return no_such_kfunc();
            if (!bpf_iter_num_new) return 1;
            __u64 state;
            int sum = 0, *i;
            bpf_iter_num_new((void *)&state, 0, 10);
            while ((i = bpf_iter_num_next((void *)&state))) sum += *i;
            bpf_iter_num_destroy((void *)&state);
            return sum;
        }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    assert_eq!(fixture.code(), if xdplane_testkit::linux_is_at_least(6, 4) { 45 } else { 1 });
}

#[test]
fn relocations_and_the_version_are_the_running_kernel_s() {
    let source = r#"
        #include <bpf/bpf_core_read.h>
        struct net_device { int ifindex; } __attribute__((preserve_access_index));
        extern unsigned LINUX_KERNEL_VERSION __kconfig;
        SEC("xdp") int run(struct xdp_md *ctx) {
            return bpf_core_type_size(struct net_device) > 100 ? LINUX_KERNEL_VERSION >> 8 : 0;
        }"#;
    let Some(mut fixture) = Fixture::new(source) else { return };
    let version = fixture.code();
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert!(release.starts_with(&format!("{}.{}", version >> 8, version & 255)), "{version:x}");

    assert_eq!(Fixture::of(fixture.object, shared_clock(0)).code(), version);
}

#[test]
fn a_map_that_cannot_be_created_troubles_only_its_users() {
    let source = r#"
        MAP(sizeless, HASH, int, int, 0);
        SEC("xdp") int user(struct xdp_md *ctx) { int key = 0; return !bpf_map_lookup_elem(&sizeless, &key); }"#;
    let Some(mut fixture) = Fixture::new(&format!("{source}{PASS}")) else { return };
    assert_eq!(fixture.code(), 2);
    assert_eq!(fixture.loaded.map(0).unwrap_err().errno(), Some(Errno::EINVAL));
    let error = Loaded::new(&fixture.object, 0, Options::default()).unwrap_err();
    assert_says(&error, "cannot create map `sizeless`");
    assert_says(&error, "`EngineBuilder::map_size`");
}

#[test]
fn instructions_load_without_an_object() {
    let Some(()) = kernel() else { return };
    let insns = assemble(|asm| {
        asm.load_pseudo(1, pseudo::LOAD_MAP_VALUE, 0, 4);
        asm.load(4, 0, 1, 0);
        asm.exit();
    });
    let programs = [LinkedProgram { insns, ..LinkedProgram::default() }];
    let data = Some([word(1), word(77)].concat());
    let map = MapSpec {
        kind: MapType::ARRAY,
        key_size: 4,
        value_size: 16,
        max_entries: 1,
        data,
        ..MapSpec::default()
    };
    let mut loaded = Loaded::from_linked(&programs, &[map], Options::default()).unwrap();
    assert_eq!(loaded.batch().unwrap().run(&PACKET, 0).unwrap().code, 77);
    assert_says(Loaded::from_linked(&programs, &[], Options::default()).unwrap_err(), "no map 0");
}

#[test]
fn the_types_for_each_older_kernel_still_serve_a_spin_lock() {
    let source = r#"
        enum small { LESS = -1 }; enum large { MORE = 1ULL << 63 };
        struct value {
            struct bpf_spin_lock lock; enum small s; enum large l;
            double ratio __attribute__((btf_decl_tag("note")));
            int __attribute__((btf_type_tag("user"))) *next;
        };
        MAP(locked, ARRAY, __u32, struct value, 1);
        SEC("xdp") int run(struct xdp_md *ctx) {
            struct value *value = bpf_map_lookup_elem(&locked, &(__u32){0});
            if (value) { bpf_spin_lock(&value->lock); bpf_spin_unlock(&value->lock); }
            return XDP_PASS;
        }"#;
    let Some(object) = build(source, &[]) else { return };
    for bytes in object.btf.as_ref().unwrap().kernel_encodings() {
        let mut older = object.clone();
        older.btf = Some(xdplane_object::btf::Btf::parse(&bytes).unwrap());
        assert_eq!(try_load(&older, Options::default()).unwrap().notes(), [""; 0]);
    }
}
