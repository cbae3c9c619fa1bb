//! Inline lookups find what the maps themselves find, in maps far fuller than a random program's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use xdplane_abi::MapType;
use xdplane_abi::map_type::{flags, update};
use xdplane_arena::{Arena, Block};
use xdplane_maps::{Definition, Footprint, Map, Source};
use xdplane_object::{Function, Insn, LinkedProgram};
use xdplane_vm::{Cpu, Environment, Frame, Options, Prefetch, Program};

/// Looks its packet up as a key, with no check of the length, and returns the value or 1. The map
/// is the first, or with `is_inner` what the first holds under the key 0.
fn looker(is_inner: bool) -> LinkedProgram {
    let start = [
        [0x61, 0x16, 0, 0, 0, 0, 0, 0], // r6 = ctx->data
        [0x18, 0x51, 0, 0, 0, 0, 0, 0], // r1 = map 0
        [0; 8],
    ];
    let descend = [
        [0x62, 0x0a, 0xfc, 0xff, 0, 0, 0, 0],    // *(u32 *)(r10 - 4) = 0
        [0xbf, 0xa2, 0, 0, 0, 0, 0, 0],          // r2 = r10
        [0x07, 2, 0, 0, 0xfc, 0xff, 0xff, 0xff], // r2 -= 4
        [0x85, 0, 0, 0, 1, 0, 0, 0],             // lookup
        [0xbf, 0x01, 0, 0, 0, 0, 0, 0],          // r1 = r0, unchecked
    ];
    let search = [
        [0xbf, 0x62, 0, 0, 0, 0, 0, 0], // r2 = r6
        [0x85, 0, 0, 0, 1, 0, 0, 0],    // lookup
        [0x55, 0, 2, 0, 0, 0, 0, 0],    // if r0 != 0 goto +2
        [0xb7, 0, 0, 0, 1, 0, 0, 0],    // r0 = 1
        [0x95, 0, 0, 0, 0, 0, 0, 0],    // exit
        [0x61, 0x00, 0, 0, 0, 0, 0, 0], // r0 = *r0
        [0x95, 0, 0, 0, 0, 0, 0, 0],    // exit
    ];
    let insns = [&start[..], if is_inner { &descend } else { &[] }, &search].concat();
    let (name, len) = ("looker".into(), insns.len());
    LinkedProgram {
        insns: insns.into_iter().map(Insn::from_bytes).collect(),
        functions: vec![Function { name, start: 0, len, global: false, type_id: None }],
        ..LinkedProgram::default()
    }
}

fn definition(kind: MapType, key_size: u32, max_entries: u32) -> Definition {
    let flags = if kind == MapType::LPM_TRIE { flags::NO_PREALLOC } else { 0 };
    Definition { kind, key_size, value_size: 4, max_entries, flags, ..Default::default() }
}

/// Returns the new map with its index.
fn add(environment: &Environment, definition: Definition) -> (Arc<Map>, u32) {
    let map = Arc::new(Map::new(&environment.arena, definition, 2).unwrap());
    (Arc::clone(&map), environment.add_map(Ok(map)))
}

struct Rig {
    map: Arc<Map>,
    program: Program,
    cpu: Cpu,
}

impl Rig {
    fn new(kind: MapType, key_size: u32, max_entries: u32, prefetch: Prefetch) -> Self {
        Self::of(definition(kind, key_size, max_entries), prefetch)
    }

    fn of(first: Definition, prefetch: Prefetch) -> Self {
        let environment = Arc::new(Environment::new(Arena::new().unwrap(), 2));
        let (looker, (map, _)) = (looker(first.inner.is_some()), add(&environment, first));
        let cpu = Cpu::new(&environment, 1).unwrap();
        let options = Options { prefetch, ..Options::default() };
        Self { map, program: Program::load(looker, environment, options).unwrap(), cpu }
    }

    /// The program is compiled before its inner map exists.
    fn within(outer: MapType, inner: Definition, prefetch: Prefetch) -> Self {
        let outer = Definition { inner: Some(inner.clone().into()), ..definition(outer, 4, 2) };
        let mut rig = Self::of(outer, prefetch);
        rig.swap_inner(inner);
        rig
    }

