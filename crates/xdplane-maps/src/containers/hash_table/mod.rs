//! A concurrent hash table from keys to slot numbers, whose readers take no lock.
//!
//! A bucket heads a chain of nodes, one for each slot. `layout` describes their words. A writer
//! holds its worker's pool of free slots, and with several workers it also locks its bucket.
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
//! miss. A miss therefore also needs the shift it used to be the settled shift.
//!
//! The JIT generates `HashTable::find`, and the usual cases of `write`, inline from a
//! [`HashLayout`]. Keep them in step.

mod double;
mod hasher;
mod layout;
mod pool;
mod prefetch;
mod walk;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use xdplane_arena::sync::{AtomicU64, Mutex, fence, spin_loop};
use xdplane_arena::{Arena, BatchMutex, Words};

use crate::{CreateError, Definition, SlabLayout};
pub use hasher::Seeds;
use hasher::key_word;
pub use layout::{Control, HashLayout, Links, PoolWord};
pub(crate) use pool::Pool;

const MAX_BUCKETS: u64 = 1 << HashLayout::HASH.count_ones();
/// Sparse enough that nearly every key is first in its chain, which branch predictors reward.
const BUCKETS_PER_ENTRY: u64 = if cfg!(loom) { 1 } else { 8 };
/// The same once a large map is full, where memory counts for more.
const BUCKETS_PER_SLOT: u64 = if cfg!(loom) { 1 } else { 4 };
/// Once several workers write, keys that share a chain or a bucket's cache line make them wait for
/// each other. A table then has this many buckets for each entry, up to the next limit.
const CONTENDED_BUCKETS_PER_ENTRY: u64 = if cfg!(loom) { 1 } else { 32 };
const MOST_CONTENDED_BUCKETS: u64 = 1 << 20;
/// A model needs collisions and doubling with two or three entries.
const FIRST_BUCKETS: u64 = if cfg!(loom) { 1 } else { 512 };
/// A table that needs no more has them all from the start, which spares its lookups some work.
const MOST_FIXED_BUCKETS: u64 = if cfg!(loom) { 1 } else { 4096 };
/// The last of these stands for the end of a chain. The others start each chunk of slots, and so each
/// worker's nodes, on a cache line.
const UNUSED_NODES: usize = if cfg!(loom) { 1 } else { 16 };
const MAX_KEY_BYTES: u64 = 4 << 30;

#[derive(Debug)]
pub(crate) struct HashTable {
    seeds: &'static Seeds,
    control: Words,
    buckets: Words,
    /// The most buckets that it uses unless several workers write.
    usual_buckets: u64,
    /// Those of the slots follow [`UNUSED_NODES`].
    nodes: Words,
    node_words: usize,
    key_words: u8,
    links: Links,
    /// The arena in which each link is the end of a key, unless the keys follow the nodes.
    beside: Option<Arc<Arena>>,
    max_entries: u32,
    /// The lock of each worker's pool.
    pool_locks: Box<[BatchMutex<()>]>,
    has_several_writers: AtomicBool,
    doubling: Mutex<()>,
}

impl HashTable {
    /// Each worker can replace an entry of a full map at the same time.
    pub(crate) fn slots_for(definition: &Definition, workers: u32) -> u64 {
        u64::from(definition.max_entries) + u64::from(workers)
    }

    pub(crate) fn new(definition: &Definition, workers: u32) -> Result<Self, CreateError> {
        Self::with_keys_in(None, Links { first: 1, shift: 0 }, definition, workers)
    }

    /// `slab` must be one [with keys](crate::containers::slab::Slab::with_keys), and outlive the table.
    pub(crate) fn beside(
        arena: &Arc<Arena>,
        slab: SlabLayout,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let links = Links { first: slab.start, shift: slab.stride.ilog2() };
        Self::with_keys_in(Some(Arc::clone(arena)), links, definition, workers)
    }

