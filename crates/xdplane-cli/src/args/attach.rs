//! The options of the commands that work on attachments.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Duration;

use clap::{Arg, Args, ValueHint};
use serde::{Deserialize, Serialize};

use super::target::{AnyTargetArgs, ModeName, TARGET, TargetArgs};
use super::{EngineArgs, MetricArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  xdplane attach filter.o flows -i eth0 -i eth1
  xdplane attach firewall.o -i eth2 --hook track=tc-egress
  xdplane status --watch
  xdplane replace filter2.o flows -i eth0 --dry-run
  xdplane replace filter2.o flows -i eth0 --fresh-map sessions
  xdplane events -i eth0 --event-type alerts=alert
  xdplane detach -i eth0";

pub const ADD_EXAMPLES: &str = "\
Examples:
  xdplane add 'drop:udp src port 123' -i eth0 --for 30m
  xdplane add 'allow:src net 192.0.2.0/24' -i eth0
  xdplane add block -i eth0 --map blocked=attackers.txt
  xdplane status -i eth0
  xdplane remove 'drop:udp src port 123' -i eth0";

/// What `attach`, `replace` and `add` load.
#[derive(Args)]
pub struct LoadArgs {
    #[arg(value_name = "PROG", required = true, value_hint = ValueHint::FilePath)]
    #[arg(help = super::program_help())]
    pub programs: Vec<OsString>,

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

// These fields are part of the control protocol.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeArgs {
    /// Forget the earlier settings of a global, a map or a program, and use the object's own values
    /// (repeatable)
    #[arg(long, value_name = "NAME")]
    pub reset: Vec<String>,

    /// Free a map that no program uses any more, instead of keeping it for later programs
    /// (repeatable)
    #[arg(long, value_name = "NAME")]
    pub discard: Vec<String>,

    /// Allow --map to empty a map that has entries
    #[arg(long)]
    pub allow_empty: bool,

    /// Allow programs that pass none of the interface's traffic to the host
    #[arg(long)]
    pub exclusive: bool,

    /// Load and check everything, and report what would change without changing it
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(mut_args(for_kernel))]
pub struct AttachArgs {
    /// How to attach: native or generic for XDP programs, tcx or clsact for tc programs. Each kind
    /// otherwise gets the first of the two that works
    #[arg(long, value_enum, default_value_t = ModeName::Auto)]
    pub mode: ModeName,

    /// Put the interface in promiscuous mode until the programs are detached; forward always does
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
#[command(mut_args(for_kernel), mut_arg("priority", |option| option.hide(true)))]
pub struct AddArgs {
    /// Stop running the program after this long, such as 30s, 10m or 2h
    #[arg(long = "for", value_name = "TIME", value_parser = values::duration)]
    pub time: Option<Duration>,

    #[command(flatten)]
    pub load: LoadArgs,
}

#[derive(Args)]
pub struct RemoveArgs {
    /// The program's name in status, or the PROG that it was given as
    #[arg(value_name = "NAME")]
    pub name: String,

    /// Free a map that no program uses any more; a program's name stands for all its maps
    /// (repeatable)
    #[arg(long, value_name = "NAME")]
    discard: Vec<String>,

    /// Allow the remaining programs to pass none of the interface's traffic to the host
    #[arg(long)]
    exclusive: bool,

    /// Report what would change without changing it
    #[arg(long)]
    dry_run: bool,

    /// Print the new status as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: TargetArgs,
}

impl RemoveArgs {
    pub fn change(&self) -> ChangeArgs {
        let Self { discard, exclusive, dry_run, .. } = self;
        let (discard, exclusive, dry_run) = (discard.clone(), *exclusive, *dry_run);
        ChangeArgs { discard, exclusive, dry_run, ..ChangeArgs::default() }
    }
}

#[derive(Args)]
pub struct DetachArgs {
    /// Print the final status as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
#[command(mut_group(TARGET, |group| group.required(false)))]
#[command(mut_arg("only", |option| option.hide(true)), mut_arg("direction", |option| option.hide(true)))]
pub struct StatusArgs {
    /// Keep running, and print the rates every second
    #[arg(long)]
    pub watch: bool,

    /// Stop watching after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = values::duration)]
    pub duration: Option<Duration>,

    /// Print one JSON object. With --watch it is printed at the end, and the rates go to standard
    /// error
    #[arg(long)]
    pub json: bool,

    /// Print the counters in Prometheus format, or serve them at HOST:PORT or at PORT on the
    /// loopback address
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["watch", "json"])]
    #[arg(value_parser = values::address)]
    pub metrics: Option<Option<SocketAddr>>,

    #[command(flatten)]
    pub exported: MetricArgs,

    #[command(flatten)]
    pub target: AnyTargetArgs,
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
    pub target: AnyTargetArgs,
}

/// Hides the options that have no effect on a program in the kernel.
fn for_kernel(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "backend" | "workers" | "seed" | "fuel" | "routes" | "conntrack" | "no_sockets"
        | "ifindex" | "boot_time" => option.hide(true),
        _ => option,
    }
}
