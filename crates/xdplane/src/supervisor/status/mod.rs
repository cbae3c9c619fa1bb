//! What is attached to interfaces and cgroups. The field names are the keys of `status`'s JSON:
//! keys may be added, but changing one needs a new format number.

#![allow(missing_docs, reason = "the manual describes the JSON keys")]

mod cgroup;
mod hook;
mod usage;

pub use cgroup::{CgroupHook, CgroupStatus, HookedProgram};
pub use hook::{FilterStatus, HookStatus};
use serde::{Deserialize, Serialize};
pub use usage::{Exported, MapSelection, MapUsage, RunTime, Series};
use xdplane_abi::remedy::Remedy;

use super::counters::{Counts, ProgramCounters};
use crate::attach::{Counters, Foreign, HookProgram, Interface, Occupant, Pinned};
use crate::live::Report;
use crate::{Hook, Map, Result, Setting};

#[derive(Serialize)]
pub struct Status {
    format: u32,
    pub attachments: Vec<TargetStatus>,
    /// The interfaces whose runs did not answer, each with the reason.
    #[serde(skip)]
    pub unresponsive: Vec<(String, String)>,
    /// Only after a command that changes the attachments.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
}

/// The programs on one target. What is not known is null.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetStatus {
    pub interface: Option<String>,
    /// Whether the interface is up and has a carrier.
    pub up: Option<bool>,
    #[serde(flatten)]
    pub cgroup: Option<CgroupStatus>,
    pub owner: Owner,
    pub mode: Option<String>,
    /// The id and the name of the program that the kernel has there.
    pub id: Option<u32>,
    pub name: Option<String>,
    /// The id of the bpf_link that holds another tool's program.
    pub link: Option<u32>,
    /// What the kernel has on each hook. `mode` and `id` are those of the first.
    pub hooks: Vec<HookStatus>,
    pub pins: Option<String>,
    /// The queues on which a socket of any process receives.
    pub sockets: Option<Vec<u32>>,
    #[serde(flatten)]
    pub totals: Option<Totals>,
    pub programs: Vec<ProgramCounters>,
    pub maps: Vec<String>,
    /// The maps that no program uses.
    pub kept: Vec<String>,
    pub settings: Vec<SettingStatus>,
    /// For a pinned attachment, all the interfaces that share its programs, maps and counters.
    pub interfaces: Vec<String>,
    pub notes: Vec<String>,
    pub run: Option<RunStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub run_times: Vec<RunTime>,
    /// Only in a status that is gathered for the metrics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub map_usage: Vec<MapUsage>,
    /// The maps themselves, where this process has them open.
    #[serde(skip)]
    pub open_maps: Vec<Map>,
    /// What to call programs that are on no interface or cgroup.
    #[serde(skip)]
    pub place: Option<String>,
}

/// A setting that lasts across replacements until it is reset.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingStatus {
    option: String,
    name: String,
    value: String,
    program: Option<String>,
    /// Whether a program that runs has it.
    pub active: bool,
    /// As the front end spells it.
    pub text: String,
}

impl SettingStatus {
    pub(super) fn all(settings: &[Setting]) -> Vec<Self> {
        let row = |setting: &Setting| Self {
            option: setting.option().into(),
            name: setting.name().into(),
            value: setting.value(),
            program: setting.program().map(String::from),
            active: setting.is_active(),
            text: setting.to_string(),
        };
        settings.iter().map(row).collect()
    }
}

pub(super) fn names(maps: &[Map]) -> Vec<String> {
    maps.iter().map(|map| map.name().into()).collect()
}

/// What a live `run` or `capture` adds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStatus {
    pub pid: u32,
    pub backend: String,
    /// The interfaces that share the programs and their counters. In the kernel they share the totals too.
    pub interfaces: Vec<String>,
    pub replacements: u64,
    /// The queues that have a socket of the process's own, and how packets reach those.
    pub sockets: Vec<u32>,
    pub receive: Option<String>,
    pub zero_copy: Option<bool>,
    pub faults: Option<u64>,
    pub sent: Option<u64>,
}

/// What attached the programs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// `xdplane attach`
    Attach,
    /// A live `run` or `capture`, which has described itself.
    Run,
    /// A process whose AF_XDP sockets get their queues' frames with no program of the user's.
    Direct,
    /// A process whose engine takes all of the interface's frames.
    Engine,
    /// The helper that lets another interface's native program redirect to this one.
    Output,
    #[default]
    Other,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub packets: u64,
    pub bytes: u64,
    pub verdicts: Counts,
    pub lost: Counts,
}

impl Status {
    pub fn new(attachments: Vec<TargetStatus>) -> Self {
        Self { format: 1, attachments, unresponsive: Vec::new(), changes: None, dry_run: false }
    }

    pub fn after(attachments: Vec<TargetStatus>, changes: Vec<String>, dry_run: bool) -> Self {
        Self { changes: Some(changes), dry_run, ..Self::new(attachments) }
    }
}

