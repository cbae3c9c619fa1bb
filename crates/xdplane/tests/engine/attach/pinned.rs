//! Attachments that stay, and maps that are pinned by name.

use xdplane::attach::PinDir;
use xdplane_testkit::net::BpfFs;

use super::*;

const BY_NAME: &str = r#"
    struct rule { __u32 verdict; __u32 hits; };
    struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, struct rule);
             __uint(max_entries, 1); __uint(pinning, LIBBPF_PIN_BY_NAME); } rules SEC(".maps");
    SEC("xdp") int test(struct xdp_md *ctx) {
        __u32 zero = 0;
        struct rule *rule = bpf_map_lookup_elem(&rules, &zero);
        return rule ? rule->verdict : XDP_ABORTED;
    }"#;
const RULE: [u8; 8] = [1, 0, 0, 0, 9, 0, 0, 0];

#[test]
fn a_map_that_is_pinned_by_name_is_shared_stays_and_keeps_its_layout() {
    on(quiet().far(), |net| {
        let Some((builder, bpffs)) = program(BY_NAME).zip(BpfFs::new()) else { return };
        let (pins, file) = (PinDir::create(bpffs.path()).unwrap(), bpffs.path().join("rules"));
        let builder = builder.pin_dir(bpffs.path());
        let first = attachable(builder.clone());
        assert!(pins.attach(&first, "lo", Some(Mode::Native)).is_err() && !file.exists());
        let pinned = pins.attach(&first, "v0", None).unwrap();
        let second = attachable(builder.clone());
        let transient = Attachment::new(&second, ["v1"], None).unwrap();
        second.map("rules").unwrap().insert([0; 4], RULE).unwrap();
        send(net, 1);
        assert_eq!(after(1, || pinned.counters()).verdict(Verdict::Drop), 1);
        assert!(pins.detach("v0").unwrap() && !pins.detach("v0").unwrap());
        let rule =
            |builder| attachable(builder).map("rules").unwrap().get([0; 4]).unwrap().unwrap();
        assert_eq!(rule(builder), RULE);

        let swapped = BY_NAME.replace("__u32 verdict; __u32 hits;", "__u32 hits; __u32 verdict;");
        let swapped = program(&swapped).unwrap().pin_dir(bpffs.path());
        let refusal = swapped.clone().for_attachment().build().unwrap_err();
        assert_says(refusal, &["`value.verdict` has moved", "`EngineBuilder::fresh_map(rules)`"]);
        let fresh = || swapped.clone().fresh_map("rules").for_attachment().build();
        assert_says(fresh().unwrap_err(), &["another program would go on using the old"]);
        drop((first, second, transient, pinned));
        // Linux frees programs in the background, and each try waits a moment for that.
        pins.attach(&(0..20).find_map(|_| fresh().ok()).unwrap(), "v0", None).unwrap();
        assert_eq!(rule(swapped), [0; 8]);
    });
}

#[test]
fn namespaces_share_a_file_system_and_an_interface_may_move() {
    let Some((bpffs, (one, two))) = BpfFs::new().zip(quiet().build().zip(quiet().build())) else {
        return;
    };
    let pins = PinDir::create(bpffs.path()).unwrap();
    let attach = |name| pins.attach(&attachable(builtin(name)), "v0", None).unwrap().id();
    let find = |name| pins.find(name).unwrap().map(|pinned| pinned.id());
    let first = one.host.run(|| attach("drop"));
    assert_eq!(two.host.run(|| find("v0")), None);
    let second = two.host.run(|| attach("pass"));
    assert_eq!([&one, &two].map(|net| net.host.run(|| find("v0"))), [Some(first), Some(second)]);

    one.host.ip(&format!(
        "link set v0 down\nlink set v0 name moved\nlink set moved netns {}",
        two.host.path()
    ));
    assert_eq!(two.host.run(|| [find("moved"), find("v0")]), [Some(first), Some(second)]);
    two.host.ip("link del moved\nlink del v0");
    drop(pins);
    PinDir::open(bpffs.path()).unwrap().unwrap();
    assert_eq!(std::fs::read_dir(bpffs.path().join("xdplane")).unwrap().count(), 0);
}

#[test]
fn a_replacement_of_what_is_no_longer_there_is_refused() {
    on(quiet(), |_| {
        let Some(bpffs) = BpfFs::new() else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let old = pins.attach(&attachable(builtin("drop")), "v0", None).unwrap();
        let successor = || builtin("pass").replacing_pinned(&old).build().unwrap();
        let new = pins.replace(&old, &successor()).unwrap();
        assert_says(pins.replace(&old, &successor()).unwrap_err(), &["meanwhile"]);
        assert_eq!(pins.find("v0").unwrap().unwrap().id(), new.id());
    });
}

