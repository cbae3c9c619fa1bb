//! Fetching ahead for many lookups at once, a step of each at a time.
//!
//! Writers may change anything meanwhile. Links are then stale, but still in range.

use std::sync::atomic::Ordering::Relaxed;

use xdplane_arena::sync::AtomicU64;
use xdplane_arena::{prefetch, prefetch_to_write};

use super::HashTable;

/// Lookups under way together: about as many as a processor has misses in flight.
const IN_FLIGHT: usize = 64;

impl HashTable {
    /// Starts to fetch the buckets and nodes that the eviction of these slots' entries will change.
    #[inline]
    pub(crate) fn prefetch_victims(&self, slots: impl Iterator<Item = u32> + Clone) {
        let shift = self.shift();
        let nodes = slots.map(|slot| self.node(self.links.to(slot)));
        let buckets = nodes.clone().map(|node| self.bucket(node.load(Relaxed), shift));
        nodes.for_each(|node| prefetch_to_write(node));
        buckets.clone().for_each(|bucket| prefetch_to_write(bucket));
        // New entries go first in a chain, so the first node may be the one that links to the victim.
        buckets.for_each(|bucket| prefetch_to_write(self.node(bucket.load(Relaxed) as u32)));
    }

    /// `fetch_value` gets each slot that a lookup may end at, and whether it may be written.
    #[inline]
    pub(crate) fn prefetch(
        &self,
        mut hashes: impl Iterator<Item = u64> + Clone,
        worker: u32,
        fetch_value: impl Fn(u32, bool),
    ) {
        let shift = self.shift();
        let bucket = |hash| self.bucket(hash, shift);
        // A line that other workers still share would make a store to it wait for them.
        let writes = self.is_shared() && self.has_written_lately(worker as usize);
        let fetch_word =
            |word: &AtomicU64| if writes { prefetch_to_write(word) } else { prefetch(word) };
        hashes.clone().for_each(|hash| fetch_word(bucket(hash)));
        // A branch on the link would be mispredicted, so an empty link prefetches an unused node.
        let fetch = |link: u32| {
            prefetch(self.node(link));
            if self.beside.is_none() {
                self.key(link).last().into_iter().for_each(|word| prefetch(word));
            }
            fetch_value(self.links.number(link).saturating_sub(1), false);
        };
        // Workers must not take the unused node from each other.
        let take = |link: u32| {
            prefetch_to_write(self.node(link));
            fetch_value(self.links.slot(link), true);
        };
        loop {
            let (mut links, mut count) = ([0; IN_FLIGHT], 0);
            for (link, hash) in links.iter_mut().zip(&mut hashes) {
                *link = bucket(hash).load(Relaxed) as u32;
                if writes && *link != 0 {
                    take(*link)
                } else {
                    fetch(*link)
                }
                count += 1;
            }
            links[..count].iter().for_each(|&link| fetch(self.next(link)));
            if count < IN_FLIGHT {
                return;
            }
        }
    }
}
