//! The status of a cgroup: its own filters, those that are effective, and what a meter counted.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xdplane::Direction;
use xdplane::attach::{Cgroup, CgroupProgram, PinDir, PinnedFilter};

use super::model::{Attached, Owner, SettingRow, names};
use crate::format::Table;
use crate::format::numbers::rate;
use crate::report::builtins::{Meter, Traffic};

#[derive(Clone, Serialize, Deserialize)]
pub struct CgroupStatus {
    pub cgroup: String,
    cgroup_id: u64,
    ingress: Filters,
    egress: Filters,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traffic: Option<Traffic>,
}

/// Those of one direction, in the order that they run.
#[derive(Clone, Serialize, Deserialize)]
struct Filters {
    #[serde(skip_serializing_if = "Option::is_none")]
    sharing: Option<String>,
    attached: Vec<Filter>,
    effective: Vec<Filter>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Filter {
    id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Where it is attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pins: Option<String>,
}

impl Attached {
    pub fn cgroup(cgroup: &Cgroup, pins: Option<&PinDir>) -> Result<Self> {
        let mut notes = Vec::new();
        let mut pinned_on = |cgroup: &Cgroup| {
            let found = pins.map(|pins| pins.filters(cgroup)).transpose();
            found.map_err(|error| notes.push(error.to_string())).ok().flatten().unwrap_or_default()
        };
        let own = pinned_on(cgroup);
        let above = cgroup.path().ancestors().skip(1).map_while(|path| Cgroup::open(path).ok());
        let all: Vec<_> = own.iter().cloned().chain(above.flat_map(|it| pinned_on(&it))).collect();
        let [ingress, egress] = Direction::BOTH.map(|it| Filters::of(cgroup, it, &all));
        let mut maps: Vec<_> =
            own.iter().flat_map(PinnedFilter::maps).map(|map| map.name().to_owned()).collect();
        maps.sort();
        maps.dedup();
        let status = CgroupStatus {
            cgroup: cgroup.path().display().to_string(),
            cgroup_id: cgroup.id(),
            ingress: ingress?,
            egress: egress?,
            traffic: traffic(cgroup, &own, &all),
        };
        let owner = if own.is_empty() { Owner::Other } else { Owner::Attach };
        let mut kept = names(&Vec::from_iter(own.iter().flat_map(PinnedFilter::kept_maps)));
        kept.sort();
        kept.dedup();
        let mut settings = Vec::new();
        for row in own.iter().flat_map(|filter| SettingRow::all(&filter.settings())) {
            settings.extend((!settings.contains(&row)).then_some(row));
        }
        Ok(Self { owner, cgroup: Some(status), maps, kept, settings, notes, ..Self::default() })
    }
}

/// By the nearest meter in each direction. One on an ancestor counts other cgroups too.
fn traffic(cgroup: &Cgroup, own: &[PinnedFilter], all: &[PinnedFilter]) -> Option<Traffic> {
    let paths = all.iter().any(is_meter).then(|| cgroup.paths())?;
    let mut rows = Vec::new();
    for direction in Direction::BOTH {
        let faces = |filter: &&PinnedFilter| is_meter(filter) && filter.direction() == direction;
        let Some(meter) = all.iter().find(faces) else { continue };
        let is_own = own.iter().any(|filter| filter.id() == meter.id());
        for mut row in Meter::new(meter.map("traffic").ok()?).read().0 {
            row.cgroup = paths.get(&row.cgroup_id).map(|path| path.display().to_string());
            if row.direction == direction.to_string() && (is_own || row.cgroup.is_some()) {
                rows.push(row);
            }
        }
    }
    rows.sort_by(|a, b| a.cgroup.cmp(&b.cgroup));
    Some(Traffic(rows))
}

fn is_meter(filter: &PinnedFilter) -> bool {
    filter.object() == "meter"
}

impl Filters {
    fn of(cgroup: &Cgroup, direction: Direction, pinned: &[PinnedFilter]) -> Result<Self> {
        let describe = |program: &CgroupProgram| {
            let ours = pinned.iter().find(|filter| filter.id() == program.id());
            Filter {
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

impl CgroupStatus {
    pub fn heading(&self) -> String {
        format!("{}: cgroup id {}", self.cgroup, self.cgroup_id)
    }

    pub fn table(&self) -> Option<Table> {
        Some(self.traffic.as_ref()?.table(Some(&self.cgroup)))
    }

    /// For `--watch`: whether other filters are in effect, and a meter's rates.
    pub fn changes(&self, old: &Self, interval: Duration) -> Vec<String> {
        let mut lines = Vec::new();
        let sides = [[&old.ingress, &self.ingress], [&old.egress, &self.egress]];
        for (direction, sides) in Direction::BOTH.map(|it| it.to_string()).iter().zip(sides) {
            let [before, now] = sides.map(|it| Vec::from_iter(it.effective.iter().map(|it| it.id)));
            lines.extend((before != now).then(|| format!("the {direction} filters have changed")));
            let packets = |status: &Self| {
                let rows =
                    status.traffic.as_ref()?.0.iter().filter(|row| row.direction == *direction);
                Some(rows.map(|row| row.packets).fold(0, u64::saturating_add))
            };
            let more = packets(self).zip(packets(old)).map(|(new, old)| new.saturating_sub(old));
            lines.extend(more.map(|more| format!("{direction} {}", rate(more, interval))));
        }
        lines.iter().map(|line| format!("{}: {line}", self.cgroup)).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (direction, filters) in Direction::BOTH.iter().zip([&self.ingress, &self.egress]) {
            let Filters { sharing, attached, effective } = filters;
            let sharing = sharing.as_ref().map(|it| format!(" as {it}")).unwrap_or_default();
            for (title, filters) in
                [(format!("Attached{sharing}"), attached), ("Effective".into(), effective)]
            {
                let none = if filters.is_empty() { " none" } else { "" };
                lines.push(format!("{title}, {direction}:{none}"));
                lines.extend(filters.iter().map(|filter| filter.line(&self.cgroup)));
            }
        }
        lines
    }
}

impl Filter {
    fn line(&self, here: &str) -> String {
        let name = self.name.as_deref().unwrap_or("a program");
        let whose = self.object.as_ref().map_or("another tool's".into(), |it| format!("of {it}"));
        let origin = match self.cgroup.as_deref() {
            Some(path) if path == here => String::new(),
            path => format!(", from {}", path.unwrap_or("a cgroup out of sight")),
        };
        format!("  {name}, {whose}, program id {}{origin}", self.id)
    }
}
