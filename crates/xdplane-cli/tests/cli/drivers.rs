//! What the commands do for real drivers, as far as virtual interfaces can show it.

use rustix::process::Signal;
use xdplane_testkit::net::{BpfFs, Net};
use xdplane_testkit::tool;

use crate::live::{Started, becomes_clean, inside, silent};
use crate::support::{BINARY, Folder, Run};

const HASHED: &str = "
    enum xdp_rss_hash_type { NONE };
    extern int bpf_xdp_metadata_rx_hash(const struct xdp_md *, __u32 *, enum xdp_rss_hash_type *) __ksym;
    char LICENSE[] SEC(\"license\") = \"GPL\";
    XDP(hashed) {
        __u32 hash = 0;
        enum xdp_rss_hash_type type = NONE;
        return bpf_xdp_metadata_rx_hash(ctx, &hash, &type) == -95 ? XDP_PASS : XDP_DROP;
    }";

fn is_promiscuous(net: &Net) -> bool {
    !net.host.output("ip -d link show v0").contains("promiscuity 0")
}

fn settings(net: &Net) -> String {
    net.host.output("ip -d link") + &net.host.output("ethtool -k v0")
}

#[test]
fn a_killed_runs_promiscuous_mode_ends_and_the_next_run_restores_the_rest() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    let before = settings(&net);
    for command in [
        "capture -i v0 -w all.pcap",
        "run bounce -i v0 --promiscuous",
        "run drop -i v0 --backend jit --pass drop --promiscuous",
    ] {
        let run = Started::new(&net, &folder, command);
        assert!(is_promiscuous(&net), "{command}");
        drop(run.stop(Signal::KILL));
        assert!(becomes_clean(&net) && !is_promiscuous(&net), "{command}");
        assert!(settings(&net).contains("rx-vlan-offload: off"), "{command}");
        inside(&net, &folder, "run pass -i v0 --duration 1ms").exits(0);
        assert_eq!(settings(&net), before, "{command}");
    }
}

#[test]
fn an_attachments_settings_last_until_it_is_detached() {
    let (net, folder) = (Net::builder().addresses(false).far().build(), Folder::new());
    let Some((net, bpffs)) = net.zip(BpfFs::new()) else { return };
    net.host.ip("link add name m1 index 50 link v1 type macvlan");
    let run =
        |it: &str| inside(&net, &folder, &format!("{it} --pin-dir {}", bpffs.path().display()));
    let before = settings(&net);
    for command in
        ["attach bounce -i v0 --promiscuous", "attach forward -i v0 --devmap peers:v0=v1"]
    {
        run(command).exits(0);
        run("replace forward -i v0 --devmap peers:v0=v1").exits(0);
        assert!(is_promiscuous(&net) && settings(&net).contains("rx-vlan-offload: off"));
        run("replace forward -i v0 --devmap peers:v0=m1").exits(2).says("--mode generic");
        run("map -i v0 set peers 11 50").exits(2).says("m1 cannot be a native redirect's output");
        folder.write("peers.txt", "11 50\n");
        run("map -i v0 load peers peers.txt").exits(2).says("m1 cannot be");
        run("map -i v0 get peers 11").exits(0).prints("21");
        run("detach -i v0").exits(0);
        assert_eq!(settings(&net), before);
    }
    run("attach forward -i v0 --devmap peers:v0=m1 --mode native").exits(2).says("--mode generic");
    assert_eq!(settings(&net), before);
    run("attach pass -i v0 --promiscuous").exits(0);
    assert!(is_promiscuous(&net));
}

#[test]
fn a_program_that_reads_metadata_is_checked_compared_attached_and_replaced() {
    let net = Net::builder().addresses(false).far().build();
    let Some(((net, bpffs), folder)) =
        net.zip(BpfFs::new()).zip(Folder::new().with_program(HASHED))
    else {
        return;
    };
    let run =
        |it: &str| inside(&net, &folder, &format!("{it} --pin-dir {}", bpffs.path().display()));
    run("attach test.o -i v0 -i v1").exits(2).says("attach it to each by itself");
    folder.run("check test.o").exits(0);
    folder.run("diff test.o --generate 10").exits(0);
    run("attach test.o -i v0 --mode generic").exits(2).says("generic mode will not do");
    run("attach test.o -i v0").exits(0);
    run("replace test.o -i v0").exits(0);
    run("detach -i v0").exits(0);
}

