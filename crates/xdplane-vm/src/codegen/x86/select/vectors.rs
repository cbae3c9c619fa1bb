//! Operations on the lanes of vectors.

use super::Selector;
use crate::codegen::x86::code::{Operand, ValueData};
use crate::codegen::x86::encode::Immediate;
use crate::codegen::x86::opcodes::{self, packed};
use crate::codegen::x86::operands::{Reg, VECTOR};
use crate::ir::{Value, VectorOp};

impl Selector<'_> {
    /// `lane` is the size of each lane in bytes.
    pub(super) fn vector(&mut self, op: VectorOp, lane: usize, args: &[Value]) -> Reg {
        use VectorOp::*;
        let by_lane = |bytes: [u8; 4]| bytes[lane.ilog2() as usize];
        // The comparisons of 8-byte lanes came later, and are in another map.
        let comparison = |bytes| packed(1 + u8::from(lane == 8), by_lane(bytes));
        let opcode = match op {
            Parameter => unreachable!("a parameter is in no block's list"),
            Indices => {
                return self.vector_constant(std::array::from_fn(|at| {
                    if at % lane == 0 { (at / lane) as u8 } else { 0 }
                }));
            }
            Splat if let Some(number) = self.number(args[0]) => {
                return self
                    .vector_constant(std::array::from_fn(|at| number.to_le_bytes()[at % lane]));
            }
            Splat => {
                let scalar = Operand::Any(self.reg(args[0]));
                let first =
                    self.define_vector(opcodes::VMOVD.wide(lane == 8), Operand::None, scalar);
                return self.define_vector(
                    packed(2, by_lane([0x78, 0x79, 0x58, 0x59])),
                    Operand::None,
                    Operand::Any(first),
                );
            }
            Swap => {
                let order = self
                    .vector_constant(std::array::from_fn(|at| (at % 16) as u8 ^ (lane as u8 - 1)));
                let vector = Operand::Use(self.reg(args[0]));
                return self.define_vector(packed(2, 0x00), vector, Operand::Any(order));
            }
            Shl(by) | Shr(by) => {
                let (vector, result) = (self.reg(args[0]), self.new_vector());
                let digit = Operand::Digit(if matches!(op, Shl(_)) { 6 } else { 2 });
                self.emit(
                    packed(1, 0x70 + lane.ilog2() as u8),
                    [digit, Operand::Def(result), Operand::Use(vector)],
                )
                .immediate = Immediate::Number(by.into(), 1);
                return result;
            }
            SignBits => {
                let vector = self.reg(args[0]);
                return self.define(packed(1, 0xd7), Operand::Use(vector));
            }
            Extract(index) => return self.extract(args[0], index),
            Add => packed(1, by_lane([0xfc, 0xfd, 0xfe, 0xd4])),
            Sub => packed(1, by_lane([0xf8, 0xf9, 0xfa, 0xfb])),
            And => packed(1, 0xdb),
            AndNot => packed(1, 0xdf),
            Or => packed(1, 0xeb),
            Xor => packed(1, 0xef),
            Equal => comparison([0x74, 0x75, 0x76, 0x29]),
            Greater => comparison([0x64, 0x65, 0x66, 0x37]),
        };
        let is_better_swapped =
            matches!(op, Add | And | Or | Xor | Equal) && self.absorbable_size(args[0]).is_some();
        let [left, right] = if is_better_swapped { [args[1], args[0]] } else { [args[0], args[1]] };
        let (left, right) = (Operand::Use(self.reg(left)), self.operand(right, VECTOR));
        self.define_vector(opcode, left, right)
    }

    fn extract(&mut self, vector: Value, index: u8) -> Reg {
        let (mut half, result) = (self.reg(vector), self.new_reg());
        if index >= 2 {
            let whole = std::mem::replace(&mut half, self.new_vector());
            self.pair(opcodes::VEXTRACTI128_TO, Operand::Use(whole), Operand::Def(half))
                .immediate = Immediate::Number(1, 1);
        }
        self.pair(opcodes::VPEXTRQ_TO, Operand::Use(half), Operand::Def(result)).immediate =
            Immediate::Number((index % 2).into(), 1);
        result
    }

    pub(super) fn vector_constant(&mut self, bytes: [u8; VECTOR as usize]) -> Reg {
        let address = self.in_pool(&bytes);
        self.at_home(address, VECTOR)
    }

    fn new_vector(&mut self) -> Reg {
        self.new_value(ValueData { is_vector: true, home: None })
    }

    fn define_vector(&mut self, opcode: opcodes::Opcode, left: Operand, right: Operand) -> Reg {
        let result = self.new_vector();
        self.emit(opcode, [Operand::Def(result), left, right]);
        result
    }
}
