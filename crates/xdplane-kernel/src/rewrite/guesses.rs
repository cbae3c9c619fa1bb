//! Notices when a test run's result depends on a map's size that was only guessed.
//!
//! Linux tells only the program that a map is full. So each call that could meet the limit first
//! compares its map with the guessed ones, and for those counts its failures in a hidden array.

use std::collections::BTreeSet;

use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::helper::{Effect, Returns};
use xdplane_abi::map_type::{Class, Operation, update};
use xdplane_abi::opcode::alu::AND;
use xdplane_abi::opcode::jump::JNE;
use xdplane_abi::opcode::pseudo::{LOAD_MAP_FD, LOAD_MAP_FD_VALUE};
use xdplane_abi::{Helper, MapType};
use xdplane_object::{LinkedProgram, MapSpec, Sizing, Slot};

use super::increment;
use crate::host::cpus::Cpu;
use crate::map::MapSet;
use crate::rewrite::splice;
use crate::{Errno, Map, Result};

#[derive(Debug)]
pub struct Guesses {
    /// Each with its index, and whether a map of maps holds it.
    maps: Vec<(usize, Map, bool)>,
    /// One value, with a word for each of them.
    counts: Map,
}

impl Guesses {
    /// `None` if no size was guessed.
    pub fn new(table: &MapSet, cpu: Cpu) -> Result<Option<Guesses>> {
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
            let allowed = if map.kind().class() == Class::Set { map.spec().max_entries } else { 0 };
            u64::from_ne_bytes(**count) > allowed.into()
        });
        Ok(found.map(|(map, _)| map))
    }

    /// Rewrites a program whose maps are already descriptors. `named` has their indices.
    pub fn rewrite(&self, program: &mut LinkedProgram, named: &BTreeSet<usize>) -> Result<()> {
        splice::replace(program, |_, insn| {
            let helper = Helper::called_by(insn)?;
            Some(assemble(|asm| {
                let done = asm.label();
                for (word, (index, map, is_held)) in (0..).zip(&self.maps) {
                    let sign =
                        limit_sign(helper, map).filter(|_| *is_held || named.contains(index));
                    let Some(sign) = sign else { continue };
                    // r0 is free before a call.
                    asm.load_pseudo(0, LOAD_MAP_FD, map.raw().fd().number(), 0);
                    asm.unless(JNE, 1, Reg(0), |asm| {
                        self.counted_call(asm, helper, sign, word);
                        asm.jump(done);
                    });
                }
                asm.push(insn);
                asm.bind(done);
            }))
        })
    }

    fn counted_call(&self, asm: &mut Assembler, helper: &Helper, sign: LimitSign, word: u32) {
        let counts = self.counts.raw().fd().number();
        let count = |asm: &mut Assembler| increment(asm, LOAD_MAP_FD_VALUE, counts, 8 * word);
        let LimitSign::Returns(result) = sign else {
            asm.call_helper(helper);
            return count(asm);
        };
        if helper.map_operation == Some(Operation::Push) {
            // With this flag a push would hide that the map is full, by dropping an item.
            asm.alu(AND, 3, Imm(!update::EXIST as i32));
        }
        asm.call_helper(helper);
        asm.unless(JNE, 0, Imm(result), count);
    }
}

/// How a call shows that it depended on a map's size.
#[derive(Clone, Copy)]
enum LimitSign {
    Returns(i32),
    /// Only by how many calls there are.
    CallCount,
}

/// `None` if the helper cannot reach the map's limit.
fn limit_sign(helper: &Helper, map: &Map) -> Option<LimitSign> {
    let (kind, size) = (map.kind(), map.spec().max_entries as i32);
    let full = -kind.properties().full_error.0;
    Some(LimitSign::Returns(match helper.map_operation.filter(|&it| kind.allows(it))? {
        Operation::Push if kind.class() == Class::Set => return Some(LimitSign::CallCount),
        Operation::Push | Operation::Update => full,
        Operation::Lookup | Operation::LookupPerCpu if kind.is_array() => 0,
        Operation::ForEach if kind.is_array() => size,
        Operation::Ring if helper.effect == Some(Effect::Output) => full,
        Operation::Ring if helper.returns == Returns::Record => 0,
        Operation::Ring if helper.reserves_record() => -Errno::EINVAL.0,
        Operation::Ring => size,
        _ => return None,
    }))
}
