//! The state in a snapshot. An engine takes it over as it would that of an engine it replaces,
//! except that every map is copied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use xdplane_object::Object;

use super::PreviousEngine;
use super::timers::PreviousTimers;
use crate::engine::map_set::MapSet;
use crate::engine::{Settings, Source};
use crate::{Backend, Engine, Result, Routes};

/// Readings of one boot time differ a little, as the wall clock is corrected.
const SAME_BOOT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(crate) struct SavedEngine {
    /// What messages call the snapshot.
    pub name: Arc<str>,
    /// Empty if it has no code.
    pub sources: Vec<Source>,
    pub map_sets: Vec<MapSet>,
    pub settings: Settings,
    pub routes: Option<Routes>,
    /// The index and the Ethernet address of the interface that the programs were on.
    pub ifindex: Option<u32>,
    pub mac: Option<[u8; 6]>,
    pub interfaces: BTreeMap<u32, String>,
    /// Both since 1970.
    pub time: Duration,
    pub boot_time: Duration,
    /// The CPU whose copies the first worker gets.
    pub cpu: Option<usize>,
    /// A sentence on each map whose contents it lacks.
    pub gaps: Vec<String>,
    /// What else the user should know of it.
    pub notes: Vec<String>,
}

/// What an engine remembers of the snapshot that it started from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resumed {
    /// The snapshot's name, if the engine has no programs but the snapshot's own.
    pub stands_for: Option<Arc<str>>,
    /// Packets from this address are outgoing, unless the capture or the user says otherwise.
    pub mac: Option<[u8; 6]>,
    pub gaps: Vec<String>,
}

impl SavedEngine {
    pub fn as_previous(self: &Arc<Self>, backend: Backend, workers: u32) -> PreviousEngine {
        PreviousEngine {
            backend,
            arena: None,
            workers,
            network: None,
            connections: None,
            pin_dir: None,
            settings: self.settings.clone(),
            sharing_programs: BTreeSet::new(),
            map_sets: self.map_sets.clone(),
            timers: PreviousTimers::Elsewhere,
            sources: self.sources.clone(),
            saved: Some(Arc::clone(self)),
        }
    }

    /// Moves a time since its host's boot to this host's clock, which has run for `uptime`.
    pub fn time_here(&self, nanoseconds: u64, uptime: Duration) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let then = self.boot_time + Duration::from_nanos(nanoseconds);
        (then + uptime).saturating_sub(now).as_nanos().try_into().unwrap_or(u64::MAX)
    }

    /// Gives `__kconfig` variables the values that they had on the snapshot's host.
    pub fn give_kconfig(&self, object: &mut Object) {
        let old = &self.map_sets[0];
        let is_kconfig = |map: usize| old.object.maps[map].name.ends_with(".kconfig");
        let known = Vec::from_iter(old.object.globals.iter().filter(|it| is_kconfig(it.map)));
        for variable in object.kconfig().to_vec() {
            let found = known.iter().find(|it| it.name.rsplit(':').next() == Some(&variable.name));
            if let Some((global, Ok(section))) = found.map(|it| (it, old.section(it.map))) {
                let name = object.globals[variable.global].name.clone();
                // A variable of another size is left to this host.
                let _ = object.set_global_bytes(&name, &global.bytes_in(&section));
            }
        }
    }

    /// Sets a replay's clocks as they were, and tells the user what the snapshot lacks.
    pub(super) fn pass_to(&self, new: &mut Engine) -> Result<()> {
        let about = |note: &String| format!("{}: {note}", self.name);
        new.notes.extend(self.gaps.iter().chain(&self.notes).map(about));
        let is_saved = |source: &Source| {
            self.sources.iter().any(|it| Arc::ptr_eq(&it.object.parsed, &source.object.parsed))
        };
        new.resumed = Resumed {
            stands_for: new.sources.iter().all(is_saved).then(|| self.name.clone()),
            mac: self.mac,
            gaps: self.gaps.iter().map(about).collect(),
        };
        if !new.is_live() {
            new.set_boot_time(SystemTime::UNIX_EPOCH + self.boot_time)?;
            new.workers.iter_mut().for_each(|worker| worker.resume_at(self.time));
            return Ok(());
        }
        let here =
            new.boot_time().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        if here.is_some_and(|here| here.abs_diff(self.boot_time) > SAME_BOOT) {
            let note = "its host booted at another time, so timestamps in its maps are off here";
            new.notes.push(about(&note.into()));
        }
        Ok(())
    }
}
