//! Captures the state of the engine that is being replaced.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use xdplane_arena::Arena;
use xdplane_kernel::ProgramHandle;
use xdplane_object::chain::Member;
use xdplane_object::{Object, Sizing};
use xdplane_vm::{ConnectionTable, Network};

use super::timers::PreviousTimers;
use super::{SavedEngine, constants, matching, slots};
use crate::engine::map_set::MapSet;
use crate::engine::settings::Value;
use crate::engine::{Installed, Settings, Source};
use crate::types::bail;
use crate::{Backend, Engine, Map, Result, Setting};

/// An engine's maps, settings and environment.
#[derive(Debug)]
pub(crate) struct PreviousEngine {
    pub backend: Backend,
    pub arena: Option<Arc<Arena>>,
    pub workers: u32,
    pub network: Option<Arc<dyn Network>>,
    pub connections: Option<Arc<ConnectionTable>>,
    pub pin_dir: Option<PathBuf>,
    pub settings: Settings,
    /// The ids of other programs that may share its maps. The replacement checks those itself.
    pub sharing_programs: BTreeSet<u32>,
    /// The maps of the running programs, followed by those kept from earlier ones.
    pub map_sets: Vec<MapSet>,
    pub timers: PreviousTimers,
    /// Those of attached programs are in [`Installed`].
    pub sources: Vec<Source>,
    /// Present if all of this comes from a snapshot.
    pub saved: Option<Arc<SavedEngine>>,
}

impl PreviousEngine {
    pub fn of(engine: &Engine) -> Self {
        if let (Ok(kernel), Ok(installed)) = (engine.attachable(), engine.installed()) {
            let pin_dir = kernel.by_name().and_then(|by_name| by_name.directory.clone());
            return Self { pin_dir, ..Self::attached(&installed.into()) };
        }
        Self {
            backend: engine.backend,
            arena: Some(Arc::clone(&engine.environment.arena)),
            workers: engine.environment.workers,
            network: Some(Arc::clone(&engine.environment.network)).filter(|it| it.is_known()),
            connections: Some(Arc::clone(&engine.environment.connections)),
            pin_dir: None,
            settings: engine.settings.clone(),
            sharing_programs: BTreeSet::new(),
            map_sets: [&[slots::map_set(engine)], &engine.kept[..]].concat(),
            timers: PreviousTimers::of(engine),
            sources: engine.sources.clone(),
            saved: None,
        }
    }

    pub fn attached(installed: &Arc<Installed>) -> Self {
        let map_sets: Vec<_> =
            [installed].into_iter().chain(&installed.kept).map(MapSet::attached).collect();
        Self {
            backend: Backend::Kernel,
            arena: None,
            workers: 1,
            network: None,
            connections: None,
            pin_dir: None,
            settings: installed.settings.clone().unwrap_or_else(|| presumed_settings(&map_sets[0])),
            sharing_programs: BTreeSet::new(),
            map_sets,
            timers: PreviousTimers::Elsewhere,
            saved: None,
            sources: Vec::new(),
        }
    }

    pub fn running(&self) -> &MapSet {
        &self.map_sets[0]
    }

    /// Present if the programs were loaded to be attached.
    pub fn installed(&self) -> Option<&Installed> {
        self.running().installed.as_deref()
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        self.installed().map_or_else(|| Ok(self.sources.clone()), Installed::sources)
    }

    pub fn has_added(&self) -> bool {
        self.running().object.members.iter().any(|member| member.added.is_some())
    }

    /// Gives the programs that stay the constants and the map sizes that they run with. A map file
    /// may have supplied some, and those are not among the settings.
    pub fn keep_definitions(&self, new: &mut Object) -> Result<()> {
        let old = self.running();
        let pairs = matching::members(&old.object.members, &new.members);
        for (member, was) in new.members.iter().zip(pairs) {
            let stays = |was: &&Member| was.source == member.source;
            let Some(was) = was.map(|at| &old.object.members[at]).filter(stays) else { continue };
            for (&index, &before) in member.maps.iter().zip(&was.maps) {
                let (spec, running) = (&mut new.maps[index], &old.object.maps[before]);
                if (member.plain(&spec.name), spec.value_size)
                    != (was.plain(&running.name), running.value_size)
                {
                    continue;
                } else if spec.read_only && old.maps[before].is_some() {
                    spec.data = Some(old.section(before)?);
                } else if spec.sizing != Sizing::Given {
                    spec.max_entries = running.max_entries;
                }
            }
        }
        Ok(())
    }

    /// The kernel's ids of all its programs, and of those that may share its maps.
    pub fn program_ids(&self) -> BTreeSet<u32> {
        let all = self.map_sets.iter().flat_map(|generation| &generation.installed);
        all.flat_map(|installed| installed.functions.keys().chain(&installed.predecessors))
            .chain(&self.sharing_programs)
            .copied()
            .collect()
    }

    /// Those of its programs, and of earlier ones, that a timer may keep loaded. A timer holds on
    /// to the program of its callback, and so to all the maps of that.
    pub fn timer_owners(&self) -> BTreeSet<u32> {
        let mut maps = self.map_sets.iter().flat_map(|set| set.maps.iter().flatten());
        let mut ids = if maps.any(Map::has_timers) { self.program_ids() } else { BTreeSet::new() };
        ids.retain(|id| !self.sharing_programs.contains(id) && ProgramHandle::by_id(*id).is_ok());
        ids
    }

    /// Whether a map has the global that a setting is for, and is not about to be discarded.
    pub fn holds_global(&self, setting: &Setting, discards: &[String]) -> bool {
        let name = format!("{}:{}", setting.program, setting.name);
        self.map_sets.iter().any(|old| {
            let stays = |map| !discards.iter().any(|name| old.is_called(map, name));
            old.object.global_place(&name).is_ok_and(|(map, _)| stays(map))
        })
    }

    pub fn check_backend(&self, backend: Backend) -> Result<()> {
        if (backend == Backend::Kernel) == (self.backend == Backend::Kernel) {
            return Ok(());
        }
        bail!(
            BadArgument,
            "the {backend} backend cannot share the maps of the {} backend; carry them over in a \
             map file",
            self.backend
        )
    }
}

/// Infers the settings of an attachment that has no record of them, from its current values.
fn presumed_settings(old: &MapSet) -> Settings {
    let (object, mut all) = (&old.object, Vec::new());
    for member in &object.members {
        let mut add = |name: &str, value| {
            all.push(Setting { is_presumed: true, ..Setting::new(Some(member), name, value) });
        };
        add("", Value::Priority(member.config.priority));
        if !member.hook.is_tc() {
            add("", Value::ChainOn(member.config.actions.0));
        }
        for &map in &member.maps {
            let spec = &object.maps[map];
            if spec.data.is_none() {
                add(&spec.name, Value::MapSize(spec.max_entries));
            } else if let (false, Ok(section)) = (spec.name.ends_with(".kconfig"), old.section(map))
            {
                let own = object.globals.iter().filter(|global| global.map == map);
                for global in own.filter(|global| constants::is_setting(object, global)) {
                    let bytes = global.bytes_in(&section);
                    let text = constants::text(object, global, &bytes);
                    add(&global.name, Value::Bytes(bytes, text));
                }
            }
        }
    }
    let hook = |it: &Member| Setting::new(None, it.function(), Value::Hook(it.hook.to_string()));
    all.extend(object.tc_members().iter().map(hook));
    Settings(all)
}
