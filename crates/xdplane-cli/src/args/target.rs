//! TARGET: what programs are attached to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, ValueEnum, ValueHint};
use xdplane::attach::{Mode, PinDir};

/// The id of the group of options that name a target.
pub const TARGET: &str = "target";

#[derive(Args)]
#[command(next_help_heading = "Target", group(ArgGroup::new(TARGET).required(true)))]
pub struct TargetArgs {
    /// A network interface of this namespace
    #[arg(short, long, value_name = "IFACE", group = TARGET)]
    interface: Option<String>,

    /// Where attachments and maps are pinned, in a BPF file system
    #[arg(long, value_name = "DIR", default_value = PinDir::DEFAULT)]
    #[arg(value_hint = ValueHint::DirPath)]
    pin_dir: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Interface(&'a str),
}

impl TargetArgs {
    /// Only `status` can do without.
    pub fn given(&self) -> Option<Target<'_>> {
        self.interface.as_deref().map(Target::Interface)
    }

    pub fn get(&self) -> Result<Target<'_>> {
        self.given().context("name a target, as in -i eth0")
    }

    pub fn pin_dir(&self) -> &Path {
        &self.pin_dir
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ModeName {
    Auto,
    Native,
    Generic,
}

impl ModeName {
    pub fn forced(self) -> Option<Mode> {
        match self {
            Self::Auto => None,
            Self::Native => Some(Mode::Native),
            Self::Generic => Some(Mode::Generic),
        }
    }
}
