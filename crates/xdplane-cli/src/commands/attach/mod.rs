//! `xdplane attach`, `replace` and `detach`

mod cgroup;
mod events;
pub mod filters;

use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use xdplane::attach::{Interface, Mode, PinDir, Pinned};
use xdplane::{Backend, Engine};

use crate::args::{AttachArgs, AttachmentCommand, DetachArgs, Files, LoadArgs, Target};
use crate::commands::status::{self, Attached};
use crate::load::change::{self, Change, Outcome, with_pins};
use crate::load::exclusive;
use crate::load::program::{self, Program};
use crate::process::{Exit, console, signals};
use crate::report::builtins;

pub fn execute(command: &AttachmentCommand) -> Result<Exit> {
    match command {
        AttachmentCommand::Attach(args) => with_pins(|| attach(args)),
        AttachmentCommand::Replace(args) => with_pins(|| replace(&args.load)),
        AttachmentCommand::Detach(args) => with_pins(|| detach(args)),
        AttachmentCommand::Status(args) => status::status(args),
        AttachmentCommand::Events(args) => events::events(args),
    }
}

fn attach(AttachArgs { mode, promiscuous, load }: &AttachArgs) -> Result<Exit> {
    match load.target.first()? {
        Target::Interface(_) => {}
        Target::Cgroup(_) if mode.forced().is_some() => bail!("--mode is only for interfaces"),
        Target::Cgroup(_) if *promiscuous => bail!("--promiscuous is only for interfaces"),
        Target::Cgroup(target) => return cgroup::attach(load, target),
    }
    let (interfaces, inputs) = (main_names(load.target.interfaces())?, Inputs::read(load)?);
    inputs.programs.iter().try_for_each(Program::check_suits_interface)?;
    let pins = PinDir::create(load.target.pin_dir())?;
    let done =
        add(pins, &interfaces, mode.forced(), &inputs.programs, inputs.change(), |_| Ok(()))?;
    done.0.iter().filter(|_| *promiscuous).try_for_each(Pinned::set_promiscuous)?;
    announce(done, load.json)
}

fn replace(load: &LoadArgs) -> Result<Exit> {
    let interface = match load.target.first()? {
        Target::Interface(interface) => interface,
        Target::Cgroup(target) => return cgroup::replace(load, target),
    };
    let (named, inputs) = (main_names(load.target.interfaces())?, Inputs::read(load)?);
    inputs.programs.iter().try_for_each(Program::check_suits_interface)?;
    let (pins, old) = find(interface, load.target.pin_dir())?;
    announce(swap(pins, &old, &named, &inputs.programs, inputs.change(), |_| Ok(()))?, load.json)
}

/// Attaches programs if they pass `check`, and returns the attachment on each interface.
pub fn add(
    pins: PinDir,
    interfaces: &[String],
    mode: Option<Mode>,
    programs: &[Program],
    change: Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    interfaces.iter().try_for_each(|name| pins.check_vacant(name))?;
    let (mut engine, changes) = change
        .build(programs, &[], |builder| builder.for_attachment().pin_dir(pins.path()).build())?;
    builtins::connect(programs, &mut engine, interfaces)?;
    check(&engine)?;
    if !change.args.exclusive {
        exclusive::check(&engine, interfaces)?;
    }
    let label = program::label(programs);
    if change.args.dry_run {
        let asked = interfaces.iter().map(|name| Ok((Interface::named(name)?, mode)));
        PinDir::rehearse(&engine, &asked.collect::<Result<Vec<_>>>()?)?;
        let headlines = vec![format!("{label} would run on {}", interfaces.join(", "))];
        return Ok((Vec::new(), Outcome { headlines, changes, is_dry_run: true }));
    }
    let all = signals::uninterrupted(|| pins.attach_all(&engine, interfaces, mode))??;
    let headlines = all.iter().map(|it| headline(&label, change::verb(false, false), it)).collect();
    Ok((all, Outcome { headlines, changes, is_dry_run: false }))
}

/// Replaces programs on all the interfaces that share them, of which the user has `named` some.
pub fn swap(
    pins: PinDir,
    old: &Pinned,
    named: &[String],
    programs: &[Program],
    change: Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    let interfaces: Vec<_> = old.interfaces().iter().map(|it| it.name().to_owned()).collect();
    let first = old.interface().name();
    if let Some(other) = named.iter().find(|name| !interfaces.contains(name)) {
        bail!(
            "{other} and {first} do not share their programs; replace each by itself, or detach and attach them together"
        );
    }
    let maps = [old.maps(), old.kept_maps()].concat();
    let (mut engine, changes) =
        change.build(programs, &maps, |builder| builder.replacing_pinned(old).build())?;
    builtins::connect(programs, &mut engine, &interfaces)?;
    check(&engine)?;
    if !change.args.exclusive && exclusive::obstacle(old.counters()?.stages()).is_none() {
        exclusive::check(&engine, &interfaces)?;
    }
    let is_dry_run = change.args.dry_run;
    let mut all = vec![match is_dry_run {
        true => old.clone(),
        false => signals::uninterrupted(|| pins.replace(old, &engine))??,
    }];
    for other in interfaces.iter().filter(|&name| name != first) {
        all.extend(pins.find(other)?);
    }
    if is_dry_run {
        let present = all.iter().map(|pinned| (pinned.interface().clone(), Some(pinned.mode())));
        PinDir::rehearse(&engine, &Vec::from_iter(present))?;
    }
    let (label, verb) = (program::label(programs), change::verb(true, is_dry_run));
    let headlines = all.iter().map(|pinned| headline(&label, verb, pinned)).collect();
    Ok((all, Outcome { headlines, changes, is_dry_run }))
}

