//! Sets of lanes, and arithmetic on vectors.

use crate::ir::{Builder, Op, Operand, Value, VectorOp};
use crate::isa::{AluOp, mask};

/// A set of lanes: those that are all ones in a vector, or all the others. Without a vector, all or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mask {
    vector: Option<Value>,
    is_negated: bool,
}

impl Mask {
    pub(super) const ALL: Self = Self { vector: None, is_negated: false };
    pub(super) const NONE: Self = Self { vector: None, is_negated: true };

    pub(super) fn of(vector: Value) -> Self {
        Self { vector: Some(vector), is_negated: false }
    }

    /// Itself if `holds`, and otherwise the other lanes.
    pub(super) fn is(self, holds: bool) -> Self {
        Self { is_negated: self.is_negated == holds, ..self }
    }
}

/// Emits operations on lanes of `size` bytes.
#[derive(Clone, Copy)]
pub(super) struct Vectors<'a> {
    pub b: &'a Builder,
    pub size: u32,
}

impl Vectors<'_> {
    pub(super) fn bits(self) -> u32 {
        8 * self.size
    }

    pub(super) fn emit(self, op: VectorOp, args: &[Value]) -> Value {
        self.b.emit(Op::Vector(op, self.size as u8), args)
    }

    pub(super) fn splat(self, number: impl Operand) -> Value {
        self.emit(VectorOp::Splat, &[number.value(self.b)])
    }

    /// With a constant as the second operand.
    pub(super) fn with(self, op: VectorOp, vector: Value, number: u64) -> Value {
        self.emit(op, &[vector, self.splat(number)])
    }

    pub(super) fn shift(self, vector: Value, by: u32, is_up: bool) -> Value {
        let op = if is_up { VectorOp::Shl(by as u8) } else { VectorOp::Shr(by as u8) };
        match self.size {
            _ if by == 0 => vector,
            _ if by >= self.bits() => self.splat(0),
            // Bytes are shifted in pairs, and then lose what has come from their neighbours.
            1 => self.with(
                VectorOp::And,
                Self { size: 2, ..self }.emit(op, &[vector]),
                if is_up { 0xff << by & 0xff } else { 0xff >> by },
            ),
            _ => self.emit(op, &[vector]),
        }
    }

    pub(super) fn and(self, left: Mask, right: Mask) -> Mask {
        let (op, args, is_negated) =
            match (left.vector, right.vector, left.is_negated, right.is_negated) {
                (None, _, false, _) | (_, None, _, true) => return right,
                (None, ..) | (_, None, ..) => return left,
                (Some(a), Some(b), false, false) => (VectorOp::And, [a, b], false),
                (Some(a), Some(b), true, false) | (Some(b), Some(a), false, true) => {
                    (VectorOp::AndNot, [a, b], false)
                }
                (Some(a), Some(b), true, true) => (VectorOp::Or, [a, b], true),
            };
        Mask { vector: Some(self.emit(op, &args)), is_negated }
    }

    pub(super) fn or(self, left: Mask, right: Mask) -> Mask {
        self.and(left.is(false), right.is(false)).is(false)
    }

    /// Zeroes the other lanes.
    pub(super) fn keep(self, lanes: Mask, vector: Value) -> Value {
        self.and(lanes, Mask::of(vector)).vector.unwrap_or_else(|| self.splat(0))
    }

    pub(super) fn blend(self, lanes: Mask, then: Value, otherwise: Value) -> Value {
        match lanes {
            Mask::ALL => then,
            _ => self.emit(
                VectorOp::Xor,
                &[otherwise, self.keep(lanes, self.emit(VectorOp::Xor, &[then, otherwise]))],
            ),
        }
    }

    /// A number with a bit for each byte of the lanes.
    pub(super) fn as_number(self, lanes: Mask) -> Value {
        let bits = lanes
            .vector
            .map_or(self.b.constant(mask(32)), |it| self.emit(VectorOp::SignBits, &[it]));
        if lanes.is_negated { self.b.folded_alu(AluOp::Xor, bits, mask(32)) } else { bits }
    }

    /// The lanes whose index is less than `count`.
    pub(super) fn first(self, count: Value) -> Mask {
        Mask::of(
            self.emit(VectorOp::Greater, &[self.splat(count), self.emit(VectorOp::Indices, &[])]),
        )
    }

    /// Combines each pair of lanes into one of twice the size, until they have `size` bytes.
    pub(super) fn widen(self, op: VectorOp, vector: Value, size: u32) -> Value {
        if self.size >= size {
            return vector;
        }
        let wider = Self { size: 2 * self.size, ..self };
        let halves = [
            wider.with(VectorOp::And, vector, mask(self.bits())),
            wider.shift(vector, self.bits(), false),
        ];
        wider.widen(op, wider.emit(op, &halves), size)
    }
}
