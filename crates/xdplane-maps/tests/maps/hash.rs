//! Arrays and hash maps against a model, alone and under contention.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::{Arena, Block};
use xdplane_maps::{Map, Source};

use crate::{definition, map};

#[test]
fn a_hash_map_follows_a_model() {
    for (seed, key_size, max_entries) in [(1, 2, 3), (2, 4, 200), (3, 13, 1500), (4, 40, 600)] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (_, map) = map(MapType::HASH, key_size, max_entries, 1);
        let mut model: HashMap<Vec<u8>, Vec<u8>> = HashMap::new();
        for _ in 0..20_000 {
            let mut key = vec![7; key_size as usize];
            *key.last_chunk_mut().unwrap() = rng.u16(..2 * max_entries as u16).to_le_bytes();
            let present = model.contains_key(&key);
            if rng.u8(..4) == 0 {
                assert_eq!(map.delete(&key), model.remove(&key).map(drop).ok_or(Errno::ENOENT));
            } else {
                let (value, flags) = (rng.u64(..).to_le_bytes(), rng.u64(..4));
                let expected = match flags {
                    3 => Err(Errno::EINVAL),
                    update::NO_EXIST if present => Err(Errno::EEXIST),
                    update::EXIST if !present => Err(Errno::ENOENT),
                    _ if !present && model.len() == max_entries as usize => Err(Errno::E2BIG),
                    _ => Ok(()),
                };
                assert_eq!(map.update(&key, Source::Host(&value), flags), expected);
                if expected.is_ok() {
                    model.insert(key.clone(), value.to_vec());
                }
            }
            assert_eq!(map.read(&key).as_ref(), model.get(&key));
        }
        let entries = map.keys().map(|key| (key.clone(), map.read(&key).unwrap()));
        assert_eq!(entries.collect::<HashMap<_, _>>(), model);
    }
}

#[test]
fn a_map_holds_exactly_its_size_whichever_workers_add_and_delete() {
    for (seed, max_entries) in (0..).zip([1, 5, 64, 300, 2000]) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (arena, map) = map(MapType::HASH, 4, max_entries, 4);
        let (value, mut keys) = (Block::new(&arena, 8).unwrap(), Vec::new());
        for key in (0..10_000_u32).map(u32::to_le_bytes) {
            let source = Source::Program { addr: value.start(), worker: rng.u32(..3) };
            let has_room = keys.len() < max_entries as usize;
            assert_eq!(
                map.update(&key, source, update::ANY).err(),
                (!has_room).then_some(Errno::E2BIG)
            );
            keys.extend(has_room.then_some(key));
            map.update(&keys[rng.usize(..keys.len())], source, update::EXIST).unwrap();
            if rng.bool() {
                map.delete_as(rng.u32(2..4), &keys.swap_remove(rng.usize(..keys.len()))).unwrap();
            }
        }
        assert_eq!([map.len(), map.keys().count() as u64], [keys.len() as u64; 2]);
    }
}

#[test]
fn slots_that_one_worker_frees_are_reused_by_another_that_adds() {
    let (_, map) = map(MapType::HASH, 4, 1 << 20, 2);
    for key in (0..10_000_u32).map(u32::to_le_bytes) {
        map.update(&key, Source::Host(&[0; 8]), update::ANY).unwrap();
        assert!(map.lookup(&key, 0).unwrap() < map.address(500, 0));
        map.delete_as(1, &key).unwrap();
    }
}

#[test]
fn the_entries_in_use_of_a_large_array_are_those_that_are_not_zero() {
    const ENTRIES: u32 = 1 << 20;
    for (kind, value_size) in
        [(MapType::ARRAY, 8), (MapType::PERCPU_ARRAY, 20), (MapType::ARRAY, 1001)]
    {
        let (arena, map) = crate::create(definition(kind, 4, value_size, ENTRIES), 2);
        assert_eq!(map.keys_in_use().count(), 0);
        let mut rng = fastrand::Rng::with_seed(value_size.into());
        let mut used = BTreeSet::from([0, 1, ENTRIES - 1]);
        used.extend((0..200).map(|_| rng.u32(3..ENTRIES)));
        for &index in used.iter().chain(&used) {
            arena.store(map.address(index, rng.u32(..2)) + rng.u32(..value_size), 1, 1);
        }
        arena.store(map.address(2, 1), 1, 0);
        assert!(map.keys_in_use().eq(used.into_iter().map(u32::to_le_bytes)), "{kind}");
    }
}

