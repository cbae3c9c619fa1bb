//! What a replacement takes over from the running programs: see docs/guides/replace.md.
//!
//! Building a successor changes nothing that exists. What it has for the maps that are in use waits
//! in `commit` until it is attached. The rules are the same for an engine's maps and for pinned ones.

mod commit;
mod constants;
mod generation;
mod globals;
mod matching;
mod predecessor;
mod resize;
mod reuse;
mod settings;

use std::collections::BTreeSet;

pub(crate) use commit::Write;
pub(crate) use generation::Generation;
use parking_lot::Mutex;
pub(crate) use predecessor::Legacy;
pub(crate) use reuse::Inheritance;
pub use settings::Setting;
pub(crate) use settings::{Settings, Value};

use crate::{Engine, Map};

/// What an engine has from its predecessors, and will leave to its successor.
#[derive(Debug, Default)]
pub(crate) struct Carried {
    pub settings: Settings,
    /// The maps that no program uses, the newest first.
    pub kept: Vec<Generation>,
    pub changes: Vec<String>,
    /// The indices of the maps that continue a predecessor's.
    pub inherited: BTreeSet<usize>,
    /// `None` where writes do not wait.
    pub pending: Mutex<Option<commit::Pending>>,
}

impl Engine {
    /// What the builder was told, or was told for the engines that this one replaces.
    pub fn settings(&self) -> Vec<Setting> {
        let section = |index| self.map_at(index).ok()?.get([0; 4]).ok()?;
        self.carried.settings.in_force(&self.object, section)
    }

    /// The maps of replaced programs that no program uses now. A later one takes them up, unless
    /// they are [discarded](crate::EngineBuilder::discard).
    pub fn kept_maps(&self) -> Vec<Map> {
        self.carried.kept.iter().flat_map(|kept| kept.maps.iter().flatten().cloned()).collect()
    }

    /// How it differs from the engine that it replaces, a sentence each.
    pub fn changes(&self) -> &[String] {
        &self.carried.changes
    }
}
