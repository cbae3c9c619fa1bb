//! Noticing when a map outgrows the processor's nearer caches.
//!
//! From then on it lives on huge pages, and its lookups may be worth prefetching.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::Definition;

/// About one core's second-level cache.
const LARGE: u64 = 1 << 20;
/// The buckets and links, or the share of a trie's nodes, that come with an entry.
const OVERHEAD: u64 = 64;

/// Whether a map is large. One that was stays so, as its entries stay scattered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Even when full.
    Small,
    /// So far.
    StillSmall,
    /// Its lookups may wait for memory.
    Large,
}

impl Size {
    pub(crate) fn of_array(definition: &Definition) -> Self {
        let bytes = u64::from(definition.value_size) * u64::from(definition.max_entries);
        // Globals are one value, however long.
        if bytes >= LARGE && definition.max_entries > 1 { Self::Large } else { Self::Small }
    }
}

#[derive(Debug)]
pub(crate) struct Growth {
    /// The slot whose first use makes the map large, if it has so many.
    threshold: Option<u32>,
    is_large: AtomicBool,
}

impl Growth {
    pub(crate) fn new(definition: &Definition) -> Self {
        let entry = u64::from(definition.key_size) + u64::from(definition.value_size) + OVERHEAD;
        let threshold = Some((LARGE / entry) as u32).filter(|&slot| slot < definition.max_entries);
        Self { threshold, is_large: AtomicBool::new(false) }
    }

    /// True once. Slots are first used in rising order.
    #[inline]
    pub(crate) fn becomes_large_with(&self, slot: u32) -> bool {
        self.threshold == Some(slot) && !self.is_large.swap(true, Relaxed)
    }

    pub(crate) fn size(&self) -> Size {
        match (self.threshold, self.is_large.load(Relaxed)) {
            (None, _) => Size::Small,
            (_, false) => Size::StillSmall,
            (_, true) => Size::Large,
        }
    }
}
