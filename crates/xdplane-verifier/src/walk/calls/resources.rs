//! What a program must give back: references, locks and critical sections.

use super::{Call, Walker};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Held, Kind, Note, Resource, Slot, Value};
use crate::tables::{Prototype, Section};

/// Far more than a program that gives everything back can hold.
const MAX_HELD: usize = 1024;

impl Walker<'_> {
    /// Makes `value` the handle of a new resource.
    pub(super) fn acquire(&mut self, what: Resource, value: &mut Value) {
        value.owner = value.id;
        self.hold(what, value.id);
    }

    fn hold(&mut self, what: Resource, id: u32) {
        // One that is dropped here would be reported after those that are kept.
        if self.state.held.len() < MAX_HELD {
            self.state.held.push(Held { what, id, at: self.state.pc });
        }
    }

    /// Gives up the resource of a handle, which voids everything that depends on it.
    pub(super) fn release(&mut self, handle: &Value, function: &Prototype) -> Step {
        let is_it =
            |held: &Held| held.id == handle.owner && !matches!(held.what, Resource::Lock(_));
        let Some(index) = self.state.held.iter().position(is_it).filter(|_| handle.owner != 0)
        else {
            let message =
                format!("{} is given something that the program has not acquired", function.name);
            return Err(self.refuse("record", message, "release only what a lookup has returned"));
        };
        let note =
            Note::Released { at: self.state.pc as u32, what: self.state.held.remove(index).what };
        for slot in self.state.frames.iter_mut().flat_map(|frame| &mut frame.stack) {
            if slot.value.owner == handle.owner && matches!(slot.value.kind, Kind::Object(_)) {
                *slot = Slot::UNWRITTEN;
            }
        }
        self.state
            .values_mut()
            .filter(|value| value.owner == handle.owner)
            .for_each(|value| value.void(note));
        Ok(())
    }

    pub(super) fn lock(&self) -> Option<&Held> {
        self.state.held.iter().find(|held| matches!(held.what, Resource::Lock(_)))
    }

    pub(super) fn require_no_lock(&self, function: &str) -> Step {
        let Some(lock) = self.lock() else { return Ok(()) };
        let message = format!("{function} is called while a lock is held");
        Err(self
            .refuse("lock", message, "call it before locking, or after unlocking")
            .because(lock.at, "locked here"))
    }

    /// Checks that nothing is held where the program can do `what`. `here` labels that place.
    pub(in super::super) fn require_nothing_held(&self, what: &str, here: &str) -> Step {
        self.lock()
            .or(self.state.held.first())
            .map_or(Ok(()), |held| Err(self.still_held(held, what, here)))
    }

    pub(super) fn enter(&mut self, section: Section, call: &Call) -> Step {
        let outer =
            self.state.held.iter().find(|held| held.what == Resource::Section(Section::Rcu));
        match (section, outer) {
            (Section::Lock, _) => {
                self.hold(Resource::Lock(call.map.unwrap_or_default()), self.state.reg(1).id)
            }
            // The flags are its handle, and have been acquired as an argument.
            (Section::Interrupts, _) => {}
            (Section::Rcu, Some(outer)) if !self.rules.has(Rule::NestedRcu) => {
                let message =
                    format!("nesting RCU read sections needs Linux {}", Rule::NestedRcu.since());
                return Err(self
                    .refuse("lock", message, "leave the inner one out")
                    .because(outer.at, "begun here"));
            }
            _ => self.hold(Resource::Section(section), 0),
        }
        Ok(())
    }

    pub(super) fn leave(&mut self, section: Section, call: &Call) -> Step {
        let name = call.function.name;
        let is_of_section = |held: &Held| match held.what {
            Resource::Lock(_) => section == Section::Lock,
            what => what == Resource::Section(section),
        };
        let Some(index) = self.state.held.iter().rposition(is_of_section) else {
            let message = format!("{name} ends a critical section that has not begun");
            return Err(self.refuse("lock", message, "pair the calls on every path"));
        };
        let (held, handle) = (self.state.held[index], call.object.unwrap_or(*self.state.reg(1)));
        match section {
            Section::Lock
                if (held.what, held.id)
                    != (Resource::Lock(call.map.unwrap_or_default()), handle.id) =>
            {
                let message = format!("{name} is not known to be given the lock that is held");
                Err(self
                    .refuse("lock", message, "lock and unlock through the same pointer")
                    .because(held.at, "locked here"))
            }
            Section::Interrupts if held.id != handle.owner => {
                let message = format!("{name} is not given the flags that were saved last");
                Err(self
                    .refuse("lock", message, "restore them in the reverse order")
                    .because(held.at, "saved here"))
            }
            Section::Interrupts => self.release(&handle, call.function),
            _ => {
                self.state.held.remove(index);
                Ok(())
            }
        }
    }
}
