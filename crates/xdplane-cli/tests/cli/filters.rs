//! `cgroup_skb` programs: replayed, and on child cgroups of each test's own.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use xdplane_testkit::net::BpfFs;
use xdplane_testkit::{Cgroup, tool};

use crate::support::{Folder, Run, wait_for};

/// `limit` refuses long packets, and counts all that it sees.
const FILTERS: &str = r#"
    #define FILTER(direction, name) SEC("cgroup_skb/" #direction) int name(struct __sk_buff *ctx)
    struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u64);
             __uint(max_entries, 1); } seen SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_CGROUP_STORAGE); __type(key, __u64);
             __type(value, __u64); } kept SEC(".maps");
    const volatile int longest = 100;
    FILTER(egress, limit) {
        __u32 zero = 0;
        __u64 *count = bpf_map_lookup_elem(&seen, &zero);
        if (count && ctx->len > 60 && ctx->sk && ctx->remote_port) *count += 1;
        return ctx->len <= longest;
    }
    FILTER(egress, once) {
        __u64 *count = bpf_get_local_storage(&kept, 0);
        return ctx->remote_port == 0 || ++*count == 1;
    }
    FILTER(egress, congest) { ctx->mark = 7; return 3; }
    FILTER(ingress, admit) { return 1; }
    XDP(wire) { return XDP_PASS; }"#;

struct Host {
    top: Cgroup,
    bpffs: BpfFs,
    folder: Folder,
}

impl Host {
    fn new() -> Option<Self> {
        let (bpffs, top) = (BpfFs::new()?, Cgroup::new()?);
        Some(Self { top, bpffs, folder: Folder::new().with_program(FILTERS)? })
    }

