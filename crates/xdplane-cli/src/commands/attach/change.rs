//! Builds the programs that are to go on a target, and says what that changes.
//! It is the same for a pinned attachment, a cgroup and a live run.

use std::time::Duration;

use anyhow::{Result, ensure};
use xdplane::unstable::supervisor::status::{Status, TargetStatus};
use xdplane::{Backend, Engine, EngineBuilder, Map, TextLoad};

use super::exclusive;
use crate::args::{ChangeArgs, EngineArgs, Files, LoadArgs};
use crate::format::numbers::grouped;
use crate::load::builtins;
use crate::load::program::{self, Program};
use crate::process::{console, signals};

/// The programs that a command asks for, with its options and files.
pub struct Change<'a> {
    pub programs: Vec<Program>,
    pub options: &'a EngineArgs,
    pub files: Files,
    pub fresh_maps: &'a [String],
    pub args: ChangeArgs,
    pub edit: Edit,
}

/// What happens to the programs that are running.
pub enum Edit {
    Replace,
    /// The new program goes in front of them, for this long.
    Add(Option<Duration>),
    /// The named one goes. The builder has the others.
    Remove(String, Box<EngineBuilder>),
}

/// An engine, and a sentence for each thing that attaching it will change.
pub type Built = (Engine, Vec<String>);

impl<'a> Change<'a> {
    /// For `attach` and `replace`. Files may be slow to arrive, so call it before locking the pins.
    pub fn read(load: &'a LoadArgs) -> Result<Self> {
        let LoadArgs { engine: options, change, .. } = load;
        let backend = options.chosen_backend().unwrap_or(Backend::Kernel);
        ensure!(
            backend == Backend::Kernel,
            "only the kernel runs programs after xdplane has ended; \
             for the {backend} backend use `xdplane run -i`"
        );
        let (programs, files) = (Program::open_all(&load.programs)?, options.files()?.complete()?);
        let fresh_maps = &options.fresh_map;
        Ok(Self { programs, options, files, fresh_maps, args: change.clone(), edit: Edit::Replace })
    }

    /// For the programs that a live run starts with.
    pub fn initial(
        programs: Vec<Program>,
        options: &'a EngineArgs,
        exclusive: bool,
    ) -> Result<Self> {
        let args = ChangeArgs { exclusive, ..ChangeArgs::default() };
        let (files, edit) = (options.files()?, Edit::Replace);
        Self { programs, options, files, fresh_maps: &[], args, edit }.for_interfaces()
    }

    /// For `remove`. `rest` builds the programs that stay.
    pub fn removal(
        name: &str,
        rest: EngineBuilder,
        options: &'a EngineArgs,
        args: ChangeArgs,
    ) -> Result<Self> {
        let edit = Edit::Remove(name.into(), rest.into());
        Ok(Self { args, edit, ..Self::initial(Vec::new(), options, false)? })
    }

    /// A headline, up to the name of the target.
    pub fn what(&self, replaces: bool) -> String {
        let (label, is_dry_run) = (program::label(&self.programs), self.args.dry_run);
        let tense = if is_dry_run { " would be" } else { "" };
        match &self.edit {
            Edit::Replace => format!("{label} {}", verb(replaces, is_dry_run)),
            Edit::Add(None) => format!("{label}{tense} added to"),
            Edit::Add(Some(time)) => {
                format!("{label}{tense} added for {} to", humantime::format_duration(*time))
            }
            Edit::Remove(name, _) => format!("{name}{tense} removed from"),
        }
    }

    /// Fails unless all of the programs can go on an interface.
    pub fn for_interfaces(self) -> Result<Self> {
        self.programs.iter().try_for_each(Program::check_suits_interface).map(|()| self)
    }

