//! The options of the commands that work on attachments.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Duration;

use clap::{Arg, Args, ValueHint};
use serde::{Deserialize, Serialize};

use super::target::{ModeName, TARGET, TargetArgs};
use super::{EngineArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  xdplane attach filter.o flows -i eth0 -i eth1
  xdplane status --watch
  xdplane replace filter2.o flows -i eth0 --dry-run
  xdplane replace filter2.o flows -i eth0 --fresh-map sessions
  xdplane events -i eth0 --event-type alerts=alert
  xdplane detach -i eth0";

/// What `attach` and `replace` load.
#[derive(Args)]
pub struct LoadArgs {
    #[arg(value_name = "PROG", required = true, value_hint = ValueHint::FilePath)]
    #[arg(help = super::program_help())]
    pub programs: Vec<OsString>,

    /// Start a map empty, rather than keep the one that exists (repeatable)
    #[arg(long, value_name = "NAME")]
    pub fresh_map: Vec<String>,

    #[command(flatten)]
    pub change: ChangeArgs,

    /// Print the new status as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: TargetArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}

// These go over the control socket as they are.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeArgs {
    /// Return a global, a map's size or a program's place in the chain to the object's (repeatable)
    #[arg(long, value_name = "NAME")]
    pub reset: Vec<String>,

    /// Free a map that no program uses, rather than keep it for a later one (repeatable)
    #[arg(long, value_name = "NAME")]
    pub discard: Vec<String>,

    /// Let --map empty a map that has entries
    #[arg(long)]
    pub allow_empty: bool,

    /// Allow programs that leave the host none of this interface's traffic
    #[arg(long)]
    pub exclusive: bool,

    /// Load and check everything, say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(mut_args(for_kernel))]
pub struct AttachArgs {
    /// Run in the driver, in the network stack, or natively where the driver can
    #[arg(long, value_enum, default_value_t = ModeName::Auto)]
    pub mode: ModeName,

    /// Have the card take packets for any address until it is detached, as it does for forward
    #[arg(long)]
    pub promiscuous: bool,

    #[command(flatten)]
    pub load: LoadArgs,
}

#[derive(Args)]
#[command(mut_args(for_kernel))]
pub struct ReplaceArgs {
    #[command(flatten)]
    pub load: LoadArgs,
}

#[derive(Args)]
pub struct DetachArgs {
    /// Print the last status as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(mut_group(TARGET, |group| group.required(false)))]
#[command(mut_arg("only", |option| option.hide(true)), mut_arg("direction", |option| option.hide(true)))]
pub struct StatusArgs {
    /// Go on to print the rates of each second
    #[arg(long)]
    pub watch: bool,

    /// Stop watching after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = values::duration)]
    pub duration: Option<Duration>,

    /// Print one JSON object; with --watch at the end, and the rates on standard error
    #[arg(long)]
    pub json: bool,

    /// Print the counters for Prometheus; or serve them at HOST:PORT, or at a PORT of loopback
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["watch", "json"])]
    #[arg(value_parser = values::address)]
    pub metrics: Option<Option<SocketAddr>>,

    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Decode a map's events as one of the object's structs (repeatable)
    #[arg(long, value_name = "MAP=STRUCT", value_parser = values::assignment)]
    pub event_type: Vec<(String, String)>,

    /// Stop after N events
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Stop after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,

    #[command(flatten)]
    pub target: TargetArgs,
}

/// Leaves out of the help what means nothing to a program in the kernel.
fn for_kernel(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "backend" | "workers" | "seed" | "fuel" | "routes" | "no_sockets" | "ifindex"
        | "boot_time" => option.hide(true),
        _ => option,
    }
}
