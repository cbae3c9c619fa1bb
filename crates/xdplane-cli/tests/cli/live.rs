//! `run -i`, `capture` and sending, on veth pairs.

use std::fs;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use xdplane::live::Plane;
use xdplane_testkit::net::{Net, PATIENCE, Udp, V0, wait_until};
use xdplane_testkit::tool;

use crate::support::{BINARY, Folder, Run, wait_for};

pub const PLACES: [&str; 2] = ["", "--backend jit --pass host"];

/// Drops UDP whose payload starts with an odd byte.
const ODD: &str =
    "XDP(odd) { if (DATA + 43 > END) return 2; return DATA[23] == 17 && DATA[42] & 1 ? 1 : 2; }";

/// A command that has said that it is ready. It is killed if the test fails.
pub struct Started(pub Option<Child>, pub String);

impl Started {
    pub fn new(net: &Net, folder: &Folder, arguments: &str) -> Self {
        let mut child = net.host.run(|| folder.command(arguments).spawn().unwrap());
        let ready = wait_for(&mut child.stderr, "ready");
        assert!(ready.starts_with("ready"), "{ready}");
        Self(Some(child), ready)
    }

    pub fn wait_for(&mut self, text: &str) -> String {
        wait_for(&mut self.0.as_mut().unwrap().stderr, text)
    }

