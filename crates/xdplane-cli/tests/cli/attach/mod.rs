//! `attach`, `replace`, `detach`, `status` and `events`, on a veth pair and a BPF file system of
//! each test's own.

mod following;
mod interrupted;
mod tap;
mod tc;

use std::process::Command;

use serde_json::{Value, json};
use xdplane_testkit::net::{BpfFs, Net, PATIENCE, Udp, wait_until};
use xdplane_testkit::tool;

use crate::support::{BINARY, Folder, Run};

/// It needs its program array and its map that is pinned by name to give its verdict.
const FILTER: &str = r#"
    struct tally { __u64 packets; };
    struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, struct tally);
             __uint(max_entries, 1); __uint(pinning, LIBBPF_PIN_BY_NAME); } seen SEC(".maps");
    const volatile int verdict = XDP_DROP;
    XDP(decide) {
        __u32 zero = 0;
        struct tally *tally = bpf_map_lookup_elem(&seen, &zero);
        if (tally) __sync_fetch_and_add((__u64 *)tally, 1);
        return verdict;
    }
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32);
             __array(values, int (void *)); } jumps SEC(".maps") = { .values = { (void *)&decide } };
    XDP(filter) { bpf_tail_call(ctx, &jumps, 0); return XDP_ABORTED; }"#;

struct Host {
    net: Net,
    bpffs: BpfFs,
    folder: Folder,
}

impl Host {
    fn with(source: &str) -> Option<Self> {
        let (net, bpffs) = (Net::builder().addresses(false).build()?, BpfFs::new()?);
        Some(Self { net, bpffs, folder: Folder::new().with_program(source)? })
    }

    /// `xdplane`, started by the words of `wrapper` if there are any.
    fn wrapped(&self, wrapper: &str, arguments: &str) -> Command {
        let mut words =
            wrapper.split_whitespace().chain([BINARY]).chain(arguments.split_whitespace());
        let mut command = self.net.host.command(words.next().unwrap());
        command
            .args(words)
            .arg("--pin-dir")
            .arg(self.bpffs.path())
            .current_dir(self.folder.path(""));
        command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
        command
    }

