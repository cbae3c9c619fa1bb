//! Puts a map file's contents into an engine that is being built. After an error there is no
//! engine, so nothing is ever half loaded.

use std::fmt::Display;

use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Object, Sizing};

use super::fill::Target;
use super::parse::{Content, Entries, Held, Saved};
use crate::types::error::list;
use crate::{Engine, Error, ErrorKind, MapFile, Result};

impl MapFile {
    /// Makes saved globals the object's initial data, so that the builder's settings come on top.
    pub(crate) fn restore_globals(&self, object: &mut Object) -> Result<()> {
        for (name, saved) in self.maps.iter() {
            let spec = object.map_index(name).map(|index| &mut object.maps[index]);
            let Some(spec) = spec.filter(|spec| spec.data.is_some() && !spec.read_only) else {
                continue;
            };
            let data = global_data(spec, saved).map_err(|error| self.about(name, error))?;
            spec.data = Some(data.to_vec());
        }
        Ok(())
    }

    /// The names of the maps that it lists.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.maps.iter().map(|(name, _)| name.as_str())
    }

    /// Restores all but global data.
    pub(crate) fn restore(&self, engine: &mut Engine) -> Result<()> {
        if let Some(time) = self.boot_time.filter(|_| !engine.is_live()) {
            engine.set_boot_time(time).map_err(|error| error.about(&self.name))?;
        }
        // First, as loading a program brings static initialisers that the file may replace.
        for (name, saved) in self.maps.iter() {
            load_programs(engine, name, &saved.entries).map_err(|error| self.about(name, error))?;
        }
        for (name, saved) in self.maps.iter() {
            let spec = engine.object.map_index(name).map(|index| &engine.object.maps[index]);
            match spec {
                Some(spec) if spec.read_only => {
                    let note = changed_constants(&engine.object, spec, saved);
                    engine.notes.extend(note.map(|note| format!("{}: {note}", self.name)));
                }
                Some(spec) if spec.data.is_some() => {}
                None if saved.constant => {}
                _ => self.restore_map(engine, name, saved)?,
            }
        }
        Ok(())
    }

    fn restore_map(&self, engine: &mut Engine, name: &str, saved: &Saved) -> Result<()> {
        let (index, map) = engine.find_map(name).map_err(|error| error.about(&self.name))?;
        let spec = engine.object.maps[index].clone();
        let mut notes = Vec::new();
        let filled = Target::new(engine, index, map, &spec).fill(saved, &mut notes);
        filled.map_err(|error| self.about(name, error))?;
        notes.dedup();
        let declared = engine.source.parsed.maps.get(index).map_or(0, |it| it.max_entries);
        if spec.sizing != Sizing::Given && ![0, spec.max_entries].contains(&declared) {
            notes.push(format!(
                "it has the saved max_entries of {}, not the object's {declared}; {} sets another",
                spec.max_entries,
                Remedy::MapSize.with(name).with("N")
            ));
        }
        let notes = notes.into_iter().map(|note| format!("{}: map `{name}`: {note}", self.name));
        engine.notes.extend(notes);
        Ok(())
    }

    fn about(&self, map: &str, error: Error) -> Error {
        error.about(format_args!("{}: map `{map}`", self.name))
    }
}

pub(super) fn mismatch(problem: impl Display) -> Error {
    Error::new(ErrorKind::BadFile, problem)
}

pub(super) fn check_shape(spec: &MapSpec, saved: &Saved) -> Result<()> {
    fn same<T: PartialEq + Display>(what: &str, saved: Option<T>, now: T) -> Result<()> {
        match saved.filter(|saved| *saved != now) {
            None => Ok(()),
            Some(saved) => Err(mismatch(format!(
                "its {what} is {saved} in the file and {now} in the object; \
                 convert the map, or remove it from the file"
            ))),
        }
    }
    same("type", saved.kind.clone(), spec.kind.to_string())?;
    same("key_size", saved.key_size, spec.key_size)?;
    same("value_size", saved.value_size, spec.value_size)
}

/// No entry is no bytes, which stands for all zero.
fn global_data<'a>(spec: &MapSpec, saved: &'a Saved) -> Result<&'a [u8]> {
    check_shape(spec, saved)?;
    let has_only_entries = saved.items.is_empty() && saved.bits.is_none();
    match (saved.entries.len(), (saved.entries.len() > 0).then(|| saved.entries.get(0))) {
        (0, _) if has_only_entries => Ok(&[]),
        (1, Some(([0, 0, 0, 0], value, Content::Value)))
            if has_only_entries && value.len() == spec.value_size as usize =>
        {
            Ok(value)
        }
        _ => Err(mismatch(format!(
            "global data is one entry, with the key \"00000000\" and a `value` of {} bytes",
            spec.value_size
        ))),
    }
}

/// Constants belong to the object and its settings, and are only compared.
fn changed_constants(object: &Object, spec: &MapSpec, saved: &Saved) -> Option<String> {
    let padded = |data: &[u8]| {
        let mut data = data.to_vec();
        data.resize(spec.value_size as usize, 0);
        data
    };
    let now = padded(spec.data.as_deref().unwrap_or_default());
    let then = global_data(spec, saved).ok().map(padded);
    if then.as_ref() == Some(&now) {
        return None;
    }
    let changed = object.globals.iter().filter(|global| {
        let range = global.offset as usize..global.offset as usize + global.size as usize;
        object.maps[global.map].name == spec.name
            && then.as_ref().is_some_and(|then| then.get(range.clone()) != now.get(range))
    });
    let which = match list(changed.map(|global| global.name.as_str())) {
        names if names.is_empty() => spec.name.clone(),
        names => format!("{} ({names})", spec.name),
    };
    Some(format!(
        "it was saved with other constants in {which}; only {} changes those",
        Remedy::Set
    ))
}

fn load_programs(engine: &mut Engine, map: &str, entries: &Entries) -> Result<()> {
    let Some(array) = engine.object.map_index(map) else { return Ok(()) };
    for index in 0..entries.len() {
        if let (.., Content::Held(held)) = entries.get(index)
            && let Held::Program(name) = &**held
        {
            let program = engine.function_for(array, name);
            program
                .and_then(|program| engine.runtime.load_program(&engine.object, program))
                .map_err(|error| error.about(format_args!("entry {}", index + 1)))?;
        }
    }
    Ok(())
}
