//! The arguments of `xdplane snapshot`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::AnyTargetArgs;

pub const EXAMPLES: &str = "\
Examples:
  sudo xdplane snapshot -i eth0 -w prod.xdp
  sudo xdplane snapshot filter.o --id 57 -w prod.xdp
  xdplane run prod.xdp -r traffic.pcap
  xdplane diff prod.xdp new.o -r traffic.pcap";

#[derive(Args)]
pub struct SnapshotArgs {
    /// The objects that another loader attached the programs from. Linux does not keep their code
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    pub programs: Vec<OsString>,

    /// Write the snapshot to this file, which only its owner can read; - is standard output
    #[arg(short, long, value_name = "FILE.xdp", value_hint = ValueHint::FilePath)]
    pub write: PathBuf,

    /// Print what was saved as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: AnyTargetArgs,
}
