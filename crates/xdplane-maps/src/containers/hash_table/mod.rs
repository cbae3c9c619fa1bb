//! A concurrent hash table from keys to slot numbers, whose readers take no lock.
//!
//! Each slot has a node: a word with a link, whether it is live, and the low bits of its key's hash.
//! A link is a slot plus one, or zero at the end of a chain. A bucket is one word: the first link,
//! a lock bit and a version.
//!
//! With several workers, a writer locks its bucket. With one, it holds the lock of the free slots
//! instead, which that worker takes only once per batch.
//!
//! A key is zero-padded words. They lie just before its value where the slab has room, and follow
//! the node otherwise. A program that forges a pointer can change keys in the arena, so they only
//! ever decide whether a lookup matches: doubling and eviction go by the nodes.
//!
//! Why lock-free reads are correct: writers keep a chain whole at every step, and change the bucket's
//! version after unlinking a node and before freeing it. So if the bucket word is the same after
//! a walk as before it, no node on that walk was reused, and the answer held at some moment.
//!
//! The table doubles as it fills, so an empty map costs little memory and a small one stays in
//! cache. Doubling relinks live nodes and frees none: it cannot cause a wrong hit, only a wrong
//! miss. A miss therefore also needs the mask it used to be the settled mask.
//!
//! The JIT generates `HashTable::find` inline from a [`HashLayout`]. Keep the two in step.

mod hasher;
mod prefetch;
mod slots;
mod walk;
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use xdplane_arena::sync::{AtomicU64, Mutex, fence, spin_loop};
use xdplane_arena::{Arena, Words};

use crate::{CreateError, Definition, SlabLayout};
pub use hasher::Seeds;
use hasher::key_word;
use slots::Slots;

/// In a node: the slot holds an entry.
const LIVE: u64 = 1 << 32;
/// Where a node's part of the hash starts. It has enough bits to choose among the most buckets.
const HASH_SHIFT: u32 = 33;
const MAX_BUCKETS: u64 = 1 << (64 - HASH_SHIFT);
/// Sparse enough that nearly every key is first in its chain, which branch predictors reward.
const BUCKETS_PER_ENTRY: u64 = if cfg!(loom) { 1 } else { 8 };
/// The same once the map is full, where memory counts for more.
const BUCKETS_PER_SLOT: u64 = if cfg!(loom) { 1 } else { 4 };
/// A model needs collisions and doubling with two or three entries.
const FIRST_BUCKETS: u64 = if cfg!(loom) { 1 } else { 512 };
const MAX_KEY_BYTES: u64 = 4 << 30;

/// The host addresses and constants that a reader needs.
#[derive(Clone, Copy, Debug)]
pub struct HashLayout {
    /// The address of two words, the bucket mask and the settled mask, which the seeds follow.
    pub masks: usize,
    /// The address of the buckets.
    pub buckets: usize,
    /// The address of the nodes, which are indexed by link.
    pub nodes: usize,
    /// Bytes from one node to the next.
    pub node_size: u32,
    /// Whether a key ends where its value starts. If not, it follows its node.
    pub keys_are_beside_values: bool,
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
    seeds: Seeds,
}

#[derive(Debug)]
pub(crate) struct HashTable {
    masks: Box<Masks>,
    buckets: Words,
    nodes: Words,
    node_words: usize,
    key_words: u8,
    /// The slab whose slots start with the keys, unless they follow the nodes.
    beside: Option<(Arc<Arena>, SlabLayout)>,
    slots: Slots,
    doubling: Mutex<()>,
}

impl HashTable {
    /// Each worker and the host can replace an entry of a full map at the same time.
    pub(crate) fn slots_for(definition: &Definition, workers: u32) -> u64 {
        u64::from(definition.max_entries) + u64::from(workers) + 1
    }

    pub(crate) fn new(definition: &Definition, workers: u32) -> Result<Self, CreateError> {
        Self::with_keys_in(None, definition, workers)
    }

    /// `slab` must be one [with keys](crate::containers::slab::Slab::with_keys), and outlive the table.
    pub(crate) fn beside(
        arena: &Arc<Arena>,
        slab: SlabLayout,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        Self::with_keys_in(Some((Arc::clone(arena), slab)), definition, workers)
    }

