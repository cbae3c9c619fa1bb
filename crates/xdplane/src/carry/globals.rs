//! Globals keep their values by name.
//!
//! A section whose variables are all where they were is shared like any map. Otherwise the new
//! code has other offsets built in, so it gets a new section with copies of the values.

use std::collections::BTreeMap;
use std::ops::Range;

use xdplane_object::{Global, Object, layout};

use super::{Inheritance, Predecessor, Write};
use crate::builder::Prepared;
use crate::error::list;
use crate::{Error, Result};

/// Makes `value`, that of the old section `was`, the initial data of the new section `index`.
pub fn carry(
    old: &Predecessor<'_>,
    was: usize,
    value: &[u8],
    new: &mut Object,
    index: usize,
    found: &mut Inheritance,
) -> Result<(), String> {
    let (before, now) = (variables(old.globals, was), variables(&new.globals, index));
    let old_btf = old.maps[was].and_then(|shape| shape.btf);
    let (section, size) = (new.maps[index].name.clone(), new.maps[index].value_size as usize);
    let mut data = new.maps[index].data.clone().unwrap_or_default();
    data.resize(size, 0);
    let (mut kept, mut in_place) = (0, 0);
    for (key @ (name, _), is) in &now {
        let Some(was) = before.get(key) else { continue };
        let types = old_btf.zip(was.type_id).zip(new.btf.as_ref().zip(is.type_id));
        let resized = || format!("`{name}` has changed from {} to {} bytes", was.size, is.size);
        let change = types.and_then(|(was, is)| layout::type_change(name, was, is));
        if let Some(change) = change.or_else(|| (was.size != is.size).then(resized)) {
            return Err(format!(
                "the globals in `{section}` cannot be carried over: {change}; \
                 --fresh-map {section} starts them all anew"
            ));
        }
        value.get(bytes(was)).inspect(|value| data[bytes(is)].copy_from_slice(value));
        kept += 1;
        in_place += usize::from(was.offset == is.offset);
    }
    if in_place == now.len() && in_place == before.len() && value.len() == size {
        found.shared.insert(index, was);
    } else if kept > 0 {
        found.notes.push(format!(
            "`{section}` has gained, lost or moved variables, so the values of the rest were \
             copied; what the old program writes to them from then on is not carried over"
        ));
    }
    new.maps[index].data = Some(data);
    Ok(())
}

/// By plain name, and by turn among the static variables of several files that have the same.
fn variables(globals: &[Global], map: usize) -> BTreeMap<(&str, usize), &Global> {
    let (mut found, mut turns) = (BTreeMap::new(), BTreeMap::new());
    for global in globals.iter().filter(|global| global.map == map) {
        let name = global.name.rsplit(':').next().unwrap_or_default();
        let turn = turns.entry(name).and_modify(|turn| *turn += 1).or_insert(0);
        found.insert((name, *turn), global);
    }
    found
}

fn bytes(global: &Global) -> Range<usize> {
    global.offset as usize..global.offset as usize + global.size as usize
}

/// What the builder sets in sections that exist already.
pub fn writes(prepared: &Prepared, shared: &BTreeMap<usize, usize>) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for name in prepared.set_names() {
        let (map, range) = prepared.object.global_place(name).map_err(Error::from_object)?;
        if let Some(data) =
            prepared.object.maps[map].data.as_ref().filter(|_| shared.contains_key(&map))
        {
            writes.push(Write { map, offset: range.start, bytes: data[range].to_vec() });
        }
    }
    Ok(writes)
}

/// For each of the object's globals. Zeroes are left off the end, so most of `.bss` is empty.
pub fn initial_values(object: &Object) -> Vec<Vec<u8>> {
    let value = |global: &Global| {
        let data = object.maps[global.map].data.as_deref().unwrap_or_default();
        let data = data.get(global.offset as usize..).unwrap_or_default();
        let data = &data[..data.len().min(global.size as usize)];
        data[..data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec()
    };
    object.globals.iter().map(value).collect()
}

/// Someone who edits `int limit = 10;` and replaces the program should hear that nothing changed.
pub fn overridden(object: &Object, initial: &[Vec<u8>]) -> Option<String> {
    let values = object.globals.iter().zip(initial.iter().zip(initial_values(object)));
    let kept = values.filter(|(_, (declared, now))| !declared.is_empty() && *declared != now);
    let names = list(kept.map(|(global, _)| global.name.as_str()));
    (!names.is_empty()).then(|| {
        format!(
            "these globals keep their present values, not the object's initial ones: {names}; \
             --set NAME=VALUE changes one"
        )
    })
}
