//! `attach`, `replace` and `detach` with `--cgroup`.

use std::slice;

use anyhow::{Context, Result, bail, ensure};
use xdplane::attach::{Cgroup, NewFilter, PinDir, PinnedFilter};
use xdplane::unstable::supervisor::status::{Status, TargetStatus};
use xdplane::{Direction, Engine, EngineBuilder};

use super::cgroup_programs::{
    absent, choose, conflicting_setting, effective, find, list, predecessor, sole_owner,
};
use super::change::{self, Change, Outcome};
use crate::args::{CgroupTarget, DetachArgs, LoadArgs};
use crate::process::{Exit, console, signals};

pub fn attach(args: &LoadArgs, target: CgroupTarget<'_>) -> Result<Exit> {
    ensure!(target.only.is_none(), "--only chooses among attached programs; write PROG:FUNCTION");
    let (cgroup, change) = (Cgroup::open(target.path)?, Change::read(args)?);
    let functions = functions(&change, target)?;
    let pins = PinDir::create(args.target.pin_dir())?;
    let (mut engines, mut changes) = (Vec::new(), Vec::new());
    for (program, functions) in change.programs.iter().zip(&functions) {
        let (engine, own) = change.build(slice::from_ref(program), &[], |builder| {
            builder.program(functions[0].0).for_attachment().pin_dir(pins.path()).build()
        })?;
        engines.push(engine);
        changes.extend(own);
    }
    let mut filters = Vec::new();
    for (engine, functions) in engines.iter().zip(&functions) {
        for &(function, direction) in functions {
            filters.push(new_filter(args, engine, function)?.direction(direction));
        }
    }
    let before = effective(&cgroup);
    if !args.change.dry_run {
        signals::uninterrupted(|| pins.attach_filters(&cgroup, &filters))??;
    }
    let after = effective(&cgroup);
    for lost in before.iter().filter(|filter| !after.contains(filter)) {
        console::warn_line(&format!(
            "the inherited program {lost} is overridable, so it no longer runs for {}",
            cgroup.path().display()
        ));
    }
    announce(args, &pins, &cgroup, &functions.concat(), false, changes)
}

pub fn replace(args: &LoadArgs, target: CgroupTarget<'_>) -> Result<Exit> {
    let change = Change::read(args)?;
    let mut functions = functions(&change, target)?;
    let (pins, cgroup, present) = find(target, args.target.pin_dir())?;
    // If an object has a program for each direction, --only selects the one with the same direction
    // as the program that it names.
    for pair in functions.iter_mut().filter(|it| it.len() > 1 && target.only.is_some()) {
        pair.retain(|&(_, direction)| present.iter().any(|old| old.direction() == direction));
    }
    let mut changes = Vec::new();
    let (mut engines, mut replaced) = (Vec::new(), Vec::<(&PinnedFilter, usize, &str)>::new());
    for (program, functions) in change.programs.iter().zip(&functions) {
        let first = replaced.len();
        for &(function, direction) in functions {
            let old = predecessor(&cgroup, &present, function, direction)?;
            let is_taken = replaced.iter().any(|(other, ..)| other.path() == old.path());
            ensure!(
                !is_taken,
                "two programs would replace `{}`; `xdplane attach` adds one",
                old.name()
            );
            replaced.push((old, engines.len(), function));
        }
        let olds: Vec<_> = replaced[first..].iter().map(|&(old, ..)| old).collect();
        let old = sole_owner(&olds).with_context(|| {
            format!(
                "{} have separate maps, and {} could keep those of only one; \
                 replace each by itself, as FILE:FUNCTION",
                list(olds.iter().copied()),
                program.label()
            )
        })?;
        let reset = args.change.reset.iter().map(String::as_str);
        let resolved = Vec::from_iter(args.engine.globals().chain(reset));
        if let Some(name) = conflicting_setting(&olds, &resolved) {
            bail!(
                "{} have been given different values of `{name}`, and {} has only one; \
                 give --set {name}=VALUE or --reset {name}, or replace each by itself with --only",
                list(olds.iter().copied()),
                program.label()
            );
        }
        let build =
            |builder: EngineBuilder| builder.program(functions[0].0).replacing_filter(old).build();
        let (engine, own) = change.build(
            slice::from_ref(program),
            &[old.maps(), old.kept_maps()].concat(),
            build,
        )?;
        engines.push(engine);
        changes.extend(own);
    }
    let pair = |(old, engine, function)| Ok((old, new_filter(args, &engines[engine], function)?));
    let pairs = replaced.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
    match args.change.dry_run {
        true => pins.check_filters(&cgroup, &pairs)?,
        false => signals::uninterrupted(|| pins.replace_filters(&cgroup, &pairs))??,
    }
    announce(args, &pins, &cgroup, &functions.concat(), true, changes)
}

pub fn detach(args: &DetachArgs, target: CgroupTarget<'_>) -> Result<Exit> {
    let (cgroup, pin_dir) = (Cgroup::open(target.path)?, args.target.pin_dir());
    let Some(pins) = PinDir::open(pin_dir)? else { bail!(absent(&cgroup, pin_dir)) };
    let last = TargetStatus::cgroup(&cgroup, Some(&pins))?;
    let count = if target.only.is_none() && target.direction.is_none() {
        pins.detach_filters(&cgroup)?
    } else {
        let chosen = choose(&cgroup, pins.filters(&cgroup)?, target)?;
        chosen.iter().try_for_each(|filter| pins.detach_filter(filter)).map(|()| chosen.len())?
    };
    ensure!(count > 0, absent(&cgroup, pin_dir));
    if args.json {
        console::print_json(&Status::new(vec![last]))?;
    } else {
        let count = crate::format::numbers::counted(count as u64, "program");
        let line = format!("detached {count} from {}", cgroup.path().display());
        console::print(&(console::escape(&line) + "\n"))?;
    }
    Ok(Exit::Done)
}

fn announce(
    args: &LoadArgs,
    pins: &PinDir,
    cgroup: &Cgroup,
    functions: &[(&str, Direction)],
    replaces: bool,
    changes: Vec<String>,
) -> Result<Exit> {
    let (is_dry_run, path) = (args.change.dry_run, cgroup.path().display());
    let verb = change::verb(replaces, is_dry_run);
    let headline = |(function, direction): &_| format!("{function} {verb} {path} for {direction}");
    let outcome =
        Outcome { headlines: functions.iter().map(headline).collect(), changes, is_dry_run };
    let status = args.json.then(|| TargetStatus::cgroup(cgroup, Some(pins))).transpose()?;
    outcome.show(status.map(|status| vec![status])).map(|()| Exit::Done)
}

/// The functions that each PROG selects, with their directions.
fn functions<'a>(
    change: &'a Change<'_>,
    on: CgroupTarget<'_>,
) -> Result<Vec<Vec<(&'a str, Direction)>>> {
    change.programs.iter().map(|program| program.filters(on.direction)).collect()
}

fn new_filter<'a>(args: &LoadArgs, engine: &'a Engine, function: &str) -> Result<NewFilter<'a>> {
    NewFilter::new(engine, function).map_err(|error| args.engine.with_log(error))
}
