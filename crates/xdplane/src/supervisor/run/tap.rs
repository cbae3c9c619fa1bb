//! Taps on a run's programs, which the run itself holds for its clients.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Supervisor;
use crate::attach::Interface;
use crate::attach::tap::SeatedTap;
use crate::live::Plane;
use crate::live::tap::TapQueue;
use crate::packet::tapped::{Copies, Selection, Tap, subject};
use crate::types::bail;
use crate::{Engine, Error, ErrorKind, Hook, Result};

/// Held while seats are taken. No other process has a run's tap points.
static SEATING: Mutex<()> = Mutex::new(());

struct RunTap<'a> {
    supervisor: &'a Supervisor,
    interface: String,
    generation: u64,
    subject: String,
    place: Place<'a>,
}

enum Place<'a> {
    Kernel(Box<SeatedTap>),
    Engine(&'a Plane, Arc<TapQueue>),
}

impl Supervisor {
    /// Starts a tap on the programs of one of the run's interfaces.
    pub fn tap(&self, interface: &str, selection: &Selection) -> Result<Box<dyn Tap + '_>> {
        let start = || {
            let place = match (self.plane(), selection.hook) {
                (Some(_), Some(hook)) if hook.is_tc() => {
                    bail!(NotFound, "it has no program at {hook}")
                }
                (Some(plane), _) => Place::Engine(plane, TapQueue::new(selection)),
                (None, _) => {
                    let is_shared = self.interfaces().len() > 1;
                    let seated =
                        SeatedTap::new(&Interface::named(interface)?, is_shared, selection);
                    Place::Kernel(seated?.into())
                }
            };
            let (interface, subject) = (interface.into(), String::new());
            let mut tap = RunTap { supervisor: self, interface, generation: 0, subject, place };
            tap.catch_up().map(|_| tap)
        };
        Ok(Box::new(start().map_err(|error| error.about(interface))?))
    }
}

impl RunTap<'_> {
    /// Returns whether the programs have been replaced.
    fn catch_up(&mut self) -> Result<bool> {
        let (generation, engine) = {
            let state = self.supervisor.state.lock();
            let has_interface = state.interfaces.contains(&self.interface) && !state.has_ended;
            (state.installs, state.attached().filter(|_| has_interface).cloned())
        };
        let gone = || Error::new(ErrorKind::NotFound, "its run has no program there now");
        let engine = engine.ok_or_else(gone)?;
        let is_new = std::mem::replace(&mut self.generation, generation) != generation;
        is_new.then(|| self.follow(&engine)).transpose().map(|_| is_new)
    }

    fn follow(&mut self, engine: &Engine) -> Result<()> {
        self.subject = match &mut self.place {
            Place::Kernel(seated) => {
                let _seating = SEATING.lock();
                seated.follow(&engine.installed()?, |_, _| Ok(()))?;
                seated.subject.clone()
            }
            Place::Engine(plane, queue) => {
                plane.set_tap(&self.interface, queue, true)?;
                let members = engine.object.chain().iter();
                subject(&Vec::from_iter(members.map(|it| (Hook::Xdp, it.name.as_str()))))
            }
        };
        Ok(())
    }

    fn stop(&mut self) {
        match &mut self.place {
            Place::Kernel(seated) => seated.stop(),
            // It fails only if the interface has gone.
            Place::Engine(plane, queue) => _ = plane.set_tap(&self.interface, queue, false),
        }
    }

    fn take(&mut self) -> Copies {
        match &mut self.place {
            Place::Kernel(seated) => seated.take(),
            Place::Engine(_, queue) => queue.take(),
        }
    }
}

impl Tap for RunTap<'_> {
    fn subject(&self) -> String {
        self.subject.clone()
    }

    fn read(&mut self) -> Result<Copies> {
        if let Place::Kernel(seated) = &mut self.place {
            seated.collect();
        }
        let caught_up = self.catch_up().map_err(|error| error.about(&self.interface));
        self.take().after(caught_up)
    }

    fn finish(mut self: Box<Self>) -> Result<Copies> {
        // This is only for the names of new programs.
        let _ = self.catch_up();
        self.stop();
        Ok(self.take())
    }
}

impl Drop for RunTap<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
