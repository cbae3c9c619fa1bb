//! LRU hash maps.

use std::collections::BTreeMap;

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_maps::{Inline, Map};

use crate::{get, map, put};

fn add(map: &Map, key: u8) {
    put(map, &[key], key.into(), update::ANY).unwrap();
}

/// Returns the keys that are left. The model learns each victim from the map.
fn follow_model(kind: MapType, max_entries: u32) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(max_entries.into());
    let (_, map) = map(kind, 1, max_entries, 1);
    let (mut model, mut evictions) = (BTreeMap::<[u8; 1], u64>::new(), 0);
    for value in 0..5000 {
        let key = [rng.u8(..3 * max_entries as u8)];
        let present = model.contains_key(&key);
        match rng.u64(..7) {
            6 => assert_eq!(map.delete(&key).is_ok(), model.remove(&key).is_some()),
            5 => assert_eq!(map.lookup(&key, 0).is_some(), present),
            flags @ 3.. => assert_eq!(put(&map, &key, value, flags), Err(Errno::EINVAL)),
            update::NO_EXIST if present => {
                assert_eq!(put(&map, &key, value, 1), Err(Errno::EEXIST))
            }
            update::EXIST if !present => assert_eq!(put(&map, &key, value, 2), Err(Errno::ENOENT)),
            flags => {
                put(&map, &key, value, flags).unwrap();
                if !present && model.len() == max_entries as usize {
                    let victim = *model.keys().find(|key| !map.contains(*key)).unwrap();
                    model.remove(&victim);
                    evictions += 1;
                }
                model.insert(key, value);
            }
        }
        assert_eq!((map.len(), map.evictions()), (model.len() as u64, evictions));
        assert!(model.iter().all(|(key, &value)| get(&map, key) == Some(value)));
    }
    map.keys().collect()
}

#[test]
fn only_a_full_map_evicts_one_entry_and_every_run_chooses_the_same() {
    for kind in [MapType::LRU_HASH, MapType::LRU_PERCPU_HASH] {
        for max_entries in [1, 2, 30] {
            assert_eq!(follow_model(kind, max_entries), follow_model(kind, max_entries));
        }
    }
}

#[test]
fn entries_in_use_outlive_a_flood_of_new_keys() {
    let (_, map) = map(MapType::LRU_HASH, 1, 8, 1);
    (0..8).for_each(|key| add(&map, key));
    for key in 8..=255 {
        assert!(map.lookup(&[0], 0).is_some() && map.lookup(&[5], 0).is_some());
        assert_eq!(put(&map, &[2], 0, update::EXIST), Ok(()));
        add(&map, key);
    }
    assert_eq!(map.evictions(), 248);
    assert!(matches!(map.inline(), Some(Inline::Lru(..))));
}

#[test]
fn the_host_can_look_without_saving_an_entry() {
    let (_, map) = map(MapType::LRU_HASH, 1, 3, 1);
    (0..3).for_each(|key| add(&map, key));
    assert!(map.read(&[0]).is_some() && map.contains(&[0]) && map.keys().count() == 3);
    add(&map, 3);
    assert_eq!(map.keys().collect::<Vec<_>>(), [[3], [1], [2]]);
}

#[test]
fn a_per_cpu_lookup_reaches_each_worker_and_no_further() {
    let (_, map) = map(MapType::LRU_PERCPU_HASH, 1, 3, 2);
    add(&map, 7);
    let slot = map.next_entry(0, &mut [0]).unwrap();
    let found = [0, 1, 2, u32::MAX].map(|worker| map.lookup(&[7], worker));
    assert_eq!(found, [Some(map.address(slot, 0)), Some(map.address(slot, 1)), None, None]);
}

/// Only a forged pointer reaches the word before a value.
#[test]
fn eviction_goes_on_after_every_key_has_been_overwritten() {
    let (arena, map) = map(MapType::LRU_HASH, 1, 8, 1);
    (0..8).for_each(|key| add(&map, key));
    (0..8).for_each(|slot| arena.store(map.address(slot, 0) - 8, 8, 0xffff));
    assert!(!map.contains(&[3]));
    (100..120).for_each(|key| add(&map, key));
    assert_eq!((map.len(), get(&map, &[119])), (8, Some(119)));
}
