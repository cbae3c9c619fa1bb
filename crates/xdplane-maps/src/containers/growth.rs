//! Noticing when a map outgrows the processor's nearer caches.
//!
//! From then on its lookups may be worth prefetching, and its longer arrays move to huge pages.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::Definition;

/// About one core's second-level cache.
const LARGE: u64 = 1 << 20;
/// The buckets and links, or the share of a trie's nodes, that come with an entry.
const OVERHEAD: u64 = 64;

/// Whether a map is large. A large one never becomes small, since its entries stay scattered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// It is small even when full.
    Small,
    /// It is small now, but can become large.
    StillSmall,
    /// Its lookups may wait for memory, or for another worker's cache.
    Large,
}

impl Footprint {
    pub(crate) fn of_array(definition: &Definition) -> Self {
        let bytes = u64::from(definition.value_size) * u64::from(definition.max_entries);
        // Globals are one value, however long.
        if bytes >= LARGE && definition.max_entries > 1 { Self::Large } else { Self::Small }
    }
}

#[derive(Debug)]
pub(crate) struct Growth {
    /// The slot whose first use makes the map large.
    threshold: u32,
    can_be_large: bool,
    /// The slot whose first use is the next to be reported.
    next: AtomicU32,
}

impl Growth {
    pub(crate) fn new(definition: &Definition) -> Self {
        let entry = u64::from(definition.key_size) + u64::from(definition.value_size) + OVERHEAD;
        let threshold = (LARGE / entry).max(1) as u32;
        Self { threshold, can_be_large: threshold < definition.max_entries, next: threshold.into() }
    }

    /// True as the map becomes large, and each time that it has doubled since.
    #[inline]
    pub(crate) fn has_grown_with(&self, slot: u32) -> bool {
        let next = self.next.load(Relaxed);
        slot >= next
            && self.next.compare_exchange(next, next.saturating_mul(2), Relaxed, Relaxed).is_ok()
    }

    pub(crate) fn footprint(&self) -> Footprint {
        match (self.can_be_large, self.next.load(Relaxed) > self.threshold) {
            (false, _) => Footprint::Small,
            (_, false) => Footprint::StillSmall,
            (_, true) => Footprint::Large,
        }
    }
}
