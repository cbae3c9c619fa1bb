//! Gathers a list's entries, and stops as soon as they cannot fit. It never touches the map.

use xdplane_abi::map_type::Class;

use super::entry::{Keys, ListEntry};
use super::location::{ListError, Locator};
use super::parsed::{Parsed, Run, conflict, rank, too_many};
use super::row::Row;
use crate::map::array_index;
use crate::{Map, Result};

/// The fewest rows to collect between two searches for duplicates.
const LEAST_BATCH: usize = 4096;
const MAX_OVERLAPS: usize = 65536;
const REFITTED: &str = "per-CPU copies and loaded into";

pub(super) struct Entries<'a> {
    pub map: &'a Map,
    pub row: &'a Row<'a>,
    pub places: Locator<'a>,
    /// The list so far.
    pub list: Parsed,
    /// How many rows, from the first, are distinct and in the order of their rank.
    sorted: usize,
    /// The row count at which to check again whether there are too many distinct keys.
    next_check: usize,
    spans: Vec<Span>,
}

/// A range in a trie, by the keys of its ends.
struct Span {
    first: Vec<u8>,
    last: Vec<u8>,
    value: Vec<u8>,
    number: usize,
}

impl<'a> Entries<'a> {
    pub fn new(map: &'a Map, row: &'a Row<'a>, places: Locator<'a>) -> Self {
        let is_unbounded = map.kind().is_storage() || map.class() == Class::Set;
        let next_check = if is_unbounded { usize::MAX } else { map.max_entries() as usize + 1 };
        let (name, unit) = (places.name.into(), places.unit);
        let (key_size, value_size) = (map.key_size(), map.value_size());
        let list = Parsed { name, unit, key_size, value_size, ..Parsed::default() };
        Self { map, row, places, list, sorted: 0, next_check, spans: Vec::new() }
    }

    pub fn add(&mut self, entry: &ListEntry, number: usize) -> Result<(), ListError> {
        if let Some(mask) = &entry.unnamed {
            self.list.unnamed.insert(entry.bytes[..self.map.key_size()].into(), mask.clone());
        }
        match &entry.keys {
            None => self.push(&entry.bytes, number),
            Some(keys) => self.add_range(keys, number),
        }
    }

    /// Adds a key of a per-CPU map, with its value on each CPU of a host.
    pub fn push_copies(
        &mut self,
        key: &[u8],
        copies: &[u8],
        number: usize,
    ) -> Result<(), ListError> {
        let (size, workers) = (self.map.value_size(), self.map.store.copies());
        if self.list.value_size < size * workers {
            let widened = (0..self.list.len()).map(|row| self.list.get(row));
            self.list.bytes =
                widened.flat_map(|(key, one)| [key, &one.repeat(workers)].concat()).collect();
            self.list.value_size = size * workers;
        }
        if copies.len() != self.list.value_size
            && !self.list.notes.iter().any(|note| note.contains(REFITTED))
        {
            let (name, count) = (self.places.name, copies.len() / size);
            self.list.notes.push(format!(
                "{name}: dumped with {count} {REFITTED} {workers}; a value that was the same on \
                 every CPU goes to each, and any other keeps its total"
            ));
        }
        self.push(&[key, &self.row.value.layout.fit_from_host(copies, workers)].concat(), number)
    }

    /// `row` is a key and its value.
    pub fn push(&mut self, row: &[u8], number: usize) -> Result<(), ListError> {
        let (key, value) = row.split_at(self.map.key_size());
        if self.map.class() == Class::Array {
            self.check_index(array_index(key))?;
        }
        self.list.bytes.extend_from_slice(key);
        (0..self.list.value_size / value.len())
            .for_each(|_| self.list.bytes.extend_from_slice(value));
        self.list.numbers.push(number as u32);
        if self.list.len() >= self.next_check {
            self.sort()?;
            if self.list.len() > self.most() {
                return Err(too_many(
                    self.map,
                    format_args!("the list has over {} entries", self.most()),
                )
                .about(self.places.name)
                .into());
            }
            self.next_check =
                (self.most() + 1).max(self.list.len() + LEAST_BATCH.max(self.most() / 2));
        }
        Ok(())
    }

