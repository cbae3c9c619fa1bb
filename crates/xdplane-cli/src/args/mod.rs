//! The command line. Options come in groups, so that commands can share them.

#[cfg(target_os = "linux")]
mod attach;
mod bench;
mod captures;
mod chain;
mod diff;
mod engine;
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod exec;
mod filter;
#[cfg(target_os = "linux")]
mod live;
#[cfg(target_os = "linux")]
mod map;
mod map_text;
#[cfg(target_os = "linux")]
mod metrics;
mod output;
mod redirect;
#[cfg(target_os = "linux")]
mod snapshot;
mod source;
#[cfg(target_os = "linux")]
mod tap;
#[cfg(target_os = "linux")]
mod target;
mod test;
mod tools;
mod values;

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};
use clap_complete::Shell;

#[cfg(target_os = "linux")]
pub use attach::{
    AddArgs, AttachArgs, ChangeArgs, DetachArgs, EventsArgs, LoadArgs, RemoveArgs, ReplaceArgs,
    StatusArgs,
};
pub use bench::BenchArgs;
pub use captures::{Captures, join_captures};
pub use diff::DiffArgs;
pub use engine::{EngineArgs, Files};
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_imports))]
pub use exec::{EngineName, ExecArgs};
#[cfg(target_os = "linux")]
pub use live::{CaptureArgs, LiveArgs};
#[cfg(target_os = "linux")]
pub use map::{MapArgs, MapOperation, MapRequest};
pub use map_text::note_other_boot;
#[cfg(target_os = "linux")]
use metrics::MetricArgs;
pub use output::{Keep, OutputArgs, with_event_types};
#[cfg(target_os = "linux")]
pub use snapshot::SnapshotArgs;
pub use source::SourceArgs;
#[cfg(target_os = "linux")]
pub use tap::TapArgs;
#[cfg(target_os = "linux")]
pub use target::{AnyTargetArgs, CgroupTarget, Target, TargetArgs, primary_names};
pub use test::TestArgs;
pub use tools::{CheckArgs, CoverArgs, EmitForm, TraceArgs};

/// Other systems only replay. They accept these options so that they can explain that.
#[cfg(not(target_os = "linux"))]
#[derive(Args)]
pub struct LiveArgs {
    #[arg(short, long = "interface", hide = true)]
    pub interfaces: Vec<String>,

    #[arg(long, hide = true)]
    pub pass: Option<String>,
}

const VERSION: &str = match cfg!(debug_assertions) {
    true => concat!(env!("CARGO_PKG_VERSION"), " (debug build)"),
    false => env!("CARGO_PKG_VERSION"),
};

const EXAMPLES: &str = "\
Examples:
  xdplane run count --generate 10M
  xdplane run filter.o -r traffic.pcapng -w kept.pcap --json
  xdplane run filter.o:xdp_main --set port=53 -r traffic.pcap --split verdicts
  xdplane run filter.o count flows --chain-on count=drop -r traffic.pcap
  sudo xdplane run flows -i eth0
  sudo xdplane run filter.o -i eth0 --backend jit --pass host
  sudo xdplane run --generate 1M -i eth1
  tcpdump -U -w - | xdplane run filter.o -r - --keep drop -w - | tcpdump -nr -

Exit codes: 0 done; 1 the program faulted; 2 bad usage, bad input, or a system error.";