fn headline(label: &str, verb: &str, pinned: &Pinned) -> String {
    let (name, mode, path) = (pinned.interface().name(), pinned.mode(), pinned.path().display());
    format!("{label} {verb} {name} in {mode} mode, pinned at {path}")
}

fn announce((all, outcome): (Vec<Pinned>, Outcome), json: bool) -> Result<Exit> {
    all.iter().flat_map(Pinned::notes).for_each(|note| console::warn(console::escape(note)));
    let status = json.then(|| all.iter().map(Attached::pinned).collect()).transpose()?;
    outcome.show(status).map(|()| Exit::Done)
}

fn detach(args: &DetachArgs) -> Result<Exit> {
    let (interface, pin_dir) = match args.target.first()? {
        Target::Interface(interface) => (interface, args.target.pin_dir()),
        Target::Cgroup(target) => return cgroup::detach(args, target),
    };
    let (interfaces, mut last) = (main_names(args.target.interfaces())?, Vec::new());
    let pins = PinDir::open(pin_dir)?;
    // Another tool may have removed the programs, or their pins.
    for name in &interfaces {
        if Interface::named(name)?.restore()? {
            console::notes(&[format!(
                "{name}: the settings that xdplane had changed are restored"
            )]);
        }
    }
    let pins = pins.ok_or_else(|| absent(interface, pin_dir))?;
    for name in &interfaces {
        // State that cannot be read can still be detached.
        if let Ok(found) = pins.find(name) {
            last.push(found.ok_or_else(|| absent(name, pin_dir))?);
        }
    }
    let status = args.json.then(|| last.iter().map(Attached::pinned).collect()).transpose()?;
    let detach =
        |name: &String| pins.detach(name)?.then_some(()).ok_or_else(|| absent(name, pin_dir));
    signals::uninterrupted(|| interfaces.iter().try_for_each(detach))??;
    drop(pins);
    let mut changes: Vec<_> =
        last.iter().flat_map(|pinned| what_is_left(pinned, &interfaces)).collect();
    changes.dedup();
    let headlines = vec![format!("detached from {}", interfaces.join(", "))];
    Outcome { headlines, changes, is_dry_run: false }.show(status).map(|()| Exit::Done)
}

fn what_is_left(pinned: &Pinned, detached: &[String]) -> Option<String> {
    let others = pinned.interfaces().iter().map(Interface::name);
    let others: Vec<_> = others.filter(|name| !detached.iter().any(|it| it == name)).collect();
    if !others.is_empty() {
        return Some(format!("the programs and their maps stay on {}", others.join(", ")));
    }
    let maps = [pinned.maps(), pinned.kept_maps()].concat();
    let names: Vec<_> =
        maps.iter().filter(|map| !map.is_constant()).map(|map| map.name()).collect();
    (!names.is_empty()).then(|| format!("maps freed, unless pinned by name: {}", names.join(", ")))
}

/// Interfaces may be given by any of their names.
pub fn main_names(interfaces: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::<String>::new();
    for name in interfaces {
        let name = Interface::named(name)?.name().to_owned();
        ensure!(!names.contains(&name), "{name} is named twice; name each interface once");
        names.push(name);
    }
    Ok(names)
}

/// An interface's pinned attachment. Other commands wait until the directory is dropped.
pub fn find(interface: &str, pin_dir: &Path) -> Result<(PinDir, Pinned)> {
    let pins = PinDir::open(pin_dir)?.ok_or_else(|| absent(interface, pin_dir))?;
    let pinned = pins.find(interface)?.ok_or_else(|| absent(interface, pin_dir))?;
    Ok((pins, pinned))
}

/// Why an interface has no pinned attachment.
fn absent(name: &str, pin_dir: &Path) -> Error {
    match Interface::named(name).map(|interface| interface.occupants()).as_deref() {
        Err(error) => error.clone().into(),
        Ok([]) => anyhow!("{name}: nothing is attached; `xdplane attach PROG -i {name}` does that"),
        Ok([occupant]) if occupant.is_helper() => {
            anyhow!("{name}: it has only {occupant}, which goes once no program redirects to it")
        }
        Ok([occupant, ..]) => anyhow!(
            "{name}: it has {occupant}, which xdplane has not pinned in {}, and leaves alone; \
             use the tool that attached it, or the --pin-dir that was given then",
            pin_dir.display()
        ),
    }
}

/// The programs and files that a command names. They may be slow to come, so they are read before
/// other commands are kept waiting.
struct Inputs<'a> {
    args: &'a LoadArgs,
    programs: Vec<Program>,
    files: Files,
}

impl<'a> Inputs<'a> {
    fn read(args: &'a LoadArgs) -> Result<Self> {
        let backend = args.engine.chosen_backend().unwrap_or(Backend::Kernel);
        ensure!(
            backend == Backend::Kernel,
            "only the kernel runs programs after xdplane has ended; \
             for the {backend} back end use `xdplane run -i`"
        );
        let programs = Program::open_all(&args.programs)?;
        Ok(Self { args, programs, files: args.engine.files()?.complete()? })
    }

    fn change(&self) -> Change<'_> {
        let LoadArgs { engine, fresh_map, change, .. } = self.args;
        Change { options: engine, files: &self.files, fresh_maps: fresh_map, args: change }
    }
}
