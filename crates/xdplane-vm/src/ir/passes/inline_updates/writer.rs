//! The steps of a change to a hash table: its locks, its chains, the worker's pool and eviction.
//!
//! Every index here comes from the table's own words, which are out of a program's reach.

use xdplane_maps::{Control, HashLayout, PoolWord};

use crate::ir::passes::inline_lookups::hash::{self, HashTable, load_link};
use crate::ir::passes::inline_lookups::{element, part_of_map};
use crate::ir::{Address, Block, Builder, Field, Input, Memory, Op, Order, Space, Value};
use crate::isa::{AluOp, AtomicOp, Cond};

/// A worker that holds its pool and one key's bucket.
pub(super) struct Writer<'a> {
    b: &'a Builder,
    map: u32,
    layout: &'a HashLayout,
    /// The host address of an LRU map's marks.
    marks: Option<usize>,
    pool: Address,
    hash: Value,
    bucket: Bucket,
    /// Unlocks the bucket, which must be unchanged, and calls the map.
    pub give_up: Block,
}

#[derive(Clone, Copy)]
struct Bucket {
    address: Value,
    /// Its word before it was locked.
    seen: Value,
}

/// An entry in a chain.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub link: Value,
    /// The address of the word that holds the link.
    before: Value,
}

impl<'a> Writer<'a> {
    /// Continues if the thread has a lease on its worker's pool, and the key's bucket was free.
    pub(super) fn lock(
        b: &'a Builder,
        map: u32,
        (layout, marks): (&'a HashLayout, Option<usize>),
        key: &[Value],
        otherwise: Block,
    ) -> Self {
        let table = HashTable::Known(map, layout);
        let (mut pool, offset) = table.control(b, Control::Pools);
        let lease = if layout.workers == 1 {
            part_of_map(b, map, "lease", layout.first_lease)
        } else {
            pool = element(b, pool, b.input(Input::Worker), 8 * HashLayout::POOL_WORDS as u32);
            b.load(Space::Host, (pool, offset + 8 * PoolWord::Lease as i32), 8)
        };
        let holder = b.load_shared(Order::Ordered, (lease, 0));
        b.guard(b.compare(Cond::Eq, holder, b.read(Field::Thread)), otherwise);
        let hash = hash::hash(b, key);
        let bucket = Bucket::lock(b, layout, table.bucket(b, hash, table.shift(b)), otherwise);
        let give_up = bucket.abandon(b, layout, otherwise);
        Self { b, map, layout, marks, pool: (pool, offset), hash, bucket, give_up }
    }
}

impl Writer<'_> {
    fn table(&self) -> HashTable<'_> {
        HashTable::Known(self.map, self.layout)
    }

    pub(super) fn find(&self, key: &[Value], absent: Block) -> Entry {
        let compare = |link, other| self.table().compare_key(self.b, link, key, other);
        self.find_in(self.bucket, absent, compare)
    }

    /// Continues with the first entry of a chain for which `compare` does not go to its block.
    fn find_in(&self, bucket: Bucket, absent: Block, compare: impl FnOnce(Value, Block)) -> Entry {
        let (b, walk, other, found) = (self.b, self.b.block(), self.b.cold_block(), self.b.block());
        b.jump(walk.with(&[bucket.address]));
        b.enter(walk);
        let before = b.parameter(walk);
        let link = load_link(b, before);
        b.guard(link, absent);
        compare(link, other);
        b.jump(found);
        b.enter(other);
        b.jump(walk.with(&[self.table().node(b, link)]));
        b.enter(found);
        Entry { link, before }
    }

    /// The link after this one, in a bucket's chain or in that of the free slots.
    pub(super) fn next(&self, link: Value) -> Value {
        load_link(self.b, self.table().node(self.b, link))
    }

    /// Writes a slot's key and its node.
    pub(super) fn write_entry(&self, link: Value, key: &[Value], next: Value) {
        let (b, table) = (self.b, self.table());
        store_words(b, table.key_address(b, link, key.len()), key);
        let high = b.or(b.shr(self.hash, 32), HashLayout::LIVE >> 32);
        store(b, (table.node(b, link), 0), 8, b.or(b.shl(high, 32), next));
    }

    /// Makes a slot the first entry of the bucket, and unlocks that.
    pub(super) fn link_first(&self, link: Value, key: &[Value]) {
        let (b, bucket) = (self.b, (self.bucket.address, 0));
        // An eviction may have changed the bucket, unless that is locked.
        let word = match self.marks {
            Some(_) if self.layout.workers == 1 => b.load_shared(Order::Ordered, bucket),
            _ => self.bucket.seen,
        };
        self.write_entry(link, key, b.truncate(word, 32));
        self.mark(link).inspect(|&mark| store(b, (mark, 0), 1, b.constant(0)));
        store(b, bucket, 8, b.or(b.shl(next_version(b, word), 32), link));
    }

    /// Puts `link` in an entry's place, and unlocks the bucket.
    pub(super) fn relink(&self, entry: Entry, link: Value) {
        store(self.b, (entry.before, 0), 4, link);
        self.unlock();
    }

    pub(super) fn unlock(&self) {
        self.bucket.unlock(self.b);
    }

    pub(super) fn unlock_unchanged(&self) {
        self.bucket.unlock_unchanged(self.b, self.layout);
    }

    /// Makes the pool's free slots this one and then the chain from `others`.
    pub(super) fn free(&self, link: Value, others: Value) {
        store(self.b, (self.table().node(self.b, link), 0), 8, others);
        self.set(PoolWord::Free, link);
    }

    fn pool_word(&self, word: PoolWord) -> Address {
        (self.pool.0, self.pool.1 + 8 * word as i32)
    }

    /// The low half of one of the pool's words.
    pub(super) fn get(&self, word: PoolWord) -> Value {
        load(self.b, self.pool_word(word), 4)
    }

    pub(super) fn set(&self, word: PoolWord, value: Value) {
        store(self.b, self.pool_word(word), 8, value);
    }

    pub(super) fn is_full(&self) -> Value {
        let sources = load(self.b, self.table().control(self.b, Control::Sources), 8);
        self.b.compare(Cond::Eq, sources, 0)
    }

    pub(super) fn add_to_sources(&self, step: i32) {
        let (b, sources) = (self.b, self.table().control(self.b, Control::Sources));
        if self.layout.workers == 1 {
            return store(b, sources, 8, b.add(load(b, sources, 8), step));
        }
        let add = AtomicOp::Modify { op: AluOp::Add, fetch: false };
        b.emit(Op::Atomic(add, host(Order::Plain, 8, sources.1)), &[sources.0, b.constant(step)]);
    }

    fn mark(&self, link: Value) -> Option<Value> {
        Some(hash::mark_address(self.b, self.map, (self.layout, self.marks?), link))
    }

    pub(super) fn mark_used(&self, link: Value) {
        self.mark(link).inspect(|&mark| hash::mark_used(self.b, self.layout.workers, mark));
    }

    /// In an LRU map, continues with the link to the slot of an entry that it has evicted.
    pub(super) fn evict(&self) -> Option<Value> {
        let (b, table, layout) = (self.b, self.table(), self.layout);
        let (marks, sweep, marked) = (self.marks?, b.block(), b.block());
        b.jump(sweep);
        b.enter(sweep);
        let victim = self.get(PoolWord::Hand);
        let after = b.add(victim, 1_u32 << layout.links.shift);
        // Whoever passes the last slot of a chunk must take the next chunk.
        b.guard(b.compare(Cond::Lt, after, self.get(PoolWord::HandEnd)), self.give_up);
        let mark = hash::mark_address(b, self.map, (layout, marks), victim);
        b.guard(b.compare(Cond::Eq, load(b, (mark, 0), 1), 0), marked);

        // A free slot's node leads to some bucket in whose chain it is not.
        let bucket = table.bucket(b, load(b, (table.node(b, victim), 0), 8), table.shift(b));
        let bucket = Bucket::lock(b, layout, bucket, self.give_up);
        let absent = bucket.abandon(b, layout, self.give_up);
        let compare = |link, other| b.guard(b.compare(Cond::Eq, link, victim), other);
        let entry = self.find_in(bucket, absent, compare);
        store(b, (entry.before, 0), 4, self.next(victim));
        bucket.unlock(b);
        self.set(PoolWord::Hand, after);
        self.set(PoolWord::Evictions, b.add(load(b, self.pool_word(PoolWord::Evictions), 8), 1));
        let evicted = b.block();
        b.jump(evicted);

        b.enter(marked);
        store(b, (mark, 0), 1, b.constant(0));
        self.set(PoolWord::Hand, after);
        b.jump(sweep);
        b.enter(evicted);
        Some(victim)
    }
}

