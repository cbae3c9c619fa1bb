//! An attachment that ends with its process.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use xdplane_kernel::{LinkTarget, ProgramHandle};

use super::counters::{self, Losses};
use super::hook::{self, Hook, LinkGuard};
use super::interface::distinct;
use super::setup::Setup;
use super::{Counters, Interface, Mode, pins, warnings};
use crate::engine::{Installed, commit};
use crate::{Engine, Error, ErrorKind, Result, Verdict};

/// An engine's programs on some interfaces, until this is dropped or the process ends in any way.
///
/// The programs use the engine's [`Map`](crate::Map)s. The engine itself may be dropped.
#[derive(Debug)]
pub struct Attachment {
    ports: Vec<Port>,
    setup: Setup,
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
    link: LinkGuard,
    program: ProgramHandle,
    /// As it was last seen.
    interface: Interface,
    mode: Mode,
    lost_before: Losses,
    lost: Losses,
}

impl Attachment {
    /// Attaches to each interface, or to none.
    ///
    /// Without a `mode`, it uses native XDP if the driver supports it. Otherwise it uses generic
    /// XDP, and [`check`](Self::check) says why. An interface that already has a program is
    /// refused.
    pub fn new(
        engine: &Engine,
        interfaces: impl IntoIterator<Item = impl AsRef<str>>,
        mode: Option<Mode>,
    ) -> Result<Self> {
        let (installed, kernel) = (engine.installed()?, engine.attachable()?);
        kernel.entry()?;
        let (interfaces, to_pin) = (distinct(interfaces)?, kernel.unpinned()?);
        let (mut setup, mut notices) = (Setup::transient(), Vec::new());
        let switch = || {
            let mut ports = Vec::new();
            for interface in interfaces {
                let lost_before = counters::losses(&interface, &Losses::new());
                let (Hook { link, mode, notes }, program) =
                    setup.attach(engine, &installed, &interface, mode)?;
                notices.extend(notes);
                let mut warnings = warnings::at_start(engine, &installed, &interface, mode);
                warnings.retain(|warning| !notices.contains(warning));
                notices.extend(warnings);
                let lost = Losses::new();
                ports.push(Port { link, program, interface, mode, lost_before, lost });
            }
            Ok(ports)
        };
        let ports =
            commit(&[engine], switch, |ports| ports.iter().for_each(|it| _ = it.link.detach()))?;
        pins::publish(&to_pin)?;
        setup.commit();
        let (next_scan, lost, reported) = (Instant::now(), Losses::new(), BTreeSet::new());
        Ok(Self { ports, setup, next_scan, installed, lost, notices, reported })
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
        let interfaces = self.ports.iter().map(|port| (&port.interface, port.mode));
        self.setup.follow(&self.installed, next, interfaces)
    }

    /// Each interface, as [`check`](Self::check) last saw it, with the mode in use there.
    pub fn interfaces(&self) -> impl Iterator<Item = (&Interface, Mode)> {
        self.ports.iter().map(|port| (&port.interface, port.mode))
    }

    /// Swaps the programs, so that each packet is processed by either the old ones or the new. An
    /// engine that was built [`replacing`](crate::EngineBuilder::replacing) the old one keeps its
    /// maps and counters. After an error the old programs are on every interface.
    pub fn replace(&mut self, engine: &Engine) -> Result<()> {
        let (installed, to_pin) = (engine.installed()?, engine.attachable()?.unpinned()?);
        let programs = match self.swap(engine, &installed, &to_pin) {
            Ok(programs) => programs,
            Err(error) => {
                self.setup.abort();
                let _ = self.open_outputs([]);
                return installed.wait_until_idle().and(Err(error));
            }
        };
        self.setup.commit();
        let notes = self.setup.take_notes().into_iter();
        self.notices.extend(notes.filter(|note| self.reported.insert(note.clone())));
        for Port { interface, mode, .. } in &self.ports {
            let warnings = warnings::at_start(engine, &installed, interface, *mode).into_iter();
            self.notices.extend(warnings.filter(|warning| self.reported.insert(warning.clone())));
        }
        self.ports.iter_mut().zip(programs).for_each(|(port, program)| port.program = program);
        // The swap has happened, and this can fail only if memory runs out.
        let _ = std::mem::replace(&mut self.installed, installed).wait_until_idle();
        Ok(())
    }

    /// Gives each interface's new program. After an error each has its old one.
    fn swap(
        &mut self,
        engine: &Engine,
        installed: &Installed,
        to_pin: &[(xdplane_kernel::Map, PathBuf)],
    ) -> Result<Vec<ProgramHandle>> {
        let Self { ports, setup, .. } = self;
        let prepare = |port: &Port| setup.prepare(engine, installed, &port.interface, port.mode);
        let programs = ports.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let update =
            |(port, program): (&Port, _)| hook::update(&port.link, program, port.interface.index());
        let revert = |(): &()| ports.iter().for_each(|port| _ = port.link.update(&port.program));
        let switch =
            || ports.iter().zip(&programs).try_for_each(update).inspect_err(|_| revert(&()));
        commit(&[engine], switch, revert)?;
        pins::publish(to_pin).inspect_err(|_| revert(&())).map(|()| programs)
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
                    let _ = port.link.detach();
                    let _ = self.setup.forget(port.interface.index());
                    add(&mut self.lost, port.lost);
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
        self.ports.iter().try_for_each(|port| port.link.detach()).map_err(Error::from_kernel)?;
        xdplane_kernel::wait_for_programs().map_err(Error::from_kernel)?;
        self.counters()
    }
}

impl Port {
    /// The driver's losses so far. If it cannot be read now, the last values are used.
    fn losses(&self, now: &Interface) -> Losses {
        let mut losses = self.lost.clone();
        losses.extend(counters::losses(now, &self.lost_before));
        losses
    }

    /// Reports a change of link state. Fails only if the program is no longer attached.
    fn poll(&mut self) -> Result<Option<String>> {
        let (Ok(link), Ok(now)) = (self.link.info(), Interface::at(self.interface.index())) else {
            return Ok(None);
        };
        let (is_gone, name) = (link.target == LinkTarget::Gone, self.interface.name());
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