    fn run(&self, arguments: &str, cgroup: &Path) -> Run {
        let (cgroup, pins) = (cgroup.display(), self.bpffs.path().display());
        let (command, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        self.folder.run(&format!("{command} --cgroup {cgroup} --pin-dir {pins} {rest}"))
    }

    fn status(&self, cgroup: &Path) -> Value {
        self.run("status --json", cgroup).exits(0).json()["attachments"][0].clone()
    }

    /// The names of the filters on one of the test's cgroups, or inherited from one.
    fn names(&self, cgroup: &Path, direction: &str, list: &str) -> Vec<String> {
        let status = self.status(cgroup);
        let is_ours = |it: &&Value| {
            Path::new(it["cgroup"].as_str().unwrap_or("")).starts_with(self.top.path())
        };
        let filters = status[direction][list].as_array().unwrap().iter().filter(is_ours);
        filters.map(|filter| filter["name"].as_str().unwrap().into()).collect()
    }

    fn pinned(&self) -> usize {
        fs::read_dir(self.bpffs.path().join("xdplane")).map_or(0, Iterator::count)
    }
}

#[test]
fn a_replay_shows_the_direction_congestion_and_marks() {
    let Some(folder) = Folder::new().with_program(FILTERS) else { return };
    let run =
        folder.run("run test.o:congest --generate 3 --workers 2 --json --packets packets.json");
    let report = run.exits(0).json();
    assert_eq!([&report["direction"], &report["congestion"]], [&json!("egress"), &json!(3)]);
    assert_eq!(report["verdicts"]["PASS"], 3);
    let packets = fs::read_to_string(folder.path("packets.json")).unwrap();
    assert_eq!(packets.matches(r#""congestion":true,"mark":7}"#).count(), 3);

    let report = folder.run("run meter --generate 5 --json").exits(0).json();
    assert_eq!(report["traffic"][0]["direction"], "ingress");
    assert_eq!(report["traffic"][0]["packets"], 5);
    folder.run("run pass meter --generate 1").exits(2).says("a chain holds only XDP programs");
}

#[test]
fn a_filter_stays_is_inherited_and_can_be_replaced_and_detached() {
    let Some(host) = Host::new() else { return };
    let (high, beside) = (host.top.child("high"), host.top.child("beside"));
    let low = host.top.child("high/low");
    host.run("attach test.o:limit test.o:admit", &high).exits(0);
    host.run("attach meter --direction egress", &low).exits(0);
    assert_eq!(
        [(&low, 50), (&low, 200), (&beside, 200)].map(|(at, len)| Cgroup::sends(at, len)),
        [true, false, true]
    );
    assert_eq!(host.names(&low, "egress", "attached"), ["meter_egress"]);
    assert_eq!(host.names(&low, "egress", "effective"), ["meter_egress", "limit"]);
    assert_eq!(host.names(&low, "ingress", "effective"), ["admit"]);
    host.run("attach test.o:limit", &high).exits(2).says("already exists");

    host.run("replace test.o:limit --set longest=300", &high).exits(0);
    assert!(Cgroup::sends(&low, 200));
    let seen = host.run("map --only limit get seen 0", &high).exits(0).text();
    assert_eq!(seen.trim(), "3");
    host.run("map get seen 0", &high).exits(2).says("admit (ingress), limit (egress)");
    let all = host.folder.run(&format!("status --pin-dir {}", host.bpffs.path().display()));
    assert!(all.exits(0).text().contains(&format!("from {}", high.display())));

    host.run("detach --only admit", &high).exits(0);
    assert_eq!((host.names(&low, "ingress", "effective").len(), host.pinned()), (0, 2));
    host.run("detach", &high).exits(0);
    assert!(Cgroup::sends(&low, 400));
    host.run("detach", &high).exits(2).says("nothing is attached");
    host.run("replace test.o:limit", &high).exits(2).says("nothing is attached");
}

#[test]
fn a_replacement_gets_storage_and_keeps_it() {
    let Some(host) = Host::new() else { return };
    let cgroup = host.top.path();
    host.run("attach test.o:limit", cgroup).exits(0);
    for (replacement, is_sent) in [("", true), ("", false), ("--fresh-map kept", true)] {
        host.run(&format!("replace test.o:once {replacement}"), cgroup).exits(0);
        assert_eq!(Cgroup::sends(cgroup, 1), is_sent, "{replacement}");
        assert_eq!(
            (host.names(cgroup, "egress", "attached"), host.pinned()),
            (vec!["once".into()], 1)
        );
    }
    host.folder.write("kept.txt", format!("{} 0", host.status(cgroup)["cgroup_id"]));
    host.run("map load kept kept.txt", cgroup).exits(0);
    assert!(Cgroup::sends(cgroup, 1));
    host.run("replace test.o:limit", cgroup).exits(0);
    assert_eq!(host.names(cgroup, "egress", "attached"), ["limit"]);
}

#[test]
fn a_refused_replacement_leaves_the_maps_alone() {
    let Some(host) = Host::new() else { return };
    let top = host.top.path();
    host.run("attach test.o:limit meter:meter_ingress meter:meter_egress", top).exits(0);
    host.run("replace meter", top).exits(2).says("have separate maps");
    host.folder.write("good.txt", "0 7");
    host.folder.write("bad.txt", "nonsense");
    host.run("replace test.o:limit --map seen=good.txt --map seen=bad.txt", top).exits(2);
    host.run("replace test.o:limit meter:meter_egress --map seen=good.txt", top).exits(2);
    assert_eq!(host.run("map get seen 0", top).exits(0).text().trim(), "0");
}

#[test]
fn only_chooses_a_function_or_an_object() {
    let Some(host) = Host::new() else { return };
    let (top, low) = (host.top.path(), host.top.child("low"));
    host.run("attach meter test.o:limit", top).exits(0);
    host.run("replace meter --only meter_egress", top).exits(0);
    assert_eq!(host.run("map list", top).exits(0).text().matches("traffic").count(), 1);
    host.run("map dump traffic", &low).exits(2).says(&format!("from {}", top.display()));
    host.run("detach --only meter", top).exits(0).prints("2 programs");
    assert_eq!(host.names(top, "egress", "attached"), ["limit"]);
}

#[test]
fn the_meter_counts_each_cgroup_below_it_across_a_replacement() {
    let Some(host) = Host::new() else { return };
    let (top, blue, green) = (host.top.path(), host.top.child("blue"), host.top.child("green"));
    host.run("attach meter", top).exits(0);
    assert!(Cgroup::sends(&blue, 100) && Cgroup::sends(&green, 10));
    host.run("replace meter", top).exits(0);
    assert!(Cgroup::sends(&blue, 100));
    let udp = |cgroup: &Path| {
        let status = host.status(cgroup);
        let rows = status["traffic"].as_array().unwrap().iter().filter(|row| row["protocol"] == 17);
        let row =
            |row: &Value| json!([row["cgroup"], row["direction"], row["packets"], row["bytes"]]);
        rows.map(row).collect::<Vec<_>>()
    };
    assert_eq!(udp(top), [json!([blue, "egress", 2, 256]), json!([green, "egress", 1, 38])]);
    assert_eq!(udp(&green), udp(top)[1..]);
    assert!(host.run("status", top).exits(0).text().contains("UDP in ./blue"));
    assert_eq!(host.names(top, "ingress", "attached"), ["meter_ingress"]);

    host.run("attach test.o:once", top).exits(0);
    host.run("map list", top).exits(0).prints("traffic").prints("percpu_hash").prints("kept");
    host.run("map dump traffic", top).exits(0).prints("EGRESS");
    host.run("map dump nothing", top).exits(2).says("traffic");
    // `once` passes only the packet that takes its count to 1.
    let set = format!("map set kept {} 0", host.status(top)["cgroup_id"]);
    assert_eq!([Cgroup::sends(&blue, 1), Cgroup::sends(&blue, 1)], [true, false]);
    host.run(&set, top).exits(0);
    assert!(Cgroup::sends(&blue, 1));
    host.run("map set kept 1 0", top)
        .exits(2)
        .says("each cgroup that its programs are attached to");
}

#[test]
fn a_filters_events_are_followed_until_it_is_detached() {
    let source = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } lengths SEC(".maps");
        SEC("cgroup_skb/egress") int tell(struct __sk_buff *ctx) {
            __u32 len = ctx->len; bpf_ringbuf_output(&lengths, &len, 4, 0); return 1;
        }"#;
    let (Some(host), Some(folder)) = (Host::new(), Folder::new().with_program(source)) else {
        return;
    };
    let host = Host { folder, ..host };
    let (top, pins) = (host.top.path(), host.bpffs.path().display());
    host.run("attach test.o", top).exits(0);
    let mut follower =
        host.folder.start(&format!("events --cgroup {} --pin-dir {pins}", top.display()));
    wait_for(&mut follower.stderr, "ready");
    assert!(Cgroup::sends(top, 2));
    wait_for(&mut follower.stdout, "1e000000");
    host.run("detach", top).exits(0);
    Run::finish(follower).exits(0).says("detached");
}

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    let Some(host) = Host::new() else { return };
    let (top, folder) = (host.top.path(), host.folder.path(""));
    for command in ["attach meter", "replace meter", "detach", "status"] {
        host.run(command, &top.join("missing")).exits(2).says("missing does not exist");
        host.run(command, &top.join("cgroup.procs")).exits(2).says("is not a directory");
        host.run(command, &folder).exits(2).says("is not a cgroup");
    }
    host.run("attach count", top).exits(2).says("count is an XDP program");
    host.run("attach meter test.o:wire", top).exits(2).says("is an XDP program");
    host.run("attach test.o", top).exits(2).says("`wire` (XDP)").says("test.o:limit");
    // The first is attached before the kernel refuses the second.
    host.run("attach test.o:admit test.o:congest --direction ingress", top)
        .exits(2)
        .says("only for egress");
    assert_eq!((host.names(top, "ingress", "attached").len(), host.pinned()), (0, 0));

    host.run("attach test.o:limit test.o:once", top).exits(0);
    host.run("replace test.o:congest", top).exits(2).says("--only");
    host.run("replace test.o:admit", top).exits(2).says("`xdplane attach` adds it");
    host.run("detach --only nothing", top).exits(2).says("limit (egress), once (egress)");
    host.run("replace test.o:congest --only limit", top).exits(0);
    assert_eq!(host.names(top, "egress", "attached"), ["congest", "once"]);
}

#[test]
fn a_filter_is_refused_an_interface() {
    let (Some(host), Some(net)) = (Host::new(), xdplane_testkit::net::Net::builder().build())
    else {
        return;
    };
    let attach = format!("attach --pin-dir {}", host.bpffs.path().display());
    for command in [&attach, "run --duration 1s", "run --duration 1s --backend jit --pass drop"] {
        let mut xdplane = net.host.command(crate::support::BINARY);
        xdplane.args(command.split(' ')).args(["meter", "-i", "v0"]);
        xdplane.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
        Run::of(&mut xdplane).exits(2).says("a cgroup_skb program goes on");
    }
    assert!(!host.bpffs.path().join("xdplane").exists());
    assert_eq!(host.pinned(), 0);
}

#[test]
fn a_path_of_cgroup_v1_is_refused() {
    let (Some(host), Some(old)) = (Host::new(), Cgroup::of_v1()) else { return };
    host.run("attach meter", old.path()).exits(2).says("is in a cgroup v1 hierarchy");
    assert_eq!(host.pinned(), 0);
}

#[test]
fn another_tools_filter_is_shown_left_alone_and_named_when_it_forbids() {
    let (Some(host), Some(_)) = (Host::new(), tool("bpftool")) else { return };
    let (top, low, donor) = (host.top.path(), host.top.child("low"), Cgroup::new().unwrap());
    host.run("attach test.o:limit", donor.path()).exits(0);
    let id = host.status(donor.path())["egress"]["attached"][0]["id"].to_string();
    let bpftool = |verb: &str, flags: &[&str]| {
        let mut command = tool("bpftool").unwrap();
        command.args(["cgroup", verb]).arg(top).args(["egress", "id", &id]).args(flags);
        assert!(command.status().unwrap().success());
    };
    bpftool("attach", &[]);

    let ancestor = format!("its ancestor {} has the egress filter `limit`", top.display());
    host.run("attach meter", &low).exits(2).says(&ancestor);
    host.run("attach meter", top).exits(2).says("attached as exclusive");
    host.run("detach", top).exits(2).says("leaves alone");
    assert_eq!(host.status(top)["egress"]["sharing"], "exclusive");
    assert_eq!(host.names(&low, "egress", "effective"), ["limit"]);
    assert_eq!((host.names(&low, "ingress", "effective").len(), host.pinned()), (0, 1));

    bpftool("detach", &[]);
    bpftool("attach", &["override"]);
    host.run("attach meter", &low).exits(0).says("is overridable, so it no longer runs");
}

#[test]
fn filters_that_are_replaced_one_by_one_keep_their_shared_maps_and_own_settings() {
    let source = r#"const volatile __u32 limit = 3;
        struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __u32); __type(value, __u32);
                 __uint(max_entries, 4); } list SEC(".maps");
        #define FILTER(direction, name) SEC("cgroup_skb/" #direction) int name(void *ctx) \
            { __u32 key = limit; return !bpf_map_lookup_elem(&list, &key); }
        FILTER(ingress, in) FILTER(egress, out)"#;
    let Some((host, folder)) = Host::new().zip(Folder::new().with_program(source)) else { return };
    let host = Host { folder, ..host };
    let run = |arguments| host.run(arguments, host.top.path());
    let limit_out = || run("map --only out dump .rodata").exits(0).text();
    run("attach test.o --set limit=6").exits(0);
    for option in ["--map-size list=8", "--fresh-map list", "--fresh-map list --dry-run"] {
        let arguments = format!("replace test.o --only in {option}");
        host.run(&arguments, host.top.path()).exits(2).says("`in` and `out` share map `list`");
    }
    assert!(!run("replace test.o --only out --set limit=8").exits(0).text().contains("programs"));
    run("replace test.o").exits(2).says("different values of `limit`");
    assert_eq!(limit_out(), "0 {limit=8}\n");
    run("replace test.o --set limit=9 --map-size list=8").exits(0);

    run("replace meter").exits(0);
    run("replace test.o:out --only meter_egress").exits(0).prints("removed: meter_egress");
    assert_eq!(limit_out(), "0 {limit=9}\n");
}
