//! The options of `bench`.

use clap::{Args, ValueEnum};

pub const EXAMPLES: &str = "\
Examples:
  xdplane bench dispatch
  sudo xdplane bench --json

Run it on an idle machine. Whatever needs root or a tool that is absent is skipped, and says so.";

#[derive(Args)]
pub struct BenchArgs {
    /// What to measure [default: everything]
    #[arg(value_name = "TABLE")]
    pub tables: Vec<Table>,

    /// Print one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,

    /// Take few, short samples, only to see that everything runs
    #[arg(long)]
    pub quick: bool,

    /// Run one case of the `groups` table, for callgrind
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true)]
    pub be_counted: Option<crate::bench::Case>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Table {
    /// Tail calls beside a retpoline, an indirect call, a linear chain and a tree; chains; ports
    Dispatch,
    /// A socket's rates with no filter, with filters in other groups, and with one in its own
    #[cfg(target_os = "linux")]
    Groups,
    /// A socket by direct receive, a socket through a program, and the program alone
    #[cfg(target_os = "linux")]
    Receive,
    /// XDP_TX against XDP_REDIRECT out of the same port
    #[cfg(target_os = "linux")]
    Tx,
    /// XDP native, XDP generic, nftables and a UDP socket, on veth
    #[cfg(target_os = "linux")]
    Drop,
}
