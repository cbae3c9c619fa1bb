//! Measures xdplane beside its peers: `cargo run --release -p xdplane-bench`.
//!
//! These comparisons need C libraries, other runtimes or a release binary, so they are not part of
//! `xdplane bench`. They use the same harness, which is `xdplane::unstable::bench`.

mod binary;
mod footprint;
mod load;
#[cfg(unix)]
mod peers;
mod replay;
mod start_up;
#[cfg(target_os = "linux")]
mod veth;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use xdplane::unstable::bench::{Report, Sampling};

use crate::binary::Binary;

/// Measures xdplane beside its peers. Run it on an idle machine.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to measure [default: everything]
    tables: Vec<Table>,
    /// Use small inputs and few rounds, only to see that everything runs
    #[arg(long)]
    quick: bool,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(unix)]
    Peers(peers::Arguments),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    /// `xdplane run count` and `drop:EXPR` on a capture, against tcpdump and cat
    Replay,
    /// Peak memory at two sizes of capture
    Footprint,
    /// The time to start, run one packet and exit
    StartUp,
    /// The time to load programs of 10,000 to 100,000 instructions
    Load,
    /// Receive on a veth pair, against libxdp and libpcap; needs root
    #[cfg(target_os = "linux")]
    Veth,
}

fn main() -> Result<()> {
    let Arguments { command, tables, quick } = Arguments::parse();
    #[cfg(unix)]
    if let Some(Command::Peers(arguments)) = command {
        return peers::run(&arguments);
    }
    ensure!(!cfg!(debug_assertions), "a debug build measures nothing of use; add --release");
    let (rounds, packets) = if quick { (3, 200_000) } else { (11, 10_000_000) };
    let print = |text: &str| Ok(std::io::stdout().write_all(text.as_bytes())?);
    let sampling = Sampling { rounds, duration: Duration::from_millis(200) };
    let report = &mut Report::start(sampling, print, |warning| eprintln!("warning: {warning}"))?;
    let mut binary = None;
    for table in if tables.is_empty() { Table::value_variants() } else { &tables } {
        match table {
            Table::Replay => replay::measure(report, built(&mut binary)?, packets)?,
            Table::Footprint => footprint::measure(report, built(&mut binary)?, packets)?,
            Table::StartUp => start_up::measure(report, built(&mut binary)?)?,
            Table::Load => load::measure(report)?,
            #[cfg(target_os = "linux")]
            Table::Veth => veth::measure(report)?,
        }
    }
    Ok(())
}

fn built(binary: &mut Option<Binary>) -> Result<&Binary> {
    match binary {
        Some(binary) => Ok(binary),
        None => Ok(binary.insert(Binary::build()?)),
    }
}
