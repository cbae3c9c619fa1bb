//! Maps whose entries name something else: devices, CPUs, sockets, programs and maps.

use std::collections::BTreeMap;

use xdplane_abi::map_type::update::{ANY, EXIST, NO_EXIST};
use xdplane_abi::{Errno, MapType};
use xdplane_maps::Source;

use crate::{create, definition, get, put};

const MAX_ENTRIES: u32 = 3;
const PROGRAM: u64 = 3 << 32;

type Model = BTreeMap<u32, u64>;

fn is_hashed(kind: MapType) -> bool {
    matches!(kind, MapType::DEVMAP_HASH | MapType::HASH_OF_MAPS)
}

/// What Linux leaves under `key` after an update.
fn updated(
    kind: MapType,
    model: &Model,
    key: u32,
    value: u64,
    flags: u64,
) -> Result<Option<u64>, Errno> {
    let present = model.contains_key(&key);
    let no_room = match is_hashed(kind) {
        true => !present && model.len() == MAX_ENTRIES as usize,
        false => key >= MAX_ENTRIES,
    };
    match (kind, flags, value as u32) {
        (_, 3.., _) | (MapType::PROG_ARRAY | MapType::ARRAY_OF_MAPS, 1.., _) => Err(Errno::EINVAL),
        (MapType::DEVMAP_HASH, _, 0) => Err(Errno::EINVAL),
        (MapType::HASH_OF_MAPS, EXIST, _) if !present => Err(Errno::ENOENT),
        _ if no_room => Err(Errno::E2BIG),
        (MapType::DEVMAP | MapType::CPUMAP, NO_EXIST, _) => Err(Errno::EEXIST),
        (_, NO_EXIST, _) if present => Err(Errno::EEXIST),
        (MapType::XSKMAP, EXIST, _) if !present => Err(Errno::ENOENT),
        (MapType::DEVMAP, _, 0) if value == PROGRAM => Err(Errno::EINVAL),
        (MapType::DEVMAP | MapType::CPUMAP, _, 0) => Ok(None),
        (MapType::CPUMAP, _, 16385..) => Err(Errno::EOVERFLOW),
        _ => Ok(Some(value)),
    }
}

fn deleted(kind: MapType, model: &Model, key: u32) -> Result<Option<u64>, Errno> {
    match (is_hashed(kind), kind.holds_targets(), key < MAX_ENTRIES) {
        (false, true, true) => Ok(None),
        (false, true, false) => Err(Errno::EINVAL),
        (false, false, false) => Err(Errno::E2BIG),
        _ => model.get(&key).map(|_| None).ok_or(Errno::ENOENT),
    }
}

fn follow_model(kind: MapType, value_size: u32) {
    let mut rng = fastrand::Rng::with_seed(kind.0.into());
    let (arena, map) = create(definition(kind, 4, value_size, MAX_ENTRIES), 1);
    let values = &[0, 1, 16384, 16385, PROGRAM, PROGRAM | 2][..if value_size == 8 { 6 } else { 4 }];
    let mut model = Model::new();
    for _ in 0..2000 {
        let (index, value) = (rng.u32(..MAX_ENTRIES + 2), *rng.choice(values).unwrap());
        let key = index.to_le_bytes();
        let (result, expected) = match rng.u64(..6) {
            5 => (map.delete(&key), deleted(kind, &model, index)),
            flags => (put(&map, &key, value, flags), updated(kind, &model, index, value, flags)),
        };
        assert_eq!(result, expected.map(drop), "{kind}");
        match expected {
            Ok(Some(value)) => _ = model.insert(index, value),
            Ok(None) => _ = model.remove(&index),
            Err(_) => {}
        }
        let held = model.get(&index).copied();
        let seen = (
            map.lookup(&key, 0).map(|addr| arena.load(addr, value_size)),
            map.reference(&key).map(u64::from),
        );
        assert_eq!(seen, if kind.holds_targets() { (held, None) } else { (None, held) });
        assert_eq!((map.contains(&key), map.len()), (held.is_some(), model.len() as u64));
        let entry = |key: Vec<u8>| (key[0].into(), get(&map, &key).unwrap());
        assert_eq!(map.keys().map(entry).collect::<Model>(), model);
    }
    let from_program = Source::Program { addr: 0, worker: 0 };
    assert_eq!(map.update(&[0; 4], from_program, ANY), Err(Errno::EINVAL));
}

#[test]
fn redirect_maps_follow_a_model() {
    for kind in [MapType::DEVMAP, MapType::DEVMAP_HASH, MapType::CPUMAP] {
        follow_model(kind, 4);
        follow_model(kind, 8);
    }
    follow_model(MapType::XSKMAP, 4);
}

#[test]
fn program_arrays_and_maps_of_maps_follow_a_model() {
    for kind in [MapType::PROG_ARRAY, MapType::ARRAY_OF_MAPS, MapType::HASH_OF_MAPS] {
        follow_model(kind, 4);
    }
}
