//! The maps' real code in two threads, under the loom model checker. `scripts/test-loom` runs these.
//!
//! Under loom a hash table starts with one bucket and has fixed seeds, so that a few keys are enough
//! to collide and to double it.

#![cfg(loom)]

use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_abi::map_type::{flags, update};
use xdplane_arena::{Arena, BatchScope, Block};
use xdplane_maps::{Definition, Map, Source, spin_lock};

/// With keys beside the values, with eviction, with keys in the nodes, and a trie.
const KEYED: [MapType; 4] =
    [MapType::HASH, MapType::LRU_HASH, MapType::HASH_OF_MAPS, MapType::LPM_TRIE];

struct Fixture {
    map: Map,
    scratch: Block,
}

/// A /8, whose last bits differ in a trie's root, or a /16 that goes below it.
fn key(number: u8) -> [u8; 8] {
    if number < 16 { [8, 0, 0, 0, number, 0, 0, 0] } else { [16, 0, 0, 0, 1, number, 0, 0] }
}

impl Fixture {
    fn new(kind: MapType, max_entries: u32, workers: u32) -> Self {
        let array = Definition {
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: 4,
            max_entries,
            ..Definition::default()
        };
        let definition = Definition {
            kind,
            key_size: if KEYED.contains(&kind) { 8 } else { 0 },
            value_size: if kind.holds_maps() { 4 } else { 8 },
            flags: if kind.has_prefix_keys() { flags::NO_PREALLOC } else { 0 },
            inner: kind.holds_maps().then(|| Box::new(array.clone())),
            ..array
        };
        let arena = Arena::new().unwrap();
        let map = Map::new(&arena, definition, workers).unwrap();
        Self { map, scratch: Block::new(&arena, 16).unwrap() }
    }

    fn put(&self, number: u8, value: u8, flags: u64) -> bool {
        let value = &[value; 8][..self.map.definition().value_size as usize];
        self.map.update(&key(number), Source::Host(value), flags).is_ok()
    }

    /// Gives each key its own number as its value.
    fn add(&self, numbers: &[u8]) {
        assert!(numbers.iter().all(|&number| self.put(number, number, update::NO_EXIST)));
    }

    /// Adds a key for the second worker, or for the only one. The value is zero.
    fn add_as_second(&self, number: u8) -> bool {
        let value = Source::Program { addr: self.scratch.start(), worker: 1 };
        self.map.update(&key(number), value, update::NO_EXIST).is_ok()
    }

    fn delete(&self, number: u8) {
        self.map.delete(&key(number)).unwrap();
    }

    fn get(&self, number: u8) -> Option<u8> {
        self.map.read(&key(number)).map(|value| value[0])
    }

    fn push(&self, item: u64) {
        self.map.push(Source::Host(&item.to_le_bytes()), update::ANY).unwrap();
    }

    fn pop(&self) -> Option<u64> {
        let (arena, to) = (self.scratch.arena(), self.scratch.start());
        self.map.pop(to).ok().map(|()| arena.load(to, 8))
    }
}

/// Loom's default stack is too small to build a hash table on.
fn spawn(run: impl FnOnce() + Send + 'static) -> loom::thread::JoinHandle<()> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(run).unwrap()
}

/// A worker does `batch` while another thread does `other`, on a map that starts with `keys`.
struct Model {
    /// How often loom may interrupt a thread. Once is enough if `other` only reads, because loom
    /// also lets each of its loads return any older value that the orderings allow.
    preemptions: usize,
    max_entries: u32,
    keys: &'static [u8],
    batch: fn(&Fixture),
    other: fn(&Fixture),
    afterwards: fn(&Fixture),
}

const MODEL: Model = Model {
    preemptions: 1,
    max_entries: 4,
    keys: &[],
    batch: |_| (),
    other: |_| (),
    afterwards: |_| (),
};

const TWO_WRITERS: Model = Model { preemptions: 2, ..MODEL };

impl Model {
    /// Maps of one worker and of several lock in different ways, so this checks both.
    fn check(self, kinds: &[MapType]) {
        let Self { preemptions, max_entries, keys, batch, other, afterwards } = self;
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound.get_or_insert(preemptions);
        for (kind, workers) in kinds.iter().flat_map(|&kind| [(kind, 1), (kind, 2)]) {
            println!("{kind} with {workers} workers");
            let run = move || {
                let fixture = Arc::new(Fixture::new(kind, max_entries, workers));
                fixture.add(keys);
                let theirs = Arc::clone(&fixture);
                // Loom runs this thread first. It must be the writer: a writer that came second would
                // load each word before storing to it, and loom would miss the reader's earlier load.
                let other = spawn(move || other(&theirs));
                let scope = BatchScope::enter();
                batch(&fixture);
                drop(scope);
                other.join().unwrap();
                afterwards(&fixture);
            };
            checker.check(move || spawn(run).join().unwrap());
        }
    }
}

