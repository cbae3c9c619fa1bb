//! Where a program may behave otherwise here than under its own loader on a real host.

use xdplane_abi::helper::{Helper, Source};
use xdplane_abi::remedy::Remedy;
use xdplane_object::MapSpec;
use xdplane_vm::Program;

use super::backend::Runtime;
use crate::Engine;

impl Engine {
    /// What a user should know about how this program runs here, a sentence each.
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
        // Offline these are faults, or `check` finds them.
        let live = self.runtime.vm_programs().filter(|_| self.environment.is_live);
        let certain = live.flat_map(Program::leftovers).filter(|found| found.certain);
        notes.extend(certain.map(|it| format!("{}: {}; here it is zero", it.at.place, it.message)));
        notes.extend(self.filter_notes());
        if let Runtime::Kernel(kernel) = &self.runtime {
            notes.extend(kernel.notes());
        }
        notes.extend_from_slice(&self.notes);
        notes
    }

    /// Whether a program in the engine can reach a helper whose name has one of these parts.
    pub(crate) fn calls(&self, is_wanted: fn(&Helper) -> bool) -> bool {
        self.runtime.vm_programs().flat_map(Program::helpers).any(is_wanted)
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
        if kind.holds_programs() && self.runtime.slots(index).is_ok_and(|slots| slots.is_empty()) {
            notes.push(format!(
                "program array `{name}` is empty, so its tail calls fall through; {} fills it",
                Remedy::TailCall.with(name).with("KEY").with("FUNCTION")
            ));
        }
        notes
    }
}
