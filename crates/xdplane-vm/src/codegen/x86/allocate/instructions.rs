//! Finds registers for the operands of one instruction.

use super::Allocator;
use super::moves::{self, Location, Move};
use crate::codegen::x86::code::{Fixed, Inst, Operand, Source};
use crate::codegen::x86::encode::{Immediate, Place};
use crate::codegen::x86::liveness::NEVER;
use crate::codegen::x86::opcodes::{Opcode, VZEROUPPER};
use crate::codegen::x86::operands::{Reg, RegSet};

/// An operand in memory is loaded into a free register if it is used again within this many instructions.
const SOON: u32 = 24;

/// An instruction's position, one of its values, and the next use of that after the instruction.
type LaterUse = (u32, Reg, u32);

impl Allocator<'_> {
    pub(super) fn instruction(&mut self, inst: &Inst, later_uses: &[LaterUse]) {
        // A value that occurs twice has its true next use in its first entry.
        let next_use = |value| later_uses.iter().find(|it| it.1 == value).map_or(NEVER, |it| it.2);
        let (mut opcode, mut operands) = (inst.opcode, inst.operands);
        if let [Operand::Update(left, result), second, Operand::Any(right)] = operands
            && let Some(commuted) = opcode.commuted()
            && let can_go =
                (|value| next_use(value) == NEVER && self.registers.find(value).is_some())
            && !can_go(left)
            && can_go(right)
        {
            (opcode, operands) =
                (commuted, [Operand::Update(right, result), second, Operand::Any(left)]);
        }

        let mut locked = inst
            .fixed
            .as_ref()
            .map_or(RegSet::EMPTY, |fixed| self.fill_fixed(fixed, operands, next_use));
        let mut places = self.read_operands(opcode, operands, &mut locked, next_use);
        let mut written = RegSet::EMPTY;
        for (operand, place) in operands.into_iter().zip(&mut places) {
            if let Operand::Update(from, to) = operand {
                let reg = self.copy_unless_last(from, to, locked, next_use(from));
                (*place, written) = (Place::Reg(reg), written.with(reg));
                self.assign(reg, to, false);
            }
        }
        for &(_, value, next) in later_uses.iter().rev() {
            self.next_uses.set(value, next);
        }
        self.release_dead(later_uses);
        for &(value, reg) in inst.fixed.iter().flat_map(|fixed| &fixed.outputs) {
            self.assign(reg, value, false);
        }
        for (operand, place) in operands.into_iter().zip(&mut places) {
            // An instruction reads before it writes, so a result may take the register of any operand.
            if let Operand::Def(value) = operand
                && self.code.values[value.index()].home.is_none()
            {
                let reg = self.make_room(value, written);
                (*place, written) = (Place::Reg(reg), written.with(reg));
                self.assign(reg, value, false);
            }
        }
        self.release_dead(later_uses);
        self.encode(opcode, operands, places, inst.immediate);
    }

    fn release_dead(&mut self, values: &[LaterUse]) {
        for &(_, value, _) in values.iter().filter(|it| it.2 == NEVER) {
            self.registers.find(value).inspect(|&reg| self.registers.release(reg));
        }
    }

    fn read_operands(
        &mut self,
        opcode: Opcode,
        operands: [Operand; 3],
        locked: &mut RegSet,
        next_use: impl Fn(Reg) -> u32,
    ) -> [Place; 3] {
        // What is in a register already must not make way for another operand.
        for operand in operands {
            if let Operand::Use(value) | Operand::Any(value) = operand {
                self.registers.find(value).inspect(|&reg| *locked = locked.with(reg));
            }
        }
        operands.map(|operand| match operand {
            Operand::Use(value) => Place::Reg(self.load(value, locked)),
            Operand::Memory(address) => Place::Memory(address.map(|it| self.load(it, locked))),
            Operand::Any(value) => {
                let is_too_narrow = opcode.is(Opcode::WIDE)
                    && self.code.values[value.index()].home.is_some_and(|(_, size)| size < 8);
                let is_worth_a_register = next_use(value) < self.position + SOON
                    && self
                        .free_register(&self.registers, value, self.class(value).minus(*locked))
                        .is_some();
                if is_too_narrow || is_worth_a_register {
                    self.load(value, locked);
                }
                self.place(value)
            }
            _ => Place::None,
        })
    }

    /// A register that holds `from`, and that `to` can take over.
    fn copy_unless_last(&mut self, from: Reg, to: Reg, locked: RegSet, next_use: u32) -> Reg {
        let source = self.locate(&{ self.registers }, from);
        if let (Location::Reg(reg), NEVER) = (source, next_use) {
            return reg;
        }
        // If `from` itself is the best value to spill, no copy is needed.
        self.next_uses.set(from, next_use);
        let reg = self.make_room(to, locked);
        self.copy(source, Location::Reg(reg));
        reg
    }

    /// Clears the registers that an instruction insists on, fills those that it reads, and returns them.
    fn fill_fixed(
        &mut self,
        fixed: &Fixed,
        operands: [Operand; 3],
        next_use: impl Fn(Reg) -> u32,
    ) -> RegSet {
        let (before, mut moves) = (self.registers, Vec::new());
        let taken = fixed.inputs.iter().map(|it| it.1).chain(fixed.outputs.iter().map(|it| it.1));
        let taken = taken.fold(fixed.clobbered, RegSet::with);
        for &(source, reg) in &fixed.inputs {
            let from = match source {
                Source::Reg(value) => self.locate(&before, value),
                Source::Constant(number) => Location::Constant(number),
            };
            moves.push(Move { from, to: Location::Reg(reg) });
        }
        let is_operand = |value| {
            operands.into_iter().any(|operand| match operand {
                Operand::Use(it) | Operand::Any(it) => it == value,
                Operand::Memory(address) => address.regs().any(|it| it == value),
                _ => false,
            })
        };
        let is_input = |value| fixed.inputs.iter().any(|it| it.0 == Source::Reg(value));
        let needed_at = |this: &Self, value| match is_input(value) && !is_operand(value) {
            true => next_use(value),
            false => this.next_uses.get(value),
        };
        let mut displaced: Vec<_> = before.iter().filter(|&(reg, _)| taken.contains(reg)).collect();
        displaced.retain(|&(reg, value)| {
            fixed.clobbered.contains(reg) || !fixed.inputs.contains(&(Source::Reg(value), reg))
        });
        displaced.sort_by_key(|&(_, value)| needed_at(self, value));
        for (reg, value) in displaced {
            let (is_clean, allowed) = (before.clean.contains(reg), self.class(value).minus(taken));
            match self.free_register(&self.registers, value, allowed) {
                _ if needed_at(self, value) == NEVER => {}
                Some(other) if !is_clean || is_operand(value) => {
                    moves.push(Move { from: Location::Reg(reg), to: Location::Reg(other) });
                    self.registers.put(other, value, is_clean);
                }
                _ => moves.extend(self.vacate(reg)),
            }
            self.registers.release(reg);
        }
        moves::emit_together(&mut self.output[self.label], moves);
        taken
    }

    fn encode(
        &mut self,
        opcode: Opcode,
        operands: [Operand; 3],
        places: [Place; 3],
        last: Immediate,
    ) {
        let number = |index: usize| match (operands[index], places[index]) {
            (Operand::Digit(digit), _) => digit,
            (_, Place::Reg(reg)) => reg.number(),
            _ => 0,
        };
        let output = &mut self.output[self.label];
        // Code without AVX is slow on some processors while the upper halves are in use.
        if opcode.is(Opcode::CALL) && self.code.has_vectors {
            output.bare(VZEROUPPER, Immediate::None);
        }
        if !opcode.is(Opcode::PSEUDO) {
            output.encode(opcode, [number(0), number(1)], places[2], last);
        }
    }
}
