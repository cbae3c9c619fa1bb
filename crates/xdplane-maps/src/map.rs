//! The interface that all map types share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::Errno;
use xdplane_abi::map_type::{Class, Operation};
use xdplane_arena::{Addr, Arena};

use crate::containers::slab::Slab;
use crate::store::Store;
use crate::{
    Alarm, CreateError, Definition, Footprint, Inline, SlabLayout, Source, Target, Timers,
    UserRing, types,
};

/// A map of any type.
///
/// Methods that take a key panic unless it has the map's key size. A type without keys takes any
/// key, finds nothing, and refuses changes with [`Errno::EINVAL`].
#[derive(Debug)]
pub struct Map {
    definition: Definition,
    store: Box<dyn Store>,
    /// The slab's layout and copies, kept here to spare each lookup a second dynamic call.
    layout: Option<SlabLayout>,
    copies: u32,
    /// If the size is a guess: how many operations needed more room. A set counts every push.
    demands: AtomicU64,
}

impl Map {
    /// Creates an empty map for workers numbered from 0 to `workers - 1`.
    pub fn new(
        arena: &Arc<Arena>,
        mut definition: Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        definition.check()?;
        let store = types::create(arena, &definition, workers)?;
        definition.key_size = store.key_size().unwrap_or(definition.key_size);
        let layout = store.slab().map(Slab::layout);
        let copies = store.slab().map_or(1, Slab::copies);
        Ok(Self { definition, store, layout, copies, demands: AtomicU64::new(0) })
    }

    /// What the map was created from.
    #[inline]
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// See [`Definition::allows`].
    #[inline]
    pub fn allows(&self, operation: Operation) -> bool {
        self.definition.allows(operation)
    }

    /// How many values a key has: the number of workers in a per-CPU map, else one.
    pub fn copies(&self) -> u32 {
        self.copies
    }

    /// How many entries or items the map holds. An array holds `max_entries`; a set and an
    /// event map hold none.
    pub fn len(&self) -> u64 {
        self.store.len().into()
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether its size is a [guess](Definition::guessed), and a larger map would have given some
    /// program another result.
    pub fn is_outgrown(&self) -> bool {
        let Definition { kind, guessed, max_entries, .. } = self.definition;
        let allowed = if kind.class() == Class::Set { max_entries.into() } else { 0 };
        guessed && (self.demands.load(Relaxed) > allowed || self.evictions() > 0)
    }

    /// Notes that a program's result depended on the map's size.
    #[inline]
    pub fn demand_room(&self) {
        if self.definition.guessed {
            self.demands.fetch_add(1, Relaxed);
        }
    }

    /// Only a program's failures count. The host gets the error instead.
    #[inline]
    fn note_if_full(&self, errno: Errno, value: Source<'_>) {
        if matches!((errno, value), (Errno::E2BIG | Errno::ENOSPC, Source::Program { .. })) {
            self.demand_room();
        }
    }

    /// How many entries an LRU map has dropped to make room.
    pub fn evictions(&self) -> u64 {
        self.store.evictions()
    }

    /// A program's lookup: where `worker`'s value for `key` is. It counts as a use in an LRU map.
    ///
    /// `None` also where a per-CPU map has no such worker, and in maps that hold
    /// [references](Self::reference), which have no address.
    #[inline]
    pub fn lookup(&self, key: &[u8], worker: u32) -> Option<Addr> {
        let Some(slot) = self.store.lookup(self.sized(key)) else {
            if self.definition.kind.is_array() {
                self.demand_room();
            }
            return None;
        };
        let has_copy = worker < self.copies || !self.definition.kind.is_per_cpu();
        Some(self.layout.filter(|_| has_copy)?.address(slot, worker))
    }

    /// For a trie, the key of the entry that a lookup of `key` finds.
    pub fn matched_prefix(&self, key: &[u8]) -> Option<Vec<u8>> {
        let is_trie = self.definition.kind.has_prefix_keys();
        let (slot, mut found) = (is_trie.then(|| self.store.find(self.sized(key)))??, key.to_vec());
        (self.next_entry(slot, &mut found) == Some(slot)).then_some(found)
    }

    /// Whether `key` has an entry.
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.store.find(self.sized(key)).is_some()
    }

    /// The id that the host stored under `key` in a program array or a map of maps.
    #[inline]
    pub fn reference(&self, key: &[u8]) -> Option<u32> {
        self.store.reference(self.sized(key))
    }

    /// Where the entry of a devmap, cpumap or xskmap sends packets.
    #[inline]
    pub fn target(&self, key: u32) -> Target {
        self.store.target(key)
    }

    /// The [`target`](Self::target) of each entry.
    pub fn all_targets(&self) -> impl Iterator<Item = Target> {
        let (mut slot, mut key) = (0, [0; 4]);
        std::iter::from_fn(move || {
            slot = self.store.next_entry(slot, &mut key)? + 1;
            Some(self.target(u32::from_le_bytes(key)))
        })
    }

    /// The host address of every key's [`target`](Self::target), if they are in an array. One
    /// more, which leads nowhere, follows the last. It is valid while the map lives.
    pub fn targets(&self) -> Option<usize> {
        self.store.targets()
    }

