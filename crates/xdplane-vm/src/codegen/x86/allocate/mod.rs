//! Gives each value a register, and encodes the instructions, in one walk over the blocks.
//!
//! When registers run out, the value whose next use is farthest goes to memory, on that path only.
//! Where paths meet, the most frequent one decides where values are, and the others move theirs. So a
//! cold path pays for its own calls and spills, and the usual path pays nothing for them.

mod instructions;
mod merges;
mod moves;
mod preferences;

use super::code::{Code, Exit, Label};
use super::encode::{Encoder, Place};
use super::liveness::{Liveness, NEVER, NextUses};
use super::operands::{Address, RSP, Reg, RegSet, VECTOR};
use moves::{Location, Move};
use preferences::Preferences;

/// What is in the registers. A live value that is in none of them is in memory.
#[derive(Clone, Copy)]
struct Registers {
    values: [Option<Reg>; Reg::PHYSICAL],
    /// Those whose values are in memory as well.
    clean: RegSet,
}

impl Registers {
    const EMPTY: Self = Self { values: [None; Reg::PHYSICAL], clean: RegSet::EMPTY };

    fn find(&self, value: Reg) -> Option<Reg> {
        self.values.iter().position(|&it| it == Some(value)).map(|index| Reg(index as u32))
    }

    /// Each register that is in use, with its value.
    fn iter(self) -> impl Iterator<Item = (Reg, Reg)> {
        (0..).zip(self.values).filter_map(|(reg, value)| Some((Reg(reg), value?)))
    }

    fn is_free(&self, reg: Reg) -> bool {
        self.values[reg.index()].is_none()
    }

    fn is_in_memory(&self, value: Reg) -> bool {
        self.find(value).is_none_or(|reg| self.clean.contains(reg))
    }

    fn put(&mut self, reg: Reg, value: Reg, is_clean: bool) {
        self.values[reg.index()] = Some(value);
        self.clean = if is_clean { self.clean.with(reg) } else { self.clean.without(reg) };
    }

    fn release(&mut self, reg: Reg) {
        self.values[reg.index()] = None;
    }
}

/// Room on the host's stack for one value after another.
struct Slot {
    offset: u32,
    is_vector: bool,
    /// Where the spans of the values that have had it end.
    free_from: u32,
}

struct Allocator<'a> {
    code: &'a Code,
    liveness: Liveness,
    preferences: Preferences,
    predecessors: Vec<Vec<Label>>,
    /// For each block that has been reached, the registers at its start and at its end.
    entries: Vec<Option<Box<Registers>>>,
    exits: Vec<Option<Box<Registers>>>,
    output: Vec<Encoder>,
    slots: Vec<Slot>,
    /// For each value that has been spilled, the offset of its slot.
    offsets: Vec<Option<u32>>,
    stack_bytes: u32,

    /// The block that is being encoded, and what holds at this point in it.
    label: Label,
    registers: Registers,
    next_uses: NextUses,
    position: u32,
}

/// Returns the code of each block without its exit, and the bytes of stack that the function needs.
pub(super) fn allocate(code: &Code) -> (Vec<Encoder>, u32) {
    let mut predecessors = vec![Vec::new(); code.blocks.len()];
    for &label in &code.order {
        code.blocks[label].exit.targets().iter().for_each(|&to| predecessors[to].push(label));
    }
    let mut allocator = Allocator {
        code,
        liveness: Liveness::of(code),
        preferences: Preferences::of(code),
        predecessors,
        entries: vec![None; code.blocks.len()],
        exits: vec![None; code.blocks.len()],
        output: code.blocks.iter().map(|_| Encoder::default()).collect(),
        slots: Vec::new(),
        offsets: vec![None; code.values.len()],
        stack_bytes: code.stack_bytes,
        label: 0,
        registers: Registers::EMPTY,
        next_uses: NextUses::new(code),
        position: 0,
    };
    code.order.iter().for_each(|&label| allocator.block(label));
    (allocator.output, allocator.stack_bytes)
}

