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

/// CLOCK over numbered slots, of which the one freed last is used first.
#[derive(Default)]
struct Clock {
    /// Each slot's key, and its mark.
    slots: Vec<(Option<u8>, bool)>,
    free: Vec<usize>,
    hand: usize,
}

impl Clock {
    fn find(&self, key: u8) -> Option<usize> {
        self.slots.iter().position(|slot| slot.0 == Some(key))
    }

    fn release(&mut self, slot: usize) {
        self.free.extend(self.slots[slot].0.take().map(|_| slot));
    }

    fn add(&mut self, key: u8, max_entries: usize) {
        let old = self.find(key);
        while old.is_none() && self.slots.len() - self.free.len() == max_entries {
            let slot = self.hand;
            self.hand = (slot + 1) % self.slots.len();
            if !std::mem::take(&mut self.slots[slot].1) {
                self.release(slot);
            }
        }
        let slot = self.free.pop().unwrap_or(self.slots.len());
        self.slots.resize(self.slots.len().max(slot + 1), (None, false));
        self.slots[slot] = (Some(key), old.is_some());
        old.into_iter().for_each(|old| self.release(old));
    }
}

#[test]
fn one_worker_uses_slots_and_evicts_exactly_as_one_clock_does() {
    for (seed, max_entries) in (0..).zip([1, 3, 64, 65, 100, 128, 128, 130]) {
        let (mut rng, mut clock) = (fastrand::Rng::with_seed(seed), Clock::default());
        let (_, map) = map(MapType::LRU_HASH, 1, max_entries, 1);
        for step in 0..3000 {
            let key = rng.u8(..=(2 * max_entries).min(255) as u8);
            match (clock.find(key), rng.u8(..8)) {
                (Some(slot), 0) => _ = map.delete(&[key]).map(|()| clock.release(slot)),
                // Some maps fill up before their first replacement, and some after it.
                (Some(slot), choice) if choice < 5 || step < 600 * (seed % 2) => {
                    clock.slots[slot].1 = map.lookup(&[key], 0).is_some();
                }
                _ => {
                    add(&map, key);
                    clock.add(key, max_entries as usize);
                    let (slot, mut found) = (clock.find(key).unwrap() as u32, [0]);
                    let next = map.next_entry(slot, &mut found);
                    assert_eq!((next, found), (Some(slot), [key]), "seed {seed}, step {step}");
                }
            }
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
