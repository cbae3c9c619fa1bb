//! A replacement loses no entry and no setting, and changes all or nothing.

use super::*;

/// Drops the sources in `listed`, and counts every source's packets in `seen`.
fn filter(section: &str, size: u32, more: &str) -> String {
    format!(
        r#"MAP(listed, HASH, __be32, __u8, 64); MAP(seen, HASH, __be32, __u64, {size});
        const volatile int verdict = XDP_DROP; int level = 1; {more}
        SEC("{section}") int filter(struct xdp_md *ctx) {{
            SOURCE(source);
            __u64 one = level, *count = bpf_map_lookup_elem(&seen, &source);
            if (count) __sync_fetch_and_add(count, 1); else bpf_map_update_elem(&seen, &source, &one, 0);
            return bpf_map_lookup_elem(&listed, &source) ? verdict : XDP_PASS;
        }}"#
    )
}

fn settings(host: &Host) -> Vec<String> {
    let status = host.status();
    status["settings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["text"].as_str().unwrap().into())
        .collect()
}

#[test]
fn settings_carry_over_until_they_are_reset() {
    for place in PLACES {
        let Some(mut host) = Host::new() else { return };
        let options = "--set rate=1 --set burst=2 --map-size buckets=5000 --chain-on count=drop";
        host.attach(place, &format!("count block {options}"));
        host.ok("replace count block").prints("setting carried over: --set rate=1");
        assert_eq!(settings(&host).join(" "), options);
        host.ok("status").prints(&format!("Settings: {options}"));
        assert!((2..10).contains(&host.passes("192.0.2.1", 100)));

        host.ok("replace count block --set burst=3").prints("constant `burst`: 2 -> 3");
        host.ask("replace count block --reset rat").refuses("the settings are rate");
        host.ok("replace count block --reset rate --dry-run").prints("constant `rate`: 1 -> 0");
        assert_eq!(settings(&host).len(), 4);
        host.ok("replace count block --reset rate").prints("constant `rate`: 1 -> 0");
        assert_eq!(host.passes("192.0.2.1", 100), 100);
        host.ok("replace count block --reset count --reset buckets").prints("5000 -> 262144");
        assert_eq!(
            (settings(&host), host.passes("192.0.2.1", 1)),
            (vec!["--set burst=3".into()], 0)
        );
    }
}

#[test]
fn a_new_default_is_named_and_a_global_is_reset() {
    let (old, new) = (filter("xdp", 8, ""), filter("xdp", 8, "").replace("= XDP_DROP", "= XDP_TX"));
    for place in PLACES {
        let Some(mut host) = Host::new().and_then(|it| it.with(&[("a.o", &old), ("b.o", &new)]))
        else {
            return;
        };
        host.attach(place, "a.o --set level=7");
        host.ok("replace b.o").prints("constant `verdict`: 1 -> 3");
        assert_eq!((host.dump(".data"), settings(&host).len()), (vec!["0 {level=7}".into()], 1));
        host.ok("replace b.o --reset level");
        assert_eq!((host.dump(".data"), settings(&host).len()), (vec!["0 {level=1}".into()], 0));
    }
}

#[test]
fn a_map_holds_what_its_lists_hold() {
    for place in PLACES {
        let Some(mut host) = Host::new() else { return };
        host.folder.write("long.txt", "192.0.2.1\n192.0.2.2\n192.0.2.3\n");
        host.folder.write("short.txt", "192.0.2.1\n");
        host.folder.write("more.txt", "192.0.2.4\n");
        host.attach(place, "block --map blocked=long.txt");
        let replace = "replace block --map blocked=short.txt --map blocked=more.txt";
        let change = "map `blocked`: 2 stored, 2 removed; 1 of them new";
        host.ok(&format!("{replace} --dry-run")).prints(change).prints("nothing has changed");
        assert_eq!(host.dump("blocked").len(), 3);
        assert_eq!(host.ok(&format!("{replace} --json")).json()["changes"][0], change);
        assert_eq!(host.ok("map dump blocked").text(), "192.0.2.1/32 1\n192.0.2.4/32 1\n");
    }
}

#[test]
fn unused_maps_and_settings_wait_for_a_later_program() {
    let other = "MAP(blocked, ARRAY, __u32, __u64, 1); XDP(other) { return XDP_PASS; }";
    for place in PLACES {
        let Some(mut host) = Host::new().and_then(|it| it.with(&[("other.o", other)])) else {
            return;
        };
        host.attach(place, "block --set rate=1000");
        host.ok("map set blocked 192.0.2.1");
        host.ok("replace pass").prints("maps kept, though no program uses them: ");
        assert!(host.status()["kept"].as_array().unwrap().contains(&"blocked".into()));
        host.ok("map set blocked 192.0.2.2");
        assert_eq!(host.passes("192.0.2.1", 1), 1);
        host.ok("replace other.o").prints("the kept map `blocked` cannot be carried over");
        host.ok("replace block").prints("taken up again").prints("--set rate=1000");
        assert_eq!(["192.0.2.1", "192.0.2.2"].map(|source| host.passes(source, 1)), [0, 0]);

        host.ask("replace pass --discard blokced").refuses("the kept maps are");
        host.ok("replace pass --discard blocked").prints("maps discarded: blocked");
        host.ok("replace block");
        assert_eq!(
            (host.dump("blocked").len(), host.status()["kept"].clone()),
            (0, Value::Array(vec![]))
        );
    }
}

#[test]
fn a_variable_that_is_taken_out_and_put_back_has_its_value() {
    let (with, without) = (filter("xdp", 8, "int extra = 2;"), filter("xdp", 8, ""));
    for place in PLACES {
        let host =
            Host::new().and_then(|it| it.with(&[("with.o", &with), ("without.o", &without)]));
        let Some(mut host) = host else { return };
        host.attach(place, "with.o");
        host.ok("map set .data 0 extra=9");
        host.ok("replace without.o");
        host.ok("map set .data 0 level=5");
        host.ok("replace with.o");
        assert_eq!(host.dump(".data"), ["0 {level=5, extra=9}"]);
    }
}

#[test]
fn a_replacement_that_the_driver_refuses_changes_nothing() {
    let ports = "MAP(ports, DEVMAP, __u32, __u32, 2);";
    let (frags, plain) = (filter("xdp.frags", 8, ports), filter("xdp", 8, ports));
    for place in [Place::Pinned, Place::Kernel] {
        let host = Host::on(Net::builder().addresses(false).mtu(9000).far());
        let Some(mut host) =
            host.and_then(|it| it.with(&[("frags.o", &frags), ("plain.o", &plain)]))
        else {
            return;
        };
        host.folder.write("old.txt", "192.0.2.1\n");
        host.folder.write("new.txt", "192.0.2.2\n");
        host.attach(place, "frags.o --mode native --map listed=old.txt --devmap ports:0=v0");
        let state =
            |host: &Host| (["listed", ".data", "ports"].map(|map| host.dump(map)), host.status());
        let before = state(&host);
        let options = "--map listed=new.txt --set level=4 --devmap ports:0=v1 --devmap ports:1=v1";
        host.ask(&format!("replace plain.o {options}")).refuses("MTU");
        assert_eq!(state(&host), before);
        // This one fails only once the programs have been swapped.
        host.ask(&format!("replace frags.o {options} --devmap ports:0=999")).refuses("ports");
        assert_eq!(state(&host), before);
        host.ok(&format!("replace frags.o {options}"));
        assert_eq!(state(&host).0.concat(), ["192.0.2.2 1", "0 {level=4}", "0 21", "1 21"]);
    }
}

#[test]
fn a_map_of_another_size_gets_the_entries_and_an_unlike_ring_is_new() {
    let ring = |size| {
        format!(
            "struct {{ __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, {size}); }} events SEC(\".maps\");"
        )
    };
    let (small, large) = (filter("xdp", 2, &ring(4096)), filter("xdp", 1000, &ring(65536)));
    for place in PLACES {
        let host = Host::new().and_then(|it| it.with(&[("small.o", &small), ("large.o", &large)]));
        let Some(mut host) = host else { return };
        host.attach(place, "small.o");
        host.passes("192.0.2.1", 3);
        host.ok("replace large.o").prints("max_entries 2 -> 1000").prints("map `events` is new");
        ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
            .iter()
            .for_each(|source| _ = host.passes(source, 1));
        assert_eq!(host.dump("seen"), ["192.0.2.1 4", "192.0.2.2 1", "192.0.2.3 1"]);
        host.ask("replace small.o").refuses("its entries need 3");
        host.ok("map delete seen 192.0.2.2").says("seen: removed 192.0.2.2");
        host.ok("replace small.o");
        assert_eq!(host.dump("seen"), ["192.0.2.1 4", "192.0.2.3 1"]);
    }
}

#[test]
fn a_pinned_map_that_another_program_holds_is_not_replaced() {
    let user = |name: &str| {
        format!(
            "PINNED(shared, LRU_HASH, __be32, __u8, 1001, BPF_F_NO_COMMON_LRU);
             XDP({name}) {{ SOURCE(source); return bpf_map_lookup_elem(&shared, &source) ? 1 : 2; }}"
        )
    };
    let host = Host::on(Net::builder().addresses(false).far());
    let Some(host) =
        host.and_then(|it| it.with(&[("a.o", &user("first")), ("b.o", &user("second"))]))
    else {
        return;
    };
    host.ok("attach a.o");
    // Linux has rounded the size up to a multiple of the number of CPUs.
    host.ok("attach b.o -i v1");
    host.ok("map set shared 192.0.2.1");
    for parting in ["--fresh-map shared", "--map-size shared=4096"] {
        host.ask(&format!("replace a.o {parting}")).refuses("another program would go on using");
    }
    host.ask("replace a.o --fresh-map shared").refuses("second");
    host.ok("detach -i v1");
    host.ok("replace a.o --map-size shared=4096");
    assert_eq!(host.passes("192.0.2.1", 1), 0);
    host.ok("replace a.o --fresh-map shared");
    assert_eq!(host.passes("192.0.2.1", 1), 1);
}

#[test]
fn a_list_for_a_map_of_a_new_size_is_compared_with_the_old_map() {
    for place in PLACES {
        let Some(mut host) = Host::new() else { return };
        host.folder.write("three.txt", "192.0.2.1\n192.0.2.2\n192.0.2.3\n");
        host.folder.write("one.txt", "192.0.2.1\n");
        host.folder.write("empty.txt", "");
        host.attach(place, "block --map blocked=three.txt");
        host.ask("replace block --map blocked=empty.txt --map-size blocked=9")
            .refuses("--allow-empty");
        let shrink = "replace block --map blocked=one.txt --map-size blocked=2";
        assert!(host.ok(&format!("{shrink} --dry-run")).text().contains("1 stored, 2 removed\n"));
        assert_eq!(host.dump("blocked").len(), 3);
        host.ok(shrink).prints("1 stored, 2 removed");
        assert_eq!(["192.0.2.1", "192.0.2.2"].map(|source| host.passes(source, 1)), [0, 1]);
    }
}

#[test]
fn an_empty_list_does_not_empty_a_queue_unasked() {
    let source = r#"struct { __uint(type, BPF_MAP_TYPE_QUEUE); __type(value, __u32);
        __uint(max_entries, 4); } waiting SEC(".maps"); XDP(test) { return XDP_PASS; }"#;
    let Some(mut host) = Host::new().and_then(|it| it.with(&[("a.o", source)])) else { return };
    host.folder.write("empty.txt", "");
    host.attach(Place::Pinned, "a.o --map waiting=empty.txt");
    host.ask("replace a.o --map waiting=empty.txt").refuses("--allow-empty");
    host.ok("replace a.o --map waiting=empty.txt --allow-empty");
}

