//! Notices when a test run's result depends on a map's size that was only guessed.
//!
//! Linux tells only the program that a map is full. So each call that could meet the limit first
//! compares its map with the guessed ones, and for those counts its failures in a hidden array.

use std::collections::BTreeSet;

use xdplane_abi::MapType;
use xdplane_object::{Insn, LinkedProgram, MapSpec, Sizing, Slot};

use crate::cpus::Cpu;
use crate::map::Table;
use crate::opcodes::*;
use crate::program::{MAP_BY_FD, MAP_VALUE_BY_FD};
use crate::{Map, Result, splice};

const LOOKUP: i32 = 1;
const UPDATE: i32 = 2;
const PUSH: i32 = 87;
const RING_OUTPUT: i32 = 130;
const RING_RESERVE: i32 = 131;
const RING_QUERY: i32 = 134;
const FOR_EACH: i32 = 164;
const LOOKUP_PER_CPU: i32 = 195;

const TOO_BIG: i32 = -7;
const TRY_AGAIN: i32 = -11;
const NO_SPACE: i32 = -28;
/// `BPF_EXIST`, with which a push makes room unasked.
const DROP_OLDEST: i32 = 2;

#[derive(Debug)]
pub struct Guesses {
    /// Each with its index, and whether a map of maps holds it.
    maps: Vec<(usize, Map, bool)>,
    /// One value, with a word for each of them.
    counts: Map,
}

impl Guesses {
    /// `None` if every size is sure.
    pub fn new(table: &Table, cpu: Cpu) -> Result<Option<Guesses>> {
        let slots: Vec<_> = table.iter().flat_map(|(_, map)| &map.spec().slots).collect();
        let is_held = |index| slots.iter().any(|(_, slot)| *slot == Slot::Map(index));
        let guessed = table.iter().filter(|(_, map)| map.spec().sizing == Sizing::Guessed);
        let maps: Vec<_> = guessed.map(|(at, map)| (at, map.clone(), is_held(at))).collect();
        if maps.is_empty() {
            return Ok(None);
        }
        let spec = MapSpec {
            name: "xdplane_full".into(),
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: 8 * maps.len() as u32,
            max_entries: 1,
            ..MapSpec::default()
        };
        Ok(Some(Guesses { counts: Map::create(&spec, None, cpu)?, maps }))
    }

    /// A map of which a larger one would have given some program another result.
    pub fn outgrown(&self) -> Result<Option<&Map>> {
        let counts = self.counts.lookup(&[0; 4])?.unwrap_or_default();
        let mut maps = self.maps.iter().map(|(_, map, _)| map).zip(counts.as_chunks().0);
        let found = maps.find(|(map, count)| {
            let allowed =
                if map.kind() == MapType::BLOOM_FILTER { map.spec().max_entries } else { 0 };
            u64::from_ne_bytes(**count) > allowed.into()
        });
        Ok(found.map(|(map, _)| map))
    }

    /// Rewrites a program whose maps are already descriptors. `named` has their indices.
    pub fn rewrite(&self, program: &mut LinkedProgram, named: &BTreeSet<usize>) -> Result<()> {
        splice::replace(program, |_, insn| {
            let (helper, mut code) = (helper(&insn)?, vec![insn]);
            for (word, (index, map, is_held)) in self.maps.iter().enumerate() {
                let watched = self.watched_call(helper, map, word);
                let Some(watched) = watched.filter(|_| *is_held || named.contains(index)) else {
                    continue;
                };
                // r0 is free before a call.
                let load = load_map(0, MAP_BY_FD, map.raw().fd().number() as usize, 0);
                let unless =
                    Insn { src: 0, ..branch(IF_REGISTERS_DIFFER, 1, 0, watched.len() + 1) };
                let leave = branch(JUMP, 0, 0, code.len());
                code = [&load[..], &[unless], &watched, &[leave], &code].concat();
            }
            Some(code)
        })
    }

    /// The call and its count, if the helper can meet the limit of that map.
    fn watched_call(&self, helper: i32, map: &Map, word: usize) -> Option<Vec<Insn>> {
        let (kind, size) = (map.kind(), map.spec().max_entries as i32);
        let is_array = matches!(kind, MapType::ARRAY | MapType::PERCPU_ARRAY);
        let counts = self.counts.raw().fd().number() as usize;
        let mut count = increment(MAP_VALUE_BY_FD, counts);
        count[1].imm = 8 * word as i32;
        let (before, failure) = match (helper, kind) {
            (PUSH, MapType::BLOOM_FILTER) => return Some([&[call(helper)][..], &count].concat()),
            (PUSH, MapType::QUEUE | MapType::STACK) => {
                (Some(immediate(AND_IMMEDIATE, 3, !DROP_OLDEST)), TOO_BIG)
            }
            (LOOKUP | LOOKUP_PER_CPU, _) if is_array => (None, 0),
            (FOR_EACH, _) if is_array => (None, size),
            (UPDATE, MapType::LPM_TRIE) => (None, NO_SPACE),
            (UPDATE, _) if kind.holds_data() => (None, TOO_BIG),
            (RING_OUTPUT, MapType::RINGBUF) => (None, TRY_AGAIN),
            (RING_RESERVE, MapType::RINGBUF) => (None, 0),
            (RING_QUERY, MapType::RINGBUF) => (None, size),
            _ => return None,
        };
        let unless_failed = branch(IF_NOT_EQUAL, 0, failure, count.len());
        Some(before.into_iter().chain([call(helper), unless_failed]).chain(count).collect())
    }
}
