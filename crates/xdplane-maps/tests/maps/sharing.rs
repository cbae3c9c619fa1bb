//! Several threads on one map: two workers, or one and the host, which lock in different ways.

use std::collections::HashMap;
use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_abi::map_type::update;
use xdplane_arena::{Arena, BatchScope, Block};
use xdplane_maps::{Map, Source};

use crate::{get, map, put};

const THREADS: u32 = 2;
const KEYS_EACH: u32 = 12;

/// Also an LPM key: a whole address, scattered so that nodes keep forking and dissolving.
fn key(number: u32) -> Vec<u8> {
    let address: u32 = (0..5).map(|bit| (number >> bit & 1) << (6 * bit)).sum();
    [32_u32.to_le_bytes(), address.to_be_bytes()].concat()
}

/// Each case, for a map of one worker and of several.
fn with_workers<T: Copy, const N: usize>(cases: [T; N]) -> impl Iterator<Item = (T, u32)> {
    cases.into_iter().flat_map(|case| [(case, 1), (case, THREADS)])
}

/// Changes its own keys, whose values it can predict, and checks that everyone's are their own.
fn churn((arena, map): &(Arc<Arena>, Map), worker: u32, may_evict: bool) {
    let mut rng = fastrand::Rng::with_seed(worker.into());
    let mut mine = HashMap::new();
    let value_in = Block::new(arena, 8).unwrap();
    for round in 0..60_000 {
        let number = rng.u32(..KEYS_EACH) * THREADS + worker;
        let found = get(map, &key(number));
        assert!(found == mine.get(&number).copied() || may_evict && found.is_none());
        if rng.u8(..3) == 0 {
            let (deleted, had) =
                (map.delete_as(worker, &key(number)).is_ok(), mine.remove(&number).is_some());
            assert!(deleted == had || may_evict && had);
        } else {
            let value = round << 32 | u64::from(number);
            arena.store(value_in.start(), 8, value);
            let source = Source::Program { addr: value_in.start(), worker };
            map.update(&key(number), source, update::ANY).unwrap();
            mine.insert(number, value);
        }
        let any = rng.u32(..KEYS_EACH * THREADS);
        map.lookup(&key(any), worker);
        assert_eq!(get(map, &key(any)).map_or(any, |value| value as u32), any);
    }
}

#[test]
fn workers_lose_no_update_and_read_no_other_keys_value() {
    let all = KEYS_EACH * THREADS;
    let maps = [
        (MapType::HASH, all),
        (MapType::LRU_HASH, all),
        (MapType::LRU_HASH, 5),
        (MapType::LPM_TRIE, all),
    ];
    for ((kind, max_entries), workers) in with_workers(maps) {
        let shared @ (_, map) = &map(kind, 8, max_entries, workers);
        std::thread::scope(|scope| {
            scope.spawn(|| churn(shared, 1, max_entries < all));
            churn(shared, 0, max_entries < all);
        });
        assert_eq!(map.keys().count() as u64, map.len());
        assert!(map.len() <= max_entries.into());
        assert_eq!(map.evictions() > 0, max_entries < all);
    }
}

#[test]
fn a_key_that_is_always_being_replaced_is_always_found_and_listed_once() {
    for (kind, workers) in with_workers([MapType::HASH, MapType::LRU_HASH, MapType::LPM_TRIE]) {
        let (_, map) = map(kind, 8, 4, workers);
        let replace = |number: u32| put(&map, &key(number), number.into(), update::ANY).unwrap();
        (0..4).for_each(replace);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..100_000).for_each(|round| replace(round % 4)));
            while !writer.is_finished() {
                let mut values: Vec<_> = map.keys().map(|key| get(&map, &key)).collect();
                values.sort_unstable();
                assert_eq!(values, [0, 1, 2, 3].map(Some), "{kind}");
            }
        });
    }
}

#[test]
fn an_address_stays_covered_while_its_prefixes_come_and_go() {
    let prefix = |len: u32, last: u8| [len.to_le_bytes(), [10, 1, 2, last]].concat();
    let lens = [3, 7, 14, 24, 29, 30, 32];
    let (_, map) = map(MapType::LPM_TRIE, 8, 4, THREADS);
    let add = |len: u32, last: u8| put(&map, &prefix(len, last), last.into(), update::ANY).unwrap();
    add(lens[0], 0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for (&old, &new) in lens.iter().cycle().zip(lens.iter().cycle().skip(1)).take(50_000) {
                add(32, 200);
                add(new, 0);
                map.delete(&prefix(old, 0)).unwrap();
                map.delete(&prefix(32, 200)).unwrap();
            }
        });
        while !writer.is_finished() {
            assert_eq!(get(&map, &prefix(32, 0)), Some(0));
        }
    });
}

/// Does `count` steps of `work` in batches. Calls `visit` seldom enough for the worker to take leases.
fn visit_during(count: u32, work: impl Fn(u32) + Sync, mut visit: impl FnMut(u32)) -> u32 {
    let batch = |first: u32| {
        let _batch = BatchScope::enter();
        (first..count.min(first + 64)).for_each(&work);
    };
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| (0..count).step_by(64).for_each(batch));
        let visits = (0..).take_while(|_| !worker.is_finished()).map(|nth| {
            visit(nth);
            std::thread::sleep(std::time::Duration::from_micros(500));
        });
        visits.count() as u32
    })
}

#[test]
fn the_host_changes_a_growing_map_that_one_worker_is_busy_with() {
    const KEYS: u32 = 100_000;
    let key = |number: u32| [32_u32.to_le_bytes(), number.to_be_bytes()].concat();
    for kind in [MapType::HASH, MapType::LRU_HASH, MapType::LPM_TRIE] {
        let (_, map) = map(kind, 8, 4 * KEYS, 1);
        let add = |number: u32| put(&map, &key(number), number.into(), update::NO_EXIST).unwrap();
        let work = |number| {
            add(number);
            map.delete(&key(number)).unwrap();
            add(number);
        };
        let all = KEYS + visit_during(KEYS, work, |nth| add(KEYS + nth));
        assert_eq!([map.len(), map.keys().count() as u64], [u64::from(all); 2], "{kind}");
        assert!((0..all).all(|number| get(&map, &key(number)) == Some(number.into())), "{kind}");
    }
}

#[test]
fn the_host_takes_from_a_queue_that_one_worker_is_busy_with() {
    const ITEMS: u32 = 500_000;
    let (arena, queue) = map(MapType::QUEUE, 0, ITEMS, 1);
    let out = Block::new(&arena, 8).unwrap();
    let push = |item: u64| queue.push(Source::Host(&item.to_le_bytes()), update::ANY).unwrap();
    let pop = || queue.pop(out.start()).ok().map(|()| arena.load(out.start(), 8));
    let mut taken = Vec::new();
    visit_during(ITEMS, |item| push(item.into()), |_| taken.extend(pop()));
    taken.extend(std::iter::from_fn(pop));
    assert!(taken.into_iter().eq(0..ITEMS.into()));
}
