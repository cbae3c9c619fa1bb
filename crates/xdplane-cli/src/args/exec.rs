//! The options of `xdplane exec`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use xdplane::live::Pass;

use super::live::{PortArgs, pass};
use super::{Captures, values};

pub const EXAMPLES: &str = "\
Examples:
  xdplane exec --lcov bpf.info -- go test ./...
  xdplane exec --trace 3 -- ./test_filter
  xdplane exec -r traffic.pcap -w kept.pcap -- ./balancer --config site.yaml
  sudo xdplane exec --backend jit -i eth0 -- ./balancer --config site.yaml

The exit code is the command's own. If that is 0, it becomes 1 after a fault, an unknown result or \
an unfinished replay, and 2 after an error.";

#[derive(Args)]
pub struct ExecArgs {
    /// The program to run, and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true, value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,

    /// Write how often each line and branch of the BPF programs ran, in lcov's format
    #[arg(long, value_name = "FILE")]
    pub lcov: Option<PathBuf>,

    /// Write the same as a single web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Explain these runs line by line: test runs or replayed packets by number, programs by
    /// function name, or all
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub trace: Vec<String>,

    /// Show what bpf_printk prints, on standard error
    #[arg(long)]
    pub printk: bool,

    /// Once a program is attached, replay this capture through it (repeatable)
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Replay")]
    pub read: Vec<Captures>,

    /// Write the replayed packets that get PASS, TX or REDIRECT
    #[arg(short, long, value_name = "FILE", requires = "read", help_heading = "Replay")]
    pub write: Option<PathBuf>,

    /// Keep the capture's gaps between packets [default: as fast as events are read]
    #[arg(long, requires = "read", help_heading = "Replay")]
    pub paced: bool,

    /// Start this long after a program is attached [default: once the loader has been quiet for
    /// 100ms, or after 1s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "read", help_heading = "Replay")]
    pub delay: Option<Duration>,

    /// Send the command SIGINT after the last packet
    #[arg(long, requires = "read", help_heading = "Replay")]
    pub interrupt: bool,

    /// The index of the interface that the packets meet [default: the first that gets a program]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>, requires = "read", help_heading = "Replay")]
    pub ifindex: Option<u32>,

    /// Run programs in the JIT, or in the reference interpreter
    #[arg(long, value_enum, default_value_t = EngineName::Jit, help_heading = "Engine")]
    pub backend: EngineName,

    /// Load programs without the verifier, so that a mistake shows as a fault
    #[arg(long, help_heading = "Engine")]
    pub no_verifier: bool,

    /// Apply the verifier's rules of this release, such as 6.1 [default: the running kernel's]
    #[arg(long, value_name = "VERSION", conflicts_with = "no_verifier", help_heading = "Engine")]
    pub linux: Option<xdplane::check::Linux>,

    /// Answer bpf_fib_lookup and bpf_check_mtu from the saved output of ip
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    pub routes: Option<PathBuf>,

    /// Answer the conntrack kfuncs from the saved output of conntrack -L
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    pub conntrack: Option<PathBuf>,

    /// Seed the programs' random numbers [default: 0; on an interface, a random one]
    #[arg(long, value_name = "N", help_heading = "Engine")]
    pub seed: Option<u64>,

    /// The loop iterations that one run may take before it faults [default: 1M]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>, help_heading = "Engine")]
    pub fuel: Option<u32>,

    /// Run the XDP program that is attached to this interface on its packets, through AF_XDP. This
    /// needs root (repeatable)
    #[arg(short, long = "interface", value_name = "IFACE", help_heading = "Interfaces")]
    #[arg(conflicts_with_all = ["read", "lcov", "html", "trace"])]
    pub interfaces: Vec<String>,

    /// Where the engine sends packets that get PASS [default: host]
    #[arg(long, value_name = "host|drop|IFACE", value_parser = pass, requires = "interfaces", help_heading = "Interfaces")]
    pub pass: Option<Pass>,

    /// Spread the queues over N worker threads [default: one for each queue]
    #[arg(long, value_name = "N", value_parser = values::positive::<usize>, requires = "interfaces", help_heading = "Interfaces")]
    pub workers: Option<usize>,

    #[command(flatten)]
    pub ports: PortArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum EngineName {
    Jit,
    Interp,
}
