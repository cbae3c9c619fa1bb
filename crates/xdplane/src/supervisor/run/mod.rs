//! The programs that a live run has on its interfaces, in the kernel or in the engine.

mod history;
mod relay;
mod status;
mod subscription;
mod tap;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
pub use relay::Relay;
pub use subscription::Subscription;

use self::history::History;
use self::subscription::Subscribers;
use super::Warn;
use super::counters::LiveTotals;
use crate::attach::{Attachment, Counters, HookProgram, Interface, Mode};
use crate::live::{Plane, Report};
use crate::{Backend, Engine, EngineBuilder, Error, ErrorKind, Hook, Result, Stage};

/// Where a run's programs execute.
pub enum Datapath {
    /// In the kernel, attached for as long as the run lasts.
    Kernel {
        /// The mode, or `None` for the best that Linux and each driver have.
        mode: Option<Mode>,
        /// Whether to make the interfaces promiscuous.
        promiscuous: bool,
        /// Where the maps that are pinned by name are shared.
        pin_dir: Option<PathBuf>,
    },
    /// In the engine, behind AF_XDP sockets.
    Engine(Plane),
}

/// Attaches, replaces and watches the programs of one run. Any thread may use it.
pub struct Supervisor {
    datapath: Datapath,
    warn: Warn,
    /// Held briefly, and never while a client is read or written. No packet waits for it.
    state: Mutex<State>,
    changes: Mutex<()>,
    subscribers: Subscribers,
}

#[derive(Default)]
struct State {
    interfaces: Vec<String>,
    /// The latest programs. They stay after a detach, so that later ones can reuse their maps.
    engine: Option<Arc<Engine>>,
    is_attached: bool,
    installs: u64,
    replacements: u64,
    /// In the kernel: the attachment, or else the totals of the last one.
    attachment: Option<Attachment>,
    at_detach: Option<Counters>,
    history: History,
    start: Option<Instant>,
    has_failed: bool,
    has_ended: bool,
    /// Failures that the run has survived.
    errors: Vec<Error>,
}

impl Supervisor {
    /// A run with no programs yet. The interfaces are given by their primary names.
    pub fn new(interfaces: Vec<String>, datapath: Datapath, warn: Warn) -> Self {
        let (state, (changes, subscribers)) =
            (State { interfaces, ..State::default() }, Default::default());
        Self { datapath, warn, state: Mutex::new(state), changes, subscribers }
    }

    /// The interfaces that the run still has.
    pub fn interfaces(&self) -> Vec<String> {
        self.state.lock().interfaces.clone()
    }

    /// `None` if the programs run in the kernel.
    pub fn plane(&self) -> Option<&Plane> {
        if let Datapath::Engine(plane) = &self.datapath { Some(plane) } else { None }
    }

    /// The latest programs, even if they have been detached.
    pub fn engine(&self) -> Option<Arc<Engine>> {
        self.state.lock().engine.clone()
    }

    /// The programs that are attached now.
    pub fn attached(&self) -> Option<Arc<Engine>> {
        self.state.lock().attached().cloned()
    }

    /// A number that changes whenever [`engine`](Self::engine) does.
    pub fn generation(&self) -> u64 {
        self.state.lock().installs
    }