    fn add_range(&mut self, keys: &Keys, number: usize) -> Result<(), ListError> {
        let (side, range) = (self.row.listed(), keys.range);
        let key = |text: &str| {
            let mut key = vec![0; side.layout.size()];
            keys.read(side, text, &mut key).map(|()| key)
        };
        let (first, last) = (key(&range.text(range.first))?, key(&range.text(range.last))?);
        if keys.takes_prefixes {
            self.spans.push(Span { first, last, value: keys.pattern.clone(), number });
            let mut rows = range.prefixes().map(|text| key(&text));
            return rows
                .try_for_each(|key| self.push(&[&key?, &keys.pattern[..]].concat(), number));
        }
        let is_index = |key: &[u8], member| u128::from(array_index(key)) == member;
        if self.map.class() == Class::Array
            && is_index(&first, range.first)
            && is_index(&last, range.last)
            && range.len() > LEAST_BATCH as u128
            // In network order the ends may be their own indices, as 257 and 514 are.
            && is_index(&key(&range.text(range.first + 1))?, range.first + 1)
        {
            let (first, last) = (range.first as u32, range.last as u32);
            self.check_index(last)?;
            if self.list.runs.len() > self.most() / LEAST_BATCH + MAX_OVERLAPS {
                return Err(
                    format!("over {MAX_OVERLAPS} ranges overlap; remove the repeats").into()
                );
            }
            self.list.runs.push(Run { first, last, pattern: keys.pattern.clone(), number });
            return Ok(());
        }
        if range.len() > self.most() as u128 {
            let error = too_many(self.map, format_args!("the range has {} keys", range.len()));
            return Err(ListError::Here(error));
        }
        let mut values = keys.pattern.chunks(self.map.value_size()).cycle();
        (range.first..=range.last).try_for_each(|member| {
            let row = [&key(&range.text(member))?, values.next().unwrap_or_default()].concat();
            self.push(&row, number)
        })
    }

    fn check_index(&self, index: u32) -> Result<(), ListError> {
        match index < self.map.max_entries() {
            true => Ok(()),
            false => Err(ListError::Here(too_many(
                self.map,
                format_args!("the list has the index {index}"),
            ))),
        }
    }

    fn most(&self) -> usize {
        self.map.max_entries() as usize
    }

    pub fn finish(mut self) -> Result<Parsed> {
        self.sort()?;
        self.check_spans()?;
        let (size, repeats) = (self.map.value_size(), self.list.value_size / self.map.value_size());
        for Run { pattern, .. } in self.list.runs.iter_mut().filter(|_| repeats > 1) {
            *pattern = pattern.chunks(size).flat_map(|one| one.repeat(repeats)).collect();
        }
        Ok(self.list)
    }

    fn sort(&mut self) -> Result<()> {
        if self.sorted == self.list.len() || self.map.key_size() == 0 {
            return Ok(());
        }
        let lead = |row| {
            let (mut lead, key) = ([0; 16], rank(self.map, self.list.get(row).0).0);
            lead[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
            u128::from_be_bytes(lead)
        };
        // Most comparisons end at the first bytes, without a look at the rows.
        let mut order: Vec<_> = (0..self.list.len()).map(|row| (lead(row), row)).collect();
        let whole = |row| (rank(self.map, self.list.get(row).0), row);
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| whole(a.1).cmp(&whole(b.1))));

        let (mut bytes, mut numbers) = (Vec::with_capacity(self.list.bytes.len()), Vec::new());
        let mut kept: Option<usize> = None;
        for (_, row) in order {
            let (key, value) = self.list.get(row);
            match kept.filter(|&kept| self.list.get(kept).0 == key) {
                None => {
                    bytes.extend_from_slice(key);
                    bytes.extend_from_slice(value);
                    numbers.push(self.list.numbers[row]);
                    kept = Some(row);
                }
                Some(kept) if self.list.get(kept).1 == value => {}
                Some(kept) => {
                    return Err(conflict(
                        self.map,
                        self.places,
                        key,
                        [self.list.numbers[kept] as usize, self.list.numbers[row] as usize],
                    ));
                }
            }
        }
        (self.sorted, self.list.bytes, self.list.numbers) = (numbers.len(), bytes, numbers);
        Ok(())
    }

    /// Refuses ranges that partly overlap with different values, since the result would depend on
    /// how each splits into prefixes. Of nested ranges the inner one wins, as a longer prefix does.
    fn check_spans(&mut self) -> Result<()> {
        let mut spans = std::mem::take(&mut self.spans);
        spans.sort_by(|a, b| a.first.cmp(&b.first).then_with(|| b.last.cmp(&a.last)));
        spans.dedup_by(|a, b| (&a.first, &a.last) == (&b.first, &b.last));
        if spans.is_sorted_by(|a, b| a.value == b.value) {
            return Ok(());
        }
        let mut open: Vec<&Span> = Vec::new();
        for span in &spans {
            open.retain(|earlier| earlier.last >= span.first);
            if let Some(other) =
                open.iter().find(|it| it.last < span.last && it.value != span.value)
            {
                return Err(conflict(
                    self.map,
                    self.places,
                    &span.first,
                    [other.number, span.number],
                ));
            }
            open.push(span);
        }
        Ok(())
    }
}
