//! Listing a table's entries while writers change it.

use std::sync::atomic::Ordering::Acquire;

use xdplane_arena::sync;
use xdplane_arena::sync::{AtomicU64, fence};

use super::{HashLayout, HashTable};

impl HashTable {
    /// Whether a slot seems to hold an entry, with its key written to `key`. A writer may tear
    /// the key, so confirm it by looking it up.
    fn read_key_unchecked(&self, link: u32, key: &mut [u8]) -> bool {
        let live = self.node(link).load(Acquire) & HashLayout::LIVE != 0;
        for (bytes, word) in key.chunks_mut(8).zip(self.key(link)) {
            bytes.copy_from_slice(&word.load(Acquire).to_le_bytes()[..bytes.len()]);
        }
        live
    }

    /// The first entry at or after `slot`, with its key written to `key`.
    pub(crate) fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        (slot..self.slots_used()).find(|&slot| {
            self.read_key_unchecked(self.links.to(slot), key) && self.find(key) == Some(slot)
        })
    }

    /// Every key. They are gathered by bucket, since an update moves a key to another slot but
    /// never to another bucket, and sorted by slot, since the buckets depend on the seed.
    pub(crate) fn keys(&self, key_size: usize) -> impl Iterator<Item = Vec<u8>> + use<> {
        let no_doubling = sync::lock(&self.doubling);
        let in_use = &self.buckets[..self.buckets_in_use()];
        // One buffer for all keys: an allocation for each would give writers longer to force a retry.
        let (mut links, mut bytes) = (Vec::new(), Vec::new());
        for bucket in in_use {
            let before = links.len();
            while !self.gather(bucket, key_size, &mut links, &mut bytes) {
                links.truncate(before);
                bytes.truncate(before * key_size);
            }
        }
        drop(no_doubling);
        let mut order: Vec<_> = links.into_iter().zip(0_u32..).collect();
        order.sort_unstable();
        order.into_iter().map(move |(_, nth)| bytes[nth as usize * key_size..][..key_size].to_vec())
    }

    /// Appends a chain's links and keys, as any reader would see them. `false` if it changed meanwhile.
    fn gather(
        &self,
        bucket: &AtomicU64,
        key_size: usize,
        links: &mut Vec<u32>,
        bytes: &mut Vec<u8>,
    ) -> bool {
        let seen = bucket.load(Acquire);
        let mut link = seen as u32;
        while link != 0 {
            links.push(link);
            let start = bytes.len();
            bytes.resize(start + key_size, 0);
            self.read_key_unchecked(link, &mut bytes[start..]);
            link = self.next(link);
            fence(Acquire);
            if bucket.load(Acquire) != seen {
                return false;
            }
        }
        true
    }
}
