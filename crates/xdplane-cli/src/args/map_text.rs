//! `--map`, `--map-field` and `--map-type`

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use xdplane::{Engine, List, TextLoad};

use super::values;
use crate::load::input::Stream;
use crate::process::console;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MapTextArgs {
    /// Fill a map, or the inner map OUTER[KEY], from a list: text, CSV, JSON or bpftool's dump (repeatable)
    #[arg(long, value_name = "NAME=FILE", value_parser = of_map)]
    map: Vec<(String, String)>,

    /// The column or JSON key that holds the keys in a map's lists, by name or number (repeatable)
    #[arg(long, value_name = "NAME=FIELD", value_parser = of_map)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    map_field: Vec<(String, String)>,

    /// Override the type of a field, as in flows.key.source_port=port (repeatable)
    #[arg(long, value_name = "NAME.FIELD=TYPE", value_parser = values::assignment)]
    map_type: Vec<(String, String)>,
}

/// `NAME=TEXT`, where the key in a name such as `outer[{port=80}]` may have a `=` of its own.
fn of_map(text: &str) -> Result<(String, String), String> {
    match text.split_once("]=").filter(|_| text.find('[') < text.find('=') && text.contains('[')) {
        Some((name, value)) => Ok((format!("{name}]"), value.into())),
        None => values::assignment(text),
    }
}

/// The options, with their files open.
pub struct MapTexts {
    args: MapTextArgs,
    /// One for each `--map`.
    files: Vec<Stream>,
    /// `diff` loads the lists twice, but their notes should appear once.
    has_shown_notes: Cell<bool>,
}

impl MapTextArgs {
    /// Each file, with the option that names it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, Option<&Path>)> {
        self.map.iter().map(|(_, path)| ("--map", Some(Path::new(path))))
    }

    /// The maps that have lists, each once.
    pub fn maps(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.map.iter().map(|(name, _)| name.as_str()).filter(|&name| seen.insert(name)).collect()
    }

    pub fn open(&self, mut open: impl FnMut(&Path) -> Result<Stream>) -> Result<MapTexts> {
        for (name, field) in &self.map_field {
            let has_list = self.map.iter().any(|(map, _)| map == name);
            ensure!(has_list, "--map-field {name}={field}: there is no --map {name}=FILE");
        }
        let files =
            self.map.iter().map(|(_, path)| open(Path::new(path))).collect::<Result<_>>()?;
        Ok(MapTexts { args: self.clone(), files, has_shown_notes: Cell::new(false) })
    }

    /// The fields for one list of a map. `FILE:FIELD` is for that file alone.
    fn fields<'a>(&'a self, name: &'a str, path: &'a str) -> impl Iterator<Item = &'a str> {
        self.map_field.iter().filter(move |(map, _)| map == name).filter_map(move |(_, field)| {
            let after = |path: &str| field.strip_prefix(path)?.strip_prefix(':');
            let is_for_one = self.map.iter().any(|(_, path)| after(path).is_some());
            if is_for_one { after(path) } else { Some(field.as_str()) }
        })
    }
}

impl MapTexts {
    /// Waits for those that come through a pipe.
    pub fn wait(&self) -> Result<()> {
        self.files.iter().try_for_each(Stream::wait)
    }

    pub fn apply(&self, engine: &mut Engine) -> Result<Vec<(String, TextLoad)>> {
        // An outer map's types are needed to make its inner maps, which then get their own.
        let (inner, outer): (Vec<_>, Vec<_>) =
            self.args.map_type.iter().partition(|(field, _)| field.contains("]."));
        describe(engine, &outer)?;
        for (name, path) in &self.args.map {
            engine.map_or_insert(name).with_context(|| format!("--map {name}={path}"))?;
        }
        describe(engine, &inner)?;
        let (shows_notes, mut loads) = (!self.has_shown_notes.replace(true), Vec::new());
        for name in self.args.maps() {
            let own = self.args.map.iter().zip(&self.files).filter(|((map, _), _)| map == name);
            let lists = own.map(|((_, path), file)| {
                Ok(self.args.fields(name, path).fold(file.list()?, List::field))
            });
            let done = engine.load_lists(name, lists.collect::<Result<Vec<_>>>()?)?;
            console::notes(if shows_notes { done.notes() } else { &[] });
            loads.push((name.into(), done));
        }
        Ok(loads)
    }
}

/// Allows for drift, since each adjustment of a host's clock also moves its boot time.
pub fn is_other_boot(one: SystemTime, other: SystemTime) -> bool {
    const DRIFT: Duration = Duration::from_secs(10);
    one.max(other).duration_since(one.min(other)).is_ok_and(|apart| apart > DRIFT)
}

/// Warns if a list was dumped in another boot than `own`, from which the live programs' clocks
/// count.
pub fn note_other_boot(map: &str, load: &TextLoad, own: Option<SystemTime>) {
    if load.boot_time().zip(own).is_some_and(|(dumped, own)| is_other_boot(dumped, own)) {
        console::warn_line(&format!(
            "the list for `{map}` was dumped in another boot, so any times in it are not on this \
             host's clock"
        ));
    }
}

fn describe(engine: &mut Engine, types: &[&(String, String)]) -> Result<()> {
    types.iter().try_for_each(|(field, type_name)| {
        let done = engine.set_map_type(field, type_name);
        done.with_context(|| format!("--map-type {field}={type_name}"))
    })
}