#[test]
fn many_queues_need_no_higher_soft_limit_of_open_files() {
    let (Some(net), Some(_)) = (silent(16), tool("prlimit")) else { return };
    let arguments = "run drop -i v0 --backend jit --pass drop --ring-size 64 --duration 1ms";
    let mut command = net.host.command("prlimit");
    Run::of(command.args(["--nofile=24:", BINARY]).args(arguments.split(' '))).exits(0);
}

#[test]
fn a_read_only_bpf_file_system_is_explained() {
    let Some((net, bpffs)) = silent(1).zip(BpfFs::new()) else { return };
    let path = bpffs.path().display();
    net.host.output(&format!("mount -o remount,ro,bind {path}"));
    let attach = inside(&net, &Folder::new(), &format!("attach pass -i v0 --pin-dir {path}"));
    attach.exits(2).says("ReadWritePaths=/sys/fs/bpf");
}

#[test]
fn the_cards_beneath_a_generic_program_join_no_segments_meanwhile() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    net.host.ip("link add br0 type bridge\nlink set v0 master br0\nlink set br0 up");
    net.host.output("ethtool -K v0 gro on");
    let before = settings(&net);
    for (command, gro) in [
        ("run pass -i br0 --backend jit --pass host", "off"),
        ("run bounce -i br0 --mode generic", "off"),
        ("run pass -i br0 --mode generic", "on"),
    ] {
        let mut child = net.host.run(|| folder.command(command).spawn().unwrap());
        let ready = crate::support::wait_for(&mut child.stderr, "ready: ");
        let features = net.host.output("ethtool -k v0");
        assert!(features.contains(&format!("generic-receive-offload: {gro}")), "{command}");
        Started(Some(child), ready).stop(Signal::QUIT).exits(0);
        assert_eq!(net.host.output("ethtool -k v0"), before[before.find("Features").unwrap()..]);
    }
}

#[test]
fn a_capture_that_ends_leaves_the_settings_to_the_program_that_took_its_place() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    let before = settings(&net);
    let capture = Started::new(&net, &folder, "capture -i v0 -w all.pcap");
    let bounce = Started::new(&net, &folder, "run bounce -i v0");
    drop(capture.stop(Signal::TERM));
    assert!(settings(&net).contains("rx-vlan-offload: off"));
    bounce.stop(Signal::TERM).exits(0);
    assert!(becomes_clean(&net));
    assert_eq!(settings(&net), before);
}

#[test]
fn detach_restores_what_was_changed_for_programs_that_another_tool_removed() {
    let source = "XDP(test) { return bpf_get_prandom_u32() & 1 ? XDP_TX : XDP_PASS; }";
    let Some((net, folder)) = silent(1).zip(Folder::new().with_program(source)) else { return };
    let Some(bpffs) = BpfFs::new() else { return };
    let run =
        |it: &str| inside(&net, &folder, &format!("{it} --pin-dir {}", bpffs.path().display()));
    let before = settings(&net);
    run("attach test.o -i v0 --promiscuous").exits(0);
    assert!(settings(&net).contains("rx-vlan-offload: off"));
    std::fs::remove_dir_all(bpffs.path().join("xdplane")).unwrap();
    assert!(becomes_clean(&net));
    run("detach -i v0").exits(2).says("nothing is attached").says("are restored");
    assert_eq!(settings(&net), before);
}

#[test]
fn what_cannot_work_is_refused_beforehand() {
    let net = Net::builder().addresses(false).far().build();
    let (Some((net, bpffs)), folder) = (net.zip(BpfFs::new()), Folder::new()) else { return };
    let run =
        |it: &str| inside(&net, &folder, &format!("{it} --pin-dir {}", bpffs.path().display()));
    net.host.ip("link add name m1 link v1 type macvlan");
    run("attach pass -i m1 --mode generic").exits(0);
    run("attach forward -i v0 --devmap peers:v0=m1 --mode native --dry-run").refuses("m1 cannot");
    run("attach forward -i v0 --devmap peers:v0=v1").exits(0);
    run("replace forward -i v0 --devmap peers:v0=m1 --dry-run").refuses("m1 cannot");
    run("detach -i v0").exits(0);
    inside(&net, &folder, "capture -i v0 -w all.pcap --zero-copy --mode generic")
        .refuses("zero-copy needs native XDP");
}