/// Run unmodified XDP programs in user space, without root
#[derive(Parser)]
#[command(name = "xdplane", version = VERSION, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program or a chain on a capture, on generated traffic or on an interface
    #[command(after_help = EXAMPLES)]
    #[command(
        override_usage = "xdplane run <PROG>... <-r <FILE>|--generate <N>|-i <IFACE>> [OPTIONS]"
    )]
    #[command(mut_group("source", |sources| sources.arg("interfaces").multiple(true)))]
    Run(Box<RunArgs>),

    /// Write an interface's packets to a file, instead of passing them to the host
    #[cfg(target_os = "linux")]
    #[command(long_about = live::CAPTURE_ABOUT, after_help = live::CAPTURE_EXAMPLES)]
    Capture(Box<CaptureArgs>),

    /// Compare a program's results in the engine and in the kernel, or compare two programs
    #[command(after_help = diff::EXAMPLES)]
    #[command(override_usage = "xdplane diff <PROG> [OTHER] <-r <FILE>|--generate <N>> [OPTIONS]")]
    Diff(Box<DiffArgs>),

    /// Run the tests in TOML specs
    #[command(after_help = test::EXAMPLES)]
    Test(TestArgs),

    /// Run a loader or a test suite without root, and answer its bpf(2) calls from the engine
    #[cfg(target_os = "linux")]
    #[command(after_help = exec::EXAMPLES)]
    Exec(Box<ExecArgs>),

    /// Attach programs in the kernel, and leave them attached after this command exits
    #[cfg(target_os = "linux")]
    #[command(after_help = attach::EXAMPLES)]
    Attach(Box<AttachArgs>),

    /// Replace running programs without missing a packet, and keep their maps and settings
    #[cfg(target_os = "linux")]
    #[command(after_help = attach::EXAMPLES)]
    Replace(Box<ReplaceArgs>),

    /// Put one more program in front of running ones, without missing a packet
    #[cfg(target_os = "linux")]
    #[command(after_help = attach::ADD_EXAMPLES)]
    #[command(override_usage = "xdplane add <PROG> -i <IFACE> [--for <TIME>] [OPTIONS]")]
    Add(Box<AddArgs>),

    /// Take one program out of a running chain, without missing a packet
    #[cfg(target_os = "linux")]
    #[command(after_help = attach::ADD_EXAMPLES)]
    #[command(override_usage = "xdplane remove <NAME> -i <IFACE> [OPTIONS]")]
    Remove(RemoveArgs),

    /// Detach programs that xdplane has attached
    #[cfg(target_os = "linux")]
    Detach(DetachArgs),

    /// Show the programs that xdplane or other tools have attached, with their counters
    #[cfg(target_os = "linux")]
    Status(StatusArgs),

    /// Print the ring buffer, perf and printk events of running programs, as JSON lines
    #[cfg(target_os = "linux")]
    Events(EventsArgs),

    /// Show copies of an interface's packets with their verdicts, without disturbing them
    #[cfg(target_os = "linux")]
    #[command(after_help = tap::EXAMPLES)]
    Tap(Box<TapArgs>),

    /// Read or change the maps of attached or running programs
    #[cfg(target_os = "linux")]
    #[command(after_help = map::EXAMPLES)]
    Map(MapArgs),

    /// Save running programs with their settings, maps, routes and clock, to replay them anywhere
    #[cfg(target_os = "linux")]
    #[command(after_help = snapshot::EXAMPLES)]
    Snapshot(SnapshotArgs),

    /// Time a program, or compare xdplane with the alternatives on this machine
    #[command(after_help = bench::EXAMPLES)]
    Bench(Box<BenchArgs>),
    /// List an object's programs, maps and globals, and find what the engine or the verifier would
    /// reject
    #[command(after_help = tools::CHECK_EXAMPLES)]
    Check(Box<CheckArgs>),

    /// Show what a program does with one packet, line by line
    #[command(after_help = tools::TRACE_EXAMPLES)]
    #[command(mut_group("source", |sources| sources.arg("interface").required(false)))]
    Trace(Box<TraceArgs>),

    /// Count how often each source line and branch runs
    #[command(after_help = tools::COVER_EXAMPLES)]
    Cover(Box<CoverArgs>),

    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(xdplane completions bash)")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },

    /// Write a man page for each command
    #[command(after_help = "Example:\n  xdplane man ~/.local/share/man/man1")]
    Man {
        /// The directory for the pages, which is created if it is missing
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: std::path::PathBuf,
    },
}

fn program_help() -> String {
    format!(
        "FILE.o, FILE.c, FILE.o:FUNCTION, a snapshot FILE.xdp, drop:EXPR or allow:EXPR with a \
         tcpdump expression, or a built-in: {}",
        crate::load::builtins::names()
    )
}

#[derive(Args)]
pub struct RunArgs {
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    #[arg(required_unless_present_any = ["interfaces", "pass"])]
    #[arg(help = program_help())]
    pub programs: Vec<OsString>,

    /// Stop after N packets
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Stop after this much wall-clock time, such as 10s, 500ms or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,

    #[command(flatten)]
    pub source: SourceArgs,

    #[command(flatten)]
    pub output: OutputArgs,

    #[command(flatten)]
    pub engine: EngineArgs,

    #[command(flatten)]
    pub live: LiveArgs,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Cli::command().debug_assert();
    }
}
