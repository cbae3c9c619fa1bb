//! What an operator does to a filter that is up: pinned, in a run in the kernel, and in the engine.

mod adding;
mod exclusive;
mod lists;
mod model;
mod other_loaders;
mod replacing;
mod several;
mod snapshots;
mod state;
mod staying_up;

use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use xdplane_testkit::net::{BpfFs, Builder, Net, PATIENCE, Udp, wait_until};

use crate::live::Started;
use crate::support::{BINARY, Folder, Run, wait_for};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Pinned,
    Kernel,
    Engine,
}

const PLACES: [Place; 3] = [Place::Pinned, Place::Kernel, Place::Engine];

const PRELUDE: &str = r#"
    #define MAP(name, kind, k, v, n) struct { __uint(type, BPF_MAP_TYPE_##kind); __type(key, k); \
        __type(value, v); __uint(max_entries, n); } name SEC(".maps")
    #define PINNED(name, kind, k, v, n, flags) struct { __uint(type, BPF_MAP_TYPE_##kind); \
        __type(key, k); __type(value, v); __uint(max_entries, n); __uint(map_flags, flags); \
        __uint(pinning, LIBBPF_PIN_BY_NAME); } name SEC(".maps")
    #define SOURCE(name) if (DATA + 34 > END) return XDP_PASS; __u32 name = *(__u32 *)(DATA + 26)
"#;

struct Host {
    run: Option<Started>,
    net: Net,
    pins: BpfFs,
    folder: Folder,
}

impl Host {
    fn new() -> Option<Self> {
        Self::on(Net::builder().addresses(false))
    }

    fn on(net: Builder) -> Option<Self> {
        Some(Self { run: None, net: net.build()?, pins: BpfFs::new()?, folder: Folder::new() })
    }

    /// Compiles each source to the object of its name.
    fn with(self, objects: &[(&str, &str)]) -> Option<Self> {
        for (name, source) in objects {
            let built = Folder::new().with_program(&format!("{PRELUDE}{source}"))?;
            self.folder.write(name, built.read("test.o"));
        }
        Some(self)
    }

    /// `xdplane`, started by the words of `wrapper`. The interface is `v0` unless one is named.
    fn wrapped(&self, wrapper: &str, arguments: &str) -> Command {
        let mut words = wrapper.split_whitespace().chain([BINARY]);
        let mut command = self.net.host.command(words.next().unwrap());
        command.args(words).args(arguments.split_whitespace()).current_dir(self.folder.path(""));
        if !arguments.contains("-i ") {
            command.args(["-i", "v0"]);
        }
        if !arguments.starts_with("capture") && !arguments.contains("--backend") {
            command.arg("--pin-dir").arg(self.pins.path());
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn spawn(&self, arguments: &str) -> Child {
        self.wrapped("", arguments).spawn().unwrap()
    }

    fn ask(&self, arguments: &str) -> Run {
        Run::of(&mut self.wrapped("", arguments))
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> Run {
        self.ask(arguments).exits(0)
    }

    fn start(&self, arguments: &str) -> Started {
        ready(self.spawn(arguments))
    }

    fn attach(&mut self, place: Place, programs: &str) {
        match place {
            Place::Pinned => _ = self.ok(&format!("attach {programs}")),
            _ => self.run = Some(self.start(&run_of(place, programs))),
        }
    }

    fn status(&self) -> Value {
        crate::live::answered_status(|| self.ask("status --json"))
    }

    fn dump(&self, map: &str) -> Vec<String> {
        let text = self.ok(&format!("map dump {map}")).text();
        text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
    }

    /// Sends packets from one source, and returns how many of them were passed.
    fn passes(&self, source: &str, count: u64) -> u64 {
        let count_of = |status: &Value| status["verdicts"]["PASS"].as_u64().unwrap();
        let mut status = self.status();
        let (expected, before) = (status["packets"].as_u64().unwrap() + count, count_of(&status));
        self.net.peer.sender("p0").send_all((0..count).map(|_| from(source.parse().unwrap())));
        let is_counted = || {
            status = self.status();
            status["packets"] == expected
        };
        assert!(wait_until(PATIENCE, is_counted), "{status}");
        count_of(&status) - before
    }
}

fn run_of(place: Place, programs: &str) -> String {
    let backend = if place == Place::Engine { "--backend jit --pass host" } else { "" };
    format!("run {programs} {backend}")
}

fn ready(mut child: Child) -> Started {
    let line = wait_for(&mut child.stderr, "ready: ");
    Started(Some(child), line)
}

fn from(source: Ipv4Addr) -> Vec<u8> {
    Udp { source, ..Udp::default() }.frame()
}
