//! Moving between widths, without the extensions that Cranelift would leave in.
//!
//! These shortcuts look only at the instruction that made a value, never at the analysis, so
//! `in_arena` can rely on them.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

use super::translator::Translator;
use crate::isa::mask;

pub(super) fn integer(bits: u32) -> Type {
    Type::int(bits as u16).unwrap_or(I64)
}

impl Translator<'_> {
    pub(super) fn narrow(&mut self, value: Value, bits: u32) -> Value {
        if bits == 64 { value } else { self.b.ins().ireduce(integer(bits), value) }
    }

    pub(super) fn widen(&mut self, value: Value) -> Value {
        let is_wide = self.b.func.dfg.value_type(value) == I64;
        if is_wide { value } else { self.b.ins().uextend(I64, value) }
    }

    /// The low `bits` bits, zero-extended.
    pub(super) fn truncate(&mut self, value: Value, bits: u32) -> Value {
        if self.significant_bits(value) <= bits {
            value
        } else if bits.is_power_of_two() {
            let low = self.narrow(value, bits);
            self.widen(low)
        } else {
            self.b.ins().band_imm_u(value, mask(bits) as i64)
        }
    }

    /// Splits a 64-bit value into another and a constant that was added to it.
    pub(super) fn split_sum(&self, value: Value) -> Option<(Value, i64)> {
        match self.maker(value)? {
            InstructionData::Binary { opcode: Opcode::Iadd, args: [rest, step] } => {
                Some((rest, self.as_constant(step)?))
            }
            _ => None,
        }
    }

    pub(super) fn as_constant(&self, value: Value) -> Option<i64> {
        match self.maker(value)? {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        }
    }

    fn significant_bits(&self, value: Value) -> u32 {
        match self.maker(value) {
            Some(InstructionData::Load { opcode: Opcode::Uload8, .. }) => 8,
            Some(InstructionData::Load { opcode: Opcode::Uload16, .. }) => 16,
            Some(InstructionData::Load { opcode: Opcode::Uload32, .. }) => 32,
            Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) => {
                self.b.func.dfg.value_type(arg).bits()
            }
            _ => self.as_constant(value).map_or(64, |number| 64 - number.leading_zeros()),
        }
    }

    fn maker(&self, value: Value) -> Option<InstructionData> {
        let dfg = &self.b.func.dfg;
        Some(dfg.insts[dfg.value_def(dfg.resolve_aliases(value)).inst()?])
    }
}
