//! Which definitions are accepted, and what they allow.

use xdplane_abi::map_type::{Operation, flags};
use xdplane_abi::{Errno, MapType};
use xdplane_arena::{Arena, Block, Bounds};
use xdplane_maps::{Definition, Map, Source};

use crate::{create, definition};

fn smallest(kind: MapType) -> Definition {
    match kind {
        MapType::RINGBUF | MapType::USER_RINGBUF => definition(kind, 0, 0, 4096),
        MapType::QUEUE | MapType::STACK | MapType::BLOOM_FILTER => definition(kind, 0, 4, 1),
        MapType::LPM_TRIE => definition(kind, 5, 4, 1),
        MapType::CGROUP_STORAGE | MapType::PERCPU_CGROUP_STORAGE => definition(kind, 8, 4, 0),
        MapType::SK_STORAGE => {
            Definition { flags: flags::NO_PREALLOC, ..definition(kind, 4, 4, 0) }
        }
        _ => definition(kind, 4, 4, 1),
    }
}

fn with_flags(kind: MapType, flags: u32) -> Definition {
    let plain = smallest(kind);
    Definition { flags: plain.flags | flags, ..plain }
}

fn holding(inner: Definition) -> Definition {
    Definition { inner: Some(Box::new(inner)), ..smallest(MapType::ARRAY_OF_MAPS) }
}

#[test]
fn the_supported_types_are_those_that_can_be_created() {
    let arena = Arena::new().unwrap();
    let created = (0..64).map(MapType).filter(|&kind| Map::new(&arena, smallest(kind), 2).is_ok());
    assert_eq!(created.collect::<Vec<_>>(), MapType::supported().collect::<Vec<_>>());
}

/// The bits are those that Linux 7.3 accepted, one at a time.
#[test]
fn each_type_takes_the_flags_that_linux_does() {
    let arena = Arena::new().unwrap();
    for kind in MapType::supported() {
        let expected: &[u32] = match kind {
            MapType::HASH | MapType::HASH_OF_MAPS => &[0, 2, 3, 4, 6, 7, 8],
            MapType::ARRAY => &[2, 3, 4, 7, 8, 10, 12],
            MapType::PERF_EVENT_ARRAY => &[2, 3, 4, 11],
            MapType::PERCPU_HASH => &[0, 3, 4, 6, 7, 8],
            MapType::PERCPU_ARRAY => &[3, 4, 7, 8],
            MapType::LRU_HASH => &[1, 2, 3, 4, 6, 7, 8],
            MapType::LRU_PERCPU_HASH => &[1, 3, 4, 6, 7, 8],
            MapType::LPM_TRIE => &[0, 2, 3, 4, 7, 8],
            MapType::CPUMAP | MapType::RINGBUF | MapType::USER_RINGBUF => &[2],
            MapType::QUEUE | MapType::STACK => &[2, 3, 4, 7, 8],
            MapType::CGROUP_STORAGE | MapType::PERCPU_CGROUP_STORAGE => &[2, 3, 4, 7, 8],
            MapType::SK_STORAGE => &[0, 9],
            MapType::BLOOM_FILTER => &[2, 3, 4, 6, 7, 8],
            _ => &[2, 3, 4],
        };
        let taken = (0..15).filter(|bit| Map::new(&arena, with_flags(kind, 1 << bit), 1).is_ok());
        assert_eq!(taken.collect::<Vec<_>>(), expected, "{kind}");
    }
}

