//! What the kernel has on one hook of an interface.

use serde::{Deserialize, Serialize};

use crate::Hook;
use crate::attach::{HookProgram, Occupant};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookStatus {
    pub hook: String,
    pub mode: String,
    pub id: Option<u32>,
    pub link: Option<u32>,
    pub filter: Option<FilterStatus>,
}

/// A filter on a clsact qdisc.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterStatus {
    pub classifier: String,
    pub name: Option<String>,
    pub chain: u32,
    pub priority: u16,
}

impl HookStatus {
    pub(crate) fn new(program: &HookProgram) -> Self {
        let filter = program.filter.clone().map(|it| FilterStatus {
            classifier: it.classifier,
            name: it.name,
            chain: it.chain,
            priority: it.priority,
        });
        let (hook, mode) = (program.hook().to_string(), program.mode().to_string());
        Self { hook, mode, id: program.id(), link: program.link(), filter }
    }

    pub(super) fn xdp(occupant: &Occupant) -> Self {
        let (hook, mode) = (Hook::Xdp.to_string(), occupant.mode().to_string());
        Self { hook, mode, id: Some(occupant.id()), link: occupant.link(), filter: None }
    }

    pub fn is_tc(&self) -> bool {
        self.hook.parse().is_ok_and(Hook::is_tc)
    }

    /// Whether both are held by the same link or filter. Linux shows the trampoline of xdplane's
    /// filter, so the ids of their programs may differ.
    pub(crate) fn has_holder_of(&self, other: &Self) -> bool {
        (&self.hook, self.link, &self.filter) == (&other.hook, other.link, &other.filter)
    }
}