    pub fn end(mut self) -> Run {
        Run::finish(self.0.take().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn stop(self, signal: Signal) -> Run {
        self.signal(signal);
        self.end()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
    }
}

pub fn inside(net: &Net, folder: &Folder, arguments: &str) -> Run {
    net.host.run(|| folder.run(arguments))
}

pub fn silent(queues: u32) -> Option<Net> {
    Net::builder().queues(queues).addresses(false).build()
}

pub fn numbers(range: impl IntoIterator<Item = u32>) -> Vec<Vec<u8>> {
    range.into_iter().map(|number| Udp::default().numbered(number, 64)).collect()
}

/// Over all four queues.
fn send(net: &Net, packets: &[Vec<u8>]) {
    for (queue, share) in (0..).zip(packets.chunks(packets.len().div_ceil(4))) {
        net.peer.sender("p0").on_queue(queue).send_all(share);
    }
}

fn sorted(folder: &Folder, name: &str) -> Vec<Vec<u8>> {
    let mut frames: Vec<_> = folder.capture(name).into_iter().map(|packet| packet.data).collect();
    frames.sort_by_key(|frame| frame[42..46].iter().rev().copied().collect::<Vec<_>>());
    frames
}

/// The first attachment of a `status --json`. That command gives up on a run that is slow to answer,
/// as one may be on a busy machine, so it is repeated until the run has answered.
pub fn answered_status(ask: impl Fn() -> Run) -> serde_json::Value {
    let mut answers = (0..20).map(|_| ask().exits(0));
    let answer = answers.find(|run| !(run.text() + &run.stderr).contains("does not answer"));
    answer.expect("the run never answers").json()["attachments"][0].clone()
}

/// Not always at once: other tests list links, and so hold this one for a moment.
pub fn becomes_clean(net: &Net) -> bool {
    wait_until(PATIENCE, || {
        let links = net.host.ip("link show");
        !links.contains("xdp") && links.matches("link/ether").count() == 1
    })
}

#[test]
fn count_shows_rates_and_totals_in_the_kernel_and_in_the_engine() {
    for place in PLACES {
        let (Some(net), folder) = (silent(4), Folder::new()) else { return };
        let mut run = Started::new(&net, &folder, &format!("run count -i v0 --json {place}"));
        assert!(run.1.contains("native XDP"), "{}", run.1);
        send(&net, &numbers(0..400));
        assert!(
            run.wait_for("DROP: ").ends_with("pkt/s")
                && run.wait_for("proto 17: ").ends_with("pkt/s")
        );
        let summary = run.stop(Signal::INT).exits(0).json();
        let shown = ["packets", "bytes", "protocols", "lost"].map(|key| &summary[key]);
        assert_eq!(shown, [&json!(400), &json!(400 * 64), &json!({"17": 400}), &json!({})]);
        assert_eq!(summary["verdicts"]["DROP"], 400);
        assert!(becomes_clean(&net));
    }
}

#[test]
fn nothing_stays_after_kill_9_and_the_next_run_starts_at_once() {
    let (Some(net), folder) = (Net::builder().queues(4).build(), Folder::new()) else { return };
    for round in 0..20 {
        let place =
            if round % 5 == 4 { PLACES[0] } else { "--backend jit --pass host --ring-size 64" };
        Started::new(&net, &folder, &format!("run drop -i v0 --exclusive {place}"))
            .stop(Signal::KILL);
    }
    assert!(becomes_clean(&net));
    assert!(net.peer.ping(V0.ip));
}

#[test]
fn a_filter_lets_ping_and_tcp_through_and_writes_what_it_drops() {
    let Some((net, folder)) = Net::builder().queues(4).build().zip(Folder::new().with_program(ODD))
    else {
        return;
    };
    let arguments = "run test.o -i v0 --backend jit --pass host -w dropped.pcap --keep drop --json";
    let run = Started::new(&net, &folder, arguments);
    send(&net, &numbers(0..100));
    assert!(net.peer.ping(V0.ip));
    net.peer.transfer(&net.host, V0.ip, 1 << 20).unwrap();
    assert_eq!(run.stop(Signal::TERM).exits(0).json()["verdicts"]["DROP"], 50);
    assert_eq!(sorted(&folder, "dropped.pcap"), numbers((1..100).step_by(2)));
}

#[test]
fn forward_joins_two_interfaces() {
    for place in PLACES {
        let (Some(net), folder) = (Net::builder().addresses(false).far().build(), Folder::new())
        else {
            return;
        };
        net.peer.ip("addr add 10.9.0.1/24 dev p0");
        net.far().ip("addr add 10.9.0.2/24 dev p1");
        inside(&net, &folder, &format!("run forward -i v0 {place}")).refuses("give -i twice");
        let run = Started::new(&net, &folder, &format!("run forward -i v0 -i v1 --json {place}"));
        net.peer.transfer(net.far(), [10, 9, 0, 2].into(), 1 << 18).unwrap();
        let summary = run.stop(Signal::INT).exits(0).json();
        assert_eq!(summary["packets"], summary["verdicts"]["REDIRECT"]);
    }
}

#[test]
fn devmap_and_cpumap_programs_run_in_both_places() {
    let source = r#"
        #include <linux/bpf.h>
        #include <bpf/bpf_helpers.h>
        #define TARGETS(name, kind) struct { __uint(type, BPF_MAP_TYPE_##kind); \
            __uint(max_entries, 2); __uint(key_size, 4); __uint(value_size, 8); } name SEC(".maps")
        #define MARK(at, with) __u8 *data = (void *)(long)ctx->data; \
            if (data + 64 > (__u8 *)(long)ctx->data_end) return XDP_DROP; data[at] = with
        TARGETS(ports, DEVMAP);
        TARGETS(cpus, CPUMAP);
        SEC("xdp") int entry(struct xdp_md *ctx) { return bpf_redirect_map(&cpus, 1, XDP_DROP); }
        SEC("xdp/cpumap") int there(struct xdp_md *ctx) {
            MARK(62, bpf_get_smp_processor_id());
            return bpf_redirect_map(&ports, 0, XDP_DROP);
        }
        SEC("xdp/devmap") int out(struct xdp_md *ctx) { MARK(63, 0xee); return XDP_PASS; }
        char LICENSE[] SEC("license") = "GPL";"#;
    let Some(object) = xdplane_testkit::compile(source, &[]) else { return };
    for place in PLACES {
        let (Some(net), folder) = (Net::builder().addresses(false).far().build(), Folder::new())
        else {
            return;
        };
        folder.write("test.o", &object);
        let maps = "--cpumap cpus:1=there --devmap ports:0=v1:out";
        let (_run, far) = (
            Started::new(&net, &folder, &format!("run test.o -i v0 {maps} {place}")),
            net.far().receiver("p1"),
        );
        net.peer.sender("p0").send(&Udp::default().frame());
        assert_eq!(far.take(1)[0][62..], [1, 0xee], "{place}");
    }
}

#[test]
fn events_are_written_in_both_places_and_an_unknown_code_warns_once() {
    let source = r#"XDP(talk) { char text[] = "hello"; ((long (*)(char *, int))6)(text, 6); return 7; }
        char LICENSE[] __attribute__((section("license"))) = "GPL";"#;
    for place in PLACES {
        let Some((net, folder)) = silent(1).zip(Folder::new().with_program(source)) else { return };
        let run = Started::new(
            &net,
            &folder,
            &format!("run test.o -i v0 -c 3 --events e.json --json {place}"),
        );
        net.peer.sender("p0").send_all(numbers(0..3));
        let run = run.end().exits(0);
        assert_eq!(
            (run.stderr.matches("ABORTED").count(), &run.json()["verdicts"]["ABORTED"]),
            (1, &json!(3)),
            "{}",
            run.stderr
        );
        let texts: Vec<Value> =
            folder.json_lines("e.json").iter().map(|line| line["text"].clone()).collect();
        assert_eq!(texts, ["hello"; 3]);
    }
}

#[test]
fn capture_takes_packets_from_the_host() {
    let (Some(net), folder) = (silent(4), Folder::new()) else { return };
    folder.run("capture --help").exits(0).prints("DO NOT REACH THE HOST");
    let host = net.host.receiver("v0");
    let run = Started::new(&net, &folder, "capture -i v0 -w all.pcapng --json");
    assert!(run.1.contains("direct receive"), "{}", run.1);
    send(&net, &numbers(0..1000));
    let summary = run.stop(Signal::INT).exits(0).json();
    assert_eq!(
        [&summary["packets"], &summary["captured"], &summary["lost"]],
        [&json!(1000), &json!(1000), &json!({})]
    );
    assert!(sorted(&folder, "all.pcapng") == numbers(0..1000) && host.drain().is_empty());

    let run = Started::new(&net, &folder, "capture -i v0 -w one.pcap --queue 2 -c 7");
    send(&net, &numbers(0..40));
    run.end().exits(0).prints("7 packets captured");
    assert_eq!((sorted(&folder, "one.pcap"), host.take(30).len()), (numbers(20..27), 30));
}

#[test]
fn capture_with_a_program_leaves_the_host_what_that_passes() {
    let Some((net, folder)) = Net::builder().queues(4).build().zip(Folder::new().with_program(ODD))
    else {
        return;
    };
    let run = Started::new(&net, &folder, "capture test.o -i v0 -w odd.pcap -c 50");
    assert!(net.peer.ping(V0.ip));
    send(&net, &numbers(0..100));
    run.end().exits(0);
    assert_eq!(sorted(&folder, "odd.pcap"), numbers((1..100).step_by(2)));
}

#[test]
fn captures_and_generated_packets_can_be_sent() {
    let Some((net, folder)) = silent(1).zip(Folder::new().with_program(ODD)) else { return };
    let peer = net.peer.receiver("p0");
    let summary = inside(
        &net,
        &folder,
        "run --generate 200 --mix udp --size 1000-2000 -w all.pcap -i v0 --json",
    );
    let (summary, all) = (summary.exits(0).json(), folder.capture("all.pcap"));
    let fitting: Vec<_> =
        all.into_iter().map(|packet| packet.data).filter(|data| data.len() <= 1518).collect();
    assert_eq!(
        (&summary["sent"], &summary["lost"]),
        (&json!(fitting.len()), &json!({"over_mtu": 200 - fitting.len()}))
    );
    assert!(peer.take(fitting.len()) == fitting);

    let run = Started::new(&net, &folder, "capture -i v0 -w ten.pcap -c 10");
    net.peer.sender("p0").send_all(numbers(0..10));
    run.end().exits(0);
    inside(&net, &folder, "run test.o -r ten.pcap --pass v0 --rate 1k")
        .exits(0)
        .prints("5 packets sent");
    assert_eq!(peer.take(5), numbers((0..10).step_by(2)));
}

#[test]
fn a_busy_new_queue_holds_up_no_other_and_is_bound_once_it_is_free() {
    let (Some(net), folder) = (silent(3), Folder::new()) else { return };
    net.peer.output("ethtool -L p0 rx 1 tx 1");
    net.host.output("ethtool -L v0 rx 1 tx 1");
    let host = net.host.receiver("v0");
    let mut run = Started::new(&net, &folder, "run drop -i v0 --backend jit --pass host --json");
    // So that another socket gets to a new queue first.
    run.signal(Signal::STOP);
    net.host.output("ethtool -L v0 rx 3 tx 3");
    net.peer.output("ethtool -L p0 rx 3 tx 3");
    net.peer.wait_for_link("p0");
    let other = net.host.run(|| {
        let plane = Plane::builder().interface("v0").ring_size(64).open().unwrap();
        (plane.socket("v0", 1).send_only().bind().unwrap(), plane)
    });
    run.signal(Signal::CONT);
    assert!(run.wait_for("queue 1: cannot bind").contains("already exists"));
    net.peer.sender("p0").on_queue(1).send_all(numbers(0..10));
    net.peer.sender("p0").on_queue(2).send_all(numbers(0..20));

    drop(other);
    assert!(run.wait_for("the program runs on all").contains("3 queues"));
    net.peer.sender("p0").on_queue(1).send_all(numbers(0..40));
    let summary = run.stop(Signal::INT).exits(0).json();
    assert_eq!(
        (&summary["packets"], &summary["lost"]),
        (&json!(60), &json!({"unbound_queue": 10}))
    );
    assert!(host.drain().is_empty());
}

#[test]
fn a_capture_takes_queues_that_are_added() {
    let (Some(net), folder) = (silent(4), Folder::new()) else { return };
    net.peer.output("ethtool -L p0 rx 1 tx 1");
    net.host.output("ethtool -L v0 rx 1 tx 1");
    let mut run = Started::new(&net, &folder, "capture drop -i v0 -w out.pcap -c 1 --ring-size 64");
    net.host.output("ethtool -L v0 rx 4 tx 4");
    net.peer.output("ethtool -L p0 rx 4 tx 4");
    net.peer.wait_for_link("p0");
    let sender = net.peer.sender("p0").on_queue(3);
    assert!(wait_until(PATIENCE, || {
        let _ = sender.try_send(&numbers([7])[0]);
        run.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }));
    assert_eq!(sorted(&folder, "out.pcap"), numbers([7]));
}

#[test]
fn packets_that_are_left_over_are_counted() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    let run = Started::new(&net, &folder, "capture drop -i v0 -w out.pcap -c 10 --json");
    net.peer.sender("p0").send_all(numbers(0..100));
    let summary = run.end().exits(0).json();
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    assert!(10 + number(&summary["lost"]["unread"]) >= number(&summary["packets"]), "{summary}");