#[test]
fn bad_definitions_say_what_to_change() {
    let arena = Arena::new().unwrap();
    let locked = |plain, offset| Definition { spin_lock: Some(offset), ..plain };
    for (definition, expected) in [
        (definition(MapType(15), 4, 4, 1), "no map type sockmap"),
        (definition(MapType(999), 4, 4, 1), "no map type 999"),
        (definition(MapType::ARRAY, 8, 4, 1), "is a __u32"),
        (definition(MapType::HASH, 0, 4, 1), "its key has 0 bytes"),
        (definition(MapType::HASH, 4, 4, 0), "no max_entries"),
        (definition(MapType::PERCPU_HASH, 4, 40_000, 1), "at most 32 KiB"),
        (definition(MapType::ARRAY, 4, i32::MAX as u32, u32::MAX), "at most 4 GiB"),
        (definition(MapType::HASH, 4, 4, u32::MAX), "at most 4 GiB"),
        (definition(MapType::HASH, 512, 4, 10_000_000), "keys need more than 4 GiB"),
        (definition(MapType::HASH_OF_MAPS, 1, 4, u32::MAX), "too many entries"),
        (definition(MapType::LPM_TRIE, 4, 4, 1), "one of 5 to 260"),
        (definition(MapType::LPM_TRIE, 261, 4, 1), "one of 5 to 260"),
        (definition(MapType::QUEUE, 4, 4, 1), "has none"),
        (definition(MapType::QUEUE, 0, 4096, 1 << 20), "4 GiB or more"),
        (definition(MapType::DEVMAP, 4, 12, 1), "takes 4 or 8"),
        (definition(MapType::CPUMAP, 4, 4, 8193), "at most 8192 CPUs"),
        (definition(MapType::RINGBUF, 0, 0, 2048), "a power of two"),
        (definition(MapType::RINGBUF, 0, 0, 3 * 4096), "a power of two"),
        (with_flags(MapType::ARRAY, 1), "map_flags 0x1"),
        (with_flags(MapType::HASH, 3 << 3), "both BPF_F_RDONLY and"),
        (with_flags(MapType::HASH, 3 << 7), "both BPF_F_RDONLY_PROG and"),
        (Definition { flags: 0, ..smallest(MapType::LPM_TRIE) }, "needs BPF_F_NO_PREALLOC"),
        (Definition { extra: 1, ..smallest(MapType::HASH) }, "does not take map_extra"),
        (Definition { extra: 16, ..smallest(MapType::BLOOM_FILTER) }, "at most 15 hashes"),
        (locked(smallest(MapType::LRU_HASH), 0), "cannot hold a bpf_spin_lock"),
        (locked(with_flags(MapType::HASH, flags::READ_ONLY_PROGRAM), 0), "read-only map"),
        (locked(smallest(MapType::HASH), 4), "inside the value"),
        (locked(definition(MapType::HASH, 4, 8, 1), 2), "align it"),
        (Definition { inner: None, ..smallest(MapType::HASH_OF_MAPS) }, "no inner map"),
        (holding(smallest(MapType::PROG_ARRAY)), "cannot be an inner map"),
        (holding(smallest(MapType::HASH_OF_MAPS)), "cannot be an inner map"),
        (holding(definition(MapType::ARRAY, 8, 4, 1)), "its inner map: its key"),
    ] {
        let message = Map::new(&arena, definition, 2).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_inner_map_must_fit_its_template() {
    let resized = |template: Definition| {
        holding(template.clone()).accepts_inner(&Definition { max_entries: 9, ..template })
    };
    let fixed = MapType::supported().filter(|&kind| !resized(smallest(kind)));
    assert_eq!(fixed.collect::<Vec<_>>(), [MapType::ARRAY, MapType::PERCPU_ARRAY, MapType::XSKMAP]);
    assert!(resized(with_flags(MapType::ARRAY, flags::INNER_MAP)));

    let outer = holding(smallest(MapType::HASH));
    assert!(outer.accepts_inner(&with_flags(MapType::HASH, 1 << 3)));
    for misfit in [
        smallest(MapType::LRU_HASH),
        definition(MapType::HASH, 8, 4, 1),
        definition(MapType::HASH, 4, 8, 1),
        with_flags(MapType::HASH, flags::NO_PREALLOC),
        Definition { spin_lock: Some(0), ..smallest(MapType::HASH) },
    ] {
        assert!(!outer.accepts_inner(&misfit), "{misfit:?}");
    }
}

#[test]
fn programs_cannot_change_read_only_maps_targets_or_references() {
    let queue = with_flags(MapType::QUEUE, flags::READ_ONLY_PROGRAM);
    let operations = [Operation::Push, Operation::Pop, Operation::Peek];
    assert_eq!(operations.map(|operation| queue.allows(operation)), [false, false, true]);
    for (kind, readable) in [(MapType::DEVMAP, 4), (MapType::XSKMAP, 4), (MapType::HASH_OF_MAPS, 0)]
    {
        let map = smallest(kind);
        assert!(map.allows(Operation::Lookup) && !map.allows(Operation::Update));
        assert_eq!(map.bounds(), Bounds { readable, writable: 0 });
    }
}

#[test]
fn a_type_refuses_the_operations_of_others() {
    for kind in [MapType::QUEUE, MapType::STACK, MapType::BLOOM_FILTER, MapType::RINGBUF] {
        let (_, map) = create(smallest(kind), 1);
        for key in [&[][..], &[0; 4]] {
            assert_eq!((map.lookup(key, 0), map.read(key), map.keys().count()), (None, None, 0));
            assert_eq!(map.update(key, Source::Host(&[0; 4]), 0), Err(Errno::EINVAL));
            assert_eq!(map.delete(key), Err(Errno::EINVAL));
        }
    }
    let (arena, map) = create(smallest(MapType::HASH), 1);
    assert_eq!(map.pop(Block::new(&arena, 4).unwrap().start()), Err(Errno::EINVAL));
    assert_eq!((map.items().len(), map.bitmap()), (0, None));
}
