//! `attach`, `replace` and `detach` with `--cgroup`.

use anyhow::{Context, Result, bail, ensure};
use xdplane::attach::{Cgroup, NewFilter, PinDir, PinnedFilter};
use xdplane::{Direction, Engine, EngineBuilder, Map};

use super::Inputs;
use super::filters::{
    absent, choose, disputed_setting, effective, find, list, predecessor, sole_owner,
};
use crate::args::{CgroupTarget, DetachArgs, LoadArgs};
use crate::commands::status::{Attached, Report};
use crate::load::change::{self, Outcome};
use crate::load::program::Program;
use crate::process::{Exit, console, signals};

pub fn attach(args: &LoadArgs, target: CgroupTarget<'_>) -> Result<Exit> {
    ensure!(target.only.is_none(), "--only chooses among attached filters; write PROG:FUNCTION");
    let (cgroup, inputs) = (Cgroup::open(target.path)?, Inputs::read(args)?);
    let functions = inputs.functions(target)?;
    let pins = PinDir::create(args.target.pin_dir())?;
    let mut changes = Vec::new();
    let build = |(program, functions): (_, &Vec<(&str, _)>)| {
        let adapt = |builder: EngineBuilder| builder.for_attachment().pin_dir(pins.path());
        inputs.build_filter((program, functions[0].0), &[], &mut changes, adapt)
    };
    let engines = inputs.programs.iter().zip(&functions).map(build).collect::<Result<Vec<_>>>()?;
    let mut filters = Vec::new();
    for (engine, functions) in engines.iter().zip(&functions) {
        for &(function, direction) in functions {
            filters.push(inputs.new_filter(engine, function)?.direction(direction));
        }
    }
    let before = effective(&cgroup);
    if !args.change.dry_run {
        signals::uninterrupted(|| pins.attach_filters(&cgroup, &filters))??;
    }
    let after = effective(&cgroup);
    for lost in before.iter().filter(|filter| !after.contains(filter)) {
        console::warn(console::escape(&format!(
            "the inherited filter {lost} is overridable, so it no longer runs for {}",
            cgroup.path().display()
        )));
    }
    announce(args, &pins, &cgroup, &functions.concat(), false, changes)
}

pub fn replace(args: &LoadArgs, target: CgroupTarget<'_>) -> Result<Exit> {
    let inputs = Inputs::read(args)?;
    let mut functions = inputs.functions(target)?;
    let (pins, cgroup, present) = find(target, args.target.pin_dir())?;
    // Of an object's two filters, --only means the one that faces as the chosen filter does.
    for pair in functions.iter_mut().filter(|it| it.len() > 1 && target.only.is_some()) {
        pair.retain(|&(_, direction)| present.iter().any(|old| old.direction() == direction));
    }
    let mut changes = Vec::new();
    let (mut engines, mut replaced) = (Vec::new(), Vec::<(&PinnedFilter, usize, &str)>::new());
    for (program, functions) in inputs.programs.iter().zip(&functions) {
        let first = replaced.len();
        for &(function, direction) in functions {
            let old = predecessor(&cgroup, &present, function, direction)?;
            let is_taken = replaced.iter().any(|(other, ..)| other.path() == old.path());
            ensure!(
                !is_taken,
                "two filters would replace `{}`; `xdplane attach` adds one",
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
                program.label
            )
        })?;
        let reset = args.change.reset.iter().map(String::as_str);
        let settled = Vec::from_iter(args.engine.globals().chain(reset));
        if let Some(name) = disputed_setting(&olds, &settled) {
            bail!(
                "{} have been given different values of `{name}`, and {} has only one; \
                 give --set {name}=VALUE or --reset {name}, or replace each by itself with --only",
                list(olds.iter().copied()),
                program.label
            );
        }
        let (new, maps) = ((program, functions[0].0), [old.maps(), old.kept_maps()].concat());
        engines.push(inputs.build_filter(new, &maps, &mut changes, |it| it.replacing_filter(old))?);
    }
    let pair = |(old, engine, function)| Ok((old, inputs.new_filter(&engines[engine], function)?));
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
    let last = Attached::cgroup(&cgroup, Some(&pins))?;
    let count = if target.only.is_none() && target.direction.is_none() {
        pins.detach_filters(&cgroup)?
    } else {
        let chosen = choose(&cgroup, pins.filters(&cgroup)?, target)?;
        chosen.iter().try_for_each(|filter| pins.detach_filter(filter)).map(|()| chosen.len())?
    };
    ensure!(count > 0, absent(&cgroup, pin_dir));
    if args.json {
        Report::new(vec![last]).show(true)?;
    } else {
        let count = crate::format::numbers::counted(count as u64, "filter");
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
    let status = args.json.then(|| Attached::cgroup(cgroup, Some(pins))).transpose()?;
    outcome.show(status.map(|status| vec![status])).map(|()| Exit::Done)
}

impl Inputs<'_> {
    /// For each PROG, the functions that it means and their directions.
    fn functions(&self, target: CgroupTarget<'_>) -> Result<Vec<Vec<(&str, Direction)>>> {
        self.programs.iter().map(|program| program.filters(target.direction)).collect()
    }

    fn build_filter(
        &self,
        (program, function): (&Program, &str),
        old: &[Map],
        changes: &mut Vec<String>,
        adapt: impl FnOnce(EngineBuilder) -> EngineBuilder,
    ) -> Result<Engine> {
        let build = |builder: EngineBuilder| adapt(builder.program(function)).build();
        let (engine, own) = self.change().build(program.as_ref(), old, build)?;
        changes.extend(own);
        Ok(engine)
    }

    fn new_filter<'a>(&self, engine: &'a Engine, function: &str) -> Result<NewFilter<'a>> {
        NewFilter::new(engine, function).map_err(|error| self.args.engine.with_log(error))
    }
}