    /// Builds all the programs as one chain. `is_exclusive` says that the host has already given
    /// up the interfaces' traffic.
    pub fn build_chain(
        &self,
        interfaces: &[String],
        is_exclusive: bool,
        old: &[Map],
        build: impl FnOnce(EngineBuilder) -> xdplane::Result<Engine>,
    ) -> Result<Built> {
        let (mut engine, changes) = self.build(&self.programs, old, build)?;
        self.programs.iter().try_for_each(|it| it.check_hooks(&engine, &self.args.reset))?;
        builtins::connect_forward(&mut engine, interfaces)?;
        if !is_exclusive && !self.args.exclusive {
            exclusive::check(&engine, interfaces)?;
        }
        Ok((engine, changes))
    }

    /// Changes nothing that is in use. `old` are the maps that the programs may reuse.
    pub fn build(
        &self,
        programs: &[Program],
        old: &[Map],
        build: impl FnOnce(EngineBuilder) -> xdplane::Result<Engine>,
    ) -> Result<Built> {
        let Self { options, files, fresh_maps, args, .. } = self;
        // A map without keys cannot be emptied, so a list replaces it with a new one.
        let is_keyless =
            |name: &&str| old.iter().any(|map| map.name() == *name && map.key_size() == 0);
        let listed = options.map_text.maps();
        let fresh = fresh_maps.iter().map(String::as_str);
        let fresh = fresh.chain(listed.iter().copied().filter(is_keyless));
        let builder = match &self.edit {
            Edit::Replace => options.builder(programs, files)?,
            Edit::Add(None) => options.builder(programs, files)?.in_front(),
            Edit::Add(Some(time)) => options.builder(programs, files)?.in_front_for(*time),
            Edit::Remove(_, rest) => (**rest).clone(),
        };
        let builder = fresh.fold(builder, EngineBuilder::fresh_map);
        let builder = listed.into_iter().fold(builder, EngineBuilder::refill);
        let builder = args.reset.iter().fold(builder, EngineBuilder::reset);
        let builder = args.discard.iter().fold(builder, EngineBuilder::discard);
        let mut engine = build(builder).map_err(|error| options.with_log(error))?;
        let mut changes = [engine.changes(), &options.entries()].concat();
        for (name, load) in options.fill(&mut engine, programs, files)? {
            let may_lose = load.removed() > 0 || is_keyless(&&*name) && !fresh_maps.contains(&name);
            ensure!(
                load.entries() > 0 || !may_lose || args.allow_empty,
                "--map {name}: the list has no entries, so it would empty the map; \
                 if that is meant, add --allow-empty"
            );
            changes.push(format!("map `{name}`: {}", describe(&load)));
        }
        console::notes(&engine.notes());
        Ok((engine, changes))
    }
}

pub fn describe(load: &TextLoad) -> String {
    let [stored, added, removed] =
        [load.entries(), load.added(), load.removed()].map(|n| grouped(n as u64));
    match load.added() {
        0 => format!("{stored} stored, {removed} removed"),
        _ => format!("{stored} stored, {removed} removed; {added} of them new"),
    }
}

/// Runs a command that locks the pins. Other commands wait for that lock, so its output is held
/// back until it ends, and Ctrl-Z is deferred.
pub fn with_pins<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    let (result, output) = signals::unsuspended(|| console::capture(command))?;
    output.show().and(result)
}

/// What a command has done, or with `--dry-run` would do.
pub struct Outcome {
    pub headlines: Vec<String>,
    pub changes: Vec<String>,
    pub is_dry_run: bool,
}

impl Outcome {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let changes = self.changes.iter().map(|change| format!("  {change}"));
        let last = self.is_dry_run.then(|| "This was a dry run: nothing has changed.".into());
        self.headlines.iter().cloned().chain(changes).chain(last).map(|line| console::escape(&line))
    }

    /// With a `status`, as JSON.
    pub fn show(self, status: Option<Vec<TargetStatus>>) -> Result<()> {
        match status {
            Some(all) => console::print_json(&Status::after(all, self.changes, self.is_dry_run)),
            None => console::print(&self.lines().map(|line| line + "\n").collect::<String>()),
        }
    }
}

pub fn verb(replaces: bool, is_dry_run: bool) -> &'static str {
    match (replaces, is_dry_run) {
        (_, true) => "would run on",
        (true, _) => "now runs on",
        (false, _) => "attached to",
    }
}
