//! An attachment that ends with its process.

use std::collections::BTreeSet;
use std::time::Instant;

use xdplane_kernel::LinkTarget;

use super::counters::{self, Losses};
use super::interface::distinct;
use super::setup::Setup;
use super::switch::{Placed, Switch};
use super::{Counters, HookProgram, Interface, Mode, pins, warnings};
use crate::engine::Installed;
use crate::{Engine, Error, ErrorKind, Result, Verdict};

/// An engine's programs on some interfaces, until this is dropped or the process ends in any way.
///
/// The programs use the engine's [`Map`](crate::Map)s. The engine itself may be dropped.
#[derive(Debug)]
pub struct Attachment {
    ports: Vec<Port>,
    setup: Setup,
    /// The mode that was asked for, which also applies to any hook that a replacement adds.
    mode: Option<Mode>,
    /// When its devmaps are next read for new outputs.
    next_scan: Instant,
    installed: Installed,
    /// The driver's loss counters of interfaces that have gone.
    lost: Losses,
    /// Notices that [`check`](Self::check) has yet to return.
    notices: Vec<String>,
    /// Warnings that have been given, and are not repeated.
    reported: BTreeSet<String>,
}

#[derive(Debug)]
struct Port {
    /// In order, and never empty once the programs are attached.
    hooks: Vec<Placed>,
    /// As it was last seen.
    interface: Interface,
    lost_before: Losses,
    lost: Losses,
}

impl Attachment {
    /// Attaches to each hook of each interface, or to none.
    ///
    /// Without a `mode`, it uses native XDP if the driver supports it. Otherwise it uses generic
    /// XDP, and [`check`](Self::check) says why. An interface that already has an XDP
    /// program is refused another. tc programs use tcx if Linux has it, and otherwise clsact.
    pub fn new(
        engine: &Engine,
        interfaces: impl IntoIterator<Item = impl AsRef<str>>,
        mode: Option<Mode>,
    ) -> Result<Self> {
        let installed = engine.installed()?;
        engine.attachable()?.hooks()?;
        let port = |interface| {
            let lost_before = counters::losses(&interface, &Losses::new());
            Port { hooks: Vec::new(), interface, lost_before, lost: Losses::new() }
        };
        let ports = distinct(interfaces)?.into_iter().map(port).collect();
        let (setup, next_scan) = (Setup::transient(), Instant::now());
        let (lost, notices, reported) = Default::default();
        let mut this = Self { ports, setup, mode, next_scan, installed, lost, notices, reported };
        this.notices = this.switch(engine, &this.installed.clone())?;
        Ok(this)
    }

    /// Makes its interfaces promiscuous for as long as it lasts. The built-in `forward` implies
    /// this.
    pub fn set_promiscuous(&mut self) -> Result<()> {
        for Port { interface, .. } in &self.ports {
            self.setup.set_promiscuous(interface).map_err(|error| error.about(interface.name()))?;
        }
        self.setup.commit();
        Ok(())
    }

    /// Prepares the interfaces in its devmaps, and those with the indices `next`, as redirect
    /// targets. Call it before adding an entry. [`check`](Self::check) would find the entry only
    /// later, and only warns if the interface is unusable.
    pub fn open_outputs(&mut self, next: impl IntoIterator<Item = u32>) -> Result<()> {
        let interfaces = self.ports.iter().map(|port| (&port.interface, port.mode()));
        self.setup.follow(&self.installed, next, interfaces)
    }

    /// Each interface, as [`check`](Self::check) last saw it, with the mode of its first hook.
    pub fn interfaces(&self) -> impl Iterator<Item = (&Interface, Mode)> {
        self.ports.iter().map(|port| (&port.interface, port.mode()))
    }

    /// What it has on each hook of one of its [`interfaces`](Self::interfaces).
    pub fn hooks(&self, interface: &Interface) -> Result<Vec<HookProgram>> {
        let ports = self.ports.iter().filter(|port| port.interface.index() == interface.index());
        ports.flat_map(|port| &port.hooks).map(|it| it.holder.describe(it.hook, it.mode)).collect()
    }

    /// Swaps the programs, so that at each hook a packet is processed by either the old ones or the
    /// new, and adds and removes hooks as the new engine needs. An engine that was built
    /// [`replacing`](crate::EngineBuilder::replacing) the old one keeps its maps and counters.
    /// After an error the old programs are on every interface.
    pub fn replace(&mut self, engine: &Engine) -> Result<()> {
        let installed = engine.installed()?;
        let notes = match self.switch(engine, &installed) {
            Ok(notes) => notes.into_iter(),
            Err(error) => {
                self.setup.abort();
                let _ = self.open_outputs([]);
                return installed.wait_until_idle().and(Err(error));
            }
        };
        self.notices.extend(notes.filter(|note| self.reported.insert(note.clone())));
        // The swap has happened, and this can fail only if memory runs out.
        let _ = std::mem::replace(&mut self.installed, installed).wait_until_idle();
        Ok(())
    }

