//! Several workers on one keyed map.

use std::collections::HashMap;

use xdplane_maps::{Kind, Map, update};

use crate::{get, map, put};

const WORKERS: u32 = 2;
const KEYS_EACH: u32 = 12;

/// Also an LPM key: a whole address, scattered so that nodes keep forking and dissolving.
fn key(number: u32) -> Vec<u8> {
    let address: u32 = (0..5).map(|bit| (number >> bit & 1) << (6 * bit)).sum();
    [32_u32.to_le_bytes(), address.to_be_bytes()].concat()
}

/// Changes its own keys, whose values it can predict, and checks that everyone's are their own.
fn churn(map: &Map, worker: u32, may_evict: bool) {
    let mut rng = fastrand::Rng::with_seed(worker.into());
    let mut mine = HashMap::new();
    for round in 0..60_000 {
        let number = rng.u32(..KEYS_EACH) * WORKERS + worker;
        let found = get(map, &key(number));
        assert!(found == mine.get(&number).copied() || may_evict && found.is_none());
        if rng.u8(..3) == 0 {
            let (deleted, had) = (map.delete(&key(number)).is_ok(), mine.remove(&number).is_some());
            assert!(deleted == had || may_evict && had);
        } else {
            let value = round << 32 | u64::from(number);
            put(map, &key(number), value, update::ANY).unwrap();
            mine.insert(number, value);
        }
        let any = rng.u32(..KEYS_EACH * WORKERS);
        map.lookup(&key(any), worker);
        assert_eq!(get(map, &key(any)).map_or(any, |value| value as u32), any);
    }
}

#[test]
fn workers_lose_no_update_and_read_no_other_keys_value() {
    let all = KEYS_EACH * WORKERS;
    for (kind, max_entries) in
        [(Kind::HASH, all), (Kind::LRU_HASH, all), (Kind::LRU_HASH, 5), (Kind::LPM_TRIE, all)]
    {
        let (_, map) = map(kind, 8, max_entries, WORKERS);
        std::thread::scope(|scope| {
            scope.spawn(|| churn(&map, 1, max_entries < all));
            churn(&map, 0, max_entries < all);
        });
        assert_eq!(map.keys().count() as u64, map.len());
        assert!(map.len() <= max_entries.into());
        assert_eq!(map.evictions() > 0, max_entries < all);
    }
}

#[test]
fn a_key_that_is_always_being_replaced_is_always_found_and_listed_once() {
    for kind in [Kind::HASH, Kind::LRU_HASH, Kind::LPM_TRIE] {
        let (_, map) = map(kind, 8, 4, WORKERS);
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
    let (_, map) = map(Kind::LPM_TRIE, 8, 4, WORKERS);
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
