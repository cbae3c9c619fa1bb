//! `xdplane attach`, `replace` and `detach`

mod cgroup;
pub mod cgroup_programs;
pub mod change;
pub mod exclusive;
pub mod members;

use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use xdplane::attach::{Interface, Mode, PinDir, Pinned};
use xdplane::unstable::supervisor::status::TargetStatus;
use xdplane::{Engine, Hook};

use self::change::{Change, Outcome, with_pins};
use super::remote::{self, Command};
use crate::args::{AttachArgs, DetachArgs, LoadArgs, Target, primary_names};
use crate::process::{Exit, console, signals};

pub fn attach(AttachArgs { mode, promiscuous, load }: &AttachArgs) -> Result<Exit> {
    if remote::find_run(&load.target)?.is_some() {
        ensure!(mode.forced().is_none(), "a run keeps the --mode that it started with");
        ensure!(!promiscuous, "give --promiscuous to the run itself, as it starts");
        return remote::load(load, Command::Attach);
    }
    with_pins(|| match load.target.first()? {
        Target::Cgroup(_) if mode.forced().is_some() => bail!("--mode is only for interfaces"),
        Target::Cgroup(_) if *promiscuous => bail!("--promiscuous is only for interfaces"),
        Target::Cgroup(target) => cgroup::attach(load, target),
        Target::Interface(_) => {
            let interfaces = primary_names(load.target.interfaces())?;
            let change = Change::read(load)?.for_interfaces()?;
            let pins = PinDir::create(load.target.pin_dir())?;
            let done = attach_pinned(pins, &interfaces, mode.forced(), &change, |_| Ok(()))?;
            done.0.iter().filter(|_| *promiscuous).try_for_each(Pinned::set_promiscuous)?;
            announce(done, load.json)
        }
    })
}

pub fn replace(load: &LoadArgs) -> Result<Exit> {
    if remote::find_run(&load.target)?.is_some() {
        return remote::load(load, Command::Replace);
    }
    with_pins(|| match load.target.first()? {
        Target::Cgroup(target) => cgroup::replace(load, target),
        Target::Interface(interface) => {
            let named = primary_names(load.target.interfaces())?;
            let change = Change::read(load)?.for_interfaces()?;
            let (pins, old) = find(interface, load.target.pin_dir())?;
            announce(replace_pinned(pins, &old, &named, &change, |_| Ok(()))?, load.json)
        }
    })
}

pub fn detach(args: &DetachArgs) -> Result<Exit> {
    if let Some(run) = remote::find_run(&args.target)? {
        return remote::execute(run, Command::Detach { json: args.json }, &[]);
    }
    with_pins(|| match args.target.first()? {
        Target::Cgroup(target) => cgroup::detach(args, target),
        Target::Interface(interface) => detach_pinned(args, interface),
    })
}

/// Attaches programs if they pass `check`, and returns the attachment on each interface.
pub fn attach_pinned(
    pins: PinDir,
    interfaces: &[String],
    mode: Option<Mode>,
    change: &Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    interfaces.iter().try_for_each(|name| pins.check_unattached(name))?;
    let (engine, changes) = change.build_chain(interfaces, false, &[], |builder| {
        builder.for_attachment().pin_dir(pins.path()).build()
    })?;
    check(&engine)?;
    if change.args.dry_run {
        let all = interfaces.iter().map(|name| Interface::named(name));
        let plans = PinDir::rehearse(&engine, &all.collect::<xdplane::Result<Vec<_>>>()?, mode)?;
        let hooks = match &plans[0][..] {
            [(Hook::Xdp, _)] => String::new(),
            plan => format!(" {}", placement(plan)),
        };
        let headlines = vec![format!("{} {}{hooks}", change.what(false), interfaces.join(", "))];
        return Ok((Vec::new(), Outcome { headlines, changes, is_dry_run: true }));
    }
    let all = signals::uninterrupted(|| pins.attach_all(&engine, interfaces, mode))??;
    let headlines = all.iter().map(|it| headline(&change.what(false), it, &hooks_of(it))).collect();
    Ok((all, Outcome { headlines, changes, is_dry_run: false }))
}

/// Replaces programs on all the interfaces that share them. The user has `named` some of those.
pub fn replace_pinned(
    pins: PinDir,
    old: &Pinned,
    named: &[String],
    change: &Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    let interfaces: Vec<_> = old.interfaces().iter().map(|it| it.name().to_owned()).collect();
    let first = old.interface().name();
    if let Some(other) = named.iter().find(|name| !interfaces.contains(name)) {
        bail!(
            "{other} and {first} do not share their programs; replace each by itself, or detach \
             and attach them together"
        );
    }
    let maps = [old.maps(), old.kept_maps()].concat();
    let was_exclusive = exclusive::obstacle(old.counters()?.stages()).is_some();
    let (engine, changes) = change.build_chain(&interfaces, was_exclusive, &maps, |builder| {
        builder.replacing_pinned(old).build()
    })?;
    check(&engine)?;
    let is_dry_run = change.args.dry_run;
    let mut all = vec![match is_dry_run {
        true => old.clone(),
        false => signals::uninterrupted(|| pins.replace(old, &engine))??,
    }];
    for other in interfaces.iter().filter(|&name| name != first) {
        all.extend(pins.find(other)?);
    }
    let plans = match is_dry_run {
        true => PinDir::rehearse_replacement(&engine, &all)?,
        false => all.iter().map(hooks_of).collect(),
    };
    let headlines = all.iter().zip(&plans).map(|(it, plan)| headline(&change.what(true), it, plan));
    let headlines = headlines.collect();
    Ok((all, Outcome { headlines, changes, is_dry_run }))
}

