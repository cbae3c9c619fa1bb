//! A list that has been read to its end, and fits its map.

use std::collections::HashMap;
use std::time::SystemTime;

use xdplane_abi::remedy::Remedy;
use xdplane_object::value::prefix;

use super::location::Locator;
use crate::map::keep_bits;
use crate::{Error, ErrorKind, Map};

/// The rows of a map with keys are distinct, and in the order of their [`rank`].
#[derive(Debug, Default)]
pub(super) struct Parsed {
    pub name: String,
    pub unit: &'static str,
    pub notes: Vec<String>,
    pub boot_time: Option<SystemTime>,
    pub key_size: usize,
    /// A row has one value for every copy, or all its copies.
    pub value_size: usize,
    /// Each key, then its value.
    pub bytes: Vec<u8>,
    /// Where in the file each row came from.
    pub numbers: Vec<u32>,
    /// By key, a mask of the bits that keep their present values.
    pub unnamed: HashMap<Vec<u8>, Vec<u8>>,
    /// An array's long ranges, which are never expanded into rows.
    pub runs: Vec<Run>,
    /// For a user ring buffer, the rows. Their lengths differ, so they are not in `bytes`.
    pub samples: Vec<Vec<u8>>,
}

/// An array's keys from `first` to `last`, which get the values of `pattern` in turn.
#[derive(Debug)]
pub(super) struct Run {
    pub first: u32,
    pub last: u32,
    pub pattern: Vec<u8>,
    pub number: usize,
}

impl Parsed {
    /// The count of rows.
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty() && self.runs.is_empty()
    }

    /// A row's key and value.
    pub fn get(&self, row: usize) -> (&[u8], &[u8]) {
        if let Some(sample) = self.samples.get(row) {
            return (&[], sample);
        }
        let size = self.key_size + self.value_size;
        self.bytes[row * size..][..size].split_at(self.key_size)
    }

    pub fn places(&self) -> Locator<'_> {
        Locator { name: &self.name, unit: self.unit }
    }

    pub fn at_row(&self, row: usize, error: Error) -> Error {
        self.places().at(self.numbers[row] as usize, error)
    }

    /// Fills `copies` from the list's `value` for a key, and from its `old` value if that is
    /// merged.
    pub fn expand(&self, key: &[u8], value: &[u8], old: Option<&[u8]>, copies: &mut [u8]) {
        copies.chunks_mut(value.len()).for_each(|copy| copy.copy_from_slice(value));
        if let Some((mask, old)) = self.unnamed.get(key).zip(old) {
            keep_bits(copies, old, mask);
        }
    }
}

/// The sort key. A trie fills fastest in address order, so the prefix length comes last.
pub(super) fn rank<'k>(map: &Map, key: &'k [u8]) -> (&'k [u8], &'k [u8]) {
    let skip = if map.kind().has_prefix_keys() { prefix::LENGTH } else { 0 };
    (&key[skip..], &key[..skip])
}

pub(super) fn too_many(map: &Map, what: std::fmt::Arguments<'_>) -> Error {
    // Linux's loaders name an inner map's template so.
    let option = if map.name().ends_with(".inner") { Remedy::InnerSize } else { Remedy::MapSize };
    let most = map.max_entries();
    map.error(
        ErrorKind::Limit,
        format!("{what} and its max_entries is {most}; {option} raises that"),
    )
}

pub(super) fn conflict(
    map: &Map,
    places: Locator<'_>,
    key: &[u8],
    [one, other]: [usize; 2],
) -> Error {
    let (unit, key) = (places.unit, map.key_text(key));
    let problem = format!("{unit} {} gives the same key, {key}, another value", one.min(other));
    places.at(one.max(other), Error::new(ErrorKind::BadFile, problem))
}
