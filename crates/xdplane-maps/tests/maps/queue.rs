//! Queues and stacks.

use std::collections::VecDeque;

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::Block;
use xdplane_maps::Source;

use crate::{create, definition, map};

#[test]
fn queues_and_stacks_follow_a_model() {
    let sizes = [1, 4, 8, 12, 13, 24].into_iter();
    for (kind, size) in sizes.flat_map(|size| [(MapType::QUEUE, size), (MapType::STACK, size)]) {
        let mut rng = fastrand::Rng::with_seed(size as u64);
        let (arena, map) = create(definition(kind, 0, size as u32, 5), 1);
        let scratch = Block::new(&arena, 48).unwrap();
        let (addr, mut model) = (scratch.start() + rng.u32(..8), VecDeque::new());
        arena.store(addr + size as u32, 8, u64::MAX);
        for _ in 0..3000 {
            let mut item: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
            arena.write(addr, &item);
            let choice = rng.u64(..8);
            if choice < 5 {
                let expected = match choice {
                    update::ANY if model.len() == 5 => Err(Errno::E2BIG),
                    update::ANY | update::EXIST => Ok(()),
                    _ => Err(Errno::EINVAL),
                };
                assert_eq!(map.push(Source::Program { addr, worker: 0 }, choice), expected);
                model.extend(expected.map(|()| item));
                model.drain(..model.len().saturating_sub(5));
            } else {
                let next = if kind == MapType::STACK { model.len().saturating_sub(1) } else { 0 };
                let (result, expected) = match choice {
                    5 => (map.peek(addr), model.get(next).cloned()),
                    _ => (map.pop(addr), model.remove(next)),
                };
                arena.read(addr, &mut item);
                assert_eq!(result.err(), expected.is_none().then_some(Errno::ENOENT));
                assert_eq!(item, expected.unwrap_or(vec![0; size]));
            }
            assert_eq!((map.len(), map.items()), (model.len() as u64, model.clone().into()));
        }
        assert_eq!(arena.load(addr + size as u32, 8), u64::MAX, "the bytes after an item stay");
    }
}

#[test]
fn two_workers_pop_each_item_exactly_once() {
    const EACH: u64 = 20_000;
    for kind in [MapType::QUEUE, MapType::STACK] {
        let (arena, map) = map(kind, 0, 4, 2);
        let work = |worker: u64| {
            let scratch = Block::new(&arena, 8).unwrap();
            let push_then_pop = |item: u64| {
                map.push(Source::Host(&item.to_le_bytes()), update::ANY).unwrap();
                map.pop(scratch.start()).unwrap();
                arena.load(scratch.start(), 8)
            };
            (worker * EACH..(worker + 1) * EACH).map(push_then_pop).collect::<Vec<_>>()
        };
        let mut popped = std::thread::scope(|scope| {
            let other = scope.spawn(|| work(1));
            [work(0), other.join().unwrap()].concat()
        });
        popped.sort_unstable();
        assert!(popped.into_iter().eq(0..2 * EACH) && map.is_empty());
    }
}
