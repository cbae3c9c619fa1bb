//! Fills an array. Every index has been checked, so no write needs to be undone.

use super::parsed::{Parsed, conflict};
use crate::map::array_index;
use crate::{Map, Result};

/// A row, or a range.
#[derive(Clone, Copy)]
struct Fill<'a> {
    first: u32,
    last: u32,
    pattern: &'a [u8],
    number: usize,
}

impl<'a> Fill<'a> {
    /// The values from that at `index` on.
    fn values(self, index: u32, size: usize) -> impl Iterator<Item = &'a [u8]> {
        let passed = (index - self.first) as usize % (self.pattern.len() / size);
        self.pattern[passed * size..].chunks(size).chain(self.pattern.chunks(size).cycle())
    }
}

/// Lists for one array. A later one overrides those before it.
pub(super) struct Plan<'a> {
    map: &'a Map,
    lists: Vec<(&'a Parsed, Vec<(u32, Fill<'a>)>)>,
    /// The indices to clear.
    pub stale: Vec<u32>,
}

impl<'a> Plan<'a> {
    pub fn new(map: &'a Map, lists: &'a [Parsed], replaces: bool) -> Result<Self> {
        let lists = lists.iter().map(|list| Ok((list, without_overlaps(map, list)?)));
        let (lists, mut stale) = (lists.collect::<Result<Vec<_>>>()?, Vec::new());
        let is_listed = |index| {
            lists.iter().any(|(_, fills)| {
                let at = fills.partition_point(|(_, fill)| fill.last < index);
                fills.get(at).is_some_and(|&(start, _)| start <= index)
            })
        };
        if replaces {
            map.store.for_each(|key, value| {
                if value.iter().any(|&byte| byte != 0) && !is_listed(array_index(key)) {
                    stale.push(array_index(key));
                }
            })?;
        }
        Ok(Self { map, lists, stale })
    }

    /// How many entries it stores.
    pub fn entries(&self) -> usize {
        let fills = self.lists.iter().flat_map(|(_, fills)| fills);
        fills.map(|(start, fill)| (fill.last - start) as usize + 1).sum()
    }

    pub fn apply(&self) -> Result<()> {
        let store = &self.map.store;
        let mut copies = vec![0; self.map.value_size() * store.copies()];
        for (list, fills) in &self.lists {
            for &(start, fill) in fills {
                for (index, value) in (start..=fill.last).zip(fill.values(start, list.value_size)) {
                    let key = index.to_le_bytes();
                    let old = if list.unnamed.is_empty() { None } else { store.read(&key)? };
                    list.expand(&key, value, old.as_deref(), &mut copies);
                    let done = store.write(&key, &copies);
                    done.map_err(|error| list.places().at(fill.number, error))?;
                }
            }
        }
        copies.fill(0);
        self.stale.iter().try_for_each(|index| store.write(&index.to_le_bytes(), &copies))
    }
}

/// In order, each with the first index that no earlier one has.
fn without_overlaps<'a>(map: &Map, entries: &'a Parsed) -> Result<Vec<(u32, Fill<'a>)>> {
    let rows = (0..entries.len()).map(|row| {
        let ((key, pattern), number) = (entries.get(row), entries.numbers[row] as usize);
        Fill { first: array_index(key), last: array_index(key), pattern, number }
    });
    let runs = entries.runs.iter().map(|run| Fill {
        first: run.first,
        last: run.last,
        pattern: &run.pattern,
        number: run.number,
    });
    let mut all: Vec<_> = rows.chain(runs).map(|fill| (fill.first, fill)).collect();
    all.sort_unstable_by_key(|(_, fill)| (fill.first, fill.number));
    let (size, mut furthest) = (entries.value_size, None::<Fill<'_>>);
    for (start, fill) in &mut all {
        if let Some(other) = furthest.filter(|other| other.last >= fill.first) {
            let pairs = fill.values(fill.first, size).zip(other.values(fill.first, size));
            // Two repeating patterns that agree for the sum of their lengths agree for ever.
            let enough = (fill.pattern.len() + other.pattern.len()) / size;
            let mut shared = (fill.first..=fill.last.min(other.last)).zip(pairs).take(enough);
            if let Some((index, _)) = shared.find(|(_, (ours, theirs))| ours != theirs) {
                let numbers = [other.number, fill.number];
                return Err(conflict(map, entries.places(), &index.to_le_bytes(), numbers));
            }
            *start = other.last + 1;
        }
        furthest = furthest.filter(|other| other.last >= fill.last).or(Some(*fill));
    }
    all.retain(|&(start, fill)| start <= fill.last);
    Ok(all)
}
