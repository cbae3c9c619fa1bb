//! Decides which old map each new one continues, and which old ones are kept.

use std::collections::{BTreeMap, BTreeSet};

use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_object::MapSpec;
use xdplane_object::chain::{Counts, Member, SHORT_NAME};
use xdplane_object::compat::{self, TypedMap};

use super::globals::{self, Copied};
use super::{constants, matching, slots};
use crate::engine::PreviousEngine;
use crate::engine::map_set::MapSet;
use crate::engine::prepared::Prepared;
use crate::engine::transaction::{Write, resize};
use crate::types::list;
use crate::{Engine, Error, ErrorKind, Map, Result};

#[derive(Debug, Default)]
pub(crate) struct MapReuse {
    /// The maps that the new programs use as they are, by their new indices.
    pub shared: BTreeMap<usize, Map>,
    /// The old maps that a resized or fresh map replaces, by the new map's index.
    pub superseded: BTreeMap<usize, Map>,
    /// Those of them whose entries are to be copied.
    resized: Vec<(usize, Map)>,
    /// The maps of a snapshot that are to be copied, by their new indices.
    pub restored: BTreeMap<usize, Map>,
    /// For each old map set, the new index of each map that is continued in any way.
    continued: Vec<BTreeMap<usize, usize>>,
    /// The builder's settings for globals in shared maps.
    writes: Vec<Write>,
    /// The counter slots of added members. They must be zeroed if the counters are shared.
    new_slots: Vec<u32>,
    kept: Vec<MapSet>,
    notes: Vec<String>,
    changes: Vec<String>,
}

struct Planner<'a> {
    new: &'a mut Prepared,
    reuse: MapReuse,
    /// The new maps that need nothing from an older map set.
    decided: BTreeSet<usize>,
    /// Why a new map cannot reuse the old one of its name. A kept map may still fit instead.
    problems: BTreeMap<usize, String>,
    /// The new globals that have got an old value.
    filled: BTreeSet<usize>,
    /// The new maps that lists will fill.
    refilled: BTreeSet<usize>,
    is_from_snapshot: bool,
    discard: &'a [String],
    discarded: BTreeSet<&'a str>,
}

/// The parts of an old map set that the new programs have not taken.
#[derive(Default)]
struct Remaining {
    maps: BTreeSet<usize>,
    taken_globals: BTreeSet<usize>,
    continued: BTreeMap<usize, usize>,
}

impl MapReuse {
    /// Decides what is reused, and changes nothing that exists. Call it before the programs are
    /// wrapped, since members that stay get their old counter slots.
    pub fn plan(
        previous: &PreviousEngine,
        new: &mut Prepared,
        discard: &[String],
        refill: &[String],
    ) -> Result<Self> {
        let (running, initial) = (previous.running(), globals::initial_values(&new.object));
        let matches = matching::members(&running.object.members, &new.object.members);
        let reuse = Self {
            new_slots: take_slots(&running.object.members, &mut new.object.members, &matches),
            changes: member_changes(&running.object.members, &new.object.members, &matches),
            ..Self::default()
        };
        let (decided, problems, filled, discarded) = Default::default();
        let refilled = refill.iter().filter_map(|name| new.object.map_index(name)).collect();
        let is_from_snapshot = previous.saved.is_some();
        let mut planner = Planner {
            new,
            reuse,
            decided,
            problems,
            filled,
            refilled,
            is_from_snapshot,
            discard,
            discarded,
        };
        for (age, old) in previous.map_sets.iter().enumerate() {
            planner.take_from(old, age > 0, previous.pin_dir.is_some())?;
        }
        planner.check()?;
        let Planner { new, mut reuse, .. } = planner;
        new.set_globals()?;
        reuse.notes.extend(globals::overridden(new, &initial).filter(|_| !is_from_snapshot));
        reuse.writes = globals::writes(new, &reuse.shared)?;
        reuse.changes.extend(constants::changes(running, &new.object, &matches)?);
        let counters = running.counters.clone().filter(|_| new.is_chain());
        reuse.shared.extend(counters.map(|map| (new.object.maps.len(), map)));
        Ok(reuse)
    }

