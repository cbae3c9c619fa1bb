//! The options of `map`.

use std::path::PathBuf;

use clap::{Arg, Args, Subcommand, ValueHint};
use serde::{Deserialize, Serialize};

use super::target::TARGET;
use super::{AnyTargetArgs, values};

pub const EXAMPLES: &str = "\
Examples:
  xdplane map -i eth0 list
  xdplane map -i eth0 set blocked 192.0.2.0/24
  xdplane map -i eth0 get protocols 17 --json
  xdplane map -i eth0 dump blocked > list.txt
  xdplane map -i eth0 load blocked list.txt --replace
  xdplane map -i eth0 load blocked drop_v4.json --map-field cidr
  xdplane map --pinned /sys/fs/bpf/counters dump counters

Exit codes: 0 done; 1 get or delete found no such key; 2 bad usage, bad input, or a system error.";

#[derive(Args)]
#[command(mut_group(TARGET, |group| group.required(false)), mut_args(anywhere))]
pub struct MapArgs {
    #[command(flatten)]
    pub request: MapRequest,

    #[command(flatten)]
    pub target: AnyTargetArgs,
}

/// Lets the target also come after the operation, as it comes after the programs in other commands.
fn anywhere(option: Arg) -> Arg {
    option.global(true)
}

/// These fields are part of the control protocol.
#[derive(Args, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MapRequest {
    #[command(subcommand)]
    pub operation: MapOperation,

    /// Override the type of a field, as in flows.key.source_port=port (repeatable)
    #[arg(long, global = true, value_name = "NAME.FIELD=TYPE", value_parser = values::assignment)]
    pub map_type: Vec<(String, String)>,

    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum MapOperation {
    /// Show each map's name, type and sizes
    List,

    /// Print every entry, in the format that load reads
    Dump {
        /// The map's name in the source, or a section of globals such as .data
        name: String,
    },

    /// Print one key's value
    #[command(allow_negative_numbers = true)]
    Get {
        /// The map
        name: String,
        /// The key, written to suit its C type
        key: String,
    },

    /// Add or change an entry; fields that are not named keep their values
    #[command(allow_negative_numbers = true)]
    Set {
        /// The map
        name: String,
        /// The key, written to suit its C type; for a queue, a stack or a Bloom filter, the value
        /// to add
        key: String,
        /// The value [default: 1]
        value: Option<String>,
    },

    /// Remove an entry
    #[command(allow_negative_numbers = true)]
    Delete {
        /// The map
        name: String,
        /// The key, written to suit its C type
        key: String,
    },

    /// Add the entries of a list; if any cannot be added, none is
    Load {
        /// The map
        name: String,
        /// Keys, or keys and values, as for --map; - is standard input
        #[arg(value_hint = ValueHint::FilePath)]
        #[serde(skip)]
        file: PathBuf,
        /// The column or JSON key that holds the keys, by name or number (repeatable)
        #[arg(long, value_name = "[NAME=]FIELD")]
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        map_field: Vec<String>,
        /// Also remove the entries that are not in the file
        #[arg(long)]
        replace: bool,
        /// Allow --replace to empty the map
        #[arg(long, requires = "replace")]
        #[serde(default)]
        allow_empty: bool,
    },
}

impl MapOperation {
    /// The map that it changes, unless it only reads.
    pub fn changed_map(&self) -> Option<&str> {
        self.map().filter(|_| !matches!(self, Self::Dump { .. } | Self::Get { .. }))
    }

    /// The map that it names.
    pub fn map(&self) -> Option<&str> {
        match self {
            Self::List => None,
            Self::Dump { name }
            | Self::Get { name, .. }
            | Self::Set { name, .. }
            | Self::Delete { name, .. }
            | Self::Load { name, .. } => Some(name),
        }
    }
}
