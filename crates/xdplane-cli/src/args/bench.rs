//! The options of `bench`.

use std::ffi::OsString;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum, ValueHint};
use serde_json::json;

use super::{EngineArgs, SourceArgs, values};
use crate::load::program::Program;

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
    subjects: Vec<OsString>,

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
    pub be_counted: Option<crate::commands::bench::Case>,

    #[command(flatten)]
    pub source: SourceArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}

impl BenchArgs {
    /// Tables or programs, never both. `drop` is the table, unless more here is about programs.
    pub fn subjects(&self) -> Result<(Vec<Table>, Vec<Program>)> {
        let table = |name: &OsString| Table::from_str(name.to_str()?, false).ok();
        let tables: Vec<_> = self.subjects.iter().filter_map(table).collect();
        let sets_engine = json!(self.engine) != json!(EngineArgs::default());
        let has_options = self.count.is_some() || self.source.is_used() || sets_engine;
        if tables.len() == self.subjects.len() && !has_options {
            return Ok((tables, Vec::new()));
        }
        let is_program = |name: &OsString| table(name).is_none() || name == "drop";
        ensure!(
            self.subjects.iter().any(is_program),
            "tables take only --json and --quick; the other options are for a PROG"
        );
        ensure!(self.subjects.iter().all(is_program), "name tables or programs, not both");
        let open = |name: &OsString| Program::open(name).map_err(|error| with_tables(error, name));
        Ok((Vec::new(), self.subjects.iter().map(open).collect::<Result<_>>()?))
    }
}

/// A plain word may have been meant as a table.
fn with_tables(error: anyhow::Error, name: &OsString) -> anyhow::Error {
    if !name.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic) {
        return error;
    }
    let tables = Table::value_variants().iter().filter_map(Table::to_possible_value);
    let tables: Vec<_> = tables.map(|table| table.get_name().to_string()).collect();
    anyhow!("{error:#}; the tables are {}", tables.join(", "))
}

/// They are all held in memory.
fn packets(text: &str) -> Result<u64, String> {
    let count = values::positive(text)?;
    (count <= 10_000_000).then_some(count).ok_or("the most is 10M".into())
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
