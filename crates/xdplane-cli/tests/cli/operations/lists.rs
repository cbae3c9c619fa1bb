//! `map load`, all or nothing.

use super::*;

fn addresses(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{}/32 1\n", Ipv4Addr::from(10 << 24 | number))).collect()
}

#[test]
fn an_empty_list_empties_a_map_only_if_that_is_allowed() {
    for place in PLACES {
        let Some(mut host) = Host::new() else { return };
        host.folder.write("list.txt", "192.0.2.1\n");
        host.folder.write("comments.txt", "# the download failed\n");
        host.attach(place, "block --map blocked=list.txt");
        for emptying in ["map load blocked - --replace", "replace block --map blocked=comments.txt"]
        {
            host.ask(emptying).refuses("--allow-empty");
            assert_eq!(host.dump("blocked"), ["192.0.2.1/32 1"]);
            host.ok(&format!("{emptying} --allow-empty"));
            assert_eq!(host.dump("blocked"), [""; 0]);
            host.ok("map load blocked list.txt").says("1 stored, 0 removed; 1 of them new");
        }
    }
}

#[test]
fn a_signal_leaves_the_old_list_or_the_new_and_a_kill_loses_no_key_of_both() {
    let (Some(host), Some(_)) = (Host::new(), xdplane_testkit::tool("strace")) else { return };
    let (old, both, new) = (addresses(0..300), addresses(100..300), addresses(100..400));
    host.folder.write("old.txt", &old);
    host.folder.write("new.txt", &new);
    host.ok("attach block");
    let mut outcomes = std::collections::BTreeSet::new();
    for signal in ["INT", "TERM", "HUP", "KILL"] {
        for step in [5, 100, 150, 200] {
            host.ok("map load blocked old.txt --replace");
            let strace =
                format!("strace -o trace -e bpf -e inject=bpf:signal={signal}:when={step}");
            let run = Run::of(&mut host.wrapped(&strace, "map load blocked new.txt --replace"));
            let mut now = host.dump("blocked");
            now.sort_by_key(|line| line.split('/').next().unwrap().parse::<Ipv4Addr>().unwrap());
            let now = now.join("\n") + "\n";
            assert!(now.contains(&both), "{signal} {step}");
            if signal != "KILL" {
                assert!(now == *if run.code == Some(0) { &new } else { &old }, "{signal} {step}");
                outcomes.insert(run.code);
            }
        }
    }
    assert_eq!(outcomes.len(), 2, "the signals came both before and during the change");
}
