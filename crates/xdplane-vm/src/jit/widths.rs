//! Moving between widths, without the extensions that Cranelift would leave in.
//!
//! These shortcuts look only at the instructions that made a value, never at the analysis, so
//! `in_arena` can rely on them.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

use super::translator::Translator;
use crate::isa::mask;

pub(super) fn integer(bits: u32) -> Type {
    Type::int(bits as u16).unwrap_or(I64)
}

/// The bits of any number up to the greatest. `None` stands for an overflow.
fn up_to(greatest: Option<u64>) -> u64 {
    greatest.map_or(u64::MAX, |it| u64::MAX.checked_shr(it.leading_zeros()).unwrap_or(0))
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
        if self.possible_bits(value) <= mask(bits) {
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

    /// A mask of the bits that may be set in a 64-bit value.
    pub(super) fn possible_bits(&self, value: Value) -> u64 {
        const MOST_STEPS: u32 = 6;
        self.bits_within(value, MOST_STEPS)
    }

    fn bits_within(&self, value: Value, steps: u32) -> u64 {
        use InstructionData::{Binary, Load, Unary};
        let of = |value| if steps == 0 { u64::MAX } else { self.bits_within(value, steps - 1) };
        match self.maker(value) {
            Some(Load { opcode: Opcode::Uload8, .. }) => mask(8),
            Some(Load { opcode: Opcode::Uload16, .. }) => mask(16),
            Some(Load { opcode: Opcode::Uload32, .. }) => mask(32),
            Some(Unary { opcode: Opcode::Uextend, arg }) => {
                mask(self.b.func.dfg.value_type(arg).bits())
            }
            Some(Binary { opcode: Opcode::Bor, args: [a, b] }) => of(a) | of(b),
            Some(Binary { opcode: Opcode::Band, args: [a, b] }) => of(a) & of(b),
            Some(Binary { opcode: Opcode::Ishl, args: [a, by] }) => {
                self.as_constant(by).map_or(u64::MAX, |by| of(a).wrapping_shl(by as u32))
            }
            Some(Binary { opcode: Opcode::Iadd, args: [a, b] }) => up_to(of(a).checked_add(of(b))),
            Some(Binary { opcode: Opcode::Imul, args: [a, b] }) => up_to(of(a).checked_mul(of(b))),
            _ => self.as_constant(value).map_or(u64::MAX, |number| number as u64),
        }
    }

    pub(super) fn maker(&self, value: Value) -> Option<InstructionData> {
        let dfg = &self.b.func.dfg;
        Some(dfg.insts[dfg.value_def(dfg.resolve_aliases(value)).inst()?])
    }
}
