//! Which of a cgroup's pinned filters a command means.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use xdplane::Direction;
use xdplane::attach::{Cgroup, PinDir, PinnedFilter};

use crate::args::CgroupTarget;

/// The pinned filters that a target means, of which there is at least one.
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

/// One filter for each set of maps.
pub fn map_owners(filters: Vec<PinnedFilter>) -> Vec<PinnedFilter> {
    let mut owners: Vec<PinnedFilter> = Vec::new();
    for filter in filters {
        if !owners.iter().any(|owner| owner.shares_maps_with(&filter)) {
            owners.push(filter);
        }
    }
    owners
}

/// The one of some [`map_owners`] that has a map.
pub fn owner_of(map: &str, owners: Vec<PinnedFilter>) -> Result<PinnedFilter> {
    let (having, others): (Vec<_>, Vec<_>) = owners.into_iter().partition(|it| it.map(map).is_ok());
    if having.is_empty() {
        let maps = others.iter().flat_map(PinnedFilter::maps).map(|map| map.name().to_owned());
        bail!("there is no map `{map}`; the maps are: {}", maps.collect::<Vec<_>>().join(", "));
    }
    sole_owner(having)
}

/// Fails unless all the filters have the same maps.
pub fn sole_owner(filters: Vec<PinnedFilter>) -> Result<PinnedFilter> {
    match <[_; 1]>::try_from(map_owners(filters)) {
        Ok([only]) => Ok(only),
        Err(several) => bail!("choose a filter with --only or --direction: {}", list(&several)),
    }
}

pub(super) fn choose(
    cgroup: &Cgroup,
    all: Vec<PinnedFilter>,
    target: CgroupTarget<'_>,
) -> Result<Vec<PinnedFilter>> {
    let is_meant = |filter: &&PinnedFilter| {
        target.only.is_none_or(|name| name == filter.name())
            && target.direction.is_none_or(|direction| direction == filter.direction())
    };
    let chosen: Vec<_> = all.iter().filter(is_meant).cloned().collect();
    let path = cgroup.path().display();
    ensure!(all.is_empty() || !chosen.is_empty(), "{path}: no such filter; it has {}", list(&all));
    Ok(chosen)
}

/// The filter of the same name in that direction, or else the only one there.
pub(super) fn predecessor<'a>(
    cgroup: &Cgroup,
    present: &'a [PinnedFilter],
    function: &str,
    direction: Direction,
) -> Result<&'a PinnedFilter> {
    let facing: Vec<_> = present.iter().filter(|filter| filter.direction() == direction).collect();
    let (path, all) = (cgroup.path().display(), list(present));
    match (facing.iter().find(|filter| filter.name() == function), &facing[..]) {
        (Some(old), _) | (None, [old]) => Ok(old),
        (None, []) => bail!(
            "{path}: `{function}` is for {direction}, and there is only {all} to replace; \
             `xdplane attach` adds it"
        ),
        _ => bail!("{path}: say with --only which filter `{function}` replaces: {all}"),
    }
}

fn list(filters: &[PinnedFilter]) -> String {
    let names = filters.iter().map(|filter| format!("{} ({})", filter.name(), filter.direction()));
    names.collect::<Vec<_>>().join(", ")
}

pub(super) fn absent(cgroup: &Cgroup, pin_dir: &Path) -> String {
    let path = cgroup.path().display();
    let others = Direction::BOTH.into_iter().flat_map(|it| cgroup.attached(it).unwrap_or_default());
    match others.into_iter().next() {
        None => {
            format!("{path}: nothing is attached; `xdplane attach PROG --cgroup {path}` does that")
        }
        Some(other) => format!(
            "{path}: it has the filter {other}, which xdplane has not pinned in {}, and leaves \
             alone; use the tool that attached it, or the --pin-dir that was given then",
            pin_dir.display()
        ),
    }
}
