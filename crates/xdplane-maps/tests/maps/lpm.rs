//! LPM tries against a list that is searched bit by bit.

use std::collections::BTreeSet;

use fastrand::Rng;
use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};

use crate::{get, map, put};

fn key(len: u32, data: &[u8]) -> Vec<u8> {
    [&len.to_le_bytes(), data].concat()
}

fn len(key: &[u8]) -> usize {
    u32::from_le_bytes(*key.first_chunk().unwrap()) as usize
}

fn contains(stored: &[u8], key: &[u8]) -> bool {
    let same = |bit: usize| (stored[4 + bit / 8] ^ key[4 + bit / 8]) & 0x80 >> (bit % 8) == 0;
    len(stored) <= len(key) && (0..len(stored)).all(same)
}

/// Keys a few bits away from a common one, so that prefixes nest, fork and repeat.
struct Keys {
    rng: Rng,
    common: Vec<u8>,
    /// The bits at which keys differ and prefixes end.
    positions: Vec<u32>,
}

impl Keys {
    fn new(seed: u64, size: u32) -> Self {
        let mut rng = Rng::with_seed(seed);
        let common = (0..size).map(|_| rng.u8(..)).collect();
        let positions = (0..6).map(|_| rng.u32(..size * 8)).collect();
        Self { rng, common, positions }
    }

    fn position(&mut self) -> u32 {
        let near = self.rng.choice(&self.positions).unwrap() + self.rng.u32(..4);
        near % (self.common.len() as u32 * 8)
    }

    fn next(&mut self) -> Vec<u8> {
        let mut data = self.common.clone();
        for _ in 0..self.rng.u8(..3) {
            let bit = self.position();
            data[bit as usize / 8] ^= 0x80 >> (bit % 8);
        }
        let whole = data.len() as u32 * 8;
        key(if self.rng.u8(..4) == 0 { whole } else { self.position() }, &data)
    }
}

fn follow_model(seed: u64, size: u32, max_entries: u32) {
    let (mut keys, mut rng) = (Keys::new(seed, size), Rng::with_seed(!seed));
    let (arena, map) = map(MapType::LPM_TRIE, 4 + size, max_entries, 1);
    let mut model: Vec<(Vec<u8>, u64)> = Vec::new();
    for value in 0..600 {
        let draining = value % 300 > 200 && !model.is_empty();
        let key = if draining { rng.choice(&model).unwrap().0.clone() } else { keys.next() };
        let exact = model.iter().position(|(old, _)| len(old) == len(&key) && contains(old, &key));
        if draining || rng.u8(..5) == 0 {
            let expected = exact.map(|index| drop(model.swap_remove(index)));
            assert_eq!(map.delete(&key), expected.ok_or(Errno::ENOENT));
        } else {
            let flags = rng.u64(..7).saturating_sub(3);
            let expected = match (flags, exact) {
                (3, _) => Err(Errno::EINVAL),
                (update::NO_EXIST, Some(_)) => Err(Errno::EEXIST),
                (update::EXIST, None) => Err(Errno::ENOENT),
                (_, None) if model.len() == max_entries as usize => Err(Errno::ENOSPC),
                _ => Ok(()),
            };
            assert_eq!(put(&map, &key, value, flags), expected);
            if expected.is_ok() {
                exact.map(|index| model.swap_remove(index));
                model.push((key.clone(), value));
            }
        }
        for key in [key, keys.next(), keys.next()] {
            let matches = model.iter().filter(|(stored, _)| contains(stored, &key));
            let expected = matches.max_by_key(|(stored, _)| len(stored)).map(|&(_, value)| value);
            assert_eq!(get(&map, &key), expected, "seed {seed}, size {size}, key {key:?}");
            assert_eq!(map.lookup(&key, 0).map(|addr| arena.load(addr, 8)), expected);
        }
        if value % 100 == 0 {
            assert_eq!(map.len(), model.len() as u64);
            let expected: BTreeSet<_> = model.iter().map(|(key, _)| key.clone()).collect();
            assert_eq!(map.keys().collect::<BTreeSet<_>>(), expected);
        }
    }
}

#[test]
fn a_trie_follows_a_model_at_every_key_size() {
    for (seed, size) in (0..).zip([1, 2, 3, 4, 4, 4, 5, 8, 9, 16, 16, 20, 256]) {
        for max_entries in [2, 7, 60, 5000] {
            follow_model(seed * 10_000 + u64::from(max_entries), size, max_entries);
        }
    }
}

#[test]
fn the_default_route_matches_last_and_an_overlong_key_never() {
    let (_, map) = map(MapType::LPM_TRIE, 8, 10_000, 1);
    put(&map, &key(9, &[10, 128, 0, 0]), 9, update::ANY).unwrap();
    put(&map, &key(0, &[1, 2, 3, 4]), 0, update::ANY).unwrap();
    assert_eq!(get(&map, &key(32, &[10, 200, 0, 1])), Some(9));
    assert_eq!(get(&map, &key(8, &[10, 200, 0, 1])), Some(0));
    assert_eq!(get(&map, &key(32, &[10, 127, 0, 1])), Some(0));

    let overlong = key(33, &[10, 200, 0, 1]);
    assert_eq!(get(&map, &overlong), None);
    assert_eq!(put(&map, &overlong, 1, update::ANY), Err(Errno::EINVAL));
    assert_eq!(map.delete(&overlong), Err(Errno::EINVAL));

    map.delete(&key(0, &[0; 4])).unwrap();
    let mut listed = [0; 8];
    assert_eq!((map.next_entry(0, &mut listed), map.next_entry(1, &mut [0; 8])), (Some(0), None));
    assert_eq!(listed[..], key(9, &[10, 128, 0, 0]));
    assert_eq!(get(&map, &key(32, &[10, 127, 0, 1])), None);
}
