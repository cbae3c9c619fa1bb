//! Gathers the status of interfaces and cgroups from runs, from pins and from the kernel.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::Warn;
use super::control::Client;
use super::status::{HookStatus, MapSelection, Status, TargetStatus};
use crate::attach::{Cgroup, Foreign, Interface, PinDir};
use crate::{Error, ErrorKind, Result};

/// How long the runs get to answer.
const RUN_TIMEOUT: Duration = Duration::from_millis(1500);
/// The same if they must read their maps. Prometheus waits 10 seconds by default.
const METRICS_TIMEOUT: Duration = Duration::from_secs(5);

/// A status that can be gathered repeatedly. It follows interfaces that are renamed.
#[derive(Clone)]
pub struct Query {
    interfaces: Vec<Interface>,
    cgroup: Option<PathBuf>,
    /// Programs that were named by an id or a pin. Nothing else is then shown.
    only: Option<Foreign>,
    /// Present if the status is for the metrics.
    selection: Option<MapSelection>,
    pin_dir: PathBuf,
    warn: Warn,
}

impl Query {
    /// For some interfaces or for a cgroup; with neither, for everything.
    pub fn new(
        names: &[String],
        cgroup: Option<&Path>,
        pin_dir: &Path,
        warn: Warn,
    ) -> Result<Self> {
        let interfaces = names.iter().map(|name| Interface::named(name)).collect::<Result<_>>()?;
        let (cgroup, pin_dir) = (cgroup.map(Into::into), pin_dir.into());
        Ok(Self { interfaces, cgroup, only: None, selection: None, pin_dir, warn })
    }

    /// For programs that were found by an id or a pin, and no others.
    #[must_use]
    pub fn only(self, programs: Foreign) -> Self {
        let interfaces = programs.interface().into_iter().cloned().collect();
        Self { interfaces, only: Some(programs), ..self }
    }

    /// Also reads the maps, for the metrics.
    #[must_use]
    pub fn measuring(self, selection: MapSelection) -> Self {
        Self { selection: Some(selection), ..self }
    }

    /// The named interfaces that still exist, as they are now.
    pub fn remaining_interfaces(&self) -> Result<Vec<Interface>> {
        let all = Interface::all()?;
        let find = |old: &Interface| all.iter().find(|it| it.index() == old.index()).cloned();
        Ok(self.interfaces.iter().filter_map(find).collect())
    }

    /// The present status.
    pub fn gather(&self) -> Result<Status> {
        let mut status = match &self.only {
            Some(only) if self.interfaces.is_empty() => {
                Status::new(vec![TargetStatus::unattached(only)])
            }
            _ => self.survey()?,
        };
        if let Some(only) = self.only.as_ref().filter(|_| !self.interfaces.is_empty()) {
            status.attachments.retain(|it| it.id.is_some_and(|id| only.ids().contains(&id)));
        }
        // The pins are closed by now, so no other command waits while large maps are read.
        if let Some(selection) = &self.selection {
            status.attachments.iter_mut().for_each(|it| it.measure(selection));
        }
        Ok(status)
    }

    fn survey(&self) -> Result<Status> {
        let is_for_all = self.interfaces.is_empty() && self.cgroup.is_none();
        let mut interfaces =
            if is_for_all { Interface::all() } else { self.remaining_interfaces() }?;
        if interfaces.is_empty() {
            // Either they have been made again, or this says that they are gone.
            let by_name = self.interfaces.iter().map(|old| Interface::named(old.name()));
            interfaces = by_name.collect::<Result<_>>()?;
        }
        // A run may be slow to answer, and other commands wait for as long as the pins are open.
        let runs = ask_runs(&interfaces, self.selection.as_ref(), self.warn);
        // Without the privilege to open the pins, the interfaces still show something.
        let (pins, no_pins) = match PinDir::open(&self.pin_dir) {
            Err(error) if error.kind() == ErrorKind::Privilege => (None, Some(error.to_string())),
            pins => (pins?, None),
        };
        if let Some(path) = &self.cgroup {
            let mut cgroup = TargetStatus::cgroup(&Cgroup::open(path)?, pins.as_ref())?;
            cgroup.notes.extend(no_pins);
            return Ok(Status::new(vec![cgroup]));
        }
        let mut status = Status::new(Vec::new());
        for (interface, run) in interfaces.iter().zip(runs) {
            let (failure, run) =
                (run.as_ref().err().map(Error::to_string), run.unwrap_or_default());
            let all =
                describe(interface, run, pins.as_ref(), failure.as_ref().or(no_pins.as_ref()))?;
            failure.iter().filter(|_| all.is_empty()).for_each(|why| (self.warn)(why));
            status.unresponsive.extend(failure.map(|why| (interface.name().into(), why)));
            status.attachments.extend(all);
        }
        if let Some(pins) = pins.as_ref().filter(|_| is_for_all) {
            for cgroup in pins.cgroups()? {
                status.attachments.push(TargetStatus::cgroup(&cgroup, Some(pins))?);
            }
        }
        Ok(status)
    }
}

