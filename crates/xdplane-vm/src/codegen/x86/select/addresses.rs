//! Addresses, and their confinement to the arena.

use smallvec::SmallVec;
use xdplane_arena::BOUNDS_TABLE;

use super::Selector;
use crate::codegen::confinement::Confinement;
use crate::codegen::x86::code::Operand;
use crate::codegen::x86::opcodes::{self, Basic};
use crate::codegen::x86::operands::{ARENA, Address, FRAME, Reg};
use crate::ir::{Inst, Memory, Op, Space, Value};
use crate::isa::AluOp;

impl Selector<'_> {
    /// Where a load, a store, or an access to a field goes, and its size.
    pub(super) fn place_of(&mut self, Inst { op, args, .. }: &Inst) -> (Address, u32) {
        match (op, op.memory()) {
            (_, Some(memory)) => (self.address(memory, args[0]), memory.size),
            (&(Op::Read(field) | Op::Write(field)), _) => {
                let base = if field.is_of_frame() { FRAME } else { self.reg(args[0]) };
                (base.plus(field.layout().0 as i32), field.layout().1)
            }
            _ => unreachable!("{op:?} accesses no memory"),
        }
    }

    pub(super) fn address(&mut self, Memory { space, offset, .. }: Memory, base: Value) -> Address {
        if space == Space::Bounds {
            return Address { index: Some(self.scaled(base)), ..ARENA.plus(offset + BOUNDS_TABLE) };
        } else if !space.is_in_arena() {
            return self.sum(&[base], offset.into(), true);
        }
        let (index, offset) = match Confinement::of(self.function[base].highest, offset) {
            Confinement::Inside
                if let Some(addr) = self.number(base)
                    && let Ok(addr) = i32::try_from(addr as i64 + i64::from(offset)) =>
            {
                return ARENA.plus(addr);
            }
            Confinement::Inside => (self.scaled(base), offset),
            Confinement::TruncateBase => {
                let base = self.reg(base);
                ((self.low_half(base), 0), offset)
            }
            Confinement::TruncateSum => {
                let sum = self.reg(base).plus(offset);
                ((self.define(opcodes::LEA, Operand::Memory(sum)), 0), 0)
            }
        };
        Address { index: Some(index), ..ARENA.plus(offset) }
    }

    /// The address for an atomic instruction. In the arena it is rounded down, since a locked access
    /// to two cache lines stalls every core, or traps.
    pub(super) fn aligned_address(&mut self, memory: Memory, base: Value) -> Address {
        let address = self.address(memory, base);
        if !memory.space.is_in_arena()
            || address.index.is_none() && address.offset % memory.size as i32 == 0
        {
            return address;
        }
        let (whole, mask) =
            (self.define(opcodes::LEA.wide(true), Operand::Memory(address)), -(memory.size as i32));
        self.update_by(Basic::And.with_immediate(8, mask), whole, mask as u64).plus(0)
    }

    pub(super) fn low_half(&mut self, reg: Reg) -> Reg {
        self.define(opcodes::MOV, Operand::Any(reg))
    }

    /// Another value and a shift of up to 3, which together give a value in all 64 bits.
    fn as_scaled(&self, value: Value) -> Option<(Value, u8)> {
        let (&Op::Alu(op, wide), &[index, by]) =
            (&self.function[value].op, &self.function[value].args[..])
        else {
            return None;
        };
        let shift = match (op, self.number(by)?) {
            (AluOp::Shl, shift @ 1..=3) => shift as u8,
            (AluOp::Mul, factor @ (2 | 4 | 8)) => factor.ilog2() as u8,
            _ => return None,
        };
        (wide || self.function[index].bits <= u64::from(u32::MAX >> shift))
            .then_some((index, shift))
    }

    fn scaled(&mut self, value: Value) -> (Reg, u8) {
        let (index, shift) = self.as_scaled(value).unwrap_or((value, 0));
        (self.reg(index), shift)
    }

    /// The sum of up to two values and a constant. Unless it is `wide`, only its low half is right.
    pub(super) fn sum(&mut self, addends: &[Value], mut constant: i64, wide: bool) -> Address {
        let (mut parts, function) = (SmallVec::<[Value; 2]>::new(), self.function);
        let mut pending: SmallVec<[Value; 4]> = addends.into();
        while let Some(value) = pending.pop() {
            match (self.number(value), &function[value].op, &function[value].args[..]) {
                (Some(number), ..) => constant = constant.wrapping_add(number as i64),
                (_, &Op::Alu(AluOp::Add, is_wide), &[left, right])
                    if (is_wide || !wide)
                        && (self.uses[value] == 1
                            || addends.len() == 1 && self.immediate(right, true).is_some())
                        && self.hoisted[value].is_none()
                        && let all = parts.iter().chain(&pending).chain([&left, &right])
                        && all.filter(|&&it| self.number(it).is_none()).count() <= 2 =>
                {
                    pending.extend([left, right]);
                }
                _ => parts.push(value),
            }
        }
        parts.sort_by_key(|&it| self.as_scaled(it).is_some());
        let has_index =
            parts.len() == 2 || parts.first().is_some_and(|&it| self.as_scaled(it).is_some());
        let index = has_index.then(|| parts.pop()).flatten();
        let (base, index) =
            (parts.first().map(|&it| self.reg(it)), index.map(|it| self.scaled(it)));
        if !wide || i32::try_from(constant).is_ok() {
            return Address { base, index, offset: constant as i32 };
        }
        let index = match (base, index) {
            (Some(_), Some(_)) => {
                let both = Operand::Memory(Address { base, index, offset: 0 });
                Some((self.define(opcodes::LEA.wide(true), both), 0))
            }
            _ => index.or(base.map(|it| (it, 0))),
        };
        // The system tends to map a map's tables near the arena, whose address is at hand.
        match i32::try_from(constant.wrapping_sub(self.arena as i64)) {
            Ok(distance) => Address { index, ..ARENA.plus(distance) },
            Err(_) => Address { index, ..self.constant(constant as u64).plus(0) },
        }
    }
}
