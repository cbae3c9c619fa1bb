//! The status of a cgroup: its own programs, those that are effective, and what a meter counted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Owner, SettingStatus, TargetStatus, names};
use crate::attach::{Cgroup, CgroupProgram, Foreign, PinDir, PinnedFilter};
use crate::supervisor::counters::MeterRow;
use crate::{Direction, Map, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct CgroupStatus {
    pub cgroup: String,
    pub cgroup_id: u64,
    pub ingress: CgroupHook,
    pub egress: CgroupHook,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Vec<MeterRow>>,
}

/// The programs of one direction, in the order that they run.
#[derive(Clone, Serialize, Deserialize)]
pub struct CgroupHook {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<String>,
    pub attached: Vec<HookedProgram>,
    pub effective: Vec<HookedProgram>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HookedProgram {
    pub id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Where it is attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pins: Option<String>,
}

impl TargetStatus {
    pub fn cgroup(cgroup: &Cgroup, pins: Option<&PinDir>) -> Result<Self> {
        let mut notes = Vec::new();
        let mut pinned_on = |cgroup: &Cgroup| {
            let found = pins.map(|pins| pins.filters(cgroup)).transpose();
            found.map_err(|error| notes.push(error.to_string())).ok().flatten().unwrap_or_default()
        };
        let own = pinned_on(cgroup);
        let above = cgroup.path().ancestors().skip(1).map_while(|path| Cgroup::open(path).ok());
        let all: Vec<_> = own.iter().cloned().chain(above.flat_map(|it| pinned_on(&it))).collect();
        let [ingress, egress] = Direction::BOTH.map(|it| CgroupHook::of(cgroup, it, &all));
        let sorted_names = |of: fn(&PinnedFilter) -> Vec<Map>| {
            Vec::from_iter(BTreeSet::from_iter(own.iter().flat_map(|it| names(&of(it)))))
        };
        let (mut maps, kept) =
            (sorted_names(PinnedFilter::maps), sorted_names(PinnedFilter::kept_maps));
        let status = CgroupStatus {
            cgroup: cgroup.path().display().to_string(),
            cgroup_id: cgroup.id(),
            ingress: ingress?,
            egress: egress?,
            traffic: traffic(cgroup, &own, &all),
        };
        let owner = if own.is_empty() { Owner::Other } else { Owner::Attach };
        let mut settings = Vec::new();
        for row in own.iter().flat_map(|filter| SettingStatus::all(&filter.settings())) {
            settings.extend((!settings.contains(&row)).then_some(row));
        }
        let mut open_maps: Vec<_> = own.iter().flat_map(PinnedFilter::maps).collect();
        if own.is_empty()
            && let Ok(Some(others)) = Foreign::on_cgroup(cgroup, None)
        {
            open_maps = others.maps();
            maps = names(&open_maps);
        }
        Ok(Self {
            owner,
            cgroup: Some(status),
            maps,
            kept,
            settings,
            notes,
            open_maps,
            ..Self::default()
        })
    }
}

/// Reads the nearest meter in each direction. One on an ancestor counts other cgroups too.
fn traffic(cgroup: &Cgroup, own: &[PinnedFilter], all: &[PinnedFilter]) -> Option<Vec<MeterRow>> {
    let paths = all.iter().any(is_meter).then(|| cgroup.paths())?;
    let mut rows = Vec::new();
    for direction in Direction::BOTH {
        let faces = |filter: &&PinnedFilter| is_meter(filter) && filter.direction() == direction;
        let Some(meter) = all.iter().find(faces) else { continue };
        let is_own = own.iter().any(|filter| filter.id() == meter.id());
        for mut row in MeterRow::all(&meter.map("traffic").ok()?) {
            row.cgroup = paths.get(&row.cgroup_id).map(|path| path.display().to_string());
            if row.direction == direction.to_string() && (is_own || row.cgroup.is_some()) {
                rows.push(row);
            }
        }
    }
    rows.sort_by(|a, b| a.cgroup.cmp(&b.cgroup));
    Some(rows)
}

fn is_meter(filter: &PinnedFilter) -> bool {
    filter.object() == "meter"
}

impl CgroupHook {
    fn of(cgroup: &Cgroup, direction: Direction, pinned: &[PinnedFilter]) -> Result<Self> {
        let describe = |program: &CgroupProgram| {
            let ours = pinned.iter().find(|filter| filter.id() == program.id());
            HookedProgram {
                id: program.id(),
                name: ours.map(PinnedFilter::name).or(program.name()).map(String::from),
                cgroup: program.cgroup().map(|path| path.display().to_string()),
                object: ours.map(|filter| filter.object().into()),
                pins: ours.map(|filter| filter.path().display().to_string()),
            }
        };
        Ok(Self {
            sharing: cgroup.sharing(direction)?.map(|sharing| sharing.to_string()),
            attached: cgroup.attached(direction)?.iter().map(describe).collect(),
            effective: cgroup.effective(direction)?.iter().map(describe).collect(),
        })
    }
}