    fn outer(&self) -> &Map {
        self.program.environment().map(0).unwrap()
    }

    fn swap_inner(&mut self, inner: Definition) {
        let (map, index) = add(self.program.environment(), inner);
        self.outer().update(&[0; 4], Source::Host(&index.to_le_bytes()), update::ANY).unwrap();
        self.map = map;
    }

    fn run(&mut self, keys: &[Vec<u8>]) -> Vec<u32> {
        let buffer = Block::new(&self.program.environment().arena, 99 * keys.len() as u64).unwrap();
        let frames = (0..).step_by(99).zip(keys).map(|(at, key)| {
            buffer.arena().write(buffer.start() + at, key);
            Frame::new(buffer.start() + at, key.len() as u32, 0)
        });
        let mut frames: Vec<_> = frames.collect();
        self.program.run(&mut self.cpu, &mut frames);
        frames.iter().map(|frame| frame.verdict).collect()
    }

    fn expected(&self, key: &[u8]) -> u32 {
        let arena = &self.program.environment().arena;
        self.map.lookup(key, 1).map_or(1, |addr| arena.load(addr, 4) as u32)
    }
}

fn put(map: &Map, key: &[u8], value: u32) {
    let copies = [value, value + 1].map(u32::to_le_bytes);
    _ = map.update(key, Source::Host(copies.as_flattened()), update::ANY);
}

/// A key a few bits away from an earlier one, so that prefixes nest and fork.
fn near(rng: &mut Rng, earlier: &[Vec<u8>], is_prefix: bool) -> Vec<u8> {
    let mut key = rng.choice(earlier).unwrap().clone();
    let (len, data) = key.split_at_mut(if is_prefix { 4 } else { 0 });
    let bits = 8 * data.len() as u32;
    for bit in (0..rng.u8(..3)).map(|_| rng.u32(..bits)).collect::<Vec<_>>() {
        data[bit as usize / 8] ^= 0x80 >> (bit % 8);
    }
    if is_prefix {
        let length = if rng.bool() { bits } else { rng.u32(..bits + 2) };
        len.copy_from_slice(&length.to_le_bytes());
    }
    key
}

fn fill_and_compare(rig: &mut Rig) -> Footprint {
    let Definition { kind, key_size, max_entries, .. } = *rig.map.definition();
    let mut rng = Rng::with_seed((key_size * max_entries).into());
    let is_prefix = kind == MapType::LPM_TRIE;
    let (mut keys, mut hits) = (vec![vec![0; key_size as usize]], 0);
    for _ in 0..8 {
        for value in 2..2 + max_entries / 2 {
            keys.push(near(&mut rng, &keys, is_prefix));
            put(&rig.map, &keys[keys.len() - 1], value);
            if value % 8 == 0 {
                _ = rig.map.delete(rng.choice(&keys).unwrap());
            }
        }
        let asked: Vec<_> = (0..600).map(|_| near(&mut rng, &keys, is_prefix)).collect();
        for (key, found) in asked.iter().zip(rig.run(&asked)) {
            assert_eq!(found, rig.expected(key), "{kind} of {max_entries}: {key:?}");
            hits += u32::from(found > 1);
        }
    }
    assert!(hits > 100, "{kind}, {key_size}, {max_entries}: only {hits} hits");
    rig.map.footprint()
}

#[test]
fn tries_and_tables_of_every_shape_agree_with_their_maps() {
    let tries = [5, 8, 12, 13, 20, 24, 64, 68, 96].map(|size| (MapType::LPM_TRIE, size));
    let tables = [MapType::HASH, MapType::LRU_HASH, MapType::PERCPU_HASH]
        .into_iter()
        .flat_map(|kind| [3, 8, 40, 64, 81].map(|size| (kind, size)));
    for (kind, key_size) in tries.into_iter().chain(tables) {
        assert_eq!(
            fill_and_compare(&mut Rig::new(kind, key_size, 40, Prefetch::Never)),
            Footprint::Small
        );
        fill_and_compare(&mut Rig::new(kind, key_size, 5000, Prefetch::Always));
    }
}

