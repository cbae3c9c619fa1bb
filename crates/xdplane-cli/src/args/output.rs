//! The options that say what is written.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, ValueHint};
use xdplane::replay::EventFormat;
use xdplane::unstable::supervisor::counters::VERDICTS;
use xdplane::{Engine, Verdict};

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write the packets, with the program's changes, to a .pcap or .pcapng file, optionally with
    /// .gz, .zst, .xz or .lz4; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub write: Option<PathBuf>,

    /// The verdicts whose packets -w writes
    #[arg(long, value_name = "LIST", requires = "write", default_value = "pass,tx,redirect")]
    #[arg(value_enum, value_delimiter = ',', ignore_case = true)]
    pub keep: Vec<Keep>,

    /// Write a capture for each verdict: DIR/drop.pcap, DIR/pass.pcap and so on
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub split: Option<PathBuf>,

    /// Write a JSON line for each packet; - is standard output
    #[arg(long, value_name = "FILE")]
    pub packets: Option<PathBuf>,

    /// Write a JSON line for each ring-buffer record, perf record and printk; - is standard output
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,

    /// Decode a map's events as one of the object's structs (repeatable)
    #[arg(long, value_name = "MAP=STRUCT", requires = "events", value_parser = values::assignment)]
    pub event_type: Vec<(String, String)>,

    /// Save all maps and globals as JSON after the run; - is standard output
    #[arg(long, value_name = "FILE")]
    pub dump_maps: Option<PathBuf>,

    /// Print the summary as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl OutputArgs {
    pub fn event_format(&self, engine: &Engine) -> Result<EventFormat> {
        with_event_types(EventFormat::new(engine), &self.event_type)
    }
}

/// Applies each `--event-type`.
pub fn with_event_types(format: EventFormat, types: &[(String, String)]) -> Result<EventFormat> {
    types.iter().try_fold(format, |format, (map, name)| {
        format.record_type(map, name).with_context(|| format!("--event-type {map}={name}"))
    })
}

/// The values are the return codes.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Keep {
    Aborted = 0,
    Drop = 1,
    Pass = 2,
    Tx = 3,
    Redirect = 4,
    All,
}

impl Keep {
    /// The verdicts that a `--keep` list selects.
    pub fn verdicts(list: &[Self]) -> Vec<Verdict> {
        let is_kept =
            |it: &Verdict| list.iter().any(|&keep| keep == Self::All || keep as u32 == it.code());
        VERDICTS.into_iter().filter(is_kept).collect()
    }
}
