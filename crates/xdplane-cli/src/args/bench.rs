//! The options of `bench`.

use std::ffi::OsString;

use clap::{Args, ValueHint};
use serde_json::json;

use super::{EngineArgs, SourceArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  sudo xdplane bench filter.o -r traffic.pcap --map blocked=list.txt
  xdplane bench flows --flows 50k --size 64
  xdplane bench dispatch
  sudo xdplane bench --json

Run it on an idle machine. A measurement that needs root or a missing tool is skipped with a warning.";

#[derive(Args)]
#[command(mut_group("source", |sources| sources.required(false)))]
pub struct BenchArgs {
    /// The program or chain to time, or the tables to measure: dispatch (tail calls and chains),
    /// groups (cgroup_skb programs on sockets), receive (ways to receive), tx (XDP_TX against
    /// XDP_REDIRECT), drop (ways to drop in Linux) [default: every table]
    #[arg(value_name = "PROG|TABLE", value_hint = ValueHint::FilePath)]
    pub subjects: Vec<OsString>,

    /// Time PROG on the source's first N packets, up to 10M [default: 100k]
    #[arg(short, long, value_name = "N", value_parser = packets)]
    pub count: Option<u64>,

    /// Print one JSON object instead of the tables
    #[arg(long)]
    pub json: bool,

    /// Take only a few short samples, to check that everything runs
    #[arg(long)]
    pub quick: bool,

    /// Run one case of the `groups` table, for callgrind
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true)]
    pub be_counted: Option<usize>,

    #[command(flatten)]
    pub source: SourceArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}

impl BenchArgs {
    /// Whether any option was given that only makes sense with a PROG.
    pub fn has_program_options(&self) -> bool {
        let sets_engine = json!(self.engine) != json!(EngineArgs::default());
        self.count.is_some() || self.source.is_used() || sets_engine
    }
}

/// The limit is there because all of the packets are held in memory.
fn packets(text: &str) -> Result<u64, String> {
    let count = values::positive(text)?;
    (count <= 10_000_000).then_some(count).ok_or("the most is 10M".into())
}