/// The first release stored `record-1.json` for this program. Neither may ever change.
const OF_FORMAT_1: &str = r#"
    struct rule { __u32 verdict; __u32 hits; };
    struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, struct rule);
             __uint(max_entries, 1); } rules SEC(".maps");
    __u64 seen;
    SEC("xdp") int test(struct xdp_md *ctx) {
        __u32 zero = 0;
        struct rule *rule = bpf_map_lookup_elem(&rules, &zero);
        seen++;
        return rule ? rule->verdict : XDP_ABORTED;
    }"#;

#[test]
fn an_attachment_that_was_stored_in_format_1_is_read_and_replaced() {
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(OF_FORMAT_1).zip(BpfFs::new()) else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let made = pins.attach(&attachable(builder.clone()), "v0", None).unwrap();
        made.map("rules").unwrap().insert([0; 4], RULE).unwrap();
        let path = made.path().join(format!("{}/record", made.id()));
        std::fs::remove_file(&path).unwrap();
        let record = xdplane_kernel::Map::from_blob("record", include_bytes!("record-1.json"));
        record.unwrap().pin(&path).unwrap();

        let old = pins.find("v0").unwrap().unwrap();
        send(net, 2);
        let counters = after(2, || old.counters());
        let stage = &counters.stages()[0];
        assert_eq!((stage.object(), stage.priority()), ("kept.o", 7));
        assert_eq!(Vec::from_iter(stage.chain_on()), [Verdict::Drop, Verdict::Pass]);
        assert_eq!((stage.verdict(Verdict::Drop), counters.bytes()), (2, 128));

        let changed = program(&OF_FORMAT_1.replace("hits", "misses")).unwrap();
        assert_says(changed.replacing_pinned(&old).build().unwrap_err(), &["`value.hits` is gone"]);
        let engine = builder.replacing_pinned(&old).build().unwrap();
        let new = pins.replace(&old, &engine).unwrap();
        send(net, 1);
        assert_eq!(after(3, || new.counters()).stages()[0].verdict(Verdict::Drop), 3);
        assert_eq!(engine.global("seen").unwrap(), 3_u64.to_ne_bytes());
    });
}

#[test]
fn settings_that_the_first_release_did_not_record_are_read_from_its_maps() {
    let source = r#"
        const volatile __u32 verdict = XDP_PASS;
        struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __u32); __type(value, __u32);
                 __uint(max_entries, 1); } list SEC(".maps");
        SEC("xdp") int test(struct xdp_md *ctx) { return verdict; }"#;
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(source).zip(BpfFs::new()) else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let first = attachable(builder.clone().set("verdict", 1).map_size("list", 9));
        let made = pins.attach(&first, "v0", None).unwrap();
        (0..9).for_each(|key| made.map("list").unwrap().insert([key; 4], [1; 4]).unwrap());

        let generation = made.path().join(made.id().to_string());
        let path = generation.join("record");
        let bytes = xdplane_kernel::Map::open_pinned(&path).unwrap().read_blob().unwrap();
        let mut record: serde_json::Map<_, _> = serde_json::from_slice(&bytes).unwrap();
        let first_release: serde_json::Map<_, _> =
            serde_json::from_slice(include_bytes!("record-1.json")).unwrap();
        record.retain(|key, _| first_release.contains_key(key));
        [&path, &generation.join("program"), &generation.join("objects")]
            .iter()
            .for_each(|it| std::fs::remove_file(it).unwrap());
        let record =
            xdplane_kernel::Map::from_blob("record", &serde_json::to_vec(&record).unwrap());
        record.unwrap().pin(&path).unwrap();

        let old = pins.find("v0").unwrap().unwrap();
        let snapshot = xdplane::Snapshot::of_pinned(&old).unwrap();
        assert_says(snapshot.builder().unwrap_err(), &["not the code"]);
        let mut copy = builder.clone().starting_from(&snapshot).build().unwrap();
        assert_eq!(copy.run([0; 60]).unwrap().verdict(), Verdict::Drop);
        assert_eq!(copy.map("list").unwrap().keys().unwrap().len(), 9);

        let add = |old| builtin("pass").in_front().replacing_pinned(old).build();
        assert_says(add(&old).unwrap_err(), &["did not store their objects"]);
        let replaced =
            pins.replace(&old, &builder.replacing_pinned(&old).build().unwrap()).unwrap();
        let new = pins.replace(&replaced, &add(&replaced).unwrap()).unwrap();
        send(net, 1);
        assert_eq!(after(1, || new.counters()).verdict(Verdict::Drop), 1);
        assert_eq!(new.map("list").unwrap().get([8; 4]).unwrap(), Some(vec![1; 4]));
        assert!(pins.detach("v0").unwrap());
    });
}
