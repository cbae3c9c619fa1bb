//! The arguments of `xdplane tap`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Args, ValueHint};
use xdplane::Hook;
use xdplane::unstable::supervisor::tap::Selection;

use super::filter::FilterArgs;
use super::{Keep, TargetArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  sudo xdplane tap -i eth0 --verdict drop
  sudo xdplane tap -i eth0 --verdict drop,aborted --filter 'udp port 53' -w dropped.pcapng
  sudo xdplane tap -i eth0 --verdict tx --after --sample 100 -w - | wireshark -k -i -

Exit codes: 0 done; 2 bad usage, or a system error.";

#[derive(Args)]
#[command(mut_args = for_interfaces)]
pub struct TapArgs {
    /// Copy only the packets with these verdicts
    #[arg(long, value_name = "LIST", default_value = "all")]
    #[arg(value_enum, value_delimiter = ',', ignore_case = true)]
    verdict: Vec<Keep>,

    #[command(flatten)]
    filter: FilterArgs,

    /// Copy and filter packets as the programs left them, and not as they arrived
    #[arg(long)]
    after: bool,

    /// Copy every packet at this hook: xdp, tc-ingress or tc-egress [default: each packet at the
    /// last hook that it meets]
    #[arg(long, value_name = "HOOK")]
    hook: Option<Hook>,

    /// Copy at most this many bytes of each packet; 0 is the whole packet
    #[arg(short, long, value_name = "BYTES", default_value = "0", value_parser = values::count)]
    snaplen: u64,

    /// Copy one in N of the packets that match
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::positive::<u32>)]
    sample: u32,

    /// Write pcapng, optionally with .gz, .zst, .xz or .lz4, instead of a line for each packet; -
    /// is standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub write: Option<PathBuf>,

    /// Print a line of JSON for each packet
    #[arg(long, conflicts_with = "write")]
    pub json: bool,

    /// Stop after N packets
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Stop after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,

    #[command(flatten)]
    pub target: TargetArgs,
}

impl TapArgs {
    pub fn selection(&self) -> Result<Selection> {
        let most = Selection::MAX_SNAP_LEN;
        Ok(Selection {
            verdicts: Keep::verdicts(&self.verdict).iter().map(|it| it.code()).collect(),
            expression: self.filter.expression()?,
            hook: self.hook,
            snap_len: if self.snaplen == 0 { most } else { self.snaplen.min(most.into()) as u32 },
            sample: self.sample,
            after: self.after,
        })
    }
}

/// Hides the targets that are not interfaces.
fn for_interfaces(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "cgroup" | "direction" | "only" => option.hide(true),
        "interface" => option.help("A network interface in this namespace"),
        _ => option,
    }
}
