//! Carries over what the host has put into program arrays, maps of maps, devmaps and cpumaps.

use std::collections::BTreeMap;

use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_object::Slot;

use super::SavedEngine;
use crate::engine::backend::kernel::without_code;
use crate::engine::map_set::{MapSet, SlotEntry, SlotValue, unqualified};
use crate::map::array_index;
use crate::{Engine, Error, Map, Result};

/// The maps of an engine that is not attachable.
pub fn map_set(engine: &Engine) -> MapSet {
    let maps: Vec<_> = (0..engine.object.maps.len()).map(|at| engine.map_at(at).ok()).collect();
    let (object, entries) = (without_code(&engine.object), entries(engine, &maps));
    let counters = engine.object.counters().and_then(|at| maps[at].clone());
    MapSet { object, maps, counters, installed: None, entries }
}

/// Copies the entries of the old set's maps into the new engine. `moved` maps old indices to new.
pub fn refill(
    old: &MapSet,
    saved: Option<&SavedEngine>,
    mut moved: BTreeMap<usize, usize>,
    new: &mut Engine,
) -> Result<()> {
    for SlotEntry { holder, key, value } in old.entries.as_ref().map_err(Error::clone)? {
        let Some(&holder) = moved.get(holder) else { continue };
        let spec = &new.object.maps[holder];
        let slot = match value {
            SlotValue::Function(name) => {
                let index = key.first_chunk().map_or(0, |key| u32::from_ne_bytes(*key));
                let function = new.function_for(holder, name).ok();
                let function = function.filter(|_| index < spec.max_entries);
                new.notes.extend(function.is_none().then(|| {
                    format!(
                        "entry {index} of program array `{}` was `{name}`, and is not carried \
                         over: there is no longer such a function or such an entry",
                        spec.name
                    )
                }));
                function.map(Slot::Program)
            }
            SlotValue::Foreign(program) => {
                let array = new.map_at(holder)?;
                let done = array.store.kernel().map(|array| array.insert_program(key, program));
                let why_not = done.and_then(Result::err);
                new.notes.extend(why_not.map(|why| format!("an entry is not carried over: {why}")));
                None
            }
            SlotValue::Target(number, name) => {
                let function = name.as_ref().map(|name| new.function_for(holder, name));
                let key = key.first_chunk().map_or(0, |key| u32::from_ne_bytes(*key));
                // Without its program the entry would let through what that one dropped.
                let refused = |map: &str, why: Error| {
                    why.about(format!(
                        "entry {key} of `{map}` cannot be carried over ({} leaves it out)",
                        Remedy::FreshMap.with(map)
                    ))
                };
                let function = function.transpose().map_err(|why| refused(&spec.name, why))?;
                saved.iter().try_for_each(|saved| saved.check_target(new, holder, *number))?;
                let name = spec.name.clone();
                new.set_target(holder, key, *number, function)
                    .map_err(|why| refused(&name, why))?;
                None
            }
            SlotValue::Map(was, inner) => {
                let is_declared = old.object.members.iter().any(|it| it.maps.contains(was));
                let is_initialised = spec.slots.iter().any(|&(at, _)| at == array_index(key));
                let index = match (moved.get(was), saved) {
                    (Some(&index), _) => Some(index),
                    (None, Some(_)) if is_declared && is_initialised => None,
                    (None, Some(saved)) => Some(saved.restore_inner(inner, new, holder)?),
                    (None, None) => new.runtime.adopt(inner),
                };
                index.inspect(|&index| _ = moved.insert(*was, index)).map(Slot::Map)
            }
        };
        slot.map_or(Ok(()), |slot| new.runtime.set_slot(&new.object, holder, key, slot))?;
    }
    Ok(())
}

/// Static initialisers are left out, because the new object has its own.
fn entries(engine: &Engine, maps: &[Option<Map>]) -> Result<Vec<SlotEntry>> {
    let mut entries = Vec::new();
    for (holder, map) in maps.iter().enumerate() {
        if let Some(map) = map.as_ref().filter(|map| map.store.may_name_programs()) {
            for (key, number, function) in engine.targets(map)? {
                let value = SlotValue::Target(number, function.map(unqualified));
                entries.push(SlotEntry { holder, key: key.to_ne_bytes().into(), value });
            }
        }
        if !matches!(map.as_ref().map(Map::class), Some(Class::Programs | Class::Maps)) {
            continue;
        }
        for (key, slot) in engine.runtime.slots(holder)? {
            let is_it =
                |(at, value): &(u32, Slot)| *value == slot && key.starts_with(&at.to_ne_bytes());
            let value = match slot {
                _ if engine.object.maps[holder].slots.iter().any(is_it) => continue,
                Slot::Map(index) => SlotValue::Map(index, engine.map_at(index)?),
                Slot::Program(index) => SlotValue::function(&engine.object.programs[index].name),
            };
            entries.push(SlotEntry { holder, key, value });
        }
    }
    Ok(entries)
}
