//! Commands to a live run, `map` and the metrics, on veth pairs.

mod clients;
mod contract;
mod lists;
mod maps;
mod metrics;
mod status;

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};
use xdplane::unstable::supervisor::control::{Connection, connect};
use xdplane_testkit::net::{BpfFs, Net, PATIENCE, Udp, wait_until};

use crate::live::{PLACES, Started, answered_status, becomes_clean, numbers, silent};
use crate::support::{Folder, Run, wait_for};

/// It counts each packet, stamps it with its version, and reports its first byte if asked to.
const STAMP: &str = r#"
    struct tally { __u64 packets; };
    struct alert { __u32 number; } unused_alert;
    struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __type(key, __u32); __type(value, struct tally);
             __uint(max_entries, 1); } seen SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } alerts SEC(".maps");
    const volatile int version = 1, verdict = XDP_DROP, alerting = 0;
    XDP(stamp) {
        __u32 zero = 0;
        volatile __u8 *data = DATA;
        struct tally *tally = bpf_map_lookup_elem(&seen, &zero);
        if (!tally || data + 64 > END) return XDP_ABORTED;
        tally->packets++;
        data[63] = version;
        struct alert alert = { data[42] };
        if (alerting) bpf_ringbuf_output(&alerts, &alert, sizeof alert, 0);
        return verdict;
    }"#;

struct Host {
    net: Net,
    folder: Folder,
    pins: BpfFs,
}

impl Host {
    fn with(source: &str) -> Option<Self> {
        Some(Self {
            net: silent(2)?,
            folder: Folder::new().with_program(source)?,
            pins: BpfFs::new()?,
        })
    }

    /// The run's folder is its own, so it can open none of the clients' paths.
    fn start(&self, arguments: &str) -> Started {
        let elsewhere = Folder::new();
        elsewhere.write("test.o", self.folder.read("test.o"));
        Started::new(&self.net, &elsewhere, arguments)
    }