fn hooks_of(pinned: &Pinned) -> Vec<(Hook, Option<Mode>)> {
    pinned.hooks().iter().map(|program| (program.hook(), Some(program.mode()))).collect()
}

fn headline(what: &str, pinned: &Pinned, hooks: &[(Hook, Option<Mode>)]) -> String {
    let (name, path) = (pinned.interface().name(), pinned.path().display());
    format!("{what} {name} {}, pinned at {path}", placement(hooks))
}

/// Such as `in native mode` for XDP alone, or `at xdp (native) and tc-egress (tcx)`.
fn placement(hooks: &[(Hook, Option<Mode>)]) -> String {
    if let [(Hook::Xdp, Some(mode))] = hooks {
        return format!("in {mode} mode");
    }
    let phrase = |(hook, mode): &(Hook, Option<Mode>)| {
        mode.map_or_else(|| hook.to_string(), |mode| format!("{hook} ({mode})"))
    };
    match &Vec::from_iter(hooks.iter().map(phrase))[..] {
        [rest @ .., last] if !rest.is_empty() => format!("at {} and {last}", rest.join(", ")),
        only => format!("at {}", only.concat()),
    }
}

fn announce((all, outcome): (Vec<Pinned>, Outcome), json: bool) -> Result<Exit> {
    all.iter().flat_map(Pinned::notes).for_each(|note| console::warn_line(note));
    let status = json.then(|| all.iter().map(TargetStatus::pinned).collect()).transpose()?;
    outcome.show(status).map(|()| Exit::Done)
}

fn detach_pinned(args: &DetachArgs, interface: &str) -> Result<Exit> {
    let pin_dir = args.target.pin_dir();
    let (interfaces, mut last) = (primary_names(args.target.interfaces())?, Vec::new());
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
    let status = args.json.then(|| last.iter().map(TargetStatus::pinned).collect()).transpose()?;
    let detach =
        |name: &String| pins.detach(name)?.then_some(()).ok_or_else(|| absent(name, pin_dir));
    signals::uninterrupted(|| interfaces.iter().try_for_each(detach))??;
    drop(pins);
    let mut changes: Vec<_> = last.iter().flat_map(removed_hooks).collect();
    changes.extend(last.iter().flat_map(|pinned| what_is_left(pinned, &interfaces)));
    changes.dedup();
    let headlines = vec![format!("detached from {}", interfaces.join(", "))];
    Outcome { headlines, changes, is_dry_run: false }.show(status).map(|()| Exit::Done)
}

/// Says nothing of an attachment that had only XDP programs.
fn removed_hooks(pinned: &Pinned) -> Option<String> {
    let (interface, hooks) = (pinned.interface(), hooks_of(pinned));
    let had_filters = hooks.iter().any(|(_, mode)| *mode == Some(Mode::Clsact));
    let qdisc = match had_filters.then(|| interface.has_clsact()) {
        Some(true) => "; the clsact qdisc stays, as it was there before or has other filters",
        Some(false) if interface.tc_programs().iter().all(|it| it.mode() != Mode::Clsact) => {
            ", and so is the clsact qdisc"
        }
        _ => "",
    };
    let (name, has_tc) = (interface.name(), hooks.iter().any(|(hook, _)| hook.is_tc()));
    has_tc.then(|| format!("{name}: the programs {} are removed{qdisc}", placement(&hooks)))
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

/// An interface's pinned attachment. The `PinDir` holds a lock that other commands wait for.
pub fn find(interface: &str, pin_dir: &Path) -> Result<(PinDir, Pinned)> {
    let pins = PinDir::open(pin_dir)?.ok_or_else(|| absent(interface, pin_dir))?;
    let pinned = pins.find(interface)?.ok_or_else(|| absent(interface, pin_dir))?;
    Ok((pins, pinned))
}

/// Why an interface has no pinned attachment.
pub fn absent(name: &str, pin_dir: &Path) -> Error {
    let interface = match Interface::named(name) {
        Ok(interface) => interface,
        Err(error) => return error.into(),
    };
    let other = match (&interface.occupants()[..], &interface.tc_programs()[..]) {
        ([], []) => {
            return anyhow!(
                "{name}: nothing is attached; `xdplane attach PROG -i {name}` does that"
            );
        }
        ([occupant], _) if occupant.is_helper() => {
            return anyhow!(
                "{name}: it has only {occupant}, which goes once no program redirects to it"
            );
        }
        ([occupant, ..], _) => occupant.to_string(),
        ([], [program, ..]) => format!("{program} at {}", program.hook()),
    };
    anyhow!(
        "{name}: it has {other}, which xdplane has not pinned in {}, and leaves alone; \
         use the tool that attached it, or the --pin-dir that was given then",
        pin_dir.display()
    )
}
