//! What an engine does otherwise when its program is a `cgroup_skb` filter.

use std::fmt;

use xdplane_abi::helper::Source;
use xdplane_maps::storage;
use xdplane_vm::filter::{Owner, ROOT_GROUP};
use xdplane_vm::{Frame, Program};

use super::error::list;
use crate::{Backend, Engine};

/// Which of a socket's packets a `cgroup_skb` program filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// Those that it receives.
    Ingress,
    /// Those that it sends.
    Egress,
}

impl Direction {
    /// Ingress, then egress.
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    pub(crate) fn new(egress: bool) -> Self {
        Self::BOTH[usize::from(egress)]
    }

    /// `None` unless the program sees a socket buffer.
    pub(crate) fn of(kind: xdplane_object::ProgramKind) -> Option<Self> {
        kind.sees_skb().then(|| Self::new(kind.is_egress()))
    }

    pub(crate) fn is_egress(self) -> bool {
        self == Self::Egress
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_egress() { "egress" } else { "ingress" })
    }
}

impl Engine {
    /// The direction that a `cgroup_skb` program's section gives. `None` for an XDP program.
    ///
    /// Such a program is given Ethernet frames like any other, and sees them from the IP header
    /// on. Its 0 is [`Drop`](crate::Verdict::Drop) and its 1 is [`Pass`](crate::Verdict::Pass).
    /// A frame that is not IP passes unseen.
    pub fn direction(&self) -> Option<Direction> {
        Direction::of(self.object.programs[self.program].kind)
    }

    /// Creates the storage that attaching a filter to the root cgroup would.
    pub(crate) fn create_root_storage(&self) {
        let Some(direction) = self.direction() else { return };
        for map in self.group_storage() {
            storage::of_group(map, ROOT_GROUP, direction.is_egress(), 0);
        }
    }

    pub(crate) fn group_storage(&self) -> impl Iterator<Item = &xdplane_maps::Map> {
        let maps = (0..self.object.maps.len() as u32).filter_map(|at| self.environment.map(at));
        maps.filter(|map| map.definition().kind.is_group_storage())
    }

    /// Lays packets out as Linux's test run does, and gives a filter its blank socket; or goes back
    /// to what a live host does.
    pub(crate) fn imitate_test_run(&mut self, imitates: bool) {
        let worker = &mut self.workers[0];
        worker.cpu.filter.owner = if imitates { Owner::TestRun } else { Owner::Flow };
        worker.linear = if imitates { Frame::LINEAR } else { worker.program.linear_bytes() };
    }

    pub(crate) fn filter_notes(&self) -> Vec<String> {
        let helpers = self.runtime.vm_programs().flat_map(Program::helpers);
        let live = helpers.filter(|helper| helper.reads == Some(Source::SocketObject));
        let live: std::collections::BTreeSet<_> = live.map(|helper| helper.name).collect();
        let live = (self.environment.is_live && !live.is_empty()).then(|| {
            format!("these need a live socket, so here they give NULL: {}", list(live.into_iter()))
        });
        let is_test_run = self.backend == Backend::Kernel && self.attachable().is_err();
        let blank = (self.direction().is_some() && is_test_run).then(|| {
            "the kernel's test run gives a filter a blank socket: it has no ports and no protocol, \
             and its local address is the packet's source"
                .into()
        });
        live.into_iter().chain(blank).collect()
    }
}
