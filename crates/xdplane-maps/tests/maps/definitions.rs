//! Which definitions are accepted, and what they allow.

use xdplane_arena::{Arena, Block, Bounds};
use xdplane_maps::{Definition, Errno, Kind, Map, Operation, Source, flags};

use crate::{create, definition};

fn smallest(kind: Kind) -> Definition {
    match kind {
        Kind::RINGBUF => definition(kind, 0, 0, 4096),
        Kind::QUEUE | Kind::STACK | Kind::BLOOM_FILTER => definition(kind, 0, 4, 1),
        Kind::LPM_TRIE => definition(kind, 5, 4, 1),
        Kind::CGROUP_STORAGE | Kind::PERCPU_CGROUP_STORAGE => definition(kind, 8, 4, 0),
        Kind::SK_STORAGE => Definition { flags: flags::NO_PREALLOC, ..definition(kind, 4, 4, 0) },
        _ => definition(kind, 4, 4, 1),
    }
}

fn with_flags(kind: Kind, flags: u32) -> Definition {
    let plain = smallest(kind);
    Definition { flags: plain.flags | flags, ..plain }
}

fn holding(inner: Definition) -> Definition {
    Definition { inner: Some(Box::new(inner)), ..smallest(Kind::ARRAY_OF_MAPS) }
}

#[test]
fn the_supported_types_are_those_that_can_be_created() {
    let arena = Arena::new().unwrap();
    let created = (0..64).map(Kind).filter(|&kind| Map::new(&arena, smallest(kind), 2).is_ok());
    assert_eq!(created.collect::<Vec<_>>(), Kind::supported().collect::<Vec<_>>());
}

