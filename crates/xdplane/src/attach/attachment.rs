//! An attachment that ends with its process.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use xdplane_kernel::{Link, LinkTarget, ProgramHandle};

use super::counters::{self, Losses};
use super::hook::{self, Hook};
use super::interface::distinct;
use super::setup::Setup;
use super::{Counters, Interface, Mode, pins, warnings};
use crate::engine::{Installed, commit};
use crate::{Engine, Error, ErrorKind, Result, Verdict};

/// An engine's programs on some interfaces, until this is dropped or the process ends in any way.
///
/// The engine's [`Map`](crate::Map)s are those that the programs use. The engine itself may go.
#[derive(Debug)]
pub struct Attachment {
    ports: Vec<Port>,
    setup: Setup,
    /// When its devmaps are next read for new outputs.
    next_scan: Instant,
    installed: Installed,
    /// What the drivers of interfaces that have gone had lost.
    lost: Losses,
    /// What [`check`](Self::check) has yet to say.
    notices: Vec<String>,
    /// What it has said, and will not say again.
    reported: BTreeSet<String>,
}

#[derive(Debug)]
struct Port {
    link: Link,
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
    /// Without a `mode` it is native where the driver agrees and generic elsewhere, and
    /// [`check`](Self::check) then says why. An interface that has a program is refused.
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

    /// Has its interfaces take packets for any address, for as long as it lasts. With the built-in
    /// `forward` they do so anyway.
    pub fn set_promiscuous(&mut self) -> Result<()> {
        for Port { interface, .. } in &self.ports {
            self.setup.set_promiscuous(interface).map_err(|error| error.about(interface.name()))?;
        }
        self.setup.commit();
        Ok(())
    }

    /// Gets the interfaces that its devmaps name now, and those with the indices `next`, ready to
    /// send what is redirected to them. Call it before adding an entry: [`check`](Self::check)
    /// finds that only afterwards, and only warns of an output that is unfit.
    pub fn open_outputs(&mut self, next: impl IntoIterator<Item = u32>) -> Result<()> {
        let interfaces = self.ports.iter().map(|port| (&port.interface, port.mode));
        self.setup.follow(&self.installed, next, interfaces)
    }

    /// Each interface, as [`check`](Self::check) last saw it, with the mode in use there.
    pub fn interfaces(&self) -> impl Iterator<Item = (&Interface, Mode)> {
        self.ports.iter().map(|port| (&port.interface, port.mode))
    }

    /// Swaps the programs, so that each packet meets either the old ones or the new.
    /// An engine that was built [`replacing`](crate::EngineBuilder::replacing) the old one keeps
    /// its maps and counters. After an error the old programs are on every interface.
    pub fn replace(&mut self, engine: &Engine) -> Result<()> {
        let (installed, to_pin) = (engine.installed()?, engine.attachable()?.unpinned()?);
        let programs = match self.swap(engine, &installed, &to_pin) {
            Ok(programs) => programs,
            Err(error) => {
                self.setup.abort();
                let _ = self.open_outputs([]);
                return installed.let_packets_leave().and(Err(error));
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
        // The swap has happened, and this can fail only for want of memory.
        let _ = std::mem::replace(&mut self.installed, installed).let_packets_leave();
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

    /// Says what the user should know and has not been told, a sentence each: a fallback to generic
    /// mode, a link that went down or came back, lost packets. Call it at once, then now and then.
    ///
    /// It fails once for each interface that the programs have left, because that was deleted or
    /// someone detached them. They stay on the other [`interfaces`](Self::interfaces).
    pub fn check(&mut self) -> Result<Vec<String>> {
        let mut once = Vec::new();
        for (at, port) in self.ports.iter_mut().enumerate() {
            match port.poll() {
                Ok(change) => self.notices.extend(change),
                Err(error) => {
                    let port = self.ports.remove(at);
                    // It may live on in another namespace.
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
            // However large the maps are, reading them takes a small share of the time.
            self.next_scan = start + start.elapsed() * 20;
        }
        let totals = self.installed.counts(xdplane_object::chain::Counts::TOTALS);
        let has_unknown = totals.is_ok_and(|it| Verdict::Unknown(u32::MAX).count_in(it) > 0);
        once.extend(has_unknown.then(|| {
            "a program has returned a code above 4; Linux drops such packets, \
             and they count as ABORTED"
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

impl Drop for Attachment {
    /// Closing is not enough if a child process, or a tool that lists links, holds one too.
    fn drop(&mut self) {
        self.ports.iter().for_each(|port| _ = port.link.detach());
    }
}

impl Port {
    /// What the driver has lost so far. One that cannot be asked just now has lost no more.
    fn losses(&self, now: &Interface) -> Losses {
        let mut losses = self.lost.clone();
        losses.extend(counters::losses(now, &self.lost_before));
        losses
    }

    /// Says how the link has changed, and fails only if the program has left it.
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
                "the interface was deleted, or has left this network namespace; \
                 attach again once it is back"
            }
        };
        Err(Error::new(ErrorKind::Io, problem).about(name))
    }
}

fn add(total: &mut Losses, more: Losses) {
    more.into_iter().for_each(|(cause, count)| *total.entry(cause).or_default() += count);
}
