//! Notes on where a program may behave differently here than under its own loader.

use xdplane_abi::helper::{Helper, Source};
use xdplane_abi::program_type::Buffer;
use xdplane_abi::remedy::Remedy;
use xdplane_object::MapSpec;
use xdplane_vm::Program;

use super::Runtime;
use crate::types::list;
use crate::{Backend, Engine};

impl Engine {
    /// What a user should know about how this program runs here, one sentence each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> =
            self.runtime.maps_in_use().into_iter().flat_map(|map| self.map_notes(map)).collect();
        if self.environment.is_live
            && self.calls(|helper| helper.reads == Some(Source::SocketTable))
        {
            notes.push(
                "the engine has no sockets, so the program's socket lookups find nothing".into(),
            );
        }
        // In a replay these are faults, and `check` finds them too.
        let live = self.runtime.vm_programs().filter(|_| self.environment.is_live);
        let certain = live.flat_map(Program::unwritten_leaks).filter(|found| found.certain);
        notes.extend(certain.map(|it| format!("{}: {}; here it is zero", it.place, it.message)));
        notes.extend(self.socket_notes());
        notes.extend(self.kfunc_notes().map(String::from));
        if let Runtime::Kernel(kernel) = &self.runtime {
            notes.extend(kernel.notes());
        }
        notes.extend_from_slice(&self.notes);
        notes
    }

    /// For an engine that has just got its first entries from a map file.
    pub(super) fn note_stopped_timers(&mut self) {
        let timed = self.maps().into_iter().filter(|map| map.store.definition().timer.is_some());
        let names = Vec::from_iter(timed.map(|map| format!("`{}`", map.name())));
        self.notes.extend((!names.is_empty()).then(|| {
            format!(
                "a map file holds no timers, so what it puts in {} does not expire until a program \
                 starts each timer",
                names.join(" and ")
            )
        }));
    }

    /// Says so if packets have run, but none of them went out to meet the tc egress programs.
    #[doc(hidden)]
    pub fn egress_note(&self) -> Option<String> {
        let stages = self.stages().ok()?;
        let egress = stages.iter().find(|stage| stage.hook().is_egress())?;
        (egress.packets() == 0 && stages[0].packets() > 0).then(|| {
            format!(
                "no packet was outgoing, so `{}` did not run; if the capture marks no directions, \
                 {} must cover a source address of the host's own packets",
                egress.name(),
                Remedy::Local.with("PREFIX")
            )
        })
    }

    fn map_notes(&self, index: usize) -> Vec<String> {
        let Some(MapSpec { name, kind, max_entries, .. }) = self.object.maps.get(index) else {
            return Vec::new();
        };
        let mut notes = Vec::new();
        if self.sized_by_default.contains(&(index as u32)) {
            notes.push(format!(
                "map `{name}` declares no max_entries, so it has {max_entries}; libbpf needs the \
                 size from the program's loader, and {} gives it here",
                Remedy::MapSize.with(name).with("N")
            ));
        }
        if self.without_template.contains(&(index as u32)) {
            notes.push(format!(
                "map `{name}` declares no inner map, so it stays empty; {} names one to imitate",
                Remedy::InnerMap.with(name).with("MAP")
            ));
        }
        let is_array = kind.holds_programs() && !self.object.is_generated(index);
        if is_array && self.runtime.slots(index).is_ok_and(|slots| slots.is_empty()) {
            notes.push(format!(
                "program array `{name}` is empty, so its tail calls fall through; {} fills it",
                Remedy::TailCall.with(name).with("KEY").with("FUNCTION")
            ));
        }
        notes
    }

    fn kfunc_notes(&self) -> impl Iterator<Item = &'static str> {
        let is_live = self.environment.is_live;
        let test_runs_conntrack =
            self.backend == Backend::Kernel && self.attachable().is_err() && {
                let programs =
                    self.object.members.iter().filter_map(|it| self.object.link(it.program).ok());
                let mut kfuncs = programs.flat_map(|linked| linked.kfuncs);
                kfuncs.any(|it| {
                    Helper::kfunc(&it.name).is_some_and(|it| it.reads == Some(Source::Connections))
                })
            };
        let notes = [
            (
                is_live && self.calls(|helper| helper.reads == Some(Source::Connections)),
                "the engine has a connection table of its own, and neither sees nor changes the host's",
            ),
            (
                is_live && self.calls(|helper| helper.reads == Some(Source::RxMetadata)),
                "the engine works out RX metadata from each frame, and does not get the NIC's",
            ),
            (
                test_runs_conntrack,
                "in the kernel, the program starts with an empty connection table in a network \
                 namespace of its own, and its entries expire on the real clock",
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }

    fn socket_notes(&self) -> Vec<String> {
        let helpers = self.runtime.vm_programs().flat_map(Program::helpers);
        let live = helpers.filter(|helper| helper.reads == Some(Source::SocketObject));
        let live: std::collections::BTreeSet<_> = live.map(|helper| helper.name).collect();
        let live = (self.environment.is_live && !live.is_empty()).then(|| {
            format!("these need a live socket, so here they give NULL: {}", list(live.into_iter()))
        });
        let is_test_run = self.backend == Backend::Kernel && self.attachable().is_err();
        let blank = (self.program_type().buffer == Buffer::IpSkb && is_test_run).then(|| {
            "the kernel's test run gives a filter a blank socket: it has no ports and no protocol, \
             and its local address is the packet's source"
                .into()
        });
        let loopback = (self.has_tc() && is_test_run).then(|| {
            "the kernel's test run shows a tc program each packet as if loopback were sending it, \
             whatever its hook"
                .into()
        });
        live.into_iter().chain(blank).chain(loopback).collect()
    }
}