    /// Completes the new engine, without changing anything that the old programs can see.
    pub fn apply(self, previous: &PreviousEngine, new: &mut Engine) -> Result<()> {
        let Self { continued, writes, resized, restored, new_slots, notes, changes, kept, .. } =
            self;
        new.notes.extend(notes);
        new.changes.extend(changes);
        match &previous.saved {
            None => new.kept = kept,
            Some(saved) => {
                restored.iter().try_for_each(|(&index, map)| saved.restore(map, new, index))?;
                saved.pass_to(new)?;
            }
        }
        new.reused_maps = continued.iter().flat_map(BTreeMap::values).copied().collect();
        previous.map_sets.iter().zip(continued).try_for_each(|(old, moved)| {
            slots::refill(old, previous.saved.as_deref(), moved, new)
        })?;
        previous.timers.pass_to(new);
        if let Some(counters) = new.object.counters() {
            let counters = new.map_at(counters)?;
            let zero = |slot: &u32| counters.insert(slot.to_ne_bytes(), [0; Counts::SIZE]);
            new_slots.iter().try_for_each(zero)?;
        }
        let copy = |(index, from): (usize, Map)| Ok((index, (from, new.map_at(index)?)));
        let resized = resized.into_iter().map(copy).collect::<Result<_>>()?;
        let pending = new.pending.get_mut().get_or_insert_default();
        pending.writes.extend(writes);
        pending.resized = resized;
        Ok(())
    }
}

