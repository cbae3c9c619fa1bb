//! Selects among the programs that are pinned for a cgroup.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use xdplane::attach::{Cgroup, CgroupProgram, PinDir, PinnedFilter};
use xdplane::{Direction, Map, Setting};

use crate::args::CgroupTarget;

/// The pinned programs that a target selects. It fails if there is none.
pub fn find(
    target: CgroupTarget<'_>,
    pin_dir: &Path,
) -> Result<(PinDir, Cgroup, Vec<PinnedFilter>)> {
    let cgroup = Cgroup::open(target.path)?;
    let Some(pins) = PinDir::open(pin_dir)? else { bail!(absent(&cgroup, pin_dir)) };
    let filters = choose(&cgroup, pins.filters(&cgroup)?, target)?;
    ensure!(!filters.is_empty(), absent(&cgroup, pin_dir));
    Ok((pins, cgroup, filters))
}

/// The maps of some programs, without duplicates.
pub fn maps(filters: &[PinnedFilter]) -> Vec<Map> {
    let mut maps = Vec::new();
    for (at, filter) in filters.iter().enumerate() {
        let is_new = |map: &Map| !filters[..at].iter().any(|it| it.shares_map(filter, map.name()));
        maps.extend(filter.maps().into_iter().filter(is_new));
    }
    maps
}

/// A program that has the map. It fails if different maps have that name.
pub fn owner_of<'a>(name: &str, filters: &'a [PinnedFilter]) -> Result<&'a PinnedFilter> {
    let having: Vec<_> = filters.iter().filter(|it| it.map(name).is_ok()).collect();
    let Some(first) = having.first() else {
        let names = BTreeSet::from_iter(maps(filters).iter().map(|map| map.name().to_owned()));
        bail!("there is no map `{name}`; the maps are: {}", Vec::from_iter(names).join(", "));
    };
    ensure!(having.iter().all(|it| it.shares_map(first, name)), undecided(having));
    Ok(first)
}

/// The program that has all of the others' maps, not counting constants.
pub fn sole_owner<'a>(filters: &[&'a PinnedFilter]) -> Option<&'a PinnedFilter> {
    filters.iter().copied().find(|owner| filters.iter().all(|other| owner.has_maps_of(other)))
}

/// The same, where the user must otherwise choose.
pub fn main_owner(filters: &[PinnedFilter]) -> Result<&PinnedFilter> {
    sole_owner(&Vec::from_iter(filters)).with_context(|| undecided(filters))
}

/// A constant that has been set differently for some of the programs, and is not among `resolved`.
pub(super) fn conflicting_setting(filters: &[&PinnedFilter], resolved: &[&str]) -> Option<String> {
    let constants = |filter: &&PinnedFilter| {
        let sections = filter.maps().into_iter().filter(Map::is_constant);
        Vec::from_iter(sections.map(|map| map.get([0; 4]).ok()))
    };
    if filters.windows(2).all(|pair| constants(&pair[0]) == constants(&pair[1])) {
        return None;
    }
    let all: Vec<_> = filters.iter().map(|filter| filter.settings()).collect();
    let conflicts = |setting: &&Setting| {
        let has_it =
            |own: &Vec<Setting>| own.iter().any(|it| it.to_string() == setting.to_string());
        setting.option() == "set" && !resolved.contains(&setting.name()) && !all.iter().all(has_it)
    };
    all.iter().flatten().find(conflicts).map(|setting| setting.name().into())
}

fn undecided<'a>(filters: impl IntoIterator<Item = &'a PinnedFilter>) -> String {
    format!("choose a program with --only or --direction: {}", list(filters))
}

pub fn choose(
    cgroup: &Cgroup,
    all: Vec<PinnedFilter>,
    target: CgroupTarget<'_>,
) -> Result<Vec<PinnedFilter>> {
    let is_selected = |filter: &&PinnedFilter| {
        target.only.is_none_or(|name| name == filter.name() || name == filter.object())
            && target.direction.is_none_or(|direction| direction == filter.direction())
    };
    let chosen: Vec<_> = all.iter().filter(is_selected).cloned().collect();
    let path = cgroup.path().display();
    ensure!(all.is_empty() || !chosen.is_empty(), "{path}: no such program; it has {}", list(&all));
    Ok(chosen)
}

/// The program of the same name in that direction, or else the only one in that direction.
pub(super) fn predecessor<'a>(
    cgroup: &Cgroup,
    present: &'a [PinnedFilter],
    function: &str,
    direction: Direction,
) -> Result<&'a PinnedFilter> {
    let in_direction: Vec<_> =
        present.iter().filter(|filter| filter.direction() == direction).collect();
    let (path, all) = (cgroup.path().display(), list(present));
    match (in_direction.iter().find(|filter| filter.name() == function), &in_direction[..]) {
        (Some(old), _) | (None, [old]) => Ok(old),
        (None, []) => bail!(
            "{path}: `{function}` is for {direction}, and there is only {all} to replace; \
             `xdplane attach` adds it, and --direction overrides its section"
        ),
        _ => bail!("{path}: say with --only which program `{function}` replaces: {all}"),
    }
}

pub(super) fn list<'a>(filters: impl IntoIterator<Item = &'a PinnedFilter>) -> String {
    let names =
        filters.into_iter().map(|filter| format!("{} ({})", filter.name(), filter.direction()));
    names.collect::<Vec<_>>().join(", ")
}

pub(super) fn effective(cgroup: &Cgroup) -> Vec<CgroupProgram> {
    Direction::BOTH.into_iter().flat_map(|it| cgroup.effective(it).unwrap_or_default()).collect()
}

pub fn absent(cgroup: &Cgroup, pin_dir: &Path) -> String {
    let path = cgroup.path().display();
    let others = Direction::BOTH.into_iter().flat_map(|it| cgroup.attached(it).unwrap_or_default());
    match others.into_iter().next() {
        None => match effective(cgroup).iter().find_map(|it| Some((it, it.cgroup()?))) {
            Some((filter, above)) => format!(
                "{path}: nothing is attached to it; it inherits {filter} from {}",
                above.display()
            ),
            None => format!(
                "{path}: nothing is attached; `xdplane attach PROG --cgroup {path}` does that"
            ),
        },
        Some(other) => format!(
            "{path}: it has the program {other}, which xdplane has not pinned in {}, and leaves \
             alone; use the tool that attached it, or the --pin-dir that was given then",
            pin_dir.display()
        ),
    }
}
