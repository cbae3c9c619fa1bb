//! Bloom filters.

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::Block;
use xdplane_maps::{Definition, Map, Source};

use crate::{create, definition};

/// Each mask has a bit for each of 128 values never pushed, set where Linux 7.3 answered "maybe"
/// under `BPF_F_ZERO_SEED`.
#[test]
fn the_false_positives_are_those_of_linux_and_survive_a_dump() {
    for (size, max_entries, extra, expected) in [
        (4, 20, 0, 0x853d58678f4559d376e4ff61b2b5cbef_u128),
        (12, 50, 3, 0xa2a02c01968d234c3db020c421070a),
        (13, 9, 1, 0x7fd7ffd66fedef7ef7bfe7ffdfffeff9),
        (30, 30, 2, 0xbdef4ae091b9b3ca8bfc98996e1e24b3),
    ] {
        let filter =
            Definition { extra, ..definition(MapType::BLOOM_FILTER, 0, size, max_entries) };
        let (arena, original) = create(filter.clone(), 1);
        let value = |n: u32| (0..size).map(|i| (n * (i + 1) + i) as u8).collect::<Vec<_>>();
        (0..100).for_each(|n| original.push(Source::Host(&value(n)), update::ANY).unwrap());
        let restored = Map::new(&arena, filter, 1).unwrap();
        restored.restore_bitmap(&original.bitmap().unwrap()).unwrap();

        let scratch = Block::new(&arena, size.into()).unwrap();
        for map in [original, restored] {
            let maybe = |n| {
                arena.write(scratch.start(), &value(n));
                map.peek(scratch.start()).is_ok()
            };
            assert!((0..100).all(maybe));
            assert_eq!((0..128).map(|n| u128::from(maybe(100 + n)) << n).sum::<u128>(), expected);
        }
    }
}

#[test]
fn a_long_value_is_hashed_to_its_end() {
    let (arena, map) = create(definition(MapType::BLOOM_FILTER, 0, 1000, 100), 1);
    let scratch = Block::new(&arena, 1000).unwrap();
    let value = Source::Program { addr: scratch.start(), worker: 0 };
    assert_eq!(map.push(value, update::EXIST), Err(Errno::EINVAL));
    assert_eq!(map.peek(scratch.start()), Err(Errno::ENOENT));
    map.push(value, update::ANY).unwrap();
    assert_eq!(map.peek(scratch.start()), Ok(()));
    arena.store(scratch.start() + 999, 1, 1);
    assert_eq!(map.peek(scratch.start()), Err(Errno::ENOENT));
    assert_eq!(map.restore_bitmap(&[0; 8]), Err(Errno::EINVAL));
}