#[test]
fn an_array_has_every_index_and_no_more() {
    let (_, map) = map(MapType::ARRAY, 4, 2, 1);
    let (last, past, value) = (1_u32.to_le_bytes(), 2_u32.to_le_bytes(), Source::Host(&[9; 8]));
    assert_eq!(map.read(&last), Some(vec![0; 8]));
    assert_eq!(map.update(&last, value, update::NO_EXIST), Err(Errno::EEXIST));
    assert_eq!(map.update(&last, value, update::EXIST), Ok(()));
    assert_eq!(map.update(&past, value, update::ANY), Err(Errno::E2BIG));
    assert_eq!(map.delete(&last), Err(Errno::EINVAL));
    assert_eq!((map.read(&last), map.read(&past)), (Some(vec![9; 8]), None));
    assert_eq!(map.keys().count(), 2);
}

#[test]
fn a_per_cpu_value_has_an_aligned_slot_for_each_worker() {
    let arena = Arena::new().unwrap();
    let map = Map::new(&arena, definition(MapType::PERCPU_ARRAY, 4, 4, 3), 3).unwrap();
    for (key, worker) in (0..9_u32).map(|i| (i / 3, i % 3)) {
        let addr = map.lookup(&key.to_le_bytes(), worker).unwrap();
        assert_eq!(addr % 8, 0);
        arena.store(addr, 4, (10 * key + worker).into());
    }
    assert_eq!(map.read(&[2, 0, 0, 0]).unwrap(), [20, 0, 0, 0, 21, 0, 0, 0, 22, 0, 0, 0]);
}

#[test]
fn a_reused_per_cpu_slot_starts_at_zero_for_other_workers() {
    let (arena, map) = map(MapType::PERCPU_HASH, 1, 1, 2);
    map.update(b"a", Source::Host(&[5; 16]), update::ANY).unwrap();
    map.delete(b"a").unwrap();
    let value = Block::new(&arena, 8).unwrap();
    arena.write(value.start(), &[6; 8]);
    map.update(b"b", Source::Program { addr: value.start(), worker: 1 }, update::ANY).unwrap();
    assert_eq!(map.read(b"b").unwrap(), [[0; 8], [6; 8]].concat());
}

#[test]
fn readers_find_every_steady_key_while_writers_churn_and_the_table_doubles() {
    const STEADY: u64 = 40;
    const CHURNED: u64 = 20_000;
    let key = |n: u64| [n.to_le_bytes(), (!n).to_le_bytes()].concat();
    let (arena, map) = map(MapType::HASH, 16, 100_000, 3);
    let put = |n: u64| map.update(&key(n), Source::Host(&n.to_le_bytes()), update::ANY).unwrap();
    (0..STEADY).for_each(put);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for n in 0..STEADY {
                    assert_eq!(arena.load(map.lookup(&key(n), 0).unwrap(), 8), n);
                }
            }
        });
        let writer = |first: u64| {
            for n in first..first + CHURNED {
                put(n);
                put(n);
                if n % 2 == 1 {
                    map.delete(&key(n)).unwrap();
                }
            }
        };
        let writers = [1 << 20, 2 << 20].map(|first| scope.spawn(move || writer(first)));
        let results = writers.map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
    assert_eq!(map.keys().count() as u64, STEADY + CHURNED);
    assert!(map.keys().all(|key| map.read(&key).unwrap() == key[..8]));
}

#[test]
fn room_taken_for_speed_leaves_room_for_the_values_to_come() {
    let (table, array) = (
        crate::definition(MapType::HASH, 40, 8, 2 << 20),
        crate::definition(MapType::ARRAY, 4, 1 << 20, 3900),
    );
    let arena = xdplane_arena::Arena::new().unwrap();
    arena.keep_free(3900 << 20);
    let _tables = [(); 8].map(|()| xdplane_maps::Map::new(&arena, table.clone(), 1).unwrap());
    assert_eq!(xdplane_maps::Map::new(&arena, array, 1).map(|map| map.len()).ok(), Some(3900));
}