impl TargetStatus {
    /// What the interface shows of a program that is neither pinned nor part of a run.
    pub(super) fn unmanaged(interface: &Interface, occupant: &Occupant) -> Self {
        let owner = match occupant.name() {
            Some("xdplane_direct") => Owner::Direct,
            Some("xdplane_engine") => Owner::Engine,
            _ if occupant.is_helper() => Owner::Output,
            _ => Owner::Other,
        };
        let xdp = HookStatus::xdp(occupant);
        let status = Self {
            owner,
            mode: Some(occupant.mode().to_string()),
            id: Some(occupant.id()),
            name: occupant.name().map(String::from),
            link: xdp.link,
            hooks: vec![xdp],
            ..Self::on(interface)
        };
        if owner == Owner::Other { status.with_program(Hook::Xdp) } else { status }
    }

    /// The same for a tc program or a filter.
    pub(super) fn unmanaged_tc(interface: &Interface, program: &HookProgram) -> Self {
        let abandoned = program.is_abandoned().then(|| {
            let remedy = Remedy::Detach.with(interface.name());
            format!("xdplane has left this filter behind; it does nothing, and {remedy} removes it")
        });
        Self {
            mode: Some(program.mode().to_string()),
            id: program.id(),
            name: program.name().map(String::from),
            link: program.link(),
            hooks: vec![HookStatus::new(program)],
            notes: abandoned.into_iter().collect(),
            sockets: None,
            ..Self::on(interface)
        }
        .with_program(program.hook())
    }

    /// Adds what the kernel shows of another tool's program, given the privilege to ask.
    fn with_program(mut self, hook: Hook) -> Self {
        let Some(id) = self.id else { return self };
        self.run_times.extend(RunTime::of(hook, id));
        match Foreign::of(String::new(), None, &[(id, Some(hook))], &[]) {
            Ok(programs) => self.with_maps_of(&programs),
            Err(_) => self,
        }
    }

    fn with_maps_of(self, programs: &Foreign) -> Self {
        let (open_maps, all) = (programs.maps(), Vec::from_iter(programs.programs()).join(" "));
        let name = Some(all).filter(|names| !names.is_empty());
        Self { name, maps: names(&open_maps), open_maps, ..self }
    }

    /// Programs or maps that were found by an id or a pin, and are on no interface here.
    pub(super) fn unattached(programs: &Foreign) -> Self {
        let id = if let &[only] = programs.ids() { Some(only) } else { None };
        let run_times = id.and_then(|id| RunTime::of("", id)).into_iter().collect();
        Self { id, run_times, place: Some(programs.place().into()), ..Self::default() }
            .with_maps_of(programs)
    }

    /// Reads its maps for the metrics, unless a run has done that.
    pub(crate) fn measure(&mut self, selection: &MapSelection) {
        self.map_usage.extend(selection.measure(&std::mem::take(&mut self.open_maps)));
    }

    pub fn pinned(pinned: &Pinned) -> Result<Self> {
        let counters = pinned.counters()?;
        Ok(Self {
            owner: Owner::Attach,
            mode: Some(pinned.mode().to_string()),
            id: Some(pinned.id()),
            hooks: pinned.hooks().iter().map(HookStatus::new).collect(),
            pins: Some(pinned.path().display().to_string()),
            totals: Some(Totals::of_attachment(&counters)),
            programs: ProgramCounters::all(counters.stages()),
            maps: names(&pinned.maps()),
            kept: names(&pinned.kept_maps()),
            settings: SettingStatus::all(&pinned.settings()),
            interfaces: pinned.interfaces().iter().map(|it| it.name().into()).collect(),
            notes: pinned.notes().into(),
            run_times: RunTime::all(pinned.hooks()),
            open_maps: pinned.maps(),
            ..Self::on(pinned.interface())
        })
    }

    fn on(interface: &Interface) -> Self {
        let (name, up) = (interface.name().into(), interface.is_up());
        let sockets = interface.socket_queues();
        Self { interface: Some(name), up: Some(up), sockets, ..Self::default() }
    }

    /// What the programs are attached to.
    pub fn target(&self) -> &str {
        let cgroup = self.cgroup.as_ref().map(|status| status.cgroup.as_str());
        self.interface.as_deref().or(cgroup).or(self.place.as_deref()).unwrap_or_default()
    }
}

impl Totals {
    pub(super) fn of_attachment(counters: &Counters) -> Self {
        // Unlike a report, these list each cause that the driver counts, even while it is zero.
        Self { lost: counters.losses().collect(), ..Self::new(&counters.clone().into()) }
    }

    pub(super) fn new(report: &Report) -> Self {
        let verdicts = Counts::by_verdict(|verdict| report.verdict(verdict));
        let lost = report.losses().collect();
        Self { packets: report.packets(), bytes: report.bytes(), verdicts, lost }
    }
}
