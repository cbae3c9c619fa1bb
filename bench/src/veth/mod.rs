//! Receive and drop on veth: our socket, a plain libxdp receiver in C, and libpcap.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use xdplane::live::Socket;
use xdplane::unstable::bench::veth::{self, Counter, Receiver, Traffic, Veth};
use xdplane::unstable::bench::{Report, Target};

use crate::binary::output;

pub fn measure(report: &mut Report) -> Result<()> {
    let receivers: [Receiver<'_>; _] = [
        ("xdplane Socket", &|veth| veth.in_receiver(our_socket)),
        ("libxdp, sleeping in poll", &|veth| CReceiver::start(veth, "xdp", &["poll"])),
        ("libxdp, spinning", &|veth| CReceiver::start(veth, "xdp", &["spin"])),
        ("libpcap", &|veth| CReceiver::start(veth, "pcap", &[])),
    ];
    report.table = "veth";
    let rates = veth::compare(report, report.sampling, Traffic::StreamToOtherHost, &receivers)?;
    let best = |prefix| {
        let named = rates.iter().filter(|rates| rates.name.starts_with(prefix));
        named.map(|rates| rates.handled.median()).reduce(f64::max)
    };
    let mut section = veth::stream_section("Receive and drop on veth, 64-byte UDP", &rates);
    for (library, least) in [("libxdp", 1.0), ("libpcap", 1.5)] {
        if let Some((ours, theirs)) = best("xdplane").zip(best(library)) {
            section.check(
                format!("Times {library}, at its best"),
                ours / theirs,
                Target::AtLeast(least),
            );
        }
    }
    report.add(&section)
}

fn our_socket() -> Result<Counter> {
    let mut socket = Socket::bind(Veth::INTERFACE, 0)?;
    veth::spawn(move || Ok(socket.receive(veth::RECEIVE_TIMEOUT)?.len()))
}

/// A receiver in C. `receiver.h` describes how it is asked for its count.
struct CReceiver(Child);

impl CReceiver {
    /// Builds `libLIBRARY.c`, and returns once it is receiving.
    fn start(veth: &Veth, library: &str, arguments: &[&str]) -> Result<Counter> {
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
        let mut receiver = Self(veth.in_receiver(|| Ok(command.spawn()?))?);
        receiver.read_count()?;
        Ok(Box::new(move |_| receiver.packets()))
    }

    fn packets(&mut self) -> Result<u64> {
        // A spinning receiver must go to sleep before the next contender's sample.
        std::thread::sleep(Duration::from_millis(15));
        writeln!(self.0.stdin.as_mut().context("no pipe")?)?;
        self.read_count()
    }

    fn read_count(&mut self) -> Result<u64> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        line.trim().parse().context("the receiver has ended")
    }
}

impl Drop for CReceiver {
    fn drop(&mut self) {
        // This closes its standard input, which ends it.
        let _ = self.0.wait();
    }
}