    fn with_keys_in(
        beside: Option<(Arc<Arena>, SlabLayout)>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let Definition { key_size, max_entries, .. } = *definition;
        let slots = u32::try_from(Self::slots_for(definition, workers))
            .map_err(|_| CreateError::TooLarge("it has too many entries to number".into()))?;
        if u64::from(key_size) * u64::from(max_entries) > MAX_KEY_BYTES {
            return Err(CreateError::TooLarge("its keys need more than 4 GiB".into()));
        }
        let key_words = key_size.div_ceil(8) as u8;
        let node_words = 1 + if beside.is_some() { 0 } else { usize::from(key_words) };
        let max_buckets = (BUCKETS_PER_SLOT * u64::from(max_entries)).next_power_of_two();
        let max_buckets = max_buckets.clamp(FIRST_BUCKETS, MAX_BUCKETS);
        let mask = || AtomicU64::new(FIRST_BUCKETS - 1);
        Ok(Self {
            masks: Box::new(Masks { current: mask(), settled: mask(), seeds: Seeds::random() }),
            buckets: Words::new(max_buckets)?,
            nodes: Words::new((u64::from(slots) + 1) * node_words as u64)?,
            node_words,
            key_words,
            beside,
            slots: Slots::new(max_entries, slots, workers),
            doubling: Mutex::new(()),
        })
    }

    pub(crate) fn layout(&self) -> HashLayout {
        HashLayout {
            masks: std::ptr::from_ref(&*self.masks).expose_provenance(),
            buckets: self.buckets.as_ptr().expose_provenance(),
            nodes: self.nodes.as_ptr().expose_provenance(),
            node_size: self.node_words as u32 * 8,
            keys_are_beside_values: self.beside.is_some(),
            seeds: self.masks.seeds,
        }
    }

    /// Moves the arrays that are large enough to huge pages.
    pub(crate) fn grow(&self) {
        self.buckets.grow_to(self.masks.current.load(Acquire) as usize + 1);
        self.nodes.grow_to((self.slots_used() as usize + 1) * self.node_words);
    }

    pub(crate) fn len(&self) -> u32 {
        self.slots.entries()
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.slots.evictions()
    }

    #[inline]
    pub(crate) fn find(&self, key: &[u8]) -> Option<u32> {
        self.read(key, |slot| slot)
    }

    /// What `read` made of the key's slot, during a time when no other key can have had it.
    #[inline]
    pub(crate) fn read<T>(&self, key: &[u8], read: impl Fn(u32) -> T) -> Option<T> {
        let hash = self.hash(key);
        'retry: loop {
            let mask = self.masks.current.load(Acquire);
            let bucket = &self.buckets[(hash & mask) as usize];
            let seen = bucket.load(Acquire);
            let mut link = seen as u32;
            while link != 0 {
                let found = self.holds(link, key).then(|| read(link - 1));
                let next = if found.is_some() { 0 } else { self.next(link) };
                fence(Acquire);
                if bucket.load(Acquire) != seen {
                    continue 'retry;
                }
                if found.is_some() {
                    return found;
                }
                link = next;
            }
            if self.masks.settled.load(Acquire) == mask {
                return None;
            }
            spin_loop();
        }
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        self.masks.seeds.hash(key.chunks(8).map(key_word))
    }

    #[inline]
    fn node(&self, link: u32) -> &AtomicU64 {
        &self.nodes[link as usize * self.node_words]
    }

    #[inline]
    fn key(&self, link: u32) -> &[AtomicU64] {
        match &self.beside {
            Some((arena, slab)) => {
                let before_value = 8 * u32::from(self.key_words);
                arena.words(slab.address(link - 1, 0) - before_value, self.key_words)
            }
            None => &self.nodes[link as usize * self.node_words + 1..][..self.key_words.into()],
        }
    }

    #[inline]
    fn next(&self, link: u32) -> u32 {
        self.node(link).load(Acquire) as u32
    }

    #[inline]
    fn holds(&self, link: u32, key: &[u8]) -> bool {
        let stored = self.key(link).iter().map(|word| word.load(Acquire));
        stored.zip(key.chunks(8)).all(|(word, bytes)| word == key_word(bytes))
    }
}