impl Planner<'_> {
    fn take_from(&mut self, old: &MapSet, is_kept: bool, pins_by_name: bool) -> Result<()> {
        let stays_pinned = |index: usize| pins_by_name && old.object.maps[index].pinned;
        let maps = (0..old.maps.len()).filter(|&at| old.is_worth_keeping(at) && !stays_pinned(at));
        let mut rest = Remaining { maps: maps.collect(), ..Remaining::default() };
        if is_kept {
            self.drop_discarded(old, &mut rest);
        }
        let matches = matching::members(&old.object.members, &self.new.object.members);
        for (index, was) in matching::maps(old, &self.new.object, &matches, &self.decided) {
            if is_kept && !rest.maps.contains(&was) || self.new.object.maps[index].read_only {
                continue;
            }
            let has_gone_on = self.take_map(old, was, index, &mut rest);
            match has_gone_on? {
                Ok(()) => _ = self.problems.remove(&index),
                Err(problem) if !is_kept || is_related(old, was, self.new, index) => {
                    self.problems.entry(index).or_insert(problem);
                }
                Err(problem) => {
                    let cause = problem.split(';').next().unwrap_or_default();
                    self.reuse.changes.push(format!("the kept {cause}"));
                }
            }
        }
        self.drop_discarded(old, &mut rest);
        let (verb, named) = match is_kept {
            true => ("taken up again", Vec::from_iter(rest.continued.keys())),
            false if self.is_from_snapshot => {
                rest.maps.iter().for_each(|&at| self.doubt_cut_name(&old.object.maps[at]));
                let names = list(rest.maps.iter().map(|&at| old.object.maps[at].name.as_str()));
                let note = format!("no program uses all of these maps of the snapshot: {names}");
                self.reuse.notes.extend((!names.is_empty()).then_some(note));
                ("", Vec::new())
            }
            false => ("kept, though no program uses them", Vec::from_iter(&rest.maps)),
        };
        self.report(verb, old, named.into_iter().copied());
        self.reuse
            .kept
            .extend((!rest.maps.is_empty()).then(|| old.part(&rest.maps, &rest.taken_globals)));
        self.reuse.continued.push(rest.continued);
        Ok(())
    }

    /// A snapshot of another loader's map may have only the start of its name. A new map with that
    /// start may be the same one, and must not silently begin empty.
    fn doubt_cut_name(&mut self, saved: &MapSpec) {
        let plain = |spec: &MapSpec| spec.name.rsplit(':').next().unwrap_or_default().to_owned();
        let name = plain(saved);
        let start = match name.split_once('#') {
            Some((start, _)) => start,
            None if saved.value_type.is_none() => &name,
            None => return,
        };
        for (index, spec) in self.new.object.maps.iter().enumerate() {
            let is_settled = self.decided.contains(&index) || self.new.fresh.contains(&index);
            let may_be_it = start.len() == SHORT_NAME
                && plain(spec).starts_with(start)
                && spec.kind == saved.kind;
            if may_be_it && !is_settled {
                self.problems.entry(index).or_insert(format!(
                    "map `{}` cannot be carried over: the snapshot's maps have only the first \
                     {SHORT_NAME} characters of its name, as in `{}`; {} starts it empty",
                    spec.name,
                    saved.name,
                    Remedy::FreshMap.with(&spec.name)
                ));
            }
        }
    }

    /// Reuses one old map. The inner error says why that is not possible.
    fn take_map(
        &mut self,
        old: &MapSet,
        was: usize,
        index: usize,
        rest: &mut Remaining,
    ) -> Result<Result<(), String>> {
        let (Some(shape), Some(map)) = (old.shape(was), &old.maps[was]) else { return Ok(Ok(())) };
        let spec = &self.new.object.maps[index];
        let (name, kind) = (spec.name.clone(), spec.kind);
        if self.new.fresh.contains(&index) {
            self.reuse.changes.push(format!("map `{name}` starts anew"));
            self.reuse.superseded.insert(index, map.clone());
        } else if spec.data.is_some() {
            let (value, object) = (old.section(was)?, &mut self.new.object);
            let inherited = globals::copy_values(old, was, &value, object, index, &mut self.filled);
            let Copied { taken, is_in_place, is_whole } = match inherited {
                Ok(copy_values) => copy_values,
                Err(problem) => return Ok(Err(problem)),
            };
            if !is_in_place && !taken.is_empty() && !self.is_from_snapshot {
                self.reuse.notes.push(format!(
                    "`{name}` has gained, lost or moved variables, so the values of the rest were \
                     copied; what the old program writes to them from then on is not carried over"
                ));
            }
            rest.continued.extend((is_in_place || !taken.is_empty()).then_some((was, index)));
            rest.taken_globals.extend(taken);
            if !is_in_place {
                rest.maps.retain(|&map| map != was || !is_whole);
                return Ok(Ok(()));
            }
            // The new section has the values already, as its initial data.
            self.reuse.shared.extend((!self.is_from_snapshot).then(|| (index, map.clone())));
        } else if kind.holds_programs() && kind == map.kind() {
            // If it were shared, a tail call could lead from old code into new.
            rest.continued.insert(was, index);
        } else if [kind.class(), map.class()].contains(&Class::Events) {
            // Records that wait in a ring would be misread as those of another program.
            if self.change(shape, index).is_some() || !is_related(old, was, self.new, index) {
                self.reuse.changes.push(format!("map `{name}` is new, and unlike the old one"));
                self.reuse.superseded.insert(index, map.clone());
                return Ok(Ok(()));
            }
            self.share(old, map, index);
        } else {
            if let Err(problem) = self.continue_map(old, shape, map, index)? {
                return Ok(Err(format!(
                    "map `{name}` cannot be carried over: {problem}; {} starts it empty",
                    Remedy::FreshMap.with(&name)
                )));
            }
            rest.continued.insert(was, index);
        }
        rest.maps.remove(&was);
        self.decided.insert(index);
        Ok(Ok(()))
    }

    fn continue_map(
        &mut self,
        old: &MapSet,
        shape: TypedMap<'_>,
        map: &Map,
        index: usize,
    ) -> Result<Result<(), String>> {
        if self.change(shape, index).is_none() {
            self.reuse.changes.extend((map.has_timers() && !self.is_from_snapshot).then(|| {
                format!(
                    "map `{}`: each timer calls the old program's callback until it is given a \
                     new one",
                    map.name()
                )
            }));
            self.share(old, map, index);
            return Ok(Ok(()));
        }
        let new = self.new.object.typed_map(index);
        let (name, was, is) = (&new.spec.name, shape.spec.max_entries, new.spec.max_entries);
        let resized = MapSpec { max_entries: was, ..new.spec.clone() };
        if let Some(change) = compat::change(shape, TypedMap { spec: &resized, ..new }) {
            return Ok(Err(change));
        }
        let is_copied = !self.refilled.contains(&index);
        if is_copied && let Some(why) = resize::obstacle(map, is)? {
            return Ok(Err(format!(
                "its max_entries has changed from {was} to {is}, and {why}; {} keeps it as it is",
                Remedy::MapSize.with(name).with(was)
            )));
        }
        let entries = if is_copied { "; its entries are copied" } else { "" };
        self.reuse.changes.push(format!("map `{name}`: max_entries {was} -> {is}{entries}"));
        self.reuse.superseded.insert(index, map.clone());
        match self.is_from_snapshot {
            true => self.reuse.restored.extend(is_copied.then(|| (index, map.clone()))),
            false => {
                self.reuse.resized.extend((!is_private(old, map)).then(|| (index, map.clone())))
            }
        }
        Ok(Ok(()))
    }

    fn share(&mut self, old: &MapSet, map: &Map, index: usize) {
        if self.is_from_snapshot {
            // So the copy takes the place of any map that is pinned by its name.
            self.reuse.superseded.insert(index, map.clone());
            self.reuse.restored.insert(index, map.clone());
        } else if !is_private(old, map) {
            self.reuse.shared.insert(index, map.clone());
        }
    }

    fn change(&mut self, old: TypedMap<'_>, index: usize) -> Option<String> {
        if self.new.sized_by_default.contains(&(index as u32)) {
            self.new.object.maps[index].max_entries = old.spec.max_entries;
        }
        compat::change(old, self.new.object.typed_map(index))
    }

    fn drop_discarded(&mut self, old: &MapSet, rest: &mut Remaining) {
        let mut gone = BTreeSet::new();
        for name in self.discard {
            let meant = rest.maps.iter().filter(|&&index| old.is_called(index, name));
            let meant: Vec<_> = meant.copied().collect();
            self.discarded.extend((!meant.is_empty()).then_some(name.as_str()));
            gone.extend(meant);
        }
        rest.maps.retain(|index| !gone.contains(index));
        self.report("discarded", old, gone.into_iter());
    }

    fn report(&mut self, verb: &str, old: &MapSet, maps: impl Iterator<Item = usize>) {
        let names = list(maps.map(|index| old.object.maps[index].name.as_str()));
        self.reuse.changes.extend((!names.is_empty()).then(|| format!("maps {verb}: {names}")));
    }

    fn check(&self) -> Result<()> {
        let mut problems = Vec::from_iter(self.problems.values().cloned());
        for name in self.discard.iter().filter(|name| !self.discarded.contains(name.as_str())) {
            let kept = self.reuse.kept.iter().flat_map(|kept| kept.maps.iter().flatten());
            problems.push(match list(kept.map(Map::name)) {
                _ if self.new.object.map_index(name).is_some() => format!(
                    "{}: the new programs use that map; {} empties it",
                    Remedy::Discard.with(name),
                    Remedy::FreshMap.with(name)
                ),
                kept if kept.is_empty() => {
                    format!("{}: no map is kept", Remedy::Discard.with(name))
                }
                kept => format!("{}: the kept maps are {kept}", Remedy::Discard.with(name)),
            });
        }
        match problems.is_empty() {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::BadArgument, problems.join("\n"))),
        }
    }
}

