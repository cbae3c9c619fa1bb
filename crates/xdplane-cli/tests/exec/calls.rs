//! Static programs that make the calls themselves.

use crate::support::{Folder, HOSTS, Host, Ran};

#[test]
fn random_map_calls_get_the_results_of_linux() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.build("random_maps", &["-static"]) else { return };
    let seeds = xdplane_testkit::seeds(0..60);
    let script = format!("./random_maps {} {}", seeds.start, seeds.end);
    let Some(printed) = folder.same_as_linux(&script) else { return };
    for errno in [1, 2, 7, 9, 14, 17, 22, 524] {
        assert!(printed.contains(&format!(": -{errno}\n")), "no call got error {errno}");
    }
}

#[test]
fn descriptors_mappings_pins_test_runs_and_links_behave_as_in_linux() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.build("objects", &["-static"]) else { return };
    let Some(printed) = folder.same_as_linux("./objects /sys/fs/bpf") else { return };
    assert!(printed.contains("anon_inode:bpf-map") && printed.contains("500 504 8"), "{printed}");
    assert!(printed.contains("differences: 0\n"), "{printed}");
}

#[test]
fn the_same_types_of_map_take_btf_as_in_linux() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.build("typed_maps", &["-lbpf"]) else { return };
    let printed = folder.same_as_linux("./typed_maps");
    assert!(printed.is_none_or(|it| it.contains("type 3, key 1: 0\n")));
}

#[test]
fn a_command_that_is_interrupted_killed_forks_and_leaks_hangs_nothing() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.build("unruly", &["-pthread"]) else { return };
    for host in HOSTS {
        let ran = folder.exec(host, "", "./unruly");
        assert_eq!(
            ran.stderr,
            "xdplane: refused with EINVAL: the engine lacks programs of type sock_ops\n"
        );
        let printed = ran.ok();
        let results = Vec::from_iter(printed.lines().filter_map(|line| line.rsplit(' ').next()));
        assert_eq!(results, ["0", "60", "-2", "12", "-22", "-22", "-24"], "{host:?}: {printed}");
    }
}

#[test]
fn without_xdplane_the_filter_of_these_tests_refuses_bpf() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.build("random_maps", &["-static"]) else { return };
    let printed = Ran::of(folder.as_user("confine").args(["321", "./random_maps", "0", "1"])).ok();
    assert!(printed.lines().skip(1).all(|line| line.ends_with(": -1")), "{printed}");
}

#[test]
fn pins_are_private_and_end_with_the_command() {
    let (Some(folder), Some(_)) = (Folder::new(), xdplane_testkit::tool("bpftool")) else { return };
    let name = format!("/sys/fs/bpf/xdplane_test_{}", std::process::id());
    for host in [Host::Plain, Host::Confined, Host::Plain] {
        let script = format!(
            "ls -A /sys/fs/bpf; mkdir -p {name}/a
             bpftool map create {name}/a/m type hash key 4 value 4 entries 1 name m
             mv {name}/a {name}/b; cd {name}; ls b; bpftool -j map dump pinned b/m"
        );
        assert_eq!(folder.exec(host, "", &script).ok(), "m\n[]\n");
    }
    assert!(!std::path::Path::new(&name).exists());
}
