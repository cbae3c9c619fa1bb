//! Turns a snapshot's bytes into objects, settings and maps.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use xdplane_object::chain::Added;
use xdplane_object::snapshot::{self as format, Held, Parsed, SavedObject, SavedSet, SavedSlot};

use super::bad_file;
use crate::engine::{MapSet, SavedEngine, Settings, SlotEntry, SlotValue, Source};
use crate::map::{SavedMap, Store, definition};
use crate::types::list;
use crate::{Map, Object, Result, Routes, Snapshot};

impl Snapshot {
    /// Reads the [`bytes`](Self::bytes) of a snapshot. `name` is what messages call it.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let parsed = format::parse(&bytes).map_err(|error| bad_file(name, error))?;
        let (Parsed { header, outlines, data_start }, file) = (parsed, Arc::new(bytes));
        let data = &file[data_start..];
        let source = |SavedObject { name: own, function, added, until, bytes }: &SavedObject| {
            let object = Object::named(own, &data[bytes.clone()]).map_err(|it| it.about(name))?;
            let added = added.then_some(Added { until: *until });
            Ok(Source { object, function: function.clone(), added })
        };
        let sources = header.objects.iter().map(source).collect::<Result<_>>()?;
        let settings = Settings::deserialize(&header.settings);
        let settings =
            settings.map_err(|it| bad_file(name, format::Error::Damaged(it.to_string())))?;
        let sets = header.map_sets.iter().zip(outlines);
        let map_sets = Vec::from_iter(sets.map(|(set, it)| map_set(set, it, (&file, data_start))));

        let mut notes = Vec::from_iter(timer_note(&map_sets));
        notes.extend((!header.changed.is_empty()).then(|| {
            let names = list(header.changed.iter().map(String::as_str));
            format!("these maps changed while it was taken: {names}")
        }));
        // Most programs need no routes. For the others, a lookup without any is unknown.
        let routes = header.routes.clone().map(|span| Routes::from_bytes(&data[span])).transpose();
        notes.extend(routes.as_ref().err().map(|why| format!("its routes are left out: {why}")));
        let saved = SavedEngine {
            name: name.into(),
            sources,
            map_sets,
            settings,
            routes: routes.ok().flatten(),
            ifindex: header.ifindex,
            mac: header.mac,
            interfaces: header.interfaces.clone(),
            time: Duration::from_nanos(header.time),
            boot_time: Duration::from_nanos(header.boot_time),
            cpu: None,
            gaps: header.gaps.clone(),
            notes,
        };
        Ok(Self { file, data_start, header: header.into(), saved: saved.into() })
    }
}

fn map_set(
    set: &SavedSet,
    mut object: xdplane_object::Object,
    (file, start): (&Arc<Vec<u8>>, usize),
) -> MapSet {
    // The counters are not saved, so these need only be valid.
    (1..).zip(&mut object.members).for_each(|(slot, member)| member.slot = slot);
    let maps = Vec::from_iter(object.maps.iter().zip(&set.contents).map(|(spec, contents)| {
        let contents = contents.as_ref()?;
        let saved = SavedMap {
            definition: definition(&object, spec, 1).into(),
            copies: contents.copies as usize,
            file: Arc::clone(file),
            span: start + contents.data.start..start + contents.data.end,
        };
        Some(Map::new(Store::Saved(saved), object.btf.as_ref(), spec))
    }));
    let entry = |SavedSlot { map, key, holds }: &SavedSlot| {
        let value = match holds.clone() {
            Held::Program(function) => SlotValue::Function(function),
            Held::Map(inner) => SlotValue::Map(inner, maps[inner].clone()?),
            Held::Target(number, function) => SlotValue::Target(number, function),
        };
        Some(SlotEntry { holder: *map, key: key.clone(), value })
    };
    let entries = Ok(set.slots.iter().filter_map(entry).collect());
    MapSet { object, maps, counters: None, installed: None, entries }
}

/// Says so if a map has entries whose timers may have been running.
pub(super) fn timer_note(sets: &[MapSet]) -> Option<String> {
    let has_entries = |map: &Map| {
        map.kind().is_array() || map.store.saved().is_some_and(|it| !it.data().is_empty())
    };
    let maps = sets.iter().flat_map(|set| set.maps.iter().flatten());
    let names = list(maps.filter(|map| map.has_timers() && has_entries(map)).map(Map::name));
    (!names.is_empty()).then(|| {
        format!(
            "pending timers cannot be saved, so none fires for an entry of {names} until a program \
             starts it again"
        )
    })
}
