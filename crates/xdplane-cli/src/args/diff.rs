//! The arguments of `xdplane diff`.

use std::ffi::OsString;

use clap::{Args, ValueHint};

use super::{EngineArgs, SourceArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  sudo xdplane diff filter.o -r traffic.pcap
  xdplane diff old.o new.o -r traffic.pcap --load-maps maps.json
  xdplane diff prod.xdp new.o -r traffic.pcap

Exit codes: 0 same; 1 different, inconclusive, or a fault; 2 bad usage, bad input, or a system error.";

#[derive(Args)]
#[command(mut_arg("workers", |option| option.hide(true)))]
pub struct DiffArgs {
    /// FILE.o, FILE.o:FUNCTION, a snapshot FILE.xdp, or a built-in
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    pub program: OsString,

    /// The program to compare it with [default: PROG in the kernel, which needs root]
    #[arg(value_name = "OTHER", value_hint = ValueHint::FilePath)]
    pub other: Option<OsString>,

    /// Stop after N packets
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Describe the first N packets that differ, and the first N entries of each map that differ
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub show: usize,

    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub source: SourceArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}
