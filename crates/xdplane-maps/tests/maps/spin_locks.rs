//! Values that hold a `struct bpf_spin_lock`.

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::Block;
use xdplane_maps::{Definition, Source, spin_lock};

use crate::{create, definition, map, put};

const KEY: [u8; 4] = [0; 4];

/// A value of three words, with the lock in the middle.
fn locked(kind: MapType) -> Definition {
    Definition { spin_lock: Some(4), ..definition(kind, 4, 12, 1) }
}

#[test]
fn updates_leave_the_lock_alone_and_the_host_sees_it_as_zero() {
    let (arena, map) = create(locked(MapType::ARRAY), 1);
    let lock = map.lookup(&KEY, 0).unwrap() + 4;
    let scratch = Block::new(&arena, 12).unwrap();
    arena.write(scratch.start(), &[7; 12]);
    assert!(spin_lock::try_lock(&arena, lock) && !spin_lock::try_lock(&arena, lock));
    for source in [Source::Program { addr: scratch.start(), worker: 0 }, Source::Host(&[7; 6])] {
        map.update(&KEY, source, update::ANY).unwrap();
        assert_eq!(arena.load(lock, 4), 1);
        assert_eq!(map.read(&KEY).unwrap(), [[7; 4], [0; 4], [7; 4]].concat());
    }
    assert_eq!(map.update(&KEY, Source::Host(&[8; 12]), update::LOCK), Err(Errno::EBUSY));
}

#[test]
fn a_new_entry_is_unlocked_whatever_its_slot_held() {
    let (arena, map) = create(locked(MapType::HASH), 1);
    let scratch = Block::new(&arena, 12).unwrap();
    arena.write(scratch.start(), &[7; 12]);
    for flags in [update::ANY, update::LOCK, update::LOCK | update::NO_EXIST] {
        map.update(&KEY, Source::Program { addr: scratch.start(), worker: 0 }, flags).unwrap();
        assert!(spin_lock::try_lock(&arena, map.lookup(&KEY, 0).unwrap() + 4));
        map.delete(&KEY).unwrap();
    }
    let flags = update::LOCK | update::EXIST;
    assert_eq!(map.update(&KEY, Source::Host(&[]), flags), Err(Errno::ENOENT));
}

#[test]
fn a_locked_update_is_in_place_and_whole_to_whoever_holds_the_lock() {
    for kind in [MapType::ARRAY, MapType::HASH] {
        let (arena, map) = create(locked(kind), 2);
        let write = |byte| map.update(&KEY, Source::Host(&[byte; 12]), update::LOCK).unwrap();
        write(0);
        let value = map.lookup(&KEY, 0).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..=20_000).for_each(|round| write(round as u8)));
            while !writer.is_finished() {
                assert!(spin_lock::lock(&arena, value + 4));
                let halves = (arena.load(value, 4), arena.load(value + 8, 4));
                spin_lock::unlock(&arena, value + 4);
                assert_eq!(halves.0, halves.1);
                std::thread::yield_now();
            }
        });
        assert_eq!((map.lookup(&KEY, 0), arena.load(value, 1)), (Some(value), 20_000 % 256));
    }
}

#[test]
fn the_flag_needs_a_lock() {
    for kind in [
        MapType::ARRAY,
        MapType::PERCPU_ARRAY,
        MapType::HASH,
        MapType::PERCPU_HASH,
        MapType::LRU_HASH,
    ] {
        assert_eq!(put(&map(kind, 4, 1, 1).1, &KEY, 1, update::LOCK), Err(Errno::EINVAL));
    }
}
