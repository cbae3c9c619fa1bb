//! Fetching ahead for many lookups at once, a step of each at a time.
//!
//! Writers may change anything meanwhile. Links are then stale, but still in range.

use std::sync::atomic::Ordering::Relaxed;

use xdplane_arena::prefetch;

use super::HashTable;

/// Lookups under way together: about as many as a processor has misses in flight.
const IN_FLIGHT: usize = 64;

impl HashTable {
    /// `fetch_value` gets each slot that a lookup may end at.
    #[inline]
    pub(crate) fn prefetch(
        &self,
        mut hashes: impl Iterator<Item = u64> + Clone,
        fetch_value: impl Fn(u32),
    ) {
        let mask = self.masks.current.load(Relaxed);
        let bucket = |hash: u64| &self.buckets[(hash & mask) as usize];
        hashes.clone().for_each(|hash| prefetch(bucket(hash)));
        // A branch on the link would be mispredicted, so an empty link prefetches node 0.
        let fetch = |link: u32| {
            prefetch(self.node(link));
            if self.beside.is_none() {
                self.key(link).last().into_iter().for_each(|word| prefetch(word));
            }
            fetch_value(link.saturating_sub(1));
        };
        loop {
            let (mut links, mut count) = ([0; IN_FLIGHT], 0);
            for (link, hash) in links.iter_mut().zip(&mut hashes) {
                *link = bucket(hash).load(Relaxed) as u32;
                fetch(*link);
                count += 1;
            }
            links[..count].iter().for_each(|&link| fetch(self.next(link)));
            if count < IN_FLIGHT {
                return;
            }
        }
    }
}
