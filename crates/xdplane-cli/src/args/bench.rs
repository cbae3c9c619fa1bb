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

Run it on an idle machine. Whatever needs root or a tool that is absent is skipped, and says so.";

#[derive(Args)]
#[command(mut_group("source", |sources| sources.required(false)))]
pub struct BenchArgs {
    /// A program or a chain to time, or tables: dispatch, groups, receive, tx, drop
    /// [default: every table]
    #[arg(value_name = "PROG|TABLE", value_hint = ValueHint::FilePath)]
    pub subjects: Vec<OsString>,

    /// Time PROG on the source's first N packets, up to 10M [default: 100k]
    #[arg(short, long, value_name = "N", value_parser = packets)]
    pub count: Option<u64>,

    /// Print one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,

    /// Take few, short samples, only to see that everything runs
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

/// They are all held in memory.
fn packets(text: &str) -> Result<u64, String> {
    let count = values::positive(text)?;
    (count <= 10_000_000).then_some(count).ok_or("the most is 10M".into())
}
