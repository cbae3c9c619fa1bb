//! Whole runs, with their input, their output and their threads.

mod commands;
mod scaling;

use std::cell::OnceCell;

use anyhow::Result;

use super::Arguments;
use super::group::Group::{self, Commands, Scaling};
use super::row::Row;
use crate::binary::Binary;

pub struct RunSpec {
    pub name: &'static str,
    pub group: Group,
    measure: fn(Row, &Setting) -> Result<Row>,
}

pub const RUNS: &[RunSpec] = &[
    RunSpec { name: "workers", group: Scaling, measure: scaling::workers },
    RunSpec { name: "shared-lru", group: Scaling, measure: scaling::shared_lru },
    RunSpec { name: "shared-hash", group: Scaling, measure: scaling::shared_hash },
    RunSpec { name: "shared-update", group: Scaling, measure: scaling::shared_update },
    RunSpec { name: "shared-capture", group: Scaling, measure: scaling::shared_capture },
    RunSpec { name: "replay", group: Commands, measure: commands::replay },
    RunSpec { name: "write", group: Commands, measure: commands::write },
    RunSpec { name: "events", group: Commands, measure: commands::events },
    RunSpec { name: "typed-events", group: Commands, measure: commands::typed_events },
    RunSpec { name: "packets", group: Commands, measure: commands::packets },
    RunSpec { name: "meter", group: Commands, measure: commands::meter },
    RunSpec { name: "diff-array", group: Commands, measure: commands::diff_array },
    RunSpec { name: "dump-array", group: Commands, measure: commands::dump_array },
];

impl RunSpec {
    pub fn measure(&self, setting: &Setting) -> Result<Row> {
        (self.measure)(Row::new(self.name, self.group), setting)
    }
}

/// What the runs share.
pub struct Setting<'a> {
    arguments: &'a Arguments,
    binary: OnceCell<Binary>,
}

impl<'a> Setting<'a> {
    pub fn new(arguments: &'a Arguments) -> Self {
        Self { arguments, binary: OnceCell::new() }
    }

    fn binary(&self) -> Result<&Binary> {
        if let Some(binary) = self.binary.get() {
            return Ok(binary);
        }
        let binary = self.arguments.xdplane.clone().map_or_else(Binary::build, Binary::at)?;
        Ok(self.binary.get_or_init(|| binary))
    }
}
