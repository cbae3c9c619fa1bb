//! Fills an array. Every index has been checked, so no write needs to be undone.

use super::entries::Entries;
use crate::Result;
use crate::map::array_index;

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

/// Returns how many entries were stored, and how many others were cleared.
pub(super) fn fill(entries: &Entries<'_>, replaces: bool) -> Result<(usize, usize)> {
    let (store, size) = (&entries.map.0, entries.value_size);
    let fills = without_overlaps(entries)?;
    let is_listed = |index| {
        let at = fills.partition_point(|(_, fill)| fill.last < index);
        fills.get(at).is_some_and(|&(start, _)| start <= index)
    };
    let mut stale = Vec::new();
    if replaces {
        store.for_each(|key, value| {
            if value.iter().any(|&byte| byte != 0) && !is_listed(array_index(key)) {
                stale.push(array_index(key));
            }
        })?;
    }
    let (mut copies, mut stored) = (vec![0; entries.map.value_size() * store.copies()], 0);
    for &(start, fill) in &fills {
        for (index, value) in (start..=fill.last).zip(fill.values(start, size)) {
            copies.chunks_mut(size).for_each(|copy| copy.copy_from_slice(value));
            let done = store.write(&index.to_le_bytes(), &copies);
            done.map_err(|error| entries.places.at(fill.number, error))?;
            stored += 1;
        }
    }
    copies.fill(0);
    stale.iter().try_for_each(|index| store.write(&index.to_le_bytes(), &copies))?;
    Ok((stored, stale.len()))
}

/// In order, each with the first index that no earlier one has.
fn without_overlaps<'a>(entries: &'a Entries<'_>) -> Result<Vec<(u32, Fill<'a>)>> {
    let rows = (0..entries.len()).map(|row| {
        let ((key, pattern), number) = (entries.get(row), entries.number(row));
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
            // Two patterns that agree for as long as both together agree for ever.
            let enough = (fill.pattern.len() + other.pattern.len()) / size;
            let mut shared = (fill.first..=fill.last.min(other.last)).zip(pairs).take(enough);
            if let Some((index, _)) = shared.find(|(_, (ours, theirs))| ours != theirs) {
                return Err(entries.conflict(&index.to_le_bytes(), other.number, fill.number));
            }
            *start = other.last + 1;
        }
        furthest = furthest.filter(|other| other.last >= fill.last).or(Some(*fill));
    }
    all.retain(|&(start, fill)| start <= fill.last);
    Ok(all)
}
