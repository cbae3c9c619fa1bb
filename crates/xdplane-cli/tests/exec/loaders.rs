//! The same filter and test runs on libbpf, cilium/ebpf and Aya; and bpftool.

use std::path::Path;
use std::process::Command;

use xdplane_testkit::{skip, tool};

use crate::support::{Folder, HOSTS, Ran, source};

const EXPECTED: &str = "verdict 2\npassed 1\nverdict 1\ndropped 2\nverdict 2\npassed 3\nseen 3\n";

fn check(folder: &Folder, script: &str) {
    for host in HOSTS {
        let ran = folder.exec(host, "", script);
        assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), EXPECTED.into()), "{host:?}");
    }
    assert!(folder.in_linux(script).is_none_or(|printed| printed == EXPECTED));
}

#[test]
fn a_libbpf_skeleton_runs() {
    let Some(folder) = Folder::with_filter() else { return };
    check(&folder, "./skeleton");
}

#[test]
fn a_loader_on_cilium_ebpf_runs() {
    const PACKAGES: &str = "/usr/share/gocode";
    let (Some(folder), Some(mut go)) = (Folder::with_filter(), tool("go")) else { return };
    if !Path::new(PACKAGES).join("src/github.com/cilium/ebpf").exists() {
        return skip("golang-github-cilium-ebpf-dev is not installed").unwrap_or(());
    }
    go.envs([("GO111MODULE", "off"), ("GOPATH", PACKAGES), ("CGO_ENABLED", "0")]);
    go.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    Ran::of(go.args(["build", "-o"]).arg(folder.path("loader")).arg(source("programs/loader.go")))
        .ok();
    check(&folder, "./loader filter.o");
}

#[test]
fn a_loader_on_aya_runs() {
    let Some(folder) = Folder::with_filter() else { return };
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("aya");
    let cargo = |command| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([command, "--locked", "--manifest-path"]).arg(source("aya/Cargo.toml"));
        Ran::of(cargo.env("CARGO_TARGET_DIR", &target))
    };
    if cargo("fetch").code != Some(0) {
        return skip("Aya cannot be fetched").unwrap_or(());
    }
    cargo("build").ok();
    folder.copy(&target.join("debug/aya-loader"));
    check(&folder, "./aya-loader filter.o");
}

#[test]
fn bpftool_manages_maps_and_loads_and_runs_programs() {
    let Some(folder) = Folder::with_filter() else { return };
    let script = "
        m=/sys/fs/bpf/m
        bpftool map create $m type hash key 4 value 2 entries 2 name small
        bpftool map update pinned $m key 1 0 0 0 value 2 3
        bpftool map update pinned $m key 1 0 0 0 value 4 5 noexist 2>&1 || :
        bpftool map lookup pinned $m key 1 0 0 0
        bpftool map getnext pinned $m
        bpftool map dump pinned $m
        bpftool map freeze pinned $m
        bpftool map delete pinned $m key 1 0 0 0 2>&1 || :
        bpftool map show pinned $m | grep -o 'hash .*\\|key.*entries 2\\|frozen'
        bpftool prog load filter.o /sys/fs/bpf/filter pinmaps /sys/fs/bpf/maps
        ls /sys/fs/bpf/maps
        bpftool prog show pinned /sys/fs/bpf/filter | grep -o 'xdp  name filter'
        head -c 64 /dev/zero |
            bpftool prog run pinned /sys/fs/bpf/filter data_in - repeat 3 | cut -d, -f1
        bpftool -j map dump pinned /sys/fs/bpf/maps/*bss";
    let Some(printed) = folder.same_as_linux(script) else { return };
    assert!(printed.contains("Return value: 1") && printed.contains(r#""seen":3"#), "{printed}");
}
