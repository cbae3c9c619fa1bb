//! Doubling the buckets in place, while readers go on and other writers wait.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::write::{bump_version, set_link};
use super::{
    BUCKETS_PER_ENTRY, CONTENDED_BUCKETS_PER_ENTRY, Control, HashTable, MOST_CONTENDED_BUCKETS,
};

impl HashTable {
    /// The thread must hold no pool.
    #[inline]
    pub(super) fn double_if_crowded(&self) {
        if self.is_crowded() {
            self.double_unless_listed();
        }
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        let used = u64::from(self.slots_used());
        let usual = (used * BUCKETS_PER_ENTRY).min(self.usual_buckets);
        let contended = (used * CONTENDED_BUCKETS_PER_ENTRY).min(MOST_CONTENDED_BUCKETS);
        let wanted = if self.has_several_writers() { usual.max(contended) } else { usual };
        self.buckets_in_use() < self.buckets.len().min(wanted as usize)
    }

    /// The pools come first, because a worker that lists the keys may have a lease on its own.
    #[cold]
    fn double_unless_listed(&self) {
        if self.doubling.try_lock().is_err() {
            return;
        }
        let _no_writers = self.lock_all_pools();
        let Ok(_no_listing) = self.doubling.try_lock() else { return };
        while self.is_crowded() {
            if self.has_several_writers() {
                self.buckets.grow_to(2 * self.buckets_in_use());
            }
            let shift = self.shift() - 1;
            self.control(Control::SettledShift).store(u64::MAX, Release);
            // From the last down, each chain moves to buckets that have been emptied already.
            (0..self.buckets_in_use()).rev().for_each(|index| self.split(index, shift));
            self.control(Control::Shift).store(shift, Release);
            self.control(Control::SettledShift).store(shift, Release);
        }
    }

    /// Moves a bucket's nodes to the two buckets that take its place.
    fn split(&self, index: usize, shift: u64) {
        let old = &self.buckets[index];
        let mut link = old.load(Relaxed) as u32;
        if link == 0 {
            return;
        }
        // A reader that is in this chain must not stray into another.
        set_link(old, 0);
        bump_version(old);
        while link != 0 {
            let (node, next) = (self.node(link), self.next(link));
            let new = self.bucket(node.load(Relaxed), shift);
            set_link(node, new.load(Relaxed) as u32);
            set_link(new, link);
            link = next;
        }
    }
}