impl Allocator<'_> {
    fn block(&mut self, label: Label) {
        let (block, mut later_uses) = (&self.code.blocks[label], Vec::new());
        self.next_uses.start_at_end(self.code, &self.liveness.live_in, block);
        self.next_uses
            .walk_back(block, |position, value, next, _| later_uses.push((position, value, next)));
        (self.label, self.position) = (label, 0);
        self.enter(label);
        for inst in &block.insts {
            let first =
                later_uses.iter().rposition(|it| it.0 != self.position).map_or(0, |at| at + 1);
            self.instruction(inst, &later_uses[first..]);
            later_uses.truncate(first);
            self.position += 1;
        }
        self.exits[label] = Some(Box::new(self.registers));
        if let Exit::Jump(to, _) = block.exit
            && self.entries[to].is_some()
        {
            self.connect(label, to);
        }
    }

    fn class(&self, value: Reg) -> RegSet {
        if self.code.values[value.index()].is_vector { RegSet::VECTORS } else { RegSet::GENERAL }
    }

    /// Where a value is kept when it is in no register.
    fn memory(&mut self, value: Reg) -> (Address, u32) {
        let data = self.code.values[value.index()];
        let size = if data.is_vector { VECTOR } else { 8 };
        let (span, slots) = (&self.liveness.spans[value.index()], &mut self.slots);
        data.home.unwrap_or_else(|| {
            let offset = *self.offsets[value.index()].get_or_insert_with(|| {
                let is_free =
                    |slot: &Slot| slot.is_vector == data.is_vector && slot.free_from <= span.start;
                let index = slots.iter().position(is_free).unwrap_or_else(|| {
                    slots.push(Slot {
                        offset: self.stack_bytes,
                        is_vector: data.is_vector,
                        free_from: 0,
                    });
                    self.stack_bytes += size;
                    slots.len() - 1
                });
                slots[index].free_from = span.end;
                slots[index].offset
            });
            (RSP.plus(offset as i32), size)
        })
    }

    fn in_memory(&mut self, value: Reg) -> Location {
        let (address, size) = self.memory(value);
        Location::Memory(address, size)
    }

    fn locate(&mut self, registers: &Registers, value: Reg) -> Location {
        match registers.find(value) {
            _ if !value.is_virtual() => Location::Reg(value),
            Some(reg) => Location::Reg(reg),
            None => self.in_memory(value),
        }
    }

    fn place(&mut self, value: Reg) -> Place {
        match self.locate(&{ self.registers }, value) {
            Location::Reg(reg) => Place::Reg(reg),
            _ => Place::Memory(self.memory(value).0),
        }
    }

    fn copy(&mut self, from: Location, to: Location) {
        moves::emit(&mut self.output[self.label], Move { from, to });
    }

    /// A register of `allowed` that `registers` has free, and that saves moves if there is one.
    fn free_register(&self, registers: &Registers, value: Reg, allowed: RegSet) -> Option<Reg> {
        let is_free = |&reg: &Reg| allowed.contains(reg) && registers.is_free(reg);
        self.preferences
            .get(value)
            .filter(is_free)
            .or_else(|| preferences::ORDER.into_iter().find(is_free))
    }

    /// Frees a register for `value`, and not one of `locked`.
    fn make_room(&mut self, value: Reg, locked: RegSet) -> Reg {
        let allowed = self.class(value).minus(locked);
        self.free_register(&self.registers, value, allowed).unwrap_or_else(|| {
            let gain = |&reg: &Reg| {
                let next_use =
                    self.registers.values[reg.index()].map_or(NEVER, |it| self.next_uses.get(it));
                u64::from(next_use.saturating_sub(self.position))
                    * (1 + u64::from(self.registers.clean.contains(reg)))
            };
            let reg =
                allowed.iter().max_by_key(gain).expect("no instruction needs all the registers");
            if let Some(spill) = self.vacate(reg) {
                self.copy(spill.from, spill.to);
            }
            reg
        })
    }

    /// Takes the value out of a register, and returns the store that this needs.
    fn vacate(&mut self, reg: Reg) -> Option<Move> {
        let value = self.registers.values[reg.index()].take()?;
        (!self.registers.clean.contains(reg))
            .then(|| Move { from: Location::Reg(reg), to: self.in_memory(value) })
    }

    /// Brings a value into a register, and adds that to `locked`.
    fn load(&mut self, value: Reg, locked: &mut RegSet) -> Reg {
        let found = if value.is_virtual() { self.registers.find(value) } else { Some(value) };
        let reg = found.unwrap_or_else(|| {
            let (reg, from) = (self.make_room(value, *locked), self.in_memory(value));
            self.copy(from, Location::Reg(reg));
            self.assign(reg, value, true);
            reg
        });
        *locked = locked.with(reg);
        reg
    }

    fn assign(&mut self, reg: Reg, value: Reg, is_clean: bool) {
        self.registers.put(reg, value, is_clean);
        self.preferences.suggest(value, reg);
    }
}