    /// Returns what the user should know. After an error each hook has its old program.
    fn switch(&mut self, engine: &Engine, installed: &Installed) -> Result<Vec<String>> {
        let to_pin = engine.attachable()?.unpinned()?;
        let interfaces = &Vec::from_iter(self.ports.iter().map(|port| port.interface.clone()));
        let old = &Vec::from_iter(self.ports.iter().flat_map(|port| port.hooks.clone()));
        let (mode, folder) = (self.mode, &|_, _| None);
        let switch = Switch { engine, installed, interfaces, old, mode, folder };
        let (all, notes) = switch.run(&mut self.setup, || pins::publish(&to_pin))?;
        for Port { hooks, interface, .. } in &mut self.ports {
            *hooks = all.iter().filter(|it| it.index == Some(interface.index())).cloned().collect();
        }
        Ok(notes)
    }

    /// The totals of all the interfaces.
    pub fn counters(&self) -> Result<Counters> {
        let mut lost = self.lost.clone();
        for port in &self.ports {
            let now = Interface::at(port.interface.index()).ok().flatten();
            add(&mut lost, now.map_or_else(|| port.lost.clone(), |now| port.losses(&now)));
        }
        Counters::read(&self.installed, lost)
    }

    /// Returns a sentence for each new event that the user should know of, such as a fallback to
    /// generic mode, a change of link state or lost packets. Call it at once, and then
    /// periodically.
    ///
    /// It fails once for each interface that was deleted, or whose program was detached by another
    /// process. The programs stay on the other [`interfaces`](Self::interfaces).
    pub fn check(&mut self) -> Result<Vec<String>> {
        let mut once = Vec::new();
        for (at, port) in self.ports.iter_mut().enumerate() {
            match port.poll() {
                Ok(change) => self.notices.extend(change),
                Err(error) => {
                    let port = self.ports.remove(at);
                    // The interface may still exist in another namespace.
                    let _ = port.detach();
                    let _ = self.setup.forget(port.interface.index());
                    add(&mut self.lost, port.lost.clone());
                    return Err(error);
                }
            }
            once.extend(warnings::about_losses(&port.interface, &port.lost));
        }
        let start = Instant::now();
        if start >= self.next_scan {
            let unusable =
                self.open_outputs([]).err().filter(|it| it.kind() == ErrorKind::Unsupported);
            once.extend(unusable.map(|error| error.to_string()));
            // Keep the scans to a small share of the time, however large the maps are.
            self.next_scan = start + start.elapsed() * 20;
        }
        let totals = self.installed.counts(xdplane_object::chain::Counts::TOTALS);
        let has_unknown = totals.is_ok_and(|it| Verdict::Unknown(u32::MAX).count_in(it) > 0);
        once.extend(has_unknown.then(|| {
            "a program has returned a code above 4; Linux drops such packets, and they count as \
             ABORTED"
                .into()
        }));
        self.notices
            .extend(once.into_iter().filter(|warning| self.reported.insert(warning.clone())));
        Ok(std::mem::take(&mut self.notices))
    }

    /// Detaches, waits for the packets that are still in a program, and gives the final totals.
    pub fn detach(self) -> Result<Counters> {
        self.ports.iter().try_for_each(Port::detach)?;
        xdplane_kernel::wait_for_programs().map_err(Error::from_kernel)?;
        self.counters()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let _ = self.detach();
    }
}

impl Port {
    fn mode(&self) -> Mode {
        self.hooks[0].mode
    }

    /// Tries every hook, even after an error.
    fn detach(&self) -> Result<()> {
        self.hooks.iter().map(|placed| placed.holder.detach()).fold(Ok(()), Result::and)
    }

    /// The driver's losses so far. If it cannot be read now, the last values are used.
    fn losses(&self, now: &Interface) -> Losses {
        let mut losses = self.lost.clone();
        losses.extend(counters::losses(now, &self.lost_before));
        losses
    }

    /// Reports a change of link state. Fails only if the program is no longer attached.
    fn poll(&mut self) -> Result<Option<String>> {
        let mut links = self.hooks.iter().filter_map(|placed| placed.holder.info().ok());
        let (is_gone, name) =
            (links.any(|link| link.target == LinkTarget::Gone), self.interface.name());
        let Ok(now) = Interface::at(self.interface.index()) else { return Ok(None) };
        let problem = match now {
            Some(now) if !is_gone => {
                let change = (now.is_up() != self.interface.is_up()).then(|| match now.is_up() {
                    true => format!("{} is up, and the program runs", now.name()),
                    false => warnings::down(&now),
                });
                self.lost = self.losses(&now);
                self.interface = now;
                return Ok(change);
            }
            Some(_) => "another process has detached the program, so packets no longer meet it",
            None => {
                "the interface was deleted, or has left this network namespace; attach again once \
                 it is back"
            }
        };
        Err(Error::new(ErrorKind::Io, problem).about(name))
    }
}

fn add(total: &mut Losses, more: Losses) {
    more.into_iter().for_each(|(cause, count)| *total.entry(cause).or_default() += count);
}