#[test]
fn inner_maps_of_every_type_agree_as_they_come_and_go() {
    let tables = [MapType::HASH, MapType::LRU_HASH, MapType::PERCPU_HASH, MapType::LRU_PERCPU_HASH];
    let tables = tables.into_iter().flat_map(|kind| [3, 4, 40].map(|size| (kind, size)));
    for (kind, key_size) in tables.chain([(MapType::LPM_TRIE, 8)]) {
        for (outer, prefetch) in
            [(MapType::ARRAY_OF_MAPS, Prefetch::Never), (MapType::HASH_OF_MAPS, Prefetch::Always)]
        {
            let mut rig = Rig::within(outer, definition(kind, key_size, 40), prefetch);
            fill_and_compare(&mut rig);
            rig.swap_inner(definition(kind, key_size, 1000));
            fill_and_compare(&mut rig);

            rig.outer().delete(&[0; 4]).unwrap();
            assert_eq!(rig.run(&[vec![0; key_size as usize]]), [0]);
            assert!(rig.program.describe(&rig.cpu.faults[0]).contains("a null map"));
        }
    }
}

#[test]
fn each_inner_array_has_its_own_length() {
    let keys = [0, 2, 3, 8, 9, u32::MAX].map(|index| index.to_le_bytes().to_vec());
    for (kind, value) in [(MapType::ARRAY, 7), (MapType::PERCPU_ARRAY, 8)] {
        let mut rig = Rig::within(MapType::ARRAY_OF_MAPS, definition(kind, 4, 9), Prefetch::Never);
        put(&rig.map, &keys[3], 7);
        assert_eq!(rig.run(&keys), [0, 0, 0, value, 1, 1]);
        rig.swap_inner(definition(kind, 4, 3));
        put(&rig.map, &keys[1], 7);
        assert_eq!(rig.run(&keys), [0, value, 1, 1, 1, 1]);
    }
}

#[test]
fn a_lookup_in_an_inner_lru_map_counts_as_a_use() {
    let inner = definition(MapType::LRU_HASH, 4, 8);
    let mut rig = Rig::within(MapType::HASH_OF_MAPS, inner, Prefetch::Always);
    put(&rig.map, &[0; 4], 7);
    for key in 1..100_u32 {
        assert_eq!(rig.run(&[vec![0; 4]]), [7], "before key {key}");
        put(&rig.map, &key.to_le_bytes(), 9);
    }
    assert_eq!(rig.map.evictions(), 92);
}

#[test]
fn a_map_agrees_as_it_becomes_large() {
    for kind in [MapType::LPM_TRIE, MapType::HASH, MapType::LRU_PERCPU_HASH] {
        assert_eq!(
            fill_and_compare(&mut Rig::new(kind, 24, 20_000, Prefetch::WhenFaster)),
            Footprint::Large
        );
    }
}

#[test]
fn a_key_that_passes_the_packets_end_faults_in_the_helper() {
    let mut rig = Rig::new(MapType::HASH, 16, 4, Prefetch::Always);
    put(&rig.map, &[0; 16], 7);
    assert_eq!(rig.run(&[vec![0; 16], vec![0; 15], vec![0; 17]]), [7, 0, 7]);
    let [fault] = &rig.cpu.faults[..] else { panic!("{:?}", rig.cpu.faults) };
    assert!(rig.program.describe(fault).contains("bpf_map_lookup_elem"));
}

#[test]
fn entries_that_stay_are_always_found_while_others_come_and_go() {
    let key = |number: u32| [32_u32.to_le_bytes(), (number * 37).to_be_bytes()].concat();
    for kind in [MapType::HASH, MapType::LPM_TRIE] {
        let mut rig = Rig::new(kind, 8, 100_000, Prefetch::Always);
        let (map, is_done) = (Arc::clone(&rig.map), AtomicBool::new(false));
        let staying: Vec<_> = (0..200).map(|number| key(2 * number)).collect();
        staying.iter().for_each(|key| put(&map, key, 7));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0..60_000 {
                    let (near, new) = (key(number % 200 * 2 + 1), key(400 + number));
                    [&near, &new].into_iter().for_each(|key| put(&map, key, 9));
                    map.delete(&near).unwrap();
                }
                is_done.store(true, Ordering::Relaxed);
            });
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(rig.run(&staying), [7; 200], "{kind}");
            }
        });
    }
}
