//! Loads, stores and atomic operations.

use super::Selector;
use crate::codegen::x86::code::{Exit, Fixed, Operand, Source, ValueData};
use crate::codegen::x86::encode::Immediate;
use crate::codegen::x86::opcodes::{self, Basic, Condition, Opcode};
use crate::codegen::x86::operands::{Address, RAX, RSP, Reg, RegSet, VECTOR};
use crate::ir::{Effects, Field, Inst, Memory, Op, Order, Value};
use crate::isa::{AluOp, AtomicOp, Cond};

/// The instruction that zero-extends an operand of `size` bytes.
pub(super) fn zero_extension(size: u32) -> Opcode {
    match size {
        1 => opcodes::MOVZX8,
        2 => opcodes::MOVZX16,
        _ => opcodes::MOV.sized(size),
    }
}

impl Selector<'_> {
    pub(super) fn load(&mut self, value: Value) -> Reg {
        let (address, size) = self.place_of(&self.function[value]);
        if self.has_home(value) {
            return self.at_home(address, size);
        } else if size == VECTOR {
            let result = self.new_value(ValueData { is_vector: true, home: None });
            self.pair(opcodes::VMOVDQU, Operand::Def(result), Operand::Memory(address));
            return result;
        }
        self.define(zero_extension(size), Operand::Memory(address))
    }

    fn has_home(&self, value: Value) -> bool {
        matches!(self.function[value].op, Op::Read(field @ (Field::Data | Field::End))
            if !self.effects.overlaps(Effects::of_field(field)))
    }

    /// The size of a load that its only user can make in its place, now.
    pub(super) fn absorbable_size(&self, value: Value) -> Option<u32> {
        let (size, since) = match self.function[value].op {
            Op::Read(field) if !self.has_home(value) => (field.layout().1, self.barrier),
            Op::Load(memory) if memory.order == Order::Plain => (memory.size, self.barrier),
            Op::Load(memory) => (memory.size, self.clock),
            _ => return None,
        };
        (self.uses[value] == 1 && self.loaded_at[value] >= since).then_some(size)
    }

    /// Where the low `size` bytes of such a load are.
    pub(super) fn absorbed_load(&mut self, value: Value, size: u32) -> Option<Address> {
        (self.absorbable_size(value)? >= size).then(|| self.place_of(&self.function[value]).0)
    }

    pub(super) fn store(&mut self, inst: &Inst) -> Option<Reg> {
        let ((address, size), value) = (self.place_of(inst), inst.args[inst.args.len() - 1]);
        if size == VECTOR {
            let value = self.reg(value);
            self.pair(opcodes::VMOVDQU_TO, Operand::Use(value), Operand::Memory(address));
        } else if let Some((op, operand)) = self.as_modification(inst, size) {
            self.modify(op, 0, (address, size), operand);
        } else {
            self.store_value((address, size), value);
        }
        if inst.op.memory().is_some_and(|it| it.order == Order::Atomic) {
            let (opcode, digit, _) = Basic::Or.with_immediate(4, 0);
            self.pair(
                opcode.with(Opcode::LOCK),
                Operand::Digit(digit),
                Operand::Memory(RSP.plus(0)),
            )
            .immediate = Immediate::Number(0, 1);
        }
        None
    }

    pub(super) fn store_value(&mut self, (address, size): (Address, u32), value: Value) {
        if let Some(number) = self.immediate(value, size == 8) {
            let opcode = opcodes::MOV_IMMEDIATE_TO.sized(size);
            self.pair(opcode, Operand::Digit(0), Operand::Memory(address)).immediate =
                Immediate::Number(number as u64, size.min(4) as u8);
        } else {
            let value = self.reg(value);
            self.pair(opcodes::MOV_TO.sized(size), Operand::Use(value), Operand::Memory(address));
        }
    }

    /// The operation and its other operand, if a store only changes what was loaded from there.
    fn as_modification(&self, store: &Inst, size: u32) -> Option<(Basic, Value)> {
        let (function, stored) = (self.function, *store.args.last()?);
        let (&Op::Alu(op, wide), &[left, right]) =
            (&function[stored].op, &function[stored].args[..])
        else {
            return None;
        };
        let is_same_place = |load: Value| {
            matches!((&function[load].op, &store.op), (Op::Load(from), Op::Store(to)) if from == to)
                && function[load].args[0] == store.args[0]
                && self.absorbable_size(load).is_some()
        };
        let op = Basic::of(op).filter(|_| self.uses[stored] == 1 && (wide || size < 8))?;
        match (is_same_place(left), is_same_place(right) && op != Basic::Sub) {
            (true, _) => Some((op, right)),
            (_, true) => Some((op, left)),
            _ => None,
        }
    }

    /// Changes memory in one instruction, whose opcode gets `flags`.
    fn modify(&mut self, op: Basic, flags: u16, (address, size): (Address, u32), operand: Value) {
        if let Some(number) = self.immediate(operand, size == 8) {
            let (opcode, digit, size) = op.with_immediate(size, number);
            self.pair(opcode.with(flags), Operand::Digit(digit), Operand::Memory(address))
                .immediate = Immediate::Number(number as u64, size);
        } else {
            let operand = self.reg(operand);
            self.pair(
                op.opcode_to().sized(size).with(flags),
                Operand::Use(operand),
                Operand::Memory(address),
            );
        }
    }

    pub(super) fn zero(&mut self, memory: Memory, base: Value) -> Option<Reg> {
        let zeroes = self.vector_constant([0; VECTOR as usize]);
        for skip in (0..memory.size).step_by(VECTOR as usize) {
            let address =
                self.address(Memory { offset: memory.offset + skip as i32, ..memory }, base);
            let opcode = if memory.size - skip < VECTOR {
                opcodes::VMOVDQU_HALF_TO
            } else {
                opcodes::VMOVDQU_TO
            };
            self.pair(opcode, Operand::Use(zeroes), Operand::Memory(address));
        }
        None
    }

    pub(super) fn atomic(&mut self, value: Value, op: AtomicOp, memory: Memory) -> Option<Reg> {
        let (args, size) = (&self.function[value].args, memory.size);
        let address = self.aligned_address(memory, args[0]);
        let AtomicOp::Modify { op, .. } = op else {
            let (new, expected) = (self.reg(args[1]), self.source(args[2]));
            let old = self.compare_exchange((address, size), expected, new);
            // An exchange that succeeds leaves the upper half as it was.
            return Some(if size == 8 { old } else { self.low_half(old) });
        };
        let opcode = match (Basic::of(op), op) {
            (Some(op), _) if self.uses[value] == 0 => {
                self.modify(op, Opcode::LOCK, (address, size), args[1]);
                return None;
            }
            (_, AluOp::Add) => opcodes::XADD,
            (Some(op), _) => return Some(self.modify_and_fetch(op, (address, size), args[1])),
            (None, _) => opcodes::XCHG,
        };
        let operand = self.reg(args[1]);
        Some(self.update(opcode.sized(size).with(Opcode::LOCK), operand, Operand::Memory(address)))
    }

    fn compare_exchange(
        &mut self,
        (address, size): (Address, u32),
        expected: Source,
        new: Reg,
    ) -> Reg {
        let (old, opcode) = (self.new_reg(), opcodes::CMPXCHG.sized(size).with(Opcode::LOCK));
        let fixed = Fixed {
            inputs: vec![(expected, RAX)],
            outputs: vec![(old, RAX)],
            clobbered: RegSet::EMPTY.with(RAX),
        };
        self.pair(opcode, Operand::Use(new), Operand::Memory(address)).fixed = Some(fixed.into());
        old
    }

    /// No one instruction does this, so it tries until nothing has come between.
    fn modify_and_fetch(
        &mut self,
        op: Basic,
        (address, size): (Address, u32),
        operand: Value,
    ) -> Reg {
        let [attempt, again, done] = [(); 3].map(|()| self.following_block());
        self.jump(attempt);
        self.enter(attempt);
        let (old, operand) =
            (self.define(zero_extension(size), Operand::Memory(address)), self.reg(operand));
        let new = self.update(op.opcode().sized(size), old, Operand::Any(operand));
        self.compare_exchange((address, size), Source::Reg(old), new);
        self.end(Exit::Branch(Condition::of(Cond::Eq), [done, again]));
        self.enter(again);
        self.jump(attempt);
        self.enter(done);
        old
    }
}
