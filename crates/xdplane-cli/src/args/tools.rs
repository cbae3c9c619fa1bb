//! The arguments of `xdplane check`, `trace` and `cover`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use xdplane::replay::EventFormat;
use xdplane::trace::Choice;
use xdplane::{Engine, Verdict};

use super::filter::FilterArgs;
use super::source::{DirectionArgs, TrafficArgs};
use super::{Captures, EngineArgs, SourceArgs, values};

pub const CHECK_EXAMPLES: &str = "\
Examples:
  xdplane check filter.o
  xdplane check filter.o --linux 6.1
  sudo xdplane check filter.o:xdp_main --set use_ipv6=1 --verifier-log

Exit codes: 0 no definite problem; 1 the program is rejected or is certain to fault; 2 bad usage or bad input.";

pub const TRACE_EXAMPLES: &str = "\
Examples:
  xdplane trace filter.o -r traffic.pcap --packet 17
  xdplane trace filter.o -r traffic.pcap --verdict drop --instructions
  xdplane trace filter.toml
  sudo xdplane trace -i eth0 --verdict drop --filter 'tcp port 443'

Exit codes: 0 done; 1 the packet ended in a fault, failed its test, or got another verdict live; 2 no such packet, bad usage or bad input.";

pub const COVER_EXAMPLES: &str = "\
Examples:
  xdplane cover filter.o -r monday.pcap -r tuesday.pcap
  xdplane cover filter.toml --fail-under 100
  xdplane cover filter.o -r traffic.pcap --spec tests --html cover.html --lcov lcov.info

Exit codes: 0 done; 1 a fault, a failed test, or too little coverage; 2 bad usage or bad input.";

#[derive(Args)]
pub struct CheckArgs {
    /// FILE.o for all its programs, FILE.o:FUNCTION for one, or a built-in
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    pub program: OsString,

    /// Apply the rules of this release of Linux, such as 6.1, and do not ask the kernel [default: the running kernel's]
    #[arg(long, value_name = "VERSION")]
    pub linux: Option<xdplane::check::Linux>,

    /// Do not ask the kernel's verifier, even as root
    #[arg(long)]
    pub no_kernel: bool,

    /// Print the compiled program instead of the report
    #[arg(long, value_enum, value_name = "FORM", conflicts_with = "json")]
    pub emit: Option<EmitForm>,

    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EmitForm {
    /// The engine's intermediate representation, after its optimisations
    Ir,
    /// The machine code for this host, as assembly
    Asm,
}

#[derive(Args)]
pub struct TraceArgs {
    /// FILE.o, FILE.o:FUNCTION, or a built-in; several form a chain. Or a test spec, FILE.toml.
    /// With -i, only the objects of another tool's programs
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    #[arg(required_unless_present = "interface")]
    pub programs: Vec<OsString>,

    /// Trace the next live packet of this interface, on a snapshot of its programs and maps
    #[arg(short, long, value_name = "IFACE", hide = !cfg!(target_os = "linux"))]
    #[arg(conflicts_with_all = ["packet", "outgoing", "local", "passes", "size", "mix", "flows", "interval"])]
    pub interface: Option<String>,

    /// With -i: the directory in which the attachment is pinned [default: /sys/fs/bpf]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["read", "generate"])]
    #[arg(value_hint = ValueHint::DirPath)]
    pub pin_dir: Option<PathBuf>,

    /// With -i: give up if no packet has matched after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", conflicts_with_all = ["read", "generate"])]
    #[arg(value_parser = values::duration)]
    pub duration: Option<Duration>,

    /// Trace the packet with this frame number, counting from 1
    #[arg(long, value_name = "N", value_parser = values::positive::<u64>, conflicts_with = "verdict")]
    packet: Option<u64>,

    /// Trace the first packet that gets this verdict, or that faults
    #[arg(long, value_enum, ignore_case = true)]
    verdict: Option<TraceVerdict>,

    /// With a spec: trace a test that has this text in its name, even if it passes
    #[arg(long, value_name = "TEXT", conflicts_with = "source")]
    pub only: Option<String>,

    /// Show each instruction, with its registers
    #[arg(long)]
    pub instructions: bool,

    /// Print the trace as one JSON object
    #[arg(long)]
    pub json: bool,

    /// Decode a map's events as one of the object's structs (repeatable)
    #[arg(long, value_name = "MAP=STRUCT", value_parser = values::assignment)]
    event_type: Vec<(String, String)>,

    #[command(flatten)]
    pub source: SourceArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum TraceVerdict {
    Aborted,
    Drop,
    Pass,
    Tx,
    Redirect,
    Fault,
}

impl TraceArgs {
    pub fn event_format(&self, engine: &Engine) -> anyhow::Result<EventFormat> {
        super::with_event_types(EventFormat::new(engine), &self.event_type)
    }

    pub fn has_choice(&self) -> bool {
        self.packet.is_some() || self.verdict.is_some()
    }

    pub fn choice(&self) -> Choice {
        match self.verdict {
            None => Choice::Packet(self.packet.unwrap_or(1)),
            Some(TraceVerdict::Fault) => Choice::Fault,
            // They are in the order of their codes.
            Some(outcome) => Choice::Verdict(Verdict::from_code(outcome as u32)),
        }
    }
}

#[derive(Args)]
pub struct CoverArgs {
    /// FILE.o, FILE.o:FUNCTION, or a built-in; several form a chain. A FILE.toml is a spec
    #[arg(value_name = "PROG", required_unless_present = "spec", value_hint = ValueHint::FilePath)]
    pub programs: Vec<OsString>,

    /// Run the tests in a spec, or in a directory of specs, on PROG or else on the program that
    /// they name (repeatable)
    #[arg(long, value_name = "SPEC")]
    pub spec: Vec<PathBuf>,

    /// Run a capture, or a set of rotated files, starting with empty maps; - is standard input
    /// (repeatable)
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub read: Vec<Captures>,

    #[command(flatten)]
    pub directions: DirectionArgs,

    #[command(flatten)]
    pub filter: FilterArgs,

    /// Run N generated packets
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub generate: Option<u64>,

    /// Stop after N packets of each capture
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Write the counts in lcov's format; - is standard output
    #[arg(long, value_name = "FILE")]
    pub lcov: Option<PathBuf>,

    /// Write the listing as one self-contained web page; - is standard output
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Exit with 1 if a smaller percentage of the lines and branches ran
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100))]
    pub fail_under: Option<u8>,

    /// Print the counts as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub traffic: TrafficArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}