    /// The command, with `v0` as its target.
    fn command(&self, arguments: &str) -> std::process::Command {
        let (name, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        self.folder
            .command(&format!("{name} -i v0 --pin-dir {} {rest}", self.pins.path().display()))
    }

    fn ask(&self, arguments: &str) -> Run {
        self.net.host.run(|| Run::of(&mut self.command(arguments)))
    }

    fn status(&self) -> Value {
        answered_status(|| self.ask("status --json"))
    }

    /// Sends packets, and gives the status once they have all been counted.
    fn send(&self, count: u32) -> Value {
        let mut status = self.status();
        let expected = status["packets"].as_u64().unwrap() + u64::from(count);
        self.net.peer.sender("p0").send_all(numbers(0..count));
        let is_counted = || {
            status = self.status();
            status["packets"] == expected
        };
        assert!(wait_until(PATIENCE, is_counted), "{status}");
        status
    }

    fn connect(&self) -> UnixStream {
        match self.net.host.run(|| connect("v0")).unwrap() {
            Connection::Open(stream) => stream,
            other => panic!("{other:?}"),
        }
    }

    /// Sends bytes, and returns the reply's text and its exit code.
    fn exchange(&self, request: &[u8]) -> (String, u8) {
        let (mut stream, mut reply) = (self.connect(), Vec::new());
        let _ = stream.write_all(request).and_then(|()| stream.shutdown(std::net::Shutdown::Write));
        let _ = stream.read_to_end(&mut reply);
        let [text @ .., b'x', 1, 0, 0, 0, code] = &reply[..] else { panic!("{reply:?}") };
        (String::from_utf8_lossy(text).into(), *code)
    }
}

/// Protocol 1, which released commands speak.
const OPENING: &[u8] = b"xdplane\0\x01\0\0\0";

fn frame(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn replacement(object: &[u8], settings: &Value) -> Vec<u8> {
    let load = json!({
        "programs": [{"label": "test.o"}], "options": {"set": settings}, "fresh_maps": [], "json": false,
    });
    let request = json!({"command": {"replace": load}, "files": ["test.o"]}).to_string();
    [OPENING, &frame(b'?', request.as_bytes()), &frame(b'f', object), &frame(b'.', &[])].concat()
}

#[test]
fn a_run_is_shown_replaced_detached_and_attached_again() {
    for (place, backend) in PLACES.into_iter().zip(["kernel", "jit"]) {
        let Some(host) = Host::with(STAMP) else { return };
        let run = host.start(&format!("run test.o -i v0 --json {place}"));
        let first = host.send(3);
        let shown = [&first["owner"], &first["mode"], &first["run"]["backend"]];
        assert_eq!(shown, ["run", "native", backend]);
        assert_eq!(first["programs"][0]["verdicts"]["DROP"], 3);
        host.ask("status").exits(0).prints("v0: test.o, run by xdplane in process");

        host.folder.write("list.txt", "10.0.0.2\n");
        let chain = "replace test.o block --set verdict=2 --map blocked=list.txt";
        host.ask(chain).exits(0).prints("test.o block now runs on v0");
        let second = host.send(2);
        assert_eq!([&second["verdicts"]["DROP"], &second["programs"][1]["packets"]], [5, 2]);
        host.ask("map get seen 0").exits(0).prints("packets=5");
        host.ask("attach drop").refuses("`xdplane replace` swaps");

        host.ask("detach").exits(0).prints("detached from v0");
        assert!(wait_until(PATIENCE, || !host.net.host.ip("link show v0").contains("xdp")));
        for command in ["detach", "replace drop", "map list", "events"] {
            host.ask(command).refuses("its run has no program");
        }
        let attached = host.ask("attach test.o --json").exits(0).json();
        assert_eq!(attached["attachments"][0]["owner"], "run");
        host.send(1);
        let summary = run.stop(Signal::TERM).exits(0).says("detached from v0").json();
        assert_eq!(summary["packets"], 6);
        assert!(becomes_clean(&host.net) && host.status().is_null());
    }
}

#[test]
fn a_replacement_that_is_refused_changes_nothing() {
    let changed = Folder::new().with_program(&STAMP.replace("packets", "frames"));
    for (place, other) in PLACES.into_iter().zip(["jit", "kernel"]) {
        let (Some(host), Some(changed)) = (Host::with(STAMP), &changed) else { return };
        host.folder.write("changed.o", changed.read("test.o"));
        host.folder.write("routes.txt", "nonsense");
        let _run = host.start(&format!("run test.o -i v0 {place}"));
        let before = host.send(1);
        for (arguments, reason) in [
            ("changed.o", "`value.packets` is gone"),
            ("test.o --set nothing=1", "nothing"),
            ("test.o:nothing", "no XDP program `nothing`"),
            ("test.o --map seen=absent.txt", "cannot read absent.txt"),
            ("test.o --routes routes.txt", "routes.txt: line 1"),
            ("test.o --workers 3", "keeps the --workers"),
            (&format!("test.o --backend {other}"), "cannot move"),
        ] {
            host.ask(&format!("replace {arguments}")).refuses(reason);
        }
        assert_eq!(host.status(), before);
        host.ask("replace changed.o --fresh-map seen").exits(0);
        assert_eq!(host.send(1)["packets"], 2);
        host.ask("map get seen 0").exits(0).prints("frames=1");
    }
}

#[test]
fn a_thousand_replacements_under_load_miss_no_packet() {
    const IN_FLIGHT: u32 = 64;
    let Some(host) = Host::with(STAMP) else { return };
    let run = host.start("run test.o -i v0 --backend jit --pass drop --set verdict=3 --json");
    let object = host.folder.read("test.o");
    let senders = [0, 1].map(|queue| host.net.peer.sender("p0").on_queue(queue));
    let (receiver, mut sent, mut versions) = (host.net.peer.receiver("p0"), 0, [0; 3]);
    thread::scope(|scope| {
        let replacer = scope.spawn(|| {
            for turn in 0..1000 {
                let settings = json!([["verdict", "3"], ["version", (2 - turn % 2).to_string()]]);
                let (text, code) = host.exchange(&replacement(&object, &settings));
                assert_eq!(code, 0, "{text}");
            }
        });
        while !replacer.is_finished() {
            senders.iter().for_each(|sender| sender.send_all(numbers(0..IN_FLIGHT)));
            sent += 2 * IN_FLIGHT;
            for frame in receiver.take(2 * IN_FLIGHT as usize) {
                versions[usize::from(frame[63])] += 1;
            }
            // Other tests need the processor too.
            thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    assert!(versions[0] == 0 && versions[1] > 0 && versions[2] > 0, "{versions:?}");
    assert_eq!(host.ask("map get seen 0 --json").exits(0).json()["value"]["packets"], sent);
    let status = host.status();
    assert_eq!([&status["run"]["replacements"], &status["programs"][0]["packets"]], [1000, sent]);
    let summary = run.stop(Signal::INT).exits(0).json();
    assert_eq!([&summary["packets"], &summary["verdicts"]["TX"]], [sent, sent]);
    assert_eq!(summary["lost"], json!({}));
}

#[test]
fn a_program_takes_precedence_over_a_capture_until_it_is_detached() {
    let Some(host) = Host::with(STAMP) else { return };
    let run = Started::new(&host.net, &host.folder, "capture -i v0 -w out.pcap");
    let (stack, direct) = (host.net.host.receiver("v0"), host.send(2));
    assert_eq!(direct["run"]["sockets"], json!([0, 1]));
    assert_eq!(direct["run"]["receive"], "direct receive");

    host.ask("attach test.o --set verdict=2").exits(0);
    let filtered = host.send(3);
    assert_eq!([&filtered["verdicts"]["PASS"], &filtered["programs"][0]["packets"]], [3, 3]);
    assert_ne!(filtered["run"]["receive"], direct["run"]["receive"]);
    assert_eq!(stack.take(3).len(), 3);

    host.ask("detach").exits(0);
    assert_eq!(host.send(4)["run"]["receive"], direct["run"]["receive"]);
    run.stop(Signal::INT).exits(0);
    assert_eq!((host.folder.capture("out.pcap").len(), stack.drain().len()), (6, 0));
}

#[test]
fn every_follower_gets_every_event_across_a_replacement() {
    for place in PLACES {
        let Some(host) = Host::with(STAMP) else { return };
        let run = format!("run test.o -i v0 --set alerting=1 --events own.jsonl {place}");
        let run = if place.is_empty() { run } else { run.replace("--events own.jsonl", "") };
        let run = Started::new(&host.net, &host.folder, &run);
        let [counted, endless] = ["-c 3", ""].map(|limit| {
            let mut command = host.command(&format!("events --event-type alerts=alert {limit}"));
            let mut child = host.net.host.run(|| command.spawn().unwrap());
            wait_for(&mut child.stderr, "ready");
            child
        });
        let send = |number| {
            host.net.peer.sender("p0").on_queue(0).send(&Udp::default().numbered(number, 64))
        };
        let numbers = |run: Run| -> Vec<Value> {
            let lines = run.text();
            let parse =
                |line| serde_json::from_str::<Value>(line).unwrap()["value"]["number"].take();
            lines.lines().map(parse).collect()
        };
        (7..9).for_each(send);
        host.ask("replace test.o --set alerting=1 --set version=2").exits(0);
        (9..11).for_each(send);
        assert_eq!(numbers(Run::finish(counted).exits(0)), [7, 8, 9]);
        host.ask("events --event-type alerts=nothing").refuses("no type `nothing`");
        run.stop(Signal::INT).exits(0);
        assert_eq!(numbers(Run::finish(endless).exits(0).says("4 events, 0 lost")), [7, 8, 9, 10]);
        if place.is_empty() {
            assert_eq!(host.folder.json_lines("own.jsonl").len(), 4);
        }
    }
}