/// Whether a map cannot be shared. Maps of maps and devmaps hold indices of their own engine, and
/// an event map holds nothing. An attachment's are still shared, as other processes may use them.
fn is_private(old: &MapSet, map: &Map) -> bool {
    let names_programs = map.store.vm().is_some() && map.store.may_name_programs();
    old.installed.is_none()
        && (matches!(map.class(), Class::Maps | Class::Events) || names_programs)
}

/// Whether two maps are the same program's, and not just of the same name.
fn is_related(old: &MapSet, was: usize, new: &Prepared, index: usize) -> bool {
    let owners = |members: &[Member], map| -> Vec<Member> {
        members.iter().filter(|member| member.maps.contains(&map)).cloned().collect()
    };
    let (before, now) = (owners(&old.object.members, was), owners(&new.object.members, index));
    let is_same = |a: &Member, b: &Member| a.function() == b.function() || a.source == b.source;
    new.object.maps[index].pinned || before.iter().any(|a| now.iter().any(|b| is_same(a, b)))
}

/// Old and new programs overlap briefly, so an added member gets a slot that neither uses.
fn take_slots(old: &[Member], new: &mut [Member], matches: &[Option<usize>]) -> Vec<u32> {
    let used: BTreeSet<_> = old.iter().map(|member| member.slot).collect();
    let mut free = (Counts::TOTALS + 1..Counts::SLOTS).filter(|slot| !used.contains(slot));
    let mut new_slots = Vec::new();
    for (member, matched) in new.iter_mut().zip(matches) {
        let kept = matched.map(|index| old[index].slot);
        member.slot = kept.or_else(|| free.next()).unwrap_or(member.slot);
        new_slots.extend(kept.is_none().then_some(member.slot));
    }
    new_slots
}

fn member_changes(old: &[Member], new: &[Member], matches: &[Option<usize>]) -> Vec<String> {
    let added = new.iter().zip(matches).filter(|(_, was)| was.is_none()).map(|(it, _)| &*it.name);
    let gone =
        (0..old.len()).filter(|&was| !matches.contains(&Some(was))).map(|was| &*old[was].name);
    let hooks_only_of = |some: &[Member], others: &[Member]| {
        let own = some.iter().filter(|member| others.iter().all(|it| it.hook != member.hook));
        let mut names: Vec<_> = own.map(|member| member.hook.to_string()).collect();
        names.dedup();
        names.join(", ")
    };
    let named = [
        ("programs added", list(added)),
        ("programs removed", list(gone)),
        ("hooks added", hooks_only_of(new, old)),
        ("hooks removed", hooks_only_of(old, new)),
    ];
    let named = named.into_iter().filter(|(_, names)| !names.is_empty());
    named.map(|(what, names)| format!("{what}: {names}")).collect()
}
