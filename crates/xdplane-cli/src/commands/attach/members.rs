//! `xdplane add` and `remove`

use anyhow::{Result, bail, ensure};
use xdplane::attach::Interface;

use super::change::{Change, Edit, with_pins};
use super::{announce, find, replace_pinned};
use crate::args::{AddArgs, EngineArgs, RemoveArgs, Target, TargetArgs, primary_names};
use crate::commands::remote::{self, Command};
use crate::process::Exit;

pub fn add(&AddArgs { time, ref load }: &AddArgs) -> Result<Exit> {
    ensure!(
        load.programs.len() == 1,
        "add takes one program; put an expression in quotes, as in 'drop:udp src port 123'"
    );
    ensure!(time.is_none_or(|time| !time.is_zero()), "--for needs a time above zero");
    let interface = first_interface(&load.target)?;
    if remote::find_run(&load.target)?.is_some() {
        return remote::load(load, |load| Command::Add { load, time });
    }
    with_pins(|| {
        let named = primary_names(load.target.interfaces())?;
        let change = Change { edit: Edit::Add(time), ..Change::read(load)?.for_interfaces()? };
        let (pins, old) = match find(interface, load.target.pin_dir()) {
            Err(_) if is_bare(interface) => bail!(
                "{interface}: nothing is attached, so there is no chain to add to; `xdplane attach \
                 pass -i {interface}` starts one"
            ),
            found => found?,
        };
        announce(replace_pinned(pins, &old, &named, &change, |_| Ok(()))?, load.json)
    })
}

pub fn remove(args @ RemoveArgs { name, json, target, .. }: &RemoveArgs) -> Result<Exit> {
    let interface = first_interface(target)?;
    if let Some(run) = remote::find_run(target)? {
        let command = Command::Remove { name: name.clone(), change: args.change(), json: *json };
        return remote::execute(run, command, &[]);
    }
    with_pins(|| {
        let (named, options) = (primary_names(target.interfaces())?, EngineArgs::default());
        let (pins, old) = find(interface, target.pin_dir())?;
        let change = Change::removal(name, old.without(name)?, &options, args.change())?;
        announce(replace_pinned(pins, &old, &named, &change, |_| Ok(()))?, *json)
    })
}

fn first_interface(target: &TargetArgs) -> Result<&str> {
    match target.first()? {
        Target::Interface(interface) => Ok(interface),
        _ => bail!(
            "a cgroup's programs form no chain; `xdplane attach` adds one, and `xdplane detach \
             --only FUNCTION` removes it"
        ),
    }
}

fn is_bare(interface: &str) -> bool {
    Interface::named(interface)
        .is_ok_and(|it| it.occupants().is_empty() && it.tc_programs().is_empty())
}
