//! The programs and filters on an interface's hooks, whoever attached those.

use std::fmt;

use xdplane_io::host;
use xdplane_kernel::{ProgramHandle, TcxProgram};

use super::{Interface, Mode, clsact};
use crate::Hook;

/// What Linux runs at one hook of an [`Interface`]: a program, or a filter of a clsact qdisc. It
/// displays as its name, id and mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookProgram {
    pub(super) hook: Hook,
    pub(super) mode: Mode,
    pub(super) id: Option<u32>,
    pub(super) name: Option<String>,
    pub(super) link: Option<u32>,
    pub(crate) filter: Option<host::Filter>,
}

impl Interface {
    /// The programs and filters on its tc hooks: ingress, then egress, each in the order that they
    /// run. Those of tcx are left out without `CAP_NET_ADMIN`.
    pub fn tc_programs(&self) -> Vec<HookProgram> {
        let mut all = Vec::new();
        for hook in [Hook::TcIngress, Hook::TcEgress] {
            let found = |mode, id: Option<u32>, link, filter| {
                let info = id.and_then(|id| ProgramHandle::by_id(id).ok()?.info().ok());
                let name = info.map(|info| info.name).filter(|name| !name.is_empty());
                HookProgram { hook, mode, id, name, link, filter }
            };
            let tcx = TcxProgram::all(self.index(), hook.is_egress()).unwrap_or_default();
            let tcx = tcx.into_iter().flatten();
            all.extend(tcx.map(|it| found(Mode::Tcx, Some(it.id), it.link, None)));
            let filters = self.link.filters(hook.is_egress()).unwrap_or_default().into_iter();
            all.extend(filters.map(|it| found(Mode::Clsact, it.program, None, Some(it))));
        }
        all
    }
}

impl HookProgram {
    /// Where it runs.
    pub fn hook(&self) -> Hook {
        self.hook
    }

    /// How it is attached.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The kernel's id for the program, as `bpftool` shows it. A filter such as `u32` has none.
    pub fn id(&self) -> Option<u32> {
        self.id
    }

    /// The first 15 bytes of the program's name, which Linux shows only to processes with
    /// `CAP_SYS_ADMIN`, or else the name of its filter.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or(self.filter.as_ref().and_then(|filter| filter.name.as_deref()))
    }

    /// The id of the bpf_link that holds it, if one does.
    pub fn link(&self) -> Option<u32> {
        self.link
    }

    /// For a filter, its classifier, such as `bpf` or `flower`.
    pub fn classifier(&self) -> Option<&str> {
        self.filter.as_ref().map(|filter| &*filter.classifier)
    }

    /// For a filter, its priority. Lower numbers run first.
    pub fn priority(&self) -> Option<u16> {
        self.filter.as_ref().map(|filter| filter.priority)
    }

    /// Whether it is the filter of an attachment that ended without removing it, as when its
    /// process was killed. It does nothing, and [`Interface::restore`] removes it.
    pub fn is_abandoned(&self) -> bool {
        self.filter.as_ref().is_some_and(clsact::is_abandoned)
    }
}

impl fmt::Display for HookProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self.id, &self.filter) {
            (Some(name), Some(id), _) => write!(f, "`{name}` (id {id}, {})", self.mode),
            (.., Some(it)) => write!(f, "a {} filter (priority {})", it.classifier, it.priority),
            (_, id, None) => write!(f, "program {} ({})", id.unwrap_or(0), self.mode),
        }
    }
}