    fn command(&self, arguments: &str) -> Command {
        self.wrapped("", arguments)
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Null if nothing is attached.
    fn status(&self) -> Value {
        self.run("status -i v0 --json").exits(0).json()["attachments"][0].clone()
    }

    /// Sends packets, and gives the status once they have all been counted.
    fn send(&self, count: u64) -> Value {
        let mut status = self.status();
        let expected = status["packets"].as_u64().unwrap() + count;
        self.net.peer.sender("p0").send_all((0..count).map(|_| Udp::default().frame()));
        assert!(wait_until(PATIENCE, || {
            status = self.status();
            status["packets"] == expected
        }));
        status
    }

    /// Every path below the pin directory, sorted.
    fn pins(&self) -> Vec<String> {
        let mut find = Command::new("find");
        let found = Run::of(find.arg(self.bpffs.path()).args(["-printf", "%P\n"])).text();
        // Linux may put iterators of its own there.
        let ours = found.lines().filter(|path| !path.is_empty() && !path.ends_with(".debug"));
        let mut paths: Vec<_> = ours.map(String::from).collect();
        paths.sort();
        paths
    }

    fn bpftool(&self, arguments: &str) -> Option<Value> {
        let mut bpftool = tool("bpftool")?;
        bpftool.arg("-j").args(arguments.split_whitespace()).current_dir(self.bpffs.path());
        Some(Run::of(&mut bpftool).exits(0).json())
    }
}

#[test]
fn an_attachment_outlives_its_command_and_its_counters_a_replacement() {
    let Some(host) = Host::with(FILTER) else { return };
    host.run("status").exits(0).prints("Nothing is attached");
    host.run("attach test.o -i v0").exits(0).prints("test.o attached to v0 in native mode");
    let first = host.send(3);
    assert_eq!((&first["owner"], &first["verdicts"]["DROP"]), (&json!("attach"), &json!(3)));
    assert_eq!(first["maps"], json!(["seen", "jumps", ".rodata"]));

    host.run("replace test.o count -i v0 --set verdict=2").exits(0);
    let second = host.send(2);
    assert_eq!((&second["bytes"], &second["verdicts"]["DROP"]), (&json!(5 * 64), &json!(5)));
    let [filter, count] = [0, 1].map(|index| &second["programs"][index]);
    assert_eq!([&filter["packets"], &filter["verdicts"]["PASS"], &count["packets"]], [5, 2, 2]);
    host.run("status")
        .exits(0)
        .prints("v0: test.o count, attached by xdplane")
        .prints("DROP 5 100.0%");

    let pins = second["pins"].as_str().unwrap();
    let Some(link) = host.bpftool(&format!("link show pinned {pins}/link")) else { return };
    assert_eq!(link["prog_id"], second["id"]);
    for path in [&format!("{pins}/maps/seen"), "seen"] {
        let dump = host.bpftool(&format!("map dump pinned {path}")).unwrap();
        assert_eq!(dump[0]["formatted"]["value"]["packets"], 5);
    }
    assert_eq!(host.run("detach -i v0 --json").exits(0).json()["attachments"][0]["packets"], 5);
    assert_eq!((host.status(), host.pins()), (Value::Null, vec!["seen".into(), "xdplane".into()]));
}

#[test]
fn a_replacement_that_is_refused_changes_nothing() {
    let Some(host) = Host::with(FILTER) else { return };
    host.run("attach test.o -i v0").exits(0);
    let before = (host.send(1), host.pins());
    let Some(other) = Folder::new().with_program("XDP(bad) { return DATA[99]; }") else { return };
    host.run(&format!("replace {} -i v0", other.path("test.o").display()))
        .refuses("kernel refuses");
    let other = other.with_program(&FILTER.replace("__u64 packets", "__u64 bytes")).unwrap();
    let changed = format!("replace {} -i v0", other.path("test.o").display());
    host.run(&changed).says("--fresh-map seen").refuses("`value.packets` is gone");
    host.run("replace test.o -i v0 --fresh-map nothing").refuses("no map `nothing`");
    host.run("attach drop -i v0").refuses("`xdplane replace` swaps");
    assert_eq!((host.status(), host.pins()), before);

    host.run(&format!("{changed} --fresh-map seen")).exits(0);
    assert_eq!(host.send(1)["packets"], 2);
    let Some(dump) = host.bpftool("map dump pinned seen") else { return };
    assert_eq!(dump[0]["formatted"]["value"], json!({"bytes": 1}));
}

#[test]
fn a_setting_is_not_applied_when_a_later_option_of_a_replacement_fails() {
    let source = "int code = XDP_DROP; XDP(obey) { return code; }";
    let Some(host) = Host::with(source) else { return };
    host.run("attach test.o -i v0").exits(0);
    host.run("replace test.o -i v0 --set code=0 --tail-call jumps:0=obey")
        .refuses("no map `jumps`");
    assert_eq!(host.send(1)["verdicts"]["DROP"], 1);
    host.run("replace test.o -i v0 --set code=0").exits(0);
    assert_eq!(host.send(1)["verdicts"]["ABORTED"], 1);
}

#[test]
fn an_attach_that_is_refused_leaves_a_shared_map_alone() {
    let Some(host) = Host::with(FILTER) else { return };
    host.folder.write("seen.txt", "0 {packets=99}\n");
    host.run("attach test.o -i v0").exits(0);
    host.send(1);
    host.run("attach test.o -i v0 --map seen=seen.txt").refuses("already exists");
    host.run("attach test.o -i lo --map seen=seen.txt --map no=seen.txt").refuses("no map `no`");
    host.run("map get seen 0 -i v0").exits(0).prints("packets=1");
    host.run("map list").refuses("name a target");
    host.run("map --cgroup . list -i v0").refuses("not both");
}

#[test]
fn forward_needs_a_way_out_and_keeps_it_through_a_refused_replacement() {
    let Some(host) = Host::with(FILTER) else { return };
    host.run("attach forward -i v0").refuses("--devmap peers:v0=OTHER");
    host.run("attach forward -i v0 --devmap peers:v0=v0").exits(0);
    host.run("replace forward -i v0 --devmap peers:v0=lo --devmap peers:7=v9").refuses("v9");
    host.run("replace forward -i v0").exits(0);
    let receiver = host.net.peer.receiver("p0");
    assert_eq!(host.send(2)["verdicts"]["REDIRECT"], 2);
    assert_eq!(receiver.take(2).len(), 2);
}

#[test]
fn another_tool_s_program_is_shown_and_left_alone() {
    let Some(host) = Host::with("XDP(theirs) { return XDP_PASS; }") else { return };
    let object = host.folder.path("test.o");
    host.net.host.ip(&format!("link set v0 xdpgeneric obj {} sec xdp", object.display()));
    let before = host.status();
    assert_eq!(
        [&before["owner"], &before["name"], &before["mode"]],
        ["other", "theirs", "generic"]
    );
    for command in ["attach drop", "replace drop", "detach"] {
        host.run(&format!("{command} -i v0")).refuses("`theirs` (id");
    }
    host.run("status").exits(0).prints("v0: theirs, attached by another tool, generic mode");
    assert_eq!((host.status(), host.pins()), (before, vec!["xdplane".into()]));
}

#[test]
fn each_obstacle_comes_with_its_fix() {
    let Some(host) = Host::with(r#"SEC("xdp/devmap") int out(void *ctx) { return 2; }"#) else {
        return;
    };
    for command in ["attach drop", "replace drop", "detach", "status", "events"] {
        host.run(&format!("{command} -i v9")).refuses("no interface \"v9\"");
    }
    for command in ["replace drop", "detach", "events"] {
        host.run(&format!("{command} -i v0")).refuses("nothing is attached");
        host.run(command).refuses("--interface");
    }
    host.run("attach drop -i v0 --backend jit").refuses("xdplane run -i");
    host.run("attach test.o -i v0").refuses("runs from a devmap's entry");
    host.run("attach pass -i lo --mode native").refuses("no native XDP");
    let mut plain = host.net.host.command(BINARY);
    plain.args(["attach", "drop", "-i", "v0", "--pin-dir"]).arg(host.folder.path(""));
    Run::of(&mut plain).refuses("mount -t bpf bpf");
    assert_eq!((host.status(), host.pins()), (Value::Null, vec!["xdplane".into()]));

    host.run("attach pass -i lo").exits(0).says("using generic mode").prints("in generic mode");
    let Some(_) = tool("setpriv") else { return };
    let unprivileged =
        |arguments| Run::of(&mut host.wrapped("setpriv --bounding-set -all", arguments));
    unprivileged("attach drop -i v0").refuses("needs root");
    unprivileged("status").exits(0).prints("lo: ");
}

#[test]
fn commands_at_once_take_turns() {
    let Some(host) = Host::with(FILTER) else { return };
    let at_once = |arguments: &str| {
        let children = [(); 6].map(|()| host.command(arguments).spawn().unwrap());
        children.map(Run::finish).iter().filter(|run| run.code == Some(0)).count()
    };
    assert_eq!(at_once("attach test.o -i v0"), 1);
    let (_, pins) = (host.send(1), host.pins());
    assert_eq!(at_once("replace test.o -i v0"), 6);
    assert_eq!(
        (host.send(1)["verdicts"]["DROP"].take(), host.pins().len()),
        (json!(2), pins.len())
    );
    assert_eq!(at_once("detach -i v0"), 1);
    assert_eq!(host.pins(), ["seen", "xdplane"]);
}
