//! Copies a map's entries to one of another size, while the old programs still write to it.
//!
//! The map is copied just before the switch. Once the old programs have stopped, their later
//! changes are copied too, except to entries that the new programs have also changed.

use std::collections::HashMap;

use xdplane_abi::map_type::{Class, TargetKind};
use xdplane_abi::remedy::Remedy;

use crate::map::{Rows, array_index};
use crate::{Error, ErrorKind, Map, Result};

/// Why a map's entries cannot go into one with this `max_entries`.
pub fn obstacle(map: &Map, size: u32) -> Result<Option<String>> {
    let (kind, shrinks) = (map.kind(), size < map.max_entries());
    let is_indexed = kind.properties().indexed;
    Ok(match map.class() {
        _ if map.has_timers() => Some("a copy of an entry would not have its timer".into()),
        Class::Set => Some("a Bloom filter does not show its entries".into()),
        _ if kind.targets() == Some(TargetKind::Socket) && map.store.kernel().is_some() => {
            Some("Linux does not show its sockets".into())
        }
        _ if !shrinks => None,
        Class::Array | Class::Keyed => {
            let rows = Rows::of(map)?;
            let needed = match map.class() == Class::Array || is_indexed {
                true => rows.iter().last().map_or(0, |(key, _)| array_index(key) as usize + 1),
                false => rows.iter().count(),
            };
            (needed > size as usize).then(|| format!("its entries need {needed}"))
        }
        _ => Some("its entries may not fit".into()),
    })
}

pub fn copy(from: &Map, to: &Map) -> Result<Rows> {
    if let Some((old, new)) =
        from.store.kernel().zip(to.store.kernel()).filter(|_| holds_references(from))
    {
        let mut all = old.references_for(new).map_err(Error::from_kernel)?.into_iter();
        let copied = all.try_for_each(|it| if it.is_new()? { it.write() } else { Ok(()) });
        return copied.map(|()| Rows::default()).map_err(Error::from_kernel);
    }
    if from.class().has_items() {
        return Ok(Rows::default());
    }
    // What has been put into the new map takes precedence.
    let (rows, given) = (Rows::of(from)?, Rows::of(to)?);
    rows.iter().chain(given.iter()).try_for_each(|(key, copies)| to.store.write(key, copies))?;
    if to.kind().evicts() {
        check_none_evicted(&rows, to)?;
    }
    Ok(rows)
}

fn check_none_evicted(rows: &Rows, to: &Map) -> Result<()> {
    let wanted = rows.keys().count();
    let held = wanted - Rows::of(to)?.missing(rows.keys()).len();
    if held == wanted {
        return Ok(());
    }
    let (name, size) = (to.name(), to.max_entries());
    let problem = format!(
        "with max_entries {size} it would keep only {held} of its {wanted} entries; give a larger \
         {}, or {} to start it empty",
        Remedy::MapSize,
        Remedy::FreshMap.with(name)
    );
    Err(to.error(ErrorKind::Limit, problem))
}

/// Call it once the old programs have stopped.
pub fn catch_up(from: &Map, to: &Map, copied: &Rows) -> Result<()> {
    if from.class().has_items() {
        return from.items()?.iter().try_for_each(|item| to.push(item));
    }
    if holds_references(from) {
        return Ok(());
    }
    let (last, now) = (Rows::of(from)?, Rows::of(to)?);
    let [copied, last, now] =
        [copied, &last, &now].map(|rows| rows.iter().collect::<HashMap<_, _>>());
    let keys = last.keys().chain(copied.keys().filter(|key| !last.contains_key(*key)));
    for &key in
        keys.filter(|&key| last.get(key) != copied.get(key) && now.get(key) == copied.get(key))
    {
        match last.get(key) {
            Some(copies) => to.store.write(key, copies)?,
            None if to.class() == Class::Array => to.insert(key, vec![0; to.value_size()])?,
            None => _ = to.store.delete(key)?,
        }
    }
    Ok(())
}

fn holds_references(map: &Map) -> bool {
    map.class() == Class::Maps || map.kind().holds_targets() && map.store.kernel().is_some()
}
