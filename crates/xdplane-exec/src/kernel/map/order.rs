//! The order in which user space walks a map's keys.
//!
//! The engine's own order changes when an entry is replaced, so a walk that updates entries would
//! miss some. This one depends only on the keys. A trie's is Linux's, with a prefix after all that it
//! contains. A hash map's is by a hash, which doubles as the cursor of a batch.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::Map;

/// A hash is below this, which is the cursor once a batch has reached the end.
pub(super) const END: u32 = 1 << 31;

/// A key's place in the order, and the key.
type Ranked = (Vec<u8>, Vec<u8>);

/// The keys, as of the start of the latest walk and the host's changes since. Some may be gone.
#[derive(Default)]
pub(super) struct Order {
    keys: BTreeSet<Ranked>,
    /// How many runs there had been when they were listed. `None` until there is a walk.
    listed_at: Option<u64>,
}

pub(super) fn hash(key: &[u8]) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as u32 % END
}

impl Map {
    fn ranked(&self, key: Vec<u8>) -> Ranked {
        let Some((len, data)) = key.split_first_chunk().filter(|_| self.kind().has_prefix_keys())
        else {
            return (hash(&key).to_be_bytes().into(), key);
        };
        // The last address in the prefix, and then the longer prefix first.
        let len = u32::from_ne_bytes(*len);
        let host_bits = |at: u32| 0xff_u8.checked_shr(len.saturating_sub(8 * at)).unwrap_or(0);
        let last = (0..).zip(data).map(|(at, byte)| byte | host_bits(at));
        (last.chain((!len).to_be_bytes()).collect(), key)
    }

    /// The key of the entry that `key` names. A trie ignores the bits past a prefix, but keeps them.
    fn stored_key(&self, key: &[u8]) -> Option<Vec<u8>> {
        match self.kind().has_prefix_keys() {
            true => self.store.matched_prefix(key).filter(|found| found[..4] == key[..4]),
            false => self.store.contains(key).then(|| key.into()),
        }
    }

    /// The host has added or replaced an entry.
    pub(super) fn note_key(&self, key: &[u8]) {
        let order = &mut self.state.lock().order;
        if order.keys.len() / 2 > self.store.len() as usize + 64 {
            *order = Order::default();
        } else if order.listed_at.is_some() {
            order.keys.insert(self.ranked(key.into()));
        }
    }

    fn list(&self, order: &mut Order, runs: u64) {
        if order.listed_at.replace(runs) != Some(runs) {
            order.keys = self.store.keys().map(|key| self.ranked(key)).collect();
        }
    }

    /// The first key past `start` that still has its entry.
    fn first_from(&self, order: &mut Order, start: std::ops::Bound<&Ranked>) -> Option<Vec<u8>> {
        loop {
            let next = order.keys.range((start, Unbounded)).next()?.clone();
            if self.stored_key(&next.1).as_ref() == Some(&next.1) {
                return Some(next.1);
            }
            order.keys.remove(&next);
        }
    }

    /// The key after one, or the first if that has no entry. `runs` counts the programs' runs.
    pub(super) fn key_after(&self, key: Option<&[u8]>, runs: u64) -> Option<Vec<u8>> {
        let order = &mut self.state.lock().order;
        let place = key.and_then(|key| self.stored_key(key)).map(|key| self.ranked(key));
        if place.as_ref().is_none_or(|place| !order.keys.contains(place)) {
            self.list(order, runs);
        }
        self.first_from(order, place.as_ref().map_or(Unbounded, Excluded))
    }

    /// The keys that share the lowest hash from `cursor` on.
    pub(super) fn bucket_from(&self, cursor: u32, runs: u64) -> Vec<Vec<u8>> {
        let order = &mut self.state.lock().order;
        if cursor == 0 || order.listed_at.is_none() {
            self.list(order, runs);
        }
        let first = self.first_from(order, Included(&(cursor.to_be_bytes().into(), Vec::new())));
        let next = |key: &Vec<u8>| {
            let next = self.first_from(order, Excluded(&self.ranked(key.clone())));
            next.filter(|next| hash(next) == hash(key))
        };
        std::iter::successors(first, next).collect()
    }
}
