//! Finds the programs that a target names, whichever loader attached them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xdplane::attach::{Cgroup, Foreign, PinDir, Pinned, PinnedFilter};
use xdplane::unstable::supervisor::control::Client;

use super::attach::{self, cgroup_programs};
use super::remote;
use crate::args::{AnyTargetArgs, CgroupTarget, Target, TargetArgs};

/// A `PinDir` holds a lock that other commands wait for.
pub enum Found {
    Run(Client),
    Pinned(PinDir, Box<Pinned>),
    Filters(PinDir, Cgroup, Vec<PinnedFilter>),
    Foreign(Box<Foreign>),
}

pub fn find(args: &AnyTargetArgs) -> Result<Found> {
    match resolve(args)? {
        (_, Some(programs)) => Ok(Found::Foreign(programs.into())),
        (target, None) => on_target(&target),
    }
}

/// Looks up `--pinned` and `--id`. If they name a program that xdplane has on an interface, that
/// interface is the target.
pub fn resolve(args: &AnyTargetArgs) -> Result<(TargetArgs, Option<Foreign>)> {
    let AnyTargetArgs { own, pinned, id } = args;
    // clap misses this conflict if the options are on different sides of a subcommand.
    let given = [own.given().is_some(), pinned.is_some(), id.is_some()];
    ensure!(
        given.iter().filter(|&&it| it).count() < 2,
        "give only one of -i, --cgroup, --pinned and --id"
    );
    let programs = match (pinned, id) {
        (Some(path), _) => Foreign::pinned(path)?,
        (_, Some(id)) => Foreign::with_id(*id, own.pin_dir())?,
        _ => return Ok((own.clone(), None)),
    };
    let pin_dir = programs.pin_dir().unwrap_or(own.pin_dir());
    Ok(match programs.interface().filter(|_| programs.is_xdplanes()) {
        Some(interface) => (TargetArgs::on_interface(interface.name(), pin_dir), None),
        None => (own.clone(), Some(programs)),
    })
}

/// xdplane's own programs come first.
pub fn on_target(target: &TargetArgs) -> Result<Found> {
    let pin_dir = target.pin_dir();
    let name = match target.get()? {
        Target::Interface(name) => name,
        Target::Cgroup(cgroup) => return on_cgroup(cgroup, pin_dir),
    };
    if let Some(run) = remote::find_run(target)? {
        return Ok(Found::Run(run));
    }
    if let Some(pins) = PinDir::open(pin_dir)?
        && let Some(pinned) = pins.find(name)?
    {
        return Ok(Found::Pinned(pins, pinned.into()));
    }
    // Those of xdplane are then pinned somewhere else, which the error says.
    let others = Foreign::on_interface(name)?.filter(|it| !it.is_xdplanes());
    others.map(|it| Found::Foreign(it.into())).ok_or_else(|| attach::absent(name, pin_dir))
}

fn on_cgroup(target: CgroupTarget<'_>, pin_dir: &Path) -> Result<Found> {
    let cgroup = Cgroup::open(target.path)?;
    if let Some(pins) = PinDir::open(pin_dir)? {
        let filters = cgroup_programs::choose(&cgroup, pins.filters(&cgroup)?, target)?;
        if !filters.is_empty() {
            return Ok(Found::Filters(pins, cgroup, filters));
        }
    }
    let others = Foreign::on_cgroup(&cgroup, target.direction)?;
    let others = others.with_context(|| cgroup_programs::absent(&cgroup, pin_dir))?;
    ensure!(
        target.only.is_none(),
        "--only is for xdplane's programs; choose another tool's with --id"
    );
    Ok(Found::Foreign(others.into()))
}
