//! A concurrent hash table from keys to slot numbers, whose readers take no lock.
//!
//! Each slot has a node: a link word, then the key in zero-padded words. A link is a slot plus
//! one, or zero at the end of a chain. A bucket is one word: the first link, a lock bit and a
//! version.
//!
//! Why a reader is right: writers keep a chain whole at every step, and change the bucket's
//! version after unlinking a node and before freeing it. So if the bucket word is the same after
//! a walk as before it, no node on that walk was reused, and the answer held at some moment.
//!
//! The table doubles as it fills, so an empty map costs little memory and a small one stays in
//! cache. Doubling relinks live nodes and frees none: it cannot cause a wrong hit, only a wrong
//! miss. A miss therefore also needs the mask it used to be the settled mask.
//!
//! The JIT generates `Table::find` inline from a [`Layout`]. Keep the two in step.

mod hasher;
mod slots;
mod write;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use xdplane_arena::Words;

use crate::CreateError;
pub use hasher::Seeds;
use hasher::key_word;
use slots::Slots;

/// In a node's link word: the slot holds an entry.
const LIVE: u64 = 1 << 32;
/// Sparse enough that nearly every key is first in its chain, which branch predictors reward.
const BUCKETS_PER_ENTRY: u64 = 8;
const FIRST_BUCKETS: u64 = 512;
const MAX_KEY_BYTES: u64 = 4 << 30;

/// The host addresses and constants that a reader needs.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The address of two words: the bucket mask, then the settled mask.
    pub masks: usize,
    /// The address of the buckets.
    pub buckets: usize,
    /// The address of the nodes, which are indexed by link.
    pub nodes: usize,
    /// Bytes in a node.
    pub node_size: u32,
    /// See [`Seeds`].
    pub seeds: Seeds,
}

/// On a cache line of its own, away from anything that writers touch often.
#[derive(Debug)]
#[repr(C, align(128))]
struct Masks {
    current: AtomicU64,
    /// Equals `current`, except while the table doubles.
    settled: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct Table {
    masks: Box<Masks>,
    buckets: Words,
    nodes: Words,
    node_words: usize,
    seeds: Seeds,
    slots: Slots,
    doubling: Mutex<()>,
}

impl Table {
    pub(crate) fn new(key_size: u32, max_entries: u32, slots: u32) -> Result<Self, CreateError> {
        if u64::from(key_size) * u64::from(max_entries) > MAX_KEY_BYTES {
            return Err(CreateError::TooLarge("its keys need more than 4 GiB".into()));
        }
        let node_words = 1 + key_size.div_ceil(8) as usize;
        let most_buckets = (2 * u64::from(max_entries)).next_power_of_two().max(FIRST_BUCKETS);
        let mask = || AtomicU64::new(FIRST_BUCKETS - 1);
        Ok(Self {
            masks: Box::new(Masks { current: mask(), settled: mask() }),
            buckets: Words::new(most_buckets)?,
            nodes: Words::new((u64::from(slots) + 1) * node_words as u64)?,
            node_words,
            seeds: Seeds::random(),
            slots: Slots::new(max_entries, slots),
            doubling: Mutex::new(()),
        })
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout {
            masks: std::ptr::from_ref(&*self.masks).expose_provenance(),
            buckets: self.buckets.as_ptr().expose_provenance(),
            nodes: self.nodes.as_ptr().expose_provenance(),
            node_size: self.node_words as u32 * 8,
            seeds: self.seeds,
        }
    }

    #[inline]
    pub(crate) fn find(&self, key: &[u8]) -> Option<u32> {
        let hash = self.hash(key);
        'retry: loop {
            let mask = self.masks.current.load(Acquire);
            let bucket = &self.buckets[(hash & mask) as usize];
            let seen = bucket.load(Acquire);
            let mut link = seen as u32;
            while link != 0 {
                let (found, next) = (self.holds(link, key), self.next(link));
                if bucket.load(Acquire) != seen {
                    continue 'retry;
                }
                if found {
                    return Some(link - 1);
                }
                link = next;
            }
            if self.masks.settled.load(Acquire) == mask {
                return None;
            }
            std::hint::spin_loop();
        }
    }

    /// The first entry at or after `slot`, with its key written to `key`.
    pub(crate) fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        (slot..self.slots.ever_used()).find(|&slot| {
            let node = self.node(slot + 1);
            for (bytes, word) in key.chunks_mut(8).zip(&node[1..]) {
                bytes.copy_from_slice(&word.load(Acquire).to_le_bytes()[..bytes.len()]);
            }
            node[0].load(Acquire) & LIVE != 0
        })
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        self.seeds.hash(key.chunks(8).map(key_word))
    }

    #[inline]
    fn node(&self, link: u32) -> &[AtomicU64] {
        &self.nodes[link as usize * self.node_words..][..self.node_words]
    }

    #[inline]
    fn next(&self, link: u32) -> u32 {
        self.node(link)[0].load(Acquire) as u32
    }

    #[inline]
    fn holds(&self, link: u32, key: &[u8]) -> bool {
        let stored = self.node(link)[1..].iter().map(|word| word.load(Acquire));
        stored.zip(key.chunks(8)).all(|(word, bytes)| word == key_word(bytes))
    }
}
