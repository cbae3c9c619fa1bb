//! Builds the programs that are to go on a target, and says what that changes.
//! It is the same for a pinned attachment, a cgroup and a live run.

use anyhow::{Result, ensure};
use xdplane::{Engine, EngineBuilder, Map, TextLoad};

use crate::args::{ChangeArgs, EngineArgs, Files};
use crate::commands::status::{Attached, Report};
use crate::format::numbers::grouped;
use crate::load::program::Program;
use crate::process::{console, signals};

/// What a command asks for.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub options: &'a EngineArgs,
    pub files: &'a Files,
    pub fresh_maps: &'a [String],
    pub args: &'a ChangeArgs,
}

impl Change<'_> {
    /// Changes nothing that is in use. Returns the engine, and a sentence for each thing that
    /// attaching it will change. `old` are the maps that it may continue.
    pub fn build(
        &self,
        programs: &[Program],
        old: &[Map],
        build: impl FnOnce(EngineBuilder) -> xdplane::Result<Engine>,
    ) -> Result<(Engine, Vec<String>)> {
        let Self { options, files, fresh_maps, args } = *self;
        // Nothing can be taken out of these, so a list makes a new one.
        let is_keyless =
            |name: &&str| old.iter().any(|map| map.name() == *name && map.key_size() == 0);
        let listed = options.map_text.maps();
        let fresh = fresh_maps.iter().map(String::as_str);
        let fresh = fresh.chain(listed.iter().copied().filter(is_keyless));
        let builder = fresh.fold(options.builder(programs, files)?, EngineBuilder::fresh_map);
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

/// Runs a command that locks the pins. Other commands wait for it, so until it has ended it waits
/// for no reader of its output, and Ctrl-Z does not stop it.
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
    pub fn show(self, status: Option<Vec<Attached>>) -> Result<()> {
        match status {
            Some(all) => Report::after(all, self.changes, self.is_dry_run).show(true),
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