#[test]
fn a_program_does_not_come_back_without_a_kept_map_that_no_longer_fits() {
    let Some(mut host) = Host::new() else { return };
    host.folder.write("three.txt", "192.0.2.1\n192.0.2.2\n192.0.2.3\n");
    host.attach(Place::Pinned, "block --map blocked=three.txt");
    host.ok("replace pass");
    host.ask("replace block --map-size blocked=2").refuses("its entries need 3");
    host.ok("replace block --map-size blocked=3");
    assert_eq!(host.dump("blocked").len(), 3);
}

#[test]
fn a_resized_lru_map_has_every_entry_or_is_refused() {
    let source = "MAP(recent, LRU_HASH, __u32, __u8, 4096); XDP(test) { return XDP_PASS; }";
    let Some(mut host) = Host::new().and_then(|it| it.with(&[("a.o", source)])) else { return };
    host.folder.write("keys.txt", String::from_iter((0..1000).map(|key| format!("{key}\n"))));
    host.attach(Place::Pinned, "a.o --map recent=keys.txt");
    for size in [1000, 1010, 1100, 8000] {
        let run = host.ask(&format!("replace a.o --map-size recent={size}"));
        assert!(run.code == Some(0) || size < 8000);
        assert_eq!(host.dump("recent").len(), 1000, "{size}");
    }
}