#[test]
fn a_key_that_is_being_replaced_is_always_found() {
    Model {
        keys: &[1],
        batch: |it| assert!(it.put(1, 2, update::EXIST) && it.put(1, 3, update::EXIST)),
        other: |it| assert!(matches!(it.get(1), Some(1..=3))),
        ..MODEL
    }
    .check(&KEYED);
}

#[test]
fn a_new_key_is_never_found_without_its_value() {
    let other = |it: &Fixture| assert!(matches!(it.get(1), None | Some(1)));
    Model { batch: |it| it.add(&[1]), other, ..MODEL }.check(&KEYED);
}

#[test]
fn a_reader_never_gets_the_value_of_a_slots_next_key() {
    Model {
        keys: &[1],
        batch: |it| {
            it.delete(1);
            it.add(&[2]);
        },
        other: |it| assert!(matches!(it.get(1), None | Some(1))),
        ..MODEL
    }
    .check(&KEYED);
}

/// In a trie the first two keys share a node, which the deletion dissolves and the addition reuses.
#[test]
fn a_key_stays_found_while_its_neighbour_is_unlinked_and_reused() {
    Model {
        max_entries: 2,
        keys: &[16, 17],
        batch: |it| {
            it.delete(16);
            it.add(&[48]);
        },
        other: |it| assert_eq!(it.get(17), Some(17)),
        ..MODEL
    }
    .check(&KEYED);
}

#[test]
fn keys_stay_found_while_the_table_doubles() {
    let readers: [fn(&Fixture); 2] =
        [|it| assert_eq!(it.get(1), Some(1)), |it| assert_eq!(it.get(2), Some(2))];
    for other in readers {
        Model { keys: &[1, 2], batch: |it| it.add(&[3]), other, ..MODEL }.check(&[MapType::HASH]);
    }
}

#[test]
fn two_writers_lose_no_key_while_the_table_doubles() {
    Model {
        keys: &[16],
        batch: |it| it.add(&[17]),
        other: |it| it.add(&[48]),
        afterwards: |it| assert_eq!([16, 17, 48].map(|n| it.get(n)), [16, 17, 48].map(Some)),
        ..TWO_WRITERS
    }
    .check(&KEYED);
}

#[test]
fn two_writers_of_one_key_leave_one_entry() {
    Model {
        batch: |it| assert!(it.put(1, 1, update::ANY)),
        other: |it| assert!(it.put(1, 2, update::ANY)),
        afterwards: |it| assert_eq!((it.map.len(), it.map.keys().count()), (1, 1)),
        ..TWO_WRITERS
    }
    .check(&KEYED);
}

#[test]
fn a_key_that_is_being_replaced_is_listed_once() {
    Model {
        keys: &[1],
        batch: |it| assert!(it.put(1, 2, update::EXIST) && it.put(1, 3, update::EXIST)),
        other: |it| assert_eq!(it.map.keys().collect::<Vec<_>>(), [key(1)]),
        ..MODEL
    }
    .check(&KEYED);
}

#[test]
fn a_reader_of_an_evicted_key_gets_no_other_value() {
    let readers: [fn(&Fixture); 2] = [
        |it| assert!(matches!(it.get(1), None | Some(1))),
        // This marks the entry as used while the writer looks for one to evict.
        |it| _ = it.map.lookup(&key(1), 0),
    ];
    for other in readers {
        let afterwards = |it: &Fixture| assert_eq!((it.get(2), it.map.evictions()), (Some(2), 1));
        Model { max_entries: 1, keys: &[1], batch: |it| it.add(&[2]), other, afterwards, ..MODEL }
            .check(&[MapType::LRU_HASH]);
    }
}

#[test]
fn two_writers_that_evict_keep_the_map_within_its_size() {
    Model {
        max_entries: 1,
        keys: &[1],
        batch: |it| it.add(&[2]),
        other: |it| it.add(&[3]),
        afterwards: |it| {
            assert!(matches!([it.get(2), it.get(3)], [Some(2), None] | [None, Some(3)]));
            assert_eq!((it.map.len(), it.map.evictions()), (1, 2));
        },
        ..TWO_WRITERS
    }
    .check(&[MapType::LRU_HASH]);
}

