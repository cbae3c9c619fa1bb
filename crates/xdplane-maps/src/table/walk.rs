//! Listing a table's entries while writers change it.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Acquire;

use super::write::Locked;
use super::{LIVE, Table};

impl Table {
    /// No slot from this one on has held an entry.
    pub(crate) fn slots_used(&self) -> u32 {
        self.slots.ever_used()
    }

    /// Whether `slot` seems to hold an entry, with its key written to `key`. A writer may tear
    /// the key, so confirm it by looking it up.
    fn guess_key(&self, slot: u32, key: &mut [u8]) -> bool {
        let live = self.node(slot + 1).load(Acquire) & LIVE != 0;
        for (bytes, word) in key.chunks_mut(8).zip(self.key(slot + 1)) {
            bytes.copy_from_slice(&word.load(Acquire).to_le_bytes()[..bytes.len()]);
        }
        live
    }

    /// The first entry at or after `slot`, with its key written to `key`.
    pub(crate) fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        (slot..self.slots_used())
            .find(|&slot| self.guess_key(slot, key) && self.find(key) == Some(slot))
    }

    /// Every key. They are gathered by bucket, since an update moves a key to another slot but
    /// never to another bucket, and sorted by slot, since the buckets depend on the seed.
    pub(crate) fn keys(&self, key_size: usize) -> impl Iterator<Item = Vec<u8>> + use<> {
        let no_doubling = self.doubling.lock().unwrap_or_else(PoisonError::into_inner);
        let in_use = &self.buckets[..=self.masks.current.load(Acquire) as usize];
        let mut entries = Vec::new();
        for bucket in in_use.iter().filter(|bucket| bucket.load(Acquire) as u32 != 0) {
            let _locked = Locked::new(bucket);
            let mut link = bucket.load(Acquire) as u32;
            while link != 0 {
                let mut key = vec![0; key_size];
                self.guess_key(link - 1, &mut key);
                entries.push((link, key));
                link = self.next(link);
            }
        }
        drop(no_doubling);
        entries.sort_unstable_by_key(|&(link, _)| link);
        entries.into_iter().map(|(_, key)| key)
    }
}
