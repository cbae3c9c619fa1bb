//! `--map` and `--map-type`

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use serde::{Deserialize, Serialize};
use xdplane::{Engine, Map};

use super::values;
use crate::console;
use crate::input::Input;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MapTextArgs {
    /// Fill a map from a text file of keys, or of keys and values (repeatable)
    #[arg(long, value_name = "NAME=FILE", value_parser = values::assignment)]
    map: Vec<(String, String)>,

    /// Say what a field is where its C type does not, as in flows.key.source_port=port (repeatable)
    #[arg(long, value_name = "NAME.FIELD=TYPE", value_parser = values::assignment)]
    map_type: Vec<(String, String)>,
}

/// The options, with their files read.
pub struct MapTexts {
    types: Vec<(String, String)>,
    /// A map's name, a file's name and its contents.
    files: Vec<(String, String, Vec<u8>)>,
    /// `diff` loads them twice.
    has_shown_notes: Cell<bool>,
}

impl MapTextArgs {
    /// Each file, with the option that names it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, Option<&Path>)> {
        self.map.iter().map(|(_, path)| ("--map", Some(Path::new(path))))
    }

    /// How many of these options were given.
    pub fn steps(&self) -> usize {
        self.map.len() + self.map_type.len()
    }

    pub fn read(&self) -> Result<MapTexts> {
        self.read_with(Input::read)
    }

    pub fn read_with(&self, mut read: impl FnMut(&Path) -> Result<Input>) -> Result<MapTexts> {
        let read = |(map, path): &(String, String)| {
            Ok((map.clone(), path.clone(), read(Path::new(path))?.bytes))
        };
        let files = self.map.iter().map(read).collect::<Result<_>>()?;
        Ok(MapTexts { types: self.map_type.clone(), files, has_shown_notes: Cell::new(false) })
    }
}

impl MapTexts {
    pub fn apply(&self, engine: &mut Engine) -> Result<()> {
        for (field, type_name) in &self.types {
            let done = engine.set_map_type(field, type_name);
            done.with_context(|| format!("--map-type {field}={type_name}"))?;
        }
        self.fill(|name| Ok(engine.map(name)?))
    }

    fn fill(&self, find: impl Fn(&str) -> Result<Map>) -> Result<()> {
        let shows_notes = !self.has_shown_notes.replace(true);
        for (name, path, bytes) in &self.files {
            let map = find(name).with_context(|| format!("--map {name}={path}"))?;
            for note in map.load_text(path, bytes)?.notes().iter().filter(|_| shows_notes) {
                console::say(format_args!("note: {}", console::harmless(note)));
            }
        }
        Ok(())
    }
}
