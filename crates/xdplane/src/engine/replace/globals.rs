//! Carries the values of globals over to the new programs, by name.
//!
//! If no variable in a section has moved, the section is shared like any map. Otherwise the new
//! code has different offsets built in, so it gets a new section with copies of the values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use xdplane_abi::remedy::Remedy;
use xdplane_object::{Global, Object, compat};

use crate::engine::map_set::MapSet;
use crate::engine::prepared::Prepared;
use crate::engine::transaction::Write;
use crate::types::list;
use crate::{Error, Map, Result};

pub struct Copied {
    /// The indices of the old globals whose values were copied.
    pub taken: Vec<usize>,
    /// Whether that is all of the section's.
    pub is_whole: bool,
    /// Whether the new section has just those, in the same places.
    pub is_in_place: bool,
}

/// Copies `value`, the contents of the old section `was`, to the initial data of the new section
/// `index`. `filled` holds the indices of the new globals that have a value already.
pub fn copy_values(
    old: &MapSet,
    was: usize,
    value: &[u8],
    new: &mut Object,
    index: usize,
    filled: &mut BTreeSet<usize>,
) -> Result<Copied, String> {
    let (before, now) = (variables(&old.object.globals, was), variables(&new.globals, index));
    let (section, size) = (new.maps[index].name.clone(), new.maps[index].value_size as usize);
    let mut data = new.maps[index].data.clone().unwrap_or_default();
    data.resize(size, 0);
    let (mut pairs, mut in_place) = (Vec::new(), 0);
    for (key @ (name, _), &at) in now.iter().filter(|(_, at)| !filled.contains(at)) {
        let Some(&from) = before.get(key) else { continue };
        let (was, is) = (&old.object.globals[from], &new.globals[at]);
        let types = old.object.btf.as_ref().zip(was.type_id).zip(new.btf.as_ref().zip(is.type_id));
        let resized = || format!("`{name}` has changed from {} to {} bytes", was.size, is.size);
        let change = types.and_then(|(was, is)| compat::type_change(name, was, is));
        if let Some(change) = change.or_else(|| (was.size != is.size).then(resized)) {
            return Err(format!(
                "globals in `{section}` cannot be carried over: {change}; {} starts them all anew",
                Remedy::FreshMap.with(&section)
            ));
        }
        value.get(bytes(was)).inspect(|value| data[bytes(is)].copy_from_slice(value));
        pairs.push((from, at));
        in_place += usize::from(was.offset == is.offset);
    }
    let is_in_place = in_place == now.len() && in_place == before.len() && value.len() == size;
    let is_whole = pairs.len() == before.len();
    new.maps[index].data = Some(data);
    filled.extend(pairs.iter().map(|&(_, at)| at));
    Ok(Copied { taken: pairs.into_iter().map(|(from, _)| from).collect(), is_whole, is_in_place })
}

/// A section's globals by name. Static variables with the same name are told apart by their order.
fn variables(globals: &[Global], map: usize) -> BTreeMap<(&str, usize), usize> {
    let (mut found, mut turns) = (BTreeMap::new(), BTreeMap::new());
    for (index, global) in globals.iter().enumerate().filter(|(_, global)| global.map == map) {
        let name = global.name.rsplit(':').next().unwrap_or_default();
        let turn = turns.entry(name).and_modify(|turn| *turn += 1).or_insert(0);
        found.insert((name, *turn), index);
    }
    found
}

fn bytes(global: &Global) -> Range<usize> {
    global.offset as usize..global.offset as usize + global.size as usize
}

/// The writes for globals that the builder sets in shared sections.
pub fn writes(prepared: &Prepared, shared: &BTreeMap<usize, Map>) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for name in prepared.set_names() {
        let (index, range) = prepared.object.global_place(name).map_err(Error::from_object)?;
        if let Some((data, map)) = prepared.object.maps[index].data.as_ref().zip(shared.get(&index))
        {
            let (offset, bytes) = (range.start, data[range].to_vec());
            writes.push(Write { map: map.clone(), key: 0, offset, bytes });
        }
    }
    Ok(writes)
}

/// The initial value of each global, without trailing zeroes.
pub fn initial_values(object: &Object) -> Vec<Vec<u8>> {
    let value = |global: &Global| {
        let data = object.maps[global.map].data.as_deref().unwrap_or_default();
        let data = data.get(global.offset as usize..).unwrap_or_default();
        let data = &data[..data.len().min(global.size as usize)];
        data[..data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec()
    };
    object.globals.iter().map(value).collect()
}

/// Notes the globals whose initialisers had no effect, because they kept their present values.
pub fn overridden(new: &Prepared, initial: &[Vec<u8>]) -> Option<String> {
    let values = new.object.globals.iter().zip(initial.iter().zip(initial_values(&new.object)));
    let kept = values.filter(|(_, (declared, now))| !declared.is_empty() && *declared != now);
    let names = list(kept.map(|(global, _)| global.name.as_str()));
    (!names.is_empty()).then(|| {
        format!(
            "these globals keep their present values, not the object's initial ones: {names}; {} \
             changes one, and {} takes the object's",
            Remedy::Set.with("NAME").with("VALUE"),
            Remedy::Reset.with("NAME")
        )
    })
}