    /// A copy of all the values of `key`, one after another, with any lock or timer as zeroes.
    /// It does not count as a use. In an LPM trie these are the values of the longest match.
    pub fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.store.read(self.sized(key))
    }

    /// Creates or replaces an entry, as `flags` (see [`update`](xdplane_abi::map_type::update)) allow.
    pub fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        let done = self.store.update(self.sized(key), value, flags);
        done.inspect_err(|&errno| self.note_if_full(errno, value))
    }

    /// Removes an entry.
    pub fn delete(&self, key: &[u8]) -> Result<(), Errno> {
        self.delete_as(0, key)
    }

    /// Removes an entry for a program. Its slot is the next that `worker` will use.
    pub fn delete_as(&self, worker: u32, key: &[u8]) -> Result<(), Errno> {
        self.store.delete(self.sized(key), worker)
    }

    /// Every key that has an entry, in an order that depends only on the operations so far. A key
    /// that is present throughout comes exactly once, whatever workers do meanwhile.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.store.keys(self.definition.key_size as usize)
    }

    /// The slot of the first entry at or after `slot`, with its key written to `key`.
    ///
    /// Replacing a shared value in a hash map or a trie moves the entry to another slot, so a
    /// walk that overlaps such updates may meet a key twice or miss it.
    pub fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.sized(key);
        self.store.next_entry(slot, key)
    }

    /// Where `worker`'s value in `slot` is; null in a map whose values have no address.
    #[inline]
    pub fn address(&self, slot: u32, worker: u32) -> Addr {
        self.layout.map_or(0, |layout| layout.address(slot, worker))
    }

    /// The timers in its values, if they have any.
    pub fn timers(&self) -> Option<&Timers> {
        self.store.slab()?.timers.as_deref()
    }

    /// The slot of the value whose `struct bpf_timer` is at `addr`.
    pub fn timer_at(&self, addr: Addr) -> Option<u32> {
        let (layout, slots) = (self.layout?, self.timers()?.slots);
        let distance = addr.checked_sub(layout.start + self.definition.timer?)?;
        let slot = distance / layout.stride;
        (slot < slots && distance.is_multiple_of(layout.stride)).then_some(slot)
    }

    /// Takes the timer that [`Timers::next`] gave, unless that has changed since. Writes its entry's
    /// key to `key`, and returns its slot. Call [`Timers::finish`] once its callback has run.
    pub fn take_timer(&self, callback: u64, alarm: Alarm, key: &mut [u8]) -> Option<u32> {
        self.timers()?.take(callback, alarm, |slot| self.next_entry(slot, key) == Some(slot))
    }

    /// Adds a value to a map that [takes pushes](Class::takes_pushes).
    pub fn push(&self, value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if self.definition.guessed {
            return self.push_counted(value, flags);
        }
        self.store.push(value, flags)
    }

    /// A push into a full map can succeed: a queue drops an item, and a set becomes less exact.
    #[cold]
    fn push_counted(&self, value: Source<'_>, flags: u64) -> Result<(), Errno> {
        let Definition { kind, max_entries, .. } = self.definition;
        if kind.class() == Class::Set || self.store.len() == max_entries {
            self.note_if_full(Errno::E2BIG, value);
        }
        self.store.push(value, flags).inspect_err(|&errno| self.note_if_full(errno, value))
    }

    /// Moves the next item of a queue or a stack to `to`, or writes zeroes there if it is empty.
    pub fn pop(&self, to: Addr) -> Result<(), Errno> {
        self.store.pop(to)
    }

    /// As [`pop`](Self::pop), but the item stays. A set instead reads the value at `at`,
    /// and answers [`Errno::ENOENT`] if it was certainly never pushed.
    pub fn peek(&self, at: Addr) -> Result<(), Errno> {
        self.store.peek(at)
    }

    /// The items of a queue, a stack or a user ring buffer, in the order they were pushed.
    pub fn items(&self) -> Vec<Vec<u8>> {
        self.store.items()
    }

    /// The samples of a user ring buffer.
    #[inline]
    pub fn user_ring(&self) -> Option<&UserRing> {
        self.store.user_ring()
    }

    /// The state of a set. Bit `n` is bit `n % 8` of byte `n / 8`.
    pub fn bitmap(&self) -> Option<Vec<u8>> {
        self.store.bitmap()
    }

    /// Replaces a set's state with the [`bitmap`](Self::bitmap) of one that has
    /// the same definition. [`Errno::EINVAL`] if their number differs.
    pub fn restore_bitmap(&self, bits: &[u8]) -> Result<(), Errno> {
        self.store.restore_bitmap(bits)
    }

    /// As [`keys`](Self::keys), without the entries of an array that are all zeroes.
    pub fn keys_in_use(&self) -> Box<dyn Iterator<Item = Vec<u8>> + '_> {
        match (self.store.inline(), self.store.slab()) {
            (Some(Inline::Array(_)), Some(slab)) => {
                let used = slab.nonzero_slots(self.definition.max_entries).into_iter();
                Box::new(used.map(|index| index.to_le_bytes().to_vec()))
            }
            _ => Box::new(self.keys()),
        }
    }

    /// Addresses for generated code, valid while the map lives.
    pub fn inline(&self) -> Option<Inline> {
        // Generated code would not note an index past the guess.
        self.store
            .inline()
            .filter(|_| !(self.definition.guessed && self.definition.kind.is_array()))
    }

    /// How its size compares with the processor's caches.
    pub fn footprint(&self) -> Footprint {
        self.store.footprint()
    }

    /// Starts to fetch what `worker` will read in some lookups, so that their waits overlap.
    ///
    /// Each lookup's hint is whole words: an array's index, a [hash](crate::Seeds), or a
    /// trie's key after 4 bytes of padding. A wrong hint only wastes time.
    pub fn prefetch(&self, hints: &[u8], worker: u32) {
        self.store.prefetch(hints, worker);
    }

    #[inline]
    fn sized<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        let size = self.definition.key_size as usize;
        assert!(key.len() == size || size == 0, "a key of the wrong size");
        key
    }
}
