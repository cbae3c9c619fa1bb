//! What one engine leaves to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use xdplane_arena::Arena;
use xdplane_object::chain::Counts;
use xdplane_vm::Network;

use super::commit::Pending;
use super::{Generation, Inheritance, Settings};
use crate::engine::backend::kernel::installed::Installed;
use crate::{Backend, Engine, Error, ErrorKind, Map, Result, Setting};

/// An engine's maps and surroundings, without its code. The successor keeps only what it needs.
#[derive(Debug)]
pub(crate) struct Legacy {
    pub backend: Backend,
    pub arena: Option<Arc<Arena>>,
    pub workers: u32,
    pub network: Option<Arc<dyn Network>>,
    pub pin_dir: Option<PathBuf>,
    pub settings: Settings,
    /// The ids of programs that may share its maps, and that the replacement itself will check.
    pub neighbours: BTreeSet<u32>,
    /// That of the programs which run, then those that are kept.
    pub generations: Vec<Generation>,
}

impl Legacy {
    pub fn of(engine: &Engine) -> Self {
        if let (Ok(kernel), Ok(installed)) = (engine.attachable(), Installed::of(engine)) {
            let pin_dir = kernel.by_name.as_ref().and_then(|by_name| by_name.directory.clone());
            return Self { pin_dir, ..Self::attached(&installed.into()) };
        }
        Self {
            backend: engine.backend,
            arena: Some(Arc::clone(&engine.environment.arena)),
            workers: engine.environment.workers,
            network: Some(Arc::clone(&engine.environment.network)).filter(|it| it.is_known()),
            pin_dir: None,
            settings: engine.carried.settings.clone(),
            neighbours: BTreeSet::new(),
            generations: [&[Generation::of(engine)], &engine.carried.kept[..]].concat(),
        }
    }

    pub fn attached(installed: &Arc<Installed>) -> Self {
        let generations: Vec<_> =
            [installed].into_iter().chain(&installed.kept).map(Generation::attached).collect();
        Self {
            backend: Backend::Kernel,
            arena: None,
            workers: 1,
            network: None,
            pin_dir: None,
            settings: installed
                .settings
                .clone()
                .unwrap_or_else(|| Settings::presumed(&generations[0])),
            neighbours: BTreeSet::new(),
            generations,
        }
    }

    pub fn running(&self) -> &Generation {
        &self.generations[0]
    }

    /// Present if the programs were loaded to be attached.
    pub fn installed(&self) -> Option<&Installed> {
        self.running().installed.as_deref()
    }

    /// The kernel's ids of all its programs, and of their neighbours.
    pub fn program_ids(&self) -> BTreeSet<u32> {
        let all = self.generations.iter().flat_map(|generation| &generation.installed);
        all.flat_map(|installed| installed.functions.keys())
            .chain(&self.neighbours)
            .copied()
            .collect()
    }

    /// Whether a map has the global that a setting is for, and is not about to be discarded.
    pub fn holds_global(&self, setting: &Setting, discards: &[String]) -> bool {
        let name = format!("{}:{}", setting.program, setting.name);
        self.generations.iter().any(|old| {
            let stays = |map| !discards.iter().any(|name| old.is_called(map, name));
            old.object.global_place(&name).is_ok_and(|(map, _)| stays(map))
        })
    }

    pub fn check_backend(&self, backend: Backend) -> Result<()> {
        if (backend == Backend::Kernel) == (self.backend == Backend::Kernel) {
            return Ok(());
        }
        let problem = format!(
            "the {backend} back end cannot share the maps of the {} back end; \
             carry them over in a map file",
            self.backend
        );
        Err(Error::new(ErrorKind::BadArgument, problem))
    }

    /// Completes the successor, and touches nothing that the old programs can see.
    pub fn hand_over(&self, found: Inheritance, new: &mut Engine) -> Result<()> {
        let Inheritance { continued, writes, resized, new_slots, notes, changes, kept, .. } = found;
        new.notes.extend(notes);
        new.carried.changes.extend(changes);
        new.carried.kept = kept;
        new.carried.inherited = continued.iter().flat_map(BTreeMap::values).copied().collect();
        self.generations
            .iter()
            .zip(continued)
            .try_for_each(|(old, moved)| old.refill(moved, new))?;
        if let Some(counters) = new.object.counters() {
            let counters = new.map_at(counters)?;
            let zero = |slot: &u32| counters.insert(slot.to_ne_bytes(), [0; Counts::SIZE]);
            new_slots.iter().try_for_each(zero)?;
        }
        let copy = |(index, from): (usize, Map)| Ok((index, (from, new.map_at(index)?)));
        let resized = resized.into_iter().map(copy).collect::<Result<_>>()?;
        *new.carried.pending.get_mut() = Some(Pending { writes, resized, lists: Vec::new() });
        Ok(())
    }
}
