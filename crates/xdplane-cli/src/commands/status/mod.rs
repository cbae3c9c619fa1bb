//! `xdplane status`

mod cgroup;
mod export;
mod model;
mod text;
mod watch;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use xdplane::ErrorKind;
use xdplane::attach::{Cgroup, Interface, Occupant, PinDir};

use crate::args::{StatusArgs, Target, TargetArgs};
use crate::control;
use crate::process::{Exit, console, signals};

pub use model::{Attached, Owner, Report, RunFacts, SettingRow, Totals, names};

pub fn status(args: &StatusArgs) -> Result<Exit> {
    if let Some(address) = args.metrics {
        return export::export(&args.target, address);
    }
    if !args.watch {
        return gather(&args.target)?.show(args.json).map(|()| Exit::Done);
    }
    signals::install()?;
    let first = gather(&args.target)?;
    if !args.json {
        first.show(false)?;
    }
    let watched = Watched::new(&args.target)?;
    let last = watch::watch(args, first, || watched.gather())?;
    if args.json {
        last.show(true)?;
    }
    Ok(Exit::Done)
}

/// A target whose interfaces may be renamed or deleted while it is being looked at.
#[derive(Clone)]
pub struct Watched {
    target: TargetArgs,
    indices: Vec<u32>,
}

impl Watched {
    pub fn new(target: &TargetArgs) -> Result<Self> {
        let index = |name: &String| Ok(Interface::named(name)?.index());
        let indices = target.interfaces().iter().map(index).collect::<Result<_>>()?;
        Ok(Self { target: target.clone(), indices })
    }

    /// Those that are left.
    pub fn interfaces(&self) -> Result<Vec<Interface>> {
        let all = Interface::all()?;
        let find = |&index: &u32| all.iter().find(|it| it.index() == index).cloned();
        Ok(self.indices.iter().filter_map(find).collect())
    }

    pub fn gather(&self) -> Result<Report> {
        match &Vec::from_iter(self.interfaces()?.iter().map(|it| it.name().to_owned()))[..] {
            [] => gather(&self.target),
            names => gather(&TargetArgs::of_interfaces(names, self.target.pin_dir())),
        }
    }
}

fn gather(target: &TargetArgs) -> Result<Report> {
    let interfaces = match target.given() {
        Some(Target::Interface(_)) => target
            .interfaces()
            .iter()
            .map(|name| Interface::named(name))
            .collect::<Result<_, _>>()?,
        Some(Target::Cgroup(_)) => Vec::new(),
        None => Interface::all()?,
    };
    // A run may be slow to answer, and other commands wait for as long as the pins are open.
    let runs = ask_runs(&interfaces)?;
    // Without privilege there is still what the interfaces tell.
    let (pins, trouble) = match PinDir::open(target.pin_dir()) {
        Err(error) if error.kind() == ErrorKind::Privilege => (None, Some(error.to_string())),
        pins => (pins?, None),
    };
    if let Some(Target::Cgroup(target)) = target.given() {
        let is_whole = target.only.is_none() && target.direction.is_none();
        ensure!(
            is_whole,
            "status shows all of a cgroup's filters; leave out --only and --direction"
        );
        let mut attached = Attached::cgroup(&Cgroup::open(target.path)?, pins.as_ref())?;
        attached.notes.extend(trouble);
        return Ok(Report::new(vec![attached]));
    }
    let (mut attachments, mut silent) = (Vec::new(), Vec::new());
    for (interface, asked) in interfaces.iter().zip(runs) {
        let (run, silence) =
            asked.map_or_else(|error| (None, Some(format!("{error:#}"))), |run| (run, None));
        if let Some(silence) = silence.as_ref().filter(|_| interface.occupants().is_empty()) {
            console::warn(console::escape(silence));
        }
        silent.extend(silence.clone().map(|why| (interface.name().to_owned(), why)));
        let mode_of_run = run.as_ref().and_then(|run| run.mode.clone());
        attachments.extend(run);
        let is_another = |it: &Occupant| Some(it.mode().to_string()) != mode_of_run;
        for occupant in interface.occupants().into_iter().filter(is_another) {
            let mut attached = describe(interface, &occupant, pins.as_ref())?;
            attached.notes.extend(silence.clone().or(trouble.clone()));
            attachments.push(attached);
        }
    }
    if let Some(pins) = pins.as_ref().filter(|_| target.given().is_none()) {
        for cgroup in pins.cgroups()? {
            attachments.push(Attached::cgroup(&cgroup, Some(pins))?);
        }
    }
    let mut report = Report::new(attachments);
    report.silent = silent;
    Ok(report)
}

/// Asks all at once, and leaves behind any that does not answer.
fn ask_runs(interfaces: &[Interface]) -> Result<Vec<Result<Option<Attached>>>> {
    const PATIENCE: Duration = Duration::from_millis(1500);
    let ask = |interface: &Interface| {
        let ((sender, answer), interface) = (mpsc::channel(), interface.clone());
        let thread = thread::Builder::new().spawn(move || sender.send(ask_run(&interface)).is_ok());
        thread.map(|_| answer).context("cannot start a thread")
    };
    let answers = interfaces.iter().map(ask).collect::<Result<Vec<_>>>()?;
    let deadline = Instant::now() + PATIENCE;
    let wait = |(answer, interface): (mpsc::Receiver<_>, &Interface)| {
        answer.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or_else(
            |_| {
                let name = interface.name();
                Err(anyhow!("{name}: the running xdplane does not answer; is its process stopped?"))
            },
        )
    };
    Ok(answers.into_iter().zip(interfaces).map(wait).collect())
}

/// A run knows neither a new name of its interface nor the sockets of other processes.
fn ask_run(interface: &Interface) -> Result<Option<Attached>> {
    let Some(run) = control::find(interface.name())? else { return Ok(None) };
    let (name, sockets) = (Some(interface.name().into()), interface.socket_queues());
    Ok(Some(Attached { interface: name, sockets, ..run.status()? }))
}

fn describe(interface: &Interface, occupant: &Occupant, pins: Option<&PinDir>) -> Result<Attached> {
    let outside = || Attached::occupant(interface, occupant);
    Ok(match pins.map_or(Ok(None), |pins| pins.find(interface.name())) {
        Ok(Some(pinned)) if pinned.id() == occupant.id() => Attached::pinned(&pinned)?,
        Ok(_) => outside(),
        Err(error) => Attached { notes: vec![error.to_string()], ..outside() },
    })
}