    fn with_keys_in(
        beside: Option<Arc<Arena>>,
        links: Links,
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
        let buckets = |each: u64| (each * u64::from(max_entries)).next_power_of_two();
        let max_buckets = buckets(BUCKETS_PER_ENTRY).clamp(FIRST_BUCKETS, MOST_FIXED_BUCKETS);
        let usual_buckets = buckets(BUCKETS_PER_SLOT).clamp(max_buckets, MAX_BUCKETS);
        let contended = buckets(CONTENDED_BUCKETS_PER_ENTRY).min(MOST_CONTENDED_BUCKETS);
        let max_buckets = if workers > 1 { usual_buckets.max(contended) } else { usual_buckets };
        let control_words = Control::Pools as usize + workers as usize * HashLayout::POOL_WORDS;
        let table = Self {
            seeds: Seeds::get(),
            control: Words::new(control_words as u64)?,
            buckets: Words::new(max_buckets)?,
            usual_buckets,
            nodes: Words::new((u64::from(slots) + UNUSED_NODES as u64) * node_words as u64)?,
            node_words,
            key_words,
            links,
            beside,
            max_entries,
            pool_locks: (0..workers).map(|_| BatchMutex::new((), 1)).collect(),
            has_several_writers: AtomicBool::new(false),
            doubling: Mutex::new(()),
        };
        let shift = table.fixed_shift().unwrap_or(64 - FIRST_BUCKETS.ilog2());
        table.control(Control::Shift).store(shift.into(), Relaxed);
        table.control(Control::SettledShift).store(shift.into(), Relaxed);
        table.set_up_pools();
        Ok(table)
    }

    fn fixed_shift(&self) -> Option<u32> {
        (self.buckets.len() as u64 <= MOST_FIXED_BUCKETS).then(|| 64 - self.buckets.len().ilog2())
    }

    pub(crate) fn layout(&self) -> HashLayout {
        HashLayout {
            control: self.control.as_ptr().expose_provenance(),
            buckets: self.buckets.as_ptr().expose_provenance(),
            fixed_shift: self.fixed_shift(),
            nodes: self.nodes[UNUSED_NODES * self.node_words..].as_ptr().expose_provenance(),
            node_size: self.node_words as u32 * 8,
            links: self.links,
            keys_are_beside_values: self.beside.is_some(),
            workers: self.pool_locks.len() as u32,
            first_lease: self.pool_locks[0].state_address(),
        }
    }

    /// Moves the arrays that are large enough to huge pages.
    pub(crate) fn grow(&self) {
        self.buckets.grow_to(self.buckets_in_use());
        self.nodes.grow_to((self.slots_used() as usize + UNUSED_NODES) * self.node_words);
    }

    /// Whether a worker other than the first, whose pool the host shares, has changed the table.
    #[inline]
    pub(crate) fn has_several_writers(&self) -> bool {
        self.has_several_writers.load(Relaxed)
    }

    /// Whether more than one worker may write at a time.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.pool_locks.len() > 1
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
            let shift = self.shift();
            let bucket = self.bucket(hash, shift);
            let seen = bucket.load(Acquire);
            let mut link = seen as u32;
            while link != 0 {
                let found = self.holds(link, key).then(|| read(self.links.slot(link)));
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
            if self.control(Control::SettledShift).load(Acquire) == shift {
                return None;
            }
            spin_loop();
        }
    }

    #[inline]
    fn control(&self, word: Control) -> &AtomicU64 {
        &self.control[word as usize]
    }

    #[inline]
    fn shift(&self) -> u64 {
        self.control(Control::Shift).load(Acquire)
    }

    #[inline]
    fn buckets_in_use(&self) -> usize {
        1 << (64 - self.shift())
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        self.seeds.hash(key.chunks(8).map(key_word))
    }

    /// A live node will do for its key's hash.
    #[inline]
    fn bucket(&self, hash: u64, shift: u64) -> &AtomicU64 {
        // Only a model has a single bucket, and so shifts by 64.
        let index = if cfg!(loom) { hash.unbounded_shr(shift as u32) } else { hash >> shift };
        &self.buckets[index as usize]
    }

    #[inline]
    fn node_index(&self, link: u32) -> usize {
        (UNUSED_NODES - 1 + self.links.number(link) as usize) * self.node_words
    }

    #[inline]
    fn node(&self, link: u32) -> &AtomicU64 {
        &self.nodes[self.node_index(link)]
    }

    #[inline]
    fn key(&self, link: u32) -> &[AtomicU64] {
        match &self.beside {
            Some(arena) => arena.words(link - 8 * u32::from(self.key_words), self.key_words),
            None => &self.nodes[self.node_index(link) + 1..][..self.key_words.into()],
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
