//! Engines whose programs Linux runs on real traffic.

use std::path::PathBuf;

use xdplane_abi::program_type::{TC, XDP};
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::reporting;
use xdplane_object::chain::Counts;
use xdplane_object::chain::taps::{self, Tapping};
use xdplane_object::{Object, Slot};

use crate::engine::backend::kernel::{ByName, Kernel, Purpose, check_unshared};
use crate::engine::prepared::Prepared;
use crate::engine::replace::MapReuse;
use crate::types::bail;
use crate::{Backend, EngineBuilder, ErrorKind, Result};

/// xdplane's own maps that are reused across a replacement, as are those of the tap points.
const LASTING: [&str; 3] = [Counts::MAP, reporting::LOST, reporting::PRINTS];

impl EngineBuilder {
    /// Loads the programs into Linux to be attached: see the module `attach`.
    ///
    /// Unlike on a plain [`Backend::Kernel`], the programs see the real time, random numbers and
    /// CPU, and their verdicts are counted. A per-CPU map shows every CPU's copy, and the engine
    /// cannot run packets itself. An engine that is [`replacing`](Self::replacing) such an engine
    /// is attachable too.
    pub fn for_attachment(mut self) -> Self {
        self.attachable = true;
        self.backend(Backend::Kernel)
    }

    /// Sets the directory, in a BPF file system, for maps that are pinned by name as in libbpf. It
    /// applies only to an engine that is built [`for_attachment`](Self::for_attachment).
    ///
    /// An existing pin is used, unless the map is a [`fresh_map`](Self::fresh_map). A missing one
    /// is created when the engine is attached, and stays after it is detached.
    pub fn pin_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.pin_dir = Some(directory.into());
        self
    }

    pub(super) fn is_attachable(&self) -> bool {
        self.attachable || self.replaces.as_ref().is_some_and(|old| old.installed().is_some())
    }

    pub(super) fn load_attachable(
        &self,
        mut prepared: Prepared,
        MapReuse { shared, superseded, .. }: &MapReuse,
    ) -> Result<(Prepared, Kernel)> {
        let old = self.replaces.as_ref();
        let directory = self.pin_dir.as_ref().or(old.and_then(|old| old.pin_dir.as_ref()));
        let own = old.map(|old| old.program_ids()).unwrap_or_default();
        let by_name = directory.map(|it| ByName::look_up(&prepared, superseded, &own, it));
        let private = superseded.iter().filter(|(at, _)| !prepared.object.maps[**at].pinned);
        for map in private.filter_map(|(_, map)| map.store.kernel()) {
            // Another program could use it only by opening the attachment's own pins.
            check_unshared(map, &own).or_else(|error| match error.kind() {
                ErrorKind::Privilege => Ok(()),
                _ => Err(error),
            })?;
        }
        let by_name = by_name.transpose()?.unwrap_or_default();
        check_nesting(&prepared.object, |map| shared.contains_key(&map), &by_name)?;
        let program_type = prepared.object.programs[prepared.entry].kind.program_type();
        let is_counted = [&XDP, &TC].contains(&program_type);
        prepared.object.tapping = is_counted.then(|| tapping(&prepared.object)).flatten();
        let predecessors = old.map(|old| old.timer_owners()).unwrap_or_default();
        prepared.fit_to_kernel(is_counted, |prepared @ Prepared { object, .. }| {
            let shared =
                shared.iter().filter_map(|(&index, map)| Some((index, map.store.kernel()?)));
            let lasting = object.maps.iter().enumerate().filter_map(|(index, spec)| {
                let name = spec.name.as_str();
                let lasts = LASTING.contains(&name) || name.starts_with(taps::PREFIX);
                let lasts = lasts && object.is_generated(index);
                Some((index, old.filter(|_| lasts)?.installed()?.generated(&spec.name)?))
            });
            let pinned = by_name.found.iter().map(|(&index, map)| (index, map));
            let reused = shared.chain(lasting).chain(pinned).map(|(at, map)| (at, map.clone()));
            let mut kernel =
                Kernel::load(prepared, &reused.collect(), Purpose::Attach(by_name.clone()))?;
            kernel.predecessors.clone_from(&predecessors);
            Ok(kernel)
        })
    }
}

/// What the tap points need to know. A program that reads the driver's metadata can have none, as
/// Linux binds it to its interface and then allows it no program array.
fn tapping(object: &Object) -> Option<Tapping> {
    let (maps, mut changed_at) = (super::byte_order::stand_ins(object)?, Vec::new());
    for member in &object.members {
        let linked = object.link(member.program).ok()?;
        if xdplane_kernel::reads_metadata(&linked) {
            return None;
        }
        if !changed_at.contains(&member.hook) && !xdplane_vm::only_reads_packets(linked, &maps) {
            changed_at.push(member.hook);
        }
    }
    Some(Tapping { changed_at })
}

/// Refuses to reuse a map of maps that would keep the old version of a fresh inner map.
fn check_nesting(
    object: &Object,
    is_shared: impl Fn(usize) -> bool,
    by_name: &ByName,
) -> Result<()> {
    let stays = |map| is_shared(map) || by_name.found.contains_key(&map);
    let slots = (0..object.maps.len()).filter(|&outer| is_shared(outer));
    let mut slots =
        slots.flat_map(|outer| object.maps[outer].slots.iter().map(move |it| (outer, it.1)));
    slots.try_for_each(|(outer, slot)| match slot {
        Slot::Map(inner) if !stays(inner) => {
            let (outer, inner) = (&object.maps[outer].name, &object.maps[inner].name);
            bail!(
                BadArgument,
                "map `{outer}` cannot be carried over, as it is to hold the new map `{inner}`; {} \
                 starts it anew",
                Remedy::FreshMap.with(outer)
            )
        }
        _ => Ok(()),
    })
}