    net.peer.ip("link set p0 down");
    let run = inside(&net, &folder, "run --generate 10 -i v0 --json");
    let summary = run.exits(2).says("the link is down").json();
    assert_eq!(summary["lost"], json!({"link_down": summary["packets"]}));
}

#[test]
fn a_deleted_interface_ends_the_run_with_its_totals() {
    for command in ["run drop", "run drop --backend jit --pass drop", "capture -w out.pcap"] {
        let (Some(net), folder) = (silent(1), Folder::new()) else { return };
        let mut run = Started::new(&net, &folder, &format!("{command} -i v0 --json"));
        net.peer.sender("p0").send_all(numbers(0..5));
        net.host.ip("link set v0 down");
        run.wait_for("down");
        net.host.ip("link delete v0");
        assert_eq!(run.end().exits(2).says("deleted").json()["packets"], 5, "{command}");
    }
}

#[test]
fn an_idle_engine_sleeps_on_pinned_workers() {
    let (Some(net), folder) = (silent(4), Folder::new()) else { return };
    let run = Started::new(&net, &folder, "run drop -i v0 --backend jit --pass drop");
    let tasks = fs::read_dir(format!("/proc/{}/task", run.0.as_ref().unwrap().id())).unwrap();
    let paths: Vec<_> = tasks.map(|task| task.unwrap().path().join("status")).collect();
    let is_resting_worker = |path: &&std::path::PathBuf| {
        let status = fs::read_to_string(path).unwrap_or_default();
        let field = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim()
        };
        field("Name:").strip_prefix("xdplane-").is_some_and(|number| number.parse::<u32>().is_ok())
            && field("State:").starts_with('S')
            && field("Cpus_allowed_list:").parse::<u32>().is_ok()
    };
    assert!(wait_until(PATIENCE, || paths.iter().filter(is_resting_worker).count() == 4));
}

