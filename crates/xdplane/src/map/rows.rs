//! A copy of a map's entries, in one allocation and in an order that depends only on the keys.

use std::cmp::Ordering;
use std::collections::HashSet;

use xdplane_abi::map_type::{Class, TargetKind};

use super::Store;
use crate::{Map, Result};

#[derive(Debug, Default)]
pub(crate) struct Rows {
    /// Each key, then all the copies of its value.
    bytes: Vec<u8>,
    key_len: usize,
    row_len: usize,
    /// Where each row starts, by key.
    order: Vec<usize>,
}

impl Rows {
    /// An array's entries that are all zero are left out.
    pub fn of(map: &Map) -> Result<Self> {
        let (key_len, mut bytes) = (map.key_size(), Vec::new());
        let row_len = key_len + map.value_size() * map.store.copies();
        let is_array = map.class() == Class::Array;
        // Linux lets nobody read an xskmap, and no test run has a socket to put there.
        if map.kind().targets() != Some(TargetKind::Socket) || matches!(map.store, Store::Vm(_)) {
            map.store.for_each(|key, value| {
                if !is_array || value.iter().any(|&byte| byte != 0) {
                    bytes.extend_from_slice(key);
                    bytes.extend_from_slice(value);
                }
            })?;
        }
        let mut order: Vec<_> = (0..bytes.len()).step_by(row_len.max(1)).collect();
        let key = |at: usize| &bytes[at..at + key_len];
        order.sort_unstable_by(|&a, &b| compare_keys(key(a), key(b)));
        Ok(Self { bytes, key_len, row_len, order })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.order.iter().map(|&at| self.bytes[at..at + self.row_len].split_at(self.key_len))
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().map(|(key, _)| key)
    }

    /// The keys among `wanted` that are absent. After a bulk write, these are the entries that an
    /// LRU map has evicted: Linux keeps free entries for each CPU, so it evicts before a map is
    /// full.
    pub fn missing<'k>(&self, wanted: impl Iterator<Item = &'k [u8]>) -> HashSet<&'k [u8]> {
        let present: HashSet<_> = self.keys().collect();
        wanted.filter(|key| !present.contains(key)).collect()
    }
}

/// Four-byte keys compare as numbers, so that an array is in order. Others compare bytewise.
pub(crate) fn compare_keys(a: &[u8], b: &[u8]) -> Ordering {
    match (a.try_into(), b.try_into()) {
        (Ok(a), Ok(b)) => u32::from_le_bytes(a).cmp(&u32::from_le_bytes(b)),
        _ => a.cmp(b),
    }
}