impl Bucket {
    /// Continues unless another writer has the bucket. With one worker the pool is lock enough.
    fn lock(b: &Builder, layout: &HashLayout, address: Value, busy: Block) -> Self {
        let mut seen = load(b, (address, 0), 8);
        if layout.workers > 1 {
            seen = b.and(seen, !HashLayout::LOCKED);
            let exchange = Op::Atomic(AtomicOp::CompareExchange, host(Order::Plain, 8, 0));
            let old = b.emit(exchange, &[address, b.or(seen, HashLayout::LOCKED), seen]);
            b.guard(b.compare(Cond::Eq, old, seen), busy);
        }
        Self { address, seen }
    }

    /// Gives the bucket a new version, and leaves its link as it is now.
    fn unlock(self, b: &Builder) {
        store(b, (self.address, 4), 4, next_version(b, self.seen));
    }

    fn unlock_unchanged(self, b: &Builder, layout: &HashLayout) {
        if layout.workers > 1 {
            store(b, (self.address, 0), 8, self.seen);
        }
    }

    /// A cold block that unlocks the unchanged bucket, and goes on to `then`.
    fn abandon(self, b: &Builder, layout: &HashLayout, then: Block) -> Block {
        let (abandon, rest) = (b.cold_block(), b.block());
        b.jump(rest);
        b.enter(abandon);
        self.unlock_unchanged(b, layout);
        b.jump(then);
        b.enter(rest);
        abandon
    }
}

/// The high half that a bucket has after its next change.
fn next_version(b: &Builder, word: Value) -> Value {
    b.alu(AluOp::Add, false, b.shr(word, 32), HashLayout::VERSION >> 32)
}

fn host(order: Order, size: u32, offset: i32) -> Memory {
    Memory { space: Space::Host, order, size, offset }
}

fn load(b: &Builder, (base, offset): Address, size: u32) -> Value {
    b.emit(Op::Load(host(Order::Ordered, size, offset)), &[base])
}

fn store(b: &Builder, (base, offset): Address, size: u32, value: Value) {
    b.emit(Op::Store(host(Order::Ordered, size, offset)), &[base, value]);
}

/// Stores whole words, after every earlier change to the table.
pub(super) fn store_words(b: &Builder, (space, (base, start)): (Space, Address), words: &[Value]) {
    for (offset, &word) in (start..).step_by(8).zip(words) {
        b.emit(Op::Store(Memory { space, order: Order::Ordered, size: 8, offset }), &[base, word]);
    }
}