/// Runs `work` as a worker does, which leases its pool.
fn in_a_batch(work: impl FnOnce()) {
    let _batch = BatchScope::enter();
    work();
}

#[test]
fn two_pools_lose_no_key_while_the_table_doubles() {
    Model {
        keys: &[16],
        batch: |it| it.add(&[17]),
        other: |it| in_a_batch(|| assert!(it.add_as_second(48))),
        afterwards: |it| assert_eq!([16, 17, 48].map(|n| it.get(n)), [16, 17, 0].map(Some)),
        ..TWO_WRITERS
    }
    .check(&[MapType::HASH]);
}

#[test]
fn two_pools_that_add_one_key_leave_one_entry() {
    Model {
        batch: |it| _ = it.put(1, 1, update::NO_EXIST),
        other: |it| in_a_batch(|| _ = it.add_as_second(1)),
        afterwards: |it| assert_eq!((it.map.len(), it.map.keys().count()), (1, 1)),
        ..TWO_WRITERS
    }
    .check(&[MapType::HASH]);
}

#[test]
fn exactly_one_of_two_workers_gets_the_last_room() {
    Model {
        max_entries: 1,
        batch: |it| _ = it.put(1, 1, update::ANY),
        other: |it| in_a_batch(|| _ = it.add_as_second(2)),
        afterwards: |it| assert_eq!((it.map.len(), it.map.keys().count()), (1, 1)),
        ..TWO_WRITERS
    }
    .check(&[MapType::HASH]);
}

#[test]
fn a_worker_takes_the_room_that_another_has_freed() {
    Model {
        max_entries: 1,
        keys: &[1],
        batch: |it| it.delete(1),
        other: |it| in_a_batch(|| _ = it.add_as_second(2)),
        afterwards: |it| {
            assert_ne!(it.get(2).is_some(), it.add_as_second(3));
            assert_eq!((it.map.len(), it.map.keys().count()), (1, 1));
        },
        ..TWO_WRITERS
    }
    .check(&[MapType::HASH]);
}

#[test]
fn two_hands_that_evict_keep_the_map_full() {
    Model {
        max_entries: 2,
        keys: &[1, 2],
        batch: |it| it.add(&[3]),
        other: |it| in_a_batch(|| assert!(it.add_as_second(4))),
        afterwards: |it| {
            assert_eq!((it.map.len(), it.map.keys().count(), it.map.evictions()), (2, 2, 2));
        },
        ..TWO_WRITERS
    }
    .check(&[MapType::LRU_HASH]);
}

#[test]
fn a_queue_gives_each_item_once_and_in_order() {
    Model {
        batch: |it| [1, 2].into_iter().for_each(|item| it.push(item)),
        other: |it| it.pop().into_iter().for_each(|item| it.push(10 * item)),
        afterwards: |it| {
            let items: Vec<_> = std::iter::from_fn(|| it.pop()).collect();
            assert!(matches!(items[..], [1, 2] | [10, 2] | [2, 10]), "{items:?}");
        },
        ..TWO_WRITERS
    }
    .check(&[MapType::QUEUE]);
}

#[test]
fn a_bloom_filter_loses_no_bit() {
    let afterwards = |it: &Fixture| {
        for item in [1, 2] {
            it.scratch.arena().store(it.scratch.start(), 8, item);
            assert_eq!(it.map.peek(it.scratch.start()), Ok(()));
        }
    };
    Model { batch: |it| it.push(1), other: |it| it.push(2), afterwards, ..TWO_WRITERS }
        .check(&[MapType::BLOOM_FILTER]);
}

#[test]
fn a_spin_lock_protects_the_rest_of_its_value() {
    fn add_one(it: &Fixture) {
        let (arena, lock) = (it.scratch.arena(), it.scratch.start());
        assert!(spin_lock::lock(arena, lock));
        arena.store(lock + 8, 8, arena.load(lock + 8, 8) + 1);
        spin_lock::unlock(arena, lock);
    }
    let afterwards =
        |it: &Fixture| assert_eq!(it.scratch.arena().load(it.scratch.start() + 8, 8), 2);
    Model { batch: add_one, other: add_one, afterwards, ..TWO_WRITERS }.check(&[MapType::QUEUE]);
}
