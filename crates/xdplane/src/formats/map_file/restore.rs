//! Puts a map file's contents into an engine that is being built. After an error there is no
//! engine, so nothing is ever half loaded.

use std::collections::BTreeSet;

use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Object, Sizing};

use super::fill::Filler;
use super::parse::{Content, Entries, SavedMap, SavedSlot, check_shape, mismatch};
use super::sizes;
use crate::engine::InitialMaps;
use crate::types::list;
use crate::{Engine, Error, MapFile, Result};

impl InitialMaps for MapFile {
    /// Saved globals become the object's initial data, so that the builder's settings override
    /// them.
    fn configure(&self, object: &mut Object, is_offline: bool) -> Result<BTreeSet<usize>> {
        let mut listed = BTreeSet::new();
        for (name, saved) in self.maps.iter() {
            let Some(index) = object.map_index(name) else { continue };
            let spec = &mut object.maps[index];
            sizes::restore(spec, saved, is_offline);
            if spec.data.is_some() && !spec.read_only {
                let data = global_data(spec, saved).map_err(|error| self.about(name, error))?;
                spec.data = Some(data.to_vec());
            }
            listed.insert(index);
        }
        Ok(listed)
    }

    /// Restores all but global data.
    fn fill(&self, engine: &mut Engine) -> Result<()> {
        if let Some(time) = self.boot_time.filter(|_| !engine.is_live()) {
            engine.set_boot_time(time).map_err(|error| error.about(&self.name))?;
        }
        // Programs come first, because loading one applies initialisers that the file may override.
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
}

impl MapFile {
    fn restore_map(&self, engine: &mut Engine, name: &str, saved: &SavedMap) -> Result<()> {
        let (index, map) = engine.find_map(name).map_err(|error| error.about(&self.name))?;
        let spec = engine.object.maps[index].clone();
        let mut notes = Vec::new();
        let filled = Filler::new(engine, index, map, &spec).fill(saved, &mut notes);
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

/// The saved data of a section. An empty slice stands for all zeroes.
fn global_data<'a>(spec: &MapSpec, saved: &'a SavedMap) -> Result<&'a [u8]> {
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
fn changed_constants(object: &Object, spec: &MapSpec, saved: &SavedMap) -> Option<String> {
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
        if let (.., Content::Slot(held)) = entries.get(index)
            && let SavedSlot::Program(name) = &**held
        {
            let program = engine.function_for(array, name);
            program
                .and_then(|program| engine.runtime.load_program(&engine.object, program))
                .map_err(|error| error.about(format_args!("entry {}", index + 1)))?;
        }
    }
    Ok(())
}