/// The bits are those that Linux 7.3 accepted, one at a time.
#[test]
fn each_type_takes_the_flags_that_linux_does() {
    let arena = Arena::new().unwrap();
    for kind in Kind::supported() {
        let expected: &[u32] = match kind {
            Kind::HASH | Kind::HASH_OF_MAPS => &[0, 2, 3, 4, 6, 7, 8],
            Kind::ARRAY => &[2, 3, 4, 7, 8, 10, 12],
            Kind::PERF_EVENT_ARRAY => &[2, 3, 4, 11],
            Kind::PERCPU_HASH => &[0, 3, 4, 6, 7, 8],
            Kind::PERCPU_ARRAY => &[3, 4, 7, 8],
            Kind::LRU_HASH => &[1, 2, 3, 4, 6, 7, 8],
            Kind::LRU_PERCPU_HASH => &[1, 3, 4, 6, 7, 8],
            Kind::LPM_TRIE => &[0, 2, 3, 4, 7, 8],
            Kind::CPUMAP | Kind::RINGBUF => &[2],
            Kind::QUEUE | Kind::STACK => &[2, 3, 4, 7, 8],
            Kind::CGROUP_STORAGE | Kind::PERCPU_CGROUP_STORAGE => &[2, 3, 4, 7, 8],
            Kind::SK_STORAGE => &[0, 9],
            Kind::BLOOM_FILTER => &[2, 3, 4, 6, 7, 8],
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
        (definition(Kind(15), 4, 4, 1), "no map type sockmap"),
        (definition(Kind(999), 4, 4, 1), "no map type 999"),
        (definition(Kind::ARRAY, 8, 4, 1), "is a __u32"),
        (definition(Kind::HASH, 0, 4, 1), "its key has 0 bytes"),
        (definition(Kind::HASH, 4, 4, 0), "no max_entries"),
        (definition(Kind::PERCPU_HASH, 4, 40_000, 1), "at most 32 KiB"),
        (definition(Kind::ARRAY, 4, i32::MAX as u32, u32::MAX), "at most 4 GiB"),
        (definition(Kind::HASH, 4, 4, u32::MAX), "at most 4 GiB"),
        (definition(Kind::HASH, 512, 4, 10_000_000), "keys need more than 4 GiB"),
        (definition(Kind::HASH_OF_MAPS, 1, 4, u32::MAX), "too many entries"),
        (definition(Kind::LPM_TRIE, 4, 4, 1), "one of 5 to 260"),
        (definition(Kind::LPM_TRIE, 261, 4, 1), "one of 5 to 260"),
        (definition(Kind::QUEUE, 4, 4, 1), "has none"),
        (definition(Kind::QUEUE, 0, 4096, 1 << 20), "4 GiB or more"),
        (definition(Kind::DEVMAP, 4, 12, 1), "takes 4 or 8"),
        (definition(Kind::CPUMAP, 4, 4, 8193), "at most 8192 CPUs"),
        (definition(Kind::RINGBUF, 0, 0, 2048), "a power of two"),
        (definition(Kind::RINGBUF, 0, 0, 3 * 4096), "a power of two"),
        (with_flags(Kind::ARRAY, 1), "map_flags 0x1"),
        (with_flags(Kind::HASH, 3 << 3), "both BPF_F_RDONLY and"),
        (with_flags(Kind::HASH, 3 << 7), "both BPF_F_RDONLY_PROG and"),
        (Definition { flags: 0, ..smallest(Kind::LPM_TRIE) }, "needs BPF_F_NO_PREALLOC"),
        (Definition { extra: 1, ..smallest(Kind::HASH) }, "does not take map_extra"),
        (Definition { extra: 16, ..smallest(Kind::BLOOM_FILTER) }, "at most 15 hashes"),
        (locked(smallest(Kind::LRU_HASH), 0), "cannot hold a bpf_spin_lock"),
        (locked(with_flags(Kind::HASH, flags::READ_ONLY_PROGRAM), 0), "read-only map"),
        (locked(smallest(Kind::HASH), 4), "inside the value"),
        (locked(definition(Kind::HASH, 4, 8, 1), 2), "align it"),
        (Definition { inner: None, ..smallest(Kind::HASH_OF_MAPS) }, "no inner map"),
        (holding(smallest(Kind::PROG_ARRAY)), "cannot be an inner map"),
        (holding(smallest(Kind::HASH_OF_MAPS)), "cannot be an inner map"),
        (holding(definition(Kind::ARRAY, 8, 4, 1)), "its inner map: its key"),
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
    let fixed = Kind::supported().filter(|&kind| !resized(smallest(kind)));
    assert_eq!(fixed.collect::<Vec<_>>(), [Kind::ARRAY, Kind::PERCPU_ARRAY, Kind::XSKMAP]);
    assert!(resized(with_flags(Kind::ARRAY, flags::INNER_MAP)));

    let outer = holding(smallest(Kind::HASH));
    assert!(outer.accepts_inner(&with_flags(Kind::HASH, 1 << 3)));
    for misfit in [
        smallest(Kind::LRU_HASH),
        definition(Kind::HASH, 8, 4, 1),
        definition(Kind::HASH, 4, 8, 1),
        with_flags(Kind::HASH, flags::NO_PREALLOC),
        Definition { spin_lock: Some(0), ..smallest(Kind::HASH) },
    ] {
        assert!(!outer.accepts_inner(&misfit), "{misfit:?}");
    }
}

#[test]
fn programs_cannot_change_read_only_maps_targets_or_references() {
    let queue = with_flags(Kind::QUEUE, flags::READ_ONLY_PROGRAM);
    let operations = [Operation::Push, Operation::Pop, Operation::Peek];
    assert_eq!(operations.map(|operation| queue.allows(operation)), [false, false, true]);
    for (kind, readable) in [(Kind::DEVMAP, 4), (Kind::XSKMAP, 4), (Kind::HASH_OF_MAPS, 0)] {
        let map = smallest(kind);
        assert!(map.allows(Operation::Lookup) && !map.allows(Operation::Update));
        assert_eq!(map.bounds(), Bounds { readable, writable: 0 });
    }
}

#[test]
fn a_type_refuses_the_operations_of_others() {
    for kind in [Kind::QUEUE, Kind::STACK, Kind::BLOOM_FILTER, Kind::RINGBUF] {
        let (_, map) = create(smallest(kind), 1);
        for key in [&[][..], &[0; 4]] {
            assert_eq!((map.lookup(key, 0), map.read(key), map.keys().count()), (None, None, 0));
            assert_eq!(map.update(key, Source::Host(&[0; 4]), 0), Err(Errno::EINVAL));
            assert_eq!(map.delete(key), Err(Errno::EINVAL));
        }
    }
    let (arena, map) = create(smallest(Kind::HASH), 1);
    assert_eq!(map.pop(Block::new(&arena, 4).unwrap().start()), Err(Errno::EINVAL));
    assert_eq!((map.items().len(), map.bloom_bits()), (0, None));
}
