//! A receiver in C, in a process that ends with this one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use xdplane::bench::Veth;

use crate::binary::output;

pub struct Peer {
    child: Child,
    counts: BufReader<ChildStdout>,
}

impl Peer {
    /// Builds `libLIBRARY.c`, and returns once it is receiving.
    pub fn start(veth: &Veth, library: &str, arguments: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let program = folder.path().join(library);
        let source = format!("{}/src/veth/lib{library}.c", env!("CARGO_MANIFEST_DIR"));
        let mut build = Command::new("cc");
        build.args(["-O2", "-march=native", "-pthread", &source, &format!("-l{library}"), "-o"]);
        output(build.arg(&program)).with_context(|| format!("it needs lib{library}-dev"))?;

        let mut command = Command::new(program);
        command.arg(Veth::INTERFACE).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        // libxdp's dispatcher would slow it, and pin programs in the machine's BPF file system.
        command.env("LIBXDP_SKIP_DISPATCHER", "1");
        let mut child = veth.inside(|| command.spawn())??;
        let counts = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut peer = Self { child, counts };
        peer.read().map(|_| peer)
    }

    /// The packets so far.
    pub fn packets(&mut self) -> Result<u64> {
        writeln!(self.child.stdin.as_mut().context("no pipe")?)?;
        self.read()
    }

    fn read(&mut self) -> Result<u64> {
        let mut line = String::new();
        self.counts.read_line(&mut line)?;
        line.trim().parse().context("the receiver has ended")
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // This closes its standard input, which ends it.
        let _ = self.child.wait();
    }
}
