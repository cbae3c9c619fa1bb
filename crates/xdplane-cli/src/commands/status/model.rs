//! What `status` shows. Keys may be added; changing one needs a new format number.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xdplane::attach::{Counters, Interface, Occupant, Pinned};
use xdplane::{Map, Setting};

use super::cgroup::CgroupStatus;
use crate::process::console;
use crate::report::summary::stages::StageRow;
use crate::report::summary::{Tallies, VERDICTS};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    pub attachments: Vec<Attached>,
    /// The interfaces whose runs did not answer, each with the reason.
    #[serde(skip)]
    pub silent: Vec<(String, String)>,
    /// After a command that changes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
}

/// The programs on one target. What is not known is null.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attached {
    pub interface: Option<String>,
    /// Whether the interface is up and has a signal.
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
    pub pins: Option<String>,
    /// The queues on which a socket of any process receives.
    pub sockets: Option<Vec<u32>>,
    #[serde(flatten)]
    pub totals: Option<Totals>,
    pub programs: Vec<StageRow>,
    pub maps: Vec<String>,
    /// The maps that no program uses.
    pub kept: Vec<String>,
    pub settings: Vec<SettingRow>,
    /// For a pinned attachment, all the interfaces that share its programs, maps and counters.
    pub interfaces: Vec<String>,
    pub notes: Vec<String>,
    pub run: Option<RunFacts>,
}

/// An option that holds until it is reset.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingRow {
    option: String,
    name: String,
    value: String,
    program: Option<String>,
    /// Whether a program that runs has it.
    pub active: bool,
    /// As on the command line.
    pub text: String,
}

impl SettingRow {
    pub fn all(settings: &[Setting]) -> Vec<Self> {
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

pub fn names(maps: &[Map]) -> Vec<String> {
    maps.iter().map(|map| map.name().into()).collect()
}

/// What a live `run` or `capture` adds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    pub pid: u32,
    pub backend: String,
    /// All that share the programs and their counters. In the kernel they share the totals too.
    pub interfaces: Vec<String>,
    pub replacements: u64,
    /// The queues that have a socket of the process's own, and how packets reach those.
    pub sockets: Vec<u32>,
    pub receive: Option<String>,
    pub zero_copy: Option<bool>,
    pub faults: Option<u64>,
    pub sent: Option<u64>,
}

/// Who has attached them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// `xdplane attach`
    Attach,
    /// A live `run` or `capture`, which has told of itself.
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
    pub verdicts: Tallies,
    pub lost: Tallies,
}

impl Report {
    pub fn new(attachments: Vec<Attached>) -> Self {
        Self { format: FORMAT, attachments, silent: Vec::new(), changes: None, dry_run: false }
    }

    pub fn after(attachments: Vec<Attached>, changes: Vec<String>, dry_run: bool) -> Self {
        Self { changes: Some(changes), dry_run, ..Self::new(attachments) }
    }

    pub fn show(&self, as_json: bool) -> Result<()> {
        let text = match as_json {
            true => console::json(&serde_json::to_value(self)?),
            false => super::text::render(self),
        };
        console::print(&(text + "\n"))
    }
}

impl Attached {
    /// All that can be told from outside.
    pub fn occupant(interface: &Interface, occupant: &Occupant) -> Self {
        let owner = match occupant.name() {
            Some("xdplane_direct") => Owner::Direct,
            Some("xdplane_engine") => Owner::Engine,
            _ if occupant.is_helper() => Owner::Output,
            _ => Owner::Other,
        };
        Self {
            owner,
            mode: Some(occupant.mode().to_string()),
            id: Some(occupant.id()),
            name: occupant.name().map(String::from),
            link: occupant.link(),
            ..Self::on(interface)
        }
    }

    pub fn pinned(pinned: &Pinned) -> Result<Self> {
        let counters = pinned.counters()?;
        Ok(Self {
            owner: Owner::Attach,
            mode: Some(pinned.mode().to_string()),
            id: Some(pinned.id()),
            pins: Some(pinned.path().display().to_string()),
            totals: Some(Totals::new(&counters)),
            programs: counters.stages().iter().map(StageRow::new).collect(),
            maps: names(&pinned.maps()),
            kept: names(&pinned.kept_maps()),
            settings: SettingRow::all(&pinned.settings()),
            interfaces: pinned.interfaces().iter().map(|it| it.name().into()).collect(),
            notes: pinned.notes().into(),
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
        self.interface.as_deref().or(cgroup).unwrap_or_default()
    }
}

impl Totals {
    pub fn new(counters: &Counters) -> Self {
        Self {
            packets: counters.packets(),
            bytes: counters.bytes(),
            verdicts: VERDICTS.iter().map(|&it| (it.name(), counters.verdict(it))).collect(),
            lost: counters.losses().collect(),
        }
    }
}