#[test]
fn settings_that_have_waited_go_where_the_maps_go() {
    let (first, renamed) =
        (filter("xdp", 8, ""), filter("xdp", 8, "").replace("int filter", "int renamed"));
    let objects = [("a.o", &*first), ("b.o", &renamed)];
    let Some(mut host) = Host::new().and_then(|it| it.with(&objects)) else { return };
    host.attach(Place::Pinned, "a.o --set verdict=3");
    host.ok("replace a.o --set level=7 --priority 1=9")
        .prints("setting given: --set level=7")
        .prints("setting given: --priority filter=9");
    host.ok("replace pass");
    host.ask("replace pass --reset level").refuses("--discard filter");
    host.ok("replace b.o").prints("setting carried over: --set verdict=3");
    assert_eq!([host.dump(".rodata"), host.dump(".data")], [["0 {verdict=3}"], ["0 {level=7}"]]);

    host.ok("replace pass --discard .data");
    assert!(!host.ok("replace b.o").text().contains("level"));
    assert_eq!(host.dump(".data"), ["0 {level=1}"]);
}

#[test]
fn entries_that_options_set_are_named_and_inner_maps_are_reached() {
    let source = r#"MAP(ports, DEVMAP, __u32, __u32, 2);
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __type(key, __u32); __uint(max_entries, 2);
            __array(values, struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __be32);
                __type(value, __u8); __uint(max_entries, 4); }); } lists SEC(".maps");
        XDP(test) { return XDP_PASS; }"#;
    for place in PLACES {
        let host = Host::on(Net::builder().addresses(false).far());
        let Some(mut host) = host.and_then(|it| it.with(&[("a.o", source)])) else { return };
        host.folder.write("one.txt", "192.0.2.1\n");
        host.attach(place, "a.o --map lists[1]=one.txt");
        host.ok("replace a.o --devmap ports:1=v1 --dry-run").prints("map `ports`: entry 1 is v1");
        host.ok("map set lists[1] 192.0.2.2");
        assert_eq!(host.dump("lists[1]"), ["192.0.2.1 1", "192.0.2.2 1"]);
        host.ask("map dump lists[0]").refuses("no map under the key 0");
    }
}
