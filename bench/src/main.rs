//! Measures xdplane beside its peers: `cargo run --release -p xdplane-bench`.
//!
//! The sides of a comparison take turns in one run, and must give the same results.

mod binary;
mod footprint;
mod load;
mod measure;
#[cfg(unix)]
mod peers;
mod replay;
mod report;
mod start_up;
#[cfg(target_os = "linux")]
mod veth;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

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
    /// `xdplane run count` on a capture, against tcpdump and cat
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

/// How much work a run does.
#[derive(Clone, Copy)]
struct Effort {
    /// Timed turns for each side. Odd, so that one of them is the median.
    rounds: usize,
    /// Packets in a turn.
    packets: u64,
}

fn main() -> Result<()> {
    let Arguments { command, tables, quick } = Arguments::parse();
    #[cfg(unix)]
    if let Some(Command::Peers(arguments)) = command {
        return peers::run(&arguments);
    }
    ensure!(!cfg!(debug_assertions), "a debug build measures nothing of use; add --release");
    let effort = match quick {
        true => Effort { rounds: 3, packets: 200_000 },
        false => Effort { rounds: 11, packets: 10_000_000 },
    };
    let tables = if tables.is_empty() { Table::value_variants() } else { &tables };

    report::machine(effort);
    let mut binary = None;
    for table in tables {
        match table {
            Table::Replay => replay::measure(built(&mut binary)?, effort)?,
            Table::Footprint => footprint::measure(built(&mut binary)?, effort)?,
            Table::Load => load::measure(effort)?,
            #[cfg(target_os = "linux")]
            Table::Veth => veth::measure(effort)?,
            Table::StartUp => start_up::measure(built(&mut binary)?, effort)?,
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