    /// Hold this for the whole of a change to the programs or their maps, to serialize changes.
    pub fn lock_changes(&self) -> MutexGuard<'_, ()> {
        self.changes.lock()
    }

    /// Builds programs that suit the run and reuse its maps. Nothing that is in use changes.
    pub fn build(&self, builder: EngineBuilder, backend: Option<Backend>) -> Result<Engine> {
        let old = self.engine();
        let builder = old.as_deref().into_iter().fold(builder, EngineBuilder::replacing);
        let builder = if self.attached().is_some() { builder } else { builder.restarting() };
        match &self.datapath {
            Datapath::Engine(plane) => {
                plane.load(backend.into_iter().fold(builder, EngineBuilder::backend))
            }
            Datapath::Kernel { pin_dir, .. } => {
                // Later programs inherit the directory.
                let pin_dir = pin_dir.iter().filter(|_| old.is_none());
                pin_dir.fold(builder, EngineBuilder::pin_dir).for_attachment().build()
            }
        }
    }

    /// Attaches programs to every interface, in place of any that are there.
    pub fn install(&self, new: &Arc<Engine>) -> Result<()> {
        let state = &mut *self.state.lock();
        match (&self.datapath, &mut state.attachment) {
            _ if state.has_ended => {
                return Err(Error::new(ErrorKind::NotFound, "the run has ended"));
            }
            (_, Some(attachment)) => attachment.replace(new)?,
            (Datapath::Kernel { mode, promiscuous, .. }, None) => {
                let mut attachment = Attachment::new(new, &state.interfaces, *mode)?;
                promiscuous.then(|| attachment.set_promiscuous()).transpose()?;
                state.attachment = Some(attachment);
            }
            (Datapath::Engine(plane), None) => {
                let before = plane.report();
                plane.attach_all(&state.interfaces, new)?;
                state.history.replace(state.engine.as_deref(), new, before);
            }
        }
        state.installs += 1;
        state.replacements += u64::from(state.is_attached);
        (state.engine, state.is_attached) = (Some(Arc::clone(new)), true);
        Ok(())
    }

    /// Prepares the targets of native redirects, including those that a devmap will name `next`.
    pub fn open_outputs(&self, next: Vec<u32>) -> Result<()> {
        self.state.lock().attachment.as_mut().map_or(Ok(()), |it| it.open_outputs(next))
    }

    /// Takes the programs off every interface. The run goes on.
    pub fn detach(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        state.is_attached = false;
        if let Some(attachment) = state.attachment.take() {
            state.at_detach = Some(attachment.detach()?);
        }
        if let Some(plane) = self.plane() {
            state.interfaces.iter().try_for_each(|name| plane.detach(name).map(drop))?;
            state.history.end = Some(plane.report());
        }
        Ok(())
    }

    /// A sentence on how each interface receives packets.
    pub fn modes(&self) -> Vec<String> {
        if let Some(plane) = self.plane() {
            return plane.interfaces().iter().map(ToString::to_string).collect();
        }
        let state = self.state.lock();
        let Some(attachment) = &state.attachment else { return Vec::new() };
        let phrase = |program: &HookProgram| match program.hook() {
            Hook::Xdp => format!("{} XDP", program.mode()),
            hook => format!("{hook} through {}", program.mode()),
        };
        let sentence = |(interface, _): (&Interface, Mode)| {
            let hooks = Vec::from_iter(attachment.hooks(interface).iter().flatten().map(phrase));
            format!("{}: in the kernel, {}", interface.name(), hooks.join(", "))
        };
        attachment.interfaces().map(sentence).collect()
    }

    /// Warns of what has happened since the last call, and returns the totals so far. It fails if
    /// the run cannot go on. Time counts from the first call.
    pub fn poll(&self) -> Result<Report> {
        let state = &mut *self.state.lock();
        // The totals may end the run, so they come first: the warnings must cover their packets.
        let report = state
            .report(self.plane())?
            .over(state.start.get_or_insert_with(Instant::now).elapsed());
        let (notices, health) =
            match (self.plane(), state.attachment.as_mut().map(Attachment::check)) {
                (Some(plane), _) => (plane.notices(), plane.check()),
                (None, Some(Err(error))) => (Vec::new(), Err(error)),
                (None, checked) => (checked.into_iter().flatten().flatten().collect(), Ok(())),
            };
        notices.iter().for_each(|notice| (self.warn)(notice));
        state.has_failed |= health.is_err();
        health.or_else(|error| self.survive(state, error)).map(|()| report)
    }

    /// Programs that filter stay on the remaining interfaces. `forward` needs all of them.
    fn survive(&self, state: &mut State, error: Error) -> Result<()> {
        let in_kernel = state.attachment.iter().flat_map(Attachment::interfaces);
        let mut remaining: Vec<String> = in_kernel.map(|(it, _)| it.name().into()).collect();
        let in_engine =
            self.plane().into_iter().flat_map(Plane::interfaces).filter(|it| !it.is_gone());
        remaining.extend(
            in_engine.map(|it| it.name().into()).filter(|it| state.interfaces.contains(it)),
        );
        let programs = state.attached().map(|engine| programs_of(engine)).transpose()?;
        let filters = programs.is_some_and(|all| all.iter().all(|it| it.object() != "forward"));
        let is_known = state.errors.contains(&error);
        if remaining.is_empty() || !filters && !is_known {
            state.errors.retain(|known| *known != error);
            return Err(error);
        } else if !is_known {
            (self.warn)(&format!("{error}; the run goes on, on {}", remaining.join(", ")));
            state.errors.push(error);
        }
        state.interfaces = remaining;
        Ok(())
    }

    /// Gives the interfaces back to the host. Returns the final totals, and every failure that
    /// [`poll`](Self::poll) has not returned.
    pub fn finish(&self) -> Result<(Report, LiveTotals, Vec<Error>)> {
        let (modes, mut state) = (self.modes(), self.state.lock());
        let elapsed = state.start.map(|start| start.elapsed()).unwrap_or_default();
        state.has_ended = true;
        let report = match self.plane() {
            None => MutexGuard::unlocked(&mut state, || self.detach())
                .and_then(|()| state.report(None))?,
            Some(plane) => plane.close(),
        };
        let unseen = self.plane().filter(|_| !state.has_failed).and_then(|it| it.check().err());
        let (sent, lost) = (self.plane().map(|_| report.sent()), report.losses().collect());
        let totals = LiveTotals { modes, sent, lost, ..LiveTotals::default() };
        Ok((report.over(elapsed), totals, state.errors.drain(..).chain(unseen).collect()))
    }
}

impl State {
    fn attached(&self) -> Option<&Arc<Engine>> {
        self.engine.as_ref().filter(|_| self.is_attached)
    }

    fn kernel_counters(&self) -> Result<Option<Counters>> {
        let present = self.attachment.as_ref().map(Attachment::counters).transpose()?;
        Ok(present.or_else(|| self.at_detach.clone()))
    }

    fn report(&self, plane: Option<&Plane>) -> Result<Report> {
        let in_kernel = self.kernel_counters()?.map(Report::from);
        Ok(in_kernel.or_else(|| plane.map(Plane::report)).unwrap_or_default())
    }
}

/// The programs of an engine that was built for interfaces, whether or not they form a chain.
pub fn programs_of(engine: &Engine) -> Result<Vec<Stage>> {
    Ok(engine.stages()?.into_iter().chain(engine.lone_stage()).collect())
}
