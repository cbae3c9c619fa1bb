//! A folder to work in, and ways to run the binary there.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use xdplane_testkit::{compile, tool};

use crate::packets::{Packet, decode, encode};

pub const BINARY: &str = env!("CARGO_BIN_EXE_xdplane");
pub const BACKENDS: [&str; 2] = ["jit", "interp"];

/// On one line, so that a test's own lines are numbered from 2.
const PRELUDE: &str = "#define XDP(name) SEC(\"xdp\") int name(struct xdp_md *ctx)\n";
const FLAGS: [&str; 6] = [
    "-include",
    "linux/bpf.h",
    "-include",
    "bpf/bpf_helpers.h",
    "-DDATA=((volatile __u8 *)(long)ctx->data)",
    "-DEND=((volatile __u8 *)(long)ctx->data_end)",
];

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With these packets in `in.pcap`.
    pub fn with_capture(packets: &[Packet]) -> Self {
        let folder = Self::new();
        folder.write("in.pcap", encode(packets));
        folder
    }

    /// Adds `test.o`. The source can use `XDP(name)`, `DATA` and `END`.
    pub fn with_program(self, source: &str) -> Option<Self> {
        self.write("test.o", compile(&format!("{PRELUDE}{source}"), &FLAGS)?);
        Some(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn capture(&self, name: &str) -> Vec<Packet> {
        decode(self.read(name))
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        let text = String::from_utf8(self.read(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What the folder holds, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `xdplane` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// The summary of a run that succeeds.
    pub fn summary(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).exits(0).json()
    }

    /// Starts a run whose standard input stays open.
    pub fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdin(Stdio::piped()).spawn().unwrap()
    }

    /// Sends `input`, which must fit in a pipe, to standard input.
    pub fn run_piped(&self, arguments: &str, input: &[u8]) -> Run {
        let mut child = self.start(arguments);
        // A run that is refused may be gone already.
        let _ = child.stdin.take().unwrap().write_all(input);
        Run::finish(child)
    }

    /// `xdplane` with a terminal for all three streams. Both outputs come back as standard output.
    pub fn on_terminal(&self, arguments: &str) -> Option<Command> {
        let mut script = tool("script")?;
        script.args(["-qec", &format!("exec '{BINARY}' {arguments}"), "/dev/null"]);
        script.current_dir(self.0.path()).env("TERM", "xterm");
        Some(script)
    }

    pub fn run_on_terminal(&self, arguments: &str) -> Option<Run> {
        Some(Run::of(&mut self.on_terminal(arguments)?))
    }
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self::new(command.output().unwrap())
    }

    /// Waits for the end, and leaves standard input open meanwhile.
    pub fn finish(mut child: Child) -> Self {
        let _open = child.stdin.take();
        Self::new(child.wait_with_output().unwrap())
    }

    fn new(Output { status, stdout, stderr }: Output) -> Self {
        Self { code: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    /// Checks that standard error has this text exactly once.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert_eq!(self.stderr.matches(text).count(), 1, "{text:?} in {}", self.stderr);
        self
    }

    /// Checks that standard output has this text, however it is spaced.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let words = self.text().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(text), "{text:?} in {}", self.text());
        self
    }

    /// Checks that the run was refused for this reason before it began.
    #[track_caller]
    pub fn refuses(self, reason: &str) {
        assert!(self.stderr.contains(reason), "{reason:?} in {}", self.stderr);
        assert_eq!(self.exits(2).text(), "");
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

/// Reads a running command's stream up to the first line with `text`, and returns that line.
pub fn wait_for(stream: &mut Option<impl Read>, text: &str) -> String {
    // A byte at a time, so that what follows stays in the pipe.
    let lines = BufReader::with_capacity(1, stream.as_mut().unwrap()).lines();
    let mut seen = String::new();
    let mut lines = lines.map(Result::unwrap).inspect(|line| seen += &format!("{line}\n"));
    let found = lines.find(|line| line.contains(text));
    found.unwrap_or_else(|| panic!("no {text:?} in:\n{seen}"))
}