#[test]
fn a_busy_interface_is_left_alone_and_so_are_the_outputs() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    folder.write("old.pcap", "precious");
    let first = Started::new(&net, &folder, "run count -i v0 --json");
    for command in
        ["run drop", "run drop --backend jit --pass drop -w old.pcap", "capture -w old.pcap"]
    {
        inside(&net, &folder, &format!("{command} -i v0")).exits(2).says("already exists");
    }
    net.peer.sender("p0").send_all(numbers(0..5));
    assert_eq!(
        (&first.stop(Signal::INT).json()["packets"], folder.read("old.pcap")),
        (&json!(5), b"precious".into())
    );
}

#[test]
fn mistakes_are_refused_with_their_cause_and_fix() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    for (arguments, reason) in [
        ("run drop -i v9", "no interface \"v9\""),
        ("capture -i v9 -w out.pcap", "v9"),
        ("run -i v0", "name a PROG"),
        ("run drop -i v0 --backend jit", "--pass host, --pass drop or --pass IFACE"),
        ("run drop -i v0 --backend jit --pass v9", "no interface \"v9\""),
        ("run drop -i v0 --pass drop", "add --backend jit"),
        ("run drop -i v0 -w out.pcap", "add --backend jit"),
        ("run drop -i v0 --backend jit --pass drop --zero-copy", "no zero-copy"),
        ("run drop -i v0 --backend jit --pass drop --frame-size 3000", "--unaligned"),
        ("capture -i v0 -w out.pcap --queue 1", "no queue 1"),
        ("capture drop -i v0 -w out.pcap --queue 0", "leave out --queue"),
        ("run drop --generate 1 --busy-poll", "add -i IFACE"),
        ("run drop -i v0 --devmap ports:0=v0", "no map `ports`"),
    ] {
        inside(&net, &folder, arguments).refuses(reason);
    }
    assert!(becomes_clean(&net) && folder.names().is_empty());
}

#[test]
fn a_missing_privilege_is_named() {
    let (Some(net), folder) = (silent(1), Folder::new()) else { return };
    for (kept, arguments, reason) in [
        ("", "run drop -i v0", "CAP_BPF"),
        ("", "run drop -i v0 --backend jit --pass drop", "CAP_NET_RAW"),
        ("", "run --generate 1 -i v0", "CAP_NET_RAW"),
        (",+net_raw,+net_admin,+bpf", "capture -i v0 -w out.pcap", "ulimit -l"),
    ] {
        let Some(mut command) = tool("setpriv") else { return };
        command.args([&format!("--bounding-set=-all{kept}"), "prlimit", "--memlock=65536", BINARY]);
        command.args(arguments.split(' ')).current_dir(folder.path(""));
        net.host.run(|| Run::of(&mut command)).refuses(reason);
    }
}