/// Asks all runs at once, and abandons the thread of any that does not answer in time.
fn ask_runs(
    interfaces: &[Interface],
    selection: Option<&MapSelection>,
    warn: Warn,
) -> Vec<Result<Option<TargetStatus>>> {
    let ask = |interface: &Interface| {
        let ((sender, answer), interface) = (mpsc::channel(), interface.clone());
        let selection = selection.cloned();
        thread::Builder::new()
            .spawn(move || _ = sender.send(ask_run(&interface, selection, warn)))
            .map(|_| answer)
    };
    let timeout = if selection.is_some() { METRICS_TIMEOUT } else { RUN_TIMEOUT };
    let (answers, deadline) =
        (Vec::from_iter(interfaces.iter().map(ask)), Instant::now() + timeout);
    let wait = |(answer, interface): (std::io::Result<mpsc::Receiver<_>>, &Interface)| {
        let failed = |why: &str| Error::new(ErrorKind::Io, why).about(interface.name());
        let answer = answer.map_err(|cause| failed(&format!("cannot start a thread: {cause}")))?;
        let answer = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        answer
            .map_err(|_| failed("the running xdplane does not answer; is its process stopped?"))?
    };
    answers.into_iter().zip(interfaces).map(wait).collect()
}

/// A run knows neither a new name of its interface nor the sockets of other processes.
fn ask_run(
    interface: &Interface,
    selection: Option<MapSelection>,
    warn: Warn,
) -> Result<Option<TargetStatus>> {
    let Some(run) = Client::connect(interface.name(), warn)? else { return Ok(None) };
    let status = match selection {
        Some(selection) => match run.metrics(&selection) {
            Ok(status) => status,
            // A run of an earlier release cannot describe its maps.
            Err(_) => return ask_run(interface, None, warn),
        },
        None => run.status()?,
    };
    let (name, sockets) = (Some(interface.name().into()), interface.socket_queues());
    Ok(Some(TargetStatus { interface: name, sockets, ..status }))
}

/// Its run, its pinned attachment, and then everything else on it. `note` says what could not be
/// asked.
fn describe(
    interface: &Interface,
    run: Option<TargetStatus>,
    pins: Option<&PinDir>,
    note: Option<&String>,
) -> Result<Vec<TargetStatus>> {
    let (pinned, unreadable) = match pins.map_or(Ok(None), |pins| pins.find(interface.name())) {
        Ok(pinned) => (pinned.as_ref().map(TargetStatus::pinned).transpose()?, None),
        Err(error) => (None, Some(error.to_string())),
    };
    let (runs, mut all) =
        (usize::from(run.is_some()), Vec::from_iter(run.into_iter().chain(pinned)));
    let mut xdp = interface.occupants();
    xdp.retain(|it| all.iter().all(|own| own.mode != Some(it.mode().to_string())));
    let mut others: Vec<_> = xdp.iter().map(|it| TargetStatus::unmanaged(interface, it)).collect();
    // The filter on the TAP behind `Pass::Host` is xdplane's own.
    if !interface.link.is_our_tap() {
        let tc = interface.tc_programs().into_iter();
        let own = || all.iter().flat_map(|status| &status.hooks);
        let tc = tc.filter(|it| !own().any(|own| own.has_holder_of(&HookStatus::new(it))));
        others.extend(tc.map(|it| TargetStatus::unmanaged_tc(interface, &it)));
    }
    others.iter_mut().for_each(|other| other.notes.extend(unreadable.clone()));
    all.extend(others);
    all[runs..].iter_mut().for_each(|status| status.notes.extend(note.cloned()));
    Ok(all)
}
