//! Moves, and arithmetic on numbers.

use super::Walker;
use crate::code::{Operand, Reg};
use crate::number::{Binary, Bits, LOW_HALF, Operator, Range, mask_of};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Link, Mark, Note, Value};

impl Walker<'_> {
    pub(super) fn copy(&mut self, dst: Reg, src: Operand, narrow: bool) -> Step {
        let value = match src {
            Operand::Constant(number) => {
                Value::exactly(if narrow { number & mask_of(4) } else { number })
            }
            Operand::Reg(src) if !narrow => self.share(src)?,
            Operand::Reg(src) => {
                let links = self.rules.has(Rule::NarrowCopies);
                let value = if links && src != dst { self.share(src)? } else { self.read(src)? };
                self.truncated(
                    &Value { link: if links { value.link } else { Link::NONE }, ..value },
                    4,
                )
            }
        };
        self.write(dst, value)
    }

    /// The low bytes of a value, as a number.
    pub(super) fn truncated(&mut self, value: &Value, bytes: u32) -> Value {
        if !value.is_number() {
            return self.mangled(Range::of_bytes(bytes));
        } else if value.range.whole.umax <= mask_of(bytes) {
            return *value;
        }
        let link = self.linked(value, Operator::And.whole(), mask_of(bytes));
        Value { range: value.range.truncated(bytes), link, ..*value }
    }

    /// What the current instruction leaves of a pointer.
    pub(super) fn mangled(&self, range: Range) -> Value {
        Value { note: Note::Mangled(self.state.pc as u32), ..Value::number(range) }
    }

    /// The low bytes of a value with their sign extended, as a number.
    pub(super) fn sign_extended(&mut self, value: &Value, bytes: u32) -> Value {
        if !value.is_number() {
            return self.mangled(Range::ANY.sign_extended(bytes));
        } else if value.range.whole.umax <= mask_of(bytes) >> 1 {
            return *value;
        }
        let spare = u64::from(64 - 8 * bytes);
        let left = Operator::ShiftLeft.whole();
        let range = left.apply(&value.range, &Range::exactly(spare));
        let shifted = Value { range, link: self.linked(value, left, spare), ..*value };
        let link = self.linked(&shifted, Operator::SignedShiftRight.whole(), spare);
        Value { range: value.range.sign_extended(bytes), link, ..*value }
    }

    pub(super) fn sign_extend(&mut self, dst: Reg, src: Reg, bytes: u32, narrow: bool) -> Step {
        let value = self.share(src)?;
        let value = self.sign_extended(&value, bytes);
        let value = if narrow { self.truncated(&value, 4) } else { value };
        self.write(dst, value)
    }

    pub(super) fn negate(&mut self, dst: Reg, narrow: bool) -> Step {
        let value = self.read(dst)?;
        let is_known = value.is_number() && self.rules.has(Rule::Negation);
        let range = if is_known {
            Binary { operator: Operator::Sub, narrow }.apply(&Range::ZERO, &value.range)
        } else {
            Range::ANY
        };
        self.write(dst, Value { origin: value.origin, ..Value::number(range) })
    }

    pub(super) fn swap(&mut self, dst: Reg, bytes: u32, reverses: bool) -> Step {
        let value = self.read(dst)?;
        let mut range = Range::ANY;
        if self.rules.has(Rule::SwapsAndDivision) {
            let bits = if value.is_number() { value.range.bits } else { Bits::ANY };
            range = Range::of_bits(bits.map(|bits| match reverses {
                true => bits.swap_bytes() >> (64 - 8 * bytes),
                false => bits & mask_of(bytes),
            }));
        }
        self.write(dst, Value { origin: value.origin, ..Value::number(range) })
    }

    pub(super) fn arithmetic(&mut self, op: Binary, dst: Reg, src: Operand) -> Step {
        let (mut right, mut left) = (self.operand(src)?, self.read(dst)?);
        match src {
            Operand::Constant(0) if op.operator.is_division() => {
                return Err(self.refuse(
                    "instruction",
                    "a division by zero",
                    "divide by something else",
                ));
            }
            Operand::Constant(by) if op.operator.is_shift() && by >= op.width() => {
                let message =
                    format!("a shift of a {}-bit number by {} bits", op.width(), by as i64);
                return Err(self.refuse("instruction", message, "shift by less than the width"));
            }
            _ => {}
        }
        // An operand that varies is needed again if the result, or the other operand, is tested.
        let is_linear = matches!(op.operator, Operator::Add | Operator::Sub);
        let is_small = |value: &Value| value.range.whole.umax <= LOW_HALF;
        let mut is_sum = false;
        if let Operand::Reg(src) = src
            && is_linear
            && right.is_number()
            && right.constant().is_none()
            && self.rules.has(Rule::Relations)
        {
            right = self.share(src)?;
            is_sum = left.is_number()
                && is_small(&left)
                && is_small(&right)
                && src != dst
                && (op.operator == Operator::Sub || left.constant().is_none());
            left = if is_sum { self.share(dst)? } else { left };
        }
        let result = match left.is_number() && right.is_number() {
            true => {
                let left = self.split_sign_mask(op, dst, left, &right)?;
                let mut result = self.compute(op, &left, &right);
                if is_sum && result.constant().is_none() {
                    self.remember_sum(op, &left, &right, &mut result);
                }
                result
            }
            false => self.pointer_arithmetic(op, &left, &right)?,
        };
        self.write(dst, result)
    }

    /// A mask that is 0 or -1 selects a constant or nothing. Each case gets a path of its own.
    fn split_sign_mask(&mut self, op: Binary, dst: Reg, left: Value, right: &Value) -> Step<Value> {
        let bounds = if op.narrow {
            (left.range.low.smin, left.range.low.smax)
        } else {
            (left.range.whole.smin, left.range.whole.smax)
        };
        let is_selection = bounds == (-1, 0) && matches!(op.operator, Operator::And | Operator::Or);
        if !is_selection || right.constant().is_none() || !self.rules.has(Rule::SignMasks) {
            return Ok(left);
        }
        let with = |mask| Value { origin: left.origin, ..Value::exactly(mask) };
        let mut other = self.state.clone();
        *other.reg_mut(dst) = with(0);
        self.defer(other)?;
        Ok(with(u64::MAX))
    }

    fn compute(&mut self, op: Binary, left: &Value, right: &Value) -> Value {
        let origin = self.origins.both(left.origin, right.origin);
        if !self.is_understood(op, &right.range) {
            return Value::ANY;
        }
        let mut range = op.apply(&left.range, &right.range);
        let is_negative = |value: &Value| {
            if op.narrow { value.range.low.smin < 0 } else { value.range.whole.smin < 0 }
        };
        if op.operator == Operator::Mul
            && (is_negative(left) || is_negative(right))
            && !self.rules.has(Rule::SignedProducts)
        {
            range = Range::of_bits(range.bits);
        }
        if op.operator == Operator::Sub && left.link.is_some() && right.link.root == left.link.root
        {
            range = self
                .difference(op, left, right)
                .and_then(|known| range.meet(&known))
                .unwrap_or(range);
        }
        let link = match (left.constant(), right.constant()) {
            (None, Some(constant)) => self.linked(left, op, constant),
            (Some(constant), None)
                if op.operator == Operator::Add
                    && right.link.is_some()
                    && self.rules.has(Rule::Relations) =>
            {
                self.linked(right, op, constant)
            }
            _ => Link::NONE,
        };
        // A pointer that has become a number is still blamed on that after an offset is added.
        Value { origin, link, note: left.note, ..Value::number(range) }
    }

    /// Whether this version works out the range of an operation.
    fn is_understood(&self, op: Binary, right: &Range) -> bool {
        let constant = if op.narrow { right.low.constant() } else { right.constant() };
        match op.operator {
            Operator::Add | Operator::Sub | Operator::And => true,
            Operator::Mul | Operator::Or | Operator::Xor => {
                constant.is_some() || self.rules.has(Rule::VariableOperands)
            }
            operator if operator.is_shift() => {
                constant.is_some_and(|by| by < op.width())
                    || self.rules.has(Rule::Relations) && constant.is_none()
            }
            _ if constant.is_some() => self.rules.has(Rule::SwapsAndDivision),
            _ => self.rules.has(Rule::Relations),
        }
    }

    /// What is known of the difference of two related numbers.
    fn difference(&mut self, op: Binary, left: &Value, right: &Value) -> Option<Range> {
        let (divisor, is_whole) = if left.link == right.link {
            (1, true)
        } else {
            self.links.divisor(left.link, right.link)?
        };
        if !self.rules.has(Rule::Relations) {
            return None;
        }
        self.origins.mark(left.origin, Mark::Precise);
        self.origins.mark(right.origin, Mark::Precise);
        let remainder = Range::signed(0, divisor as i64 - 1);
        if is_whole || op.narrow { Some(remainder) } else { Range::ANY.meet_low_half(&remainder) }
    }

    /// The link of the result of an operation with a constant, if this version keeps one.
    fn linked(&mut self, input: &Value, op: Binary, constant: u64) -> Link {
        use Operator::*;
        let is_offset = matches!(op.operator, Add | Sub) && input.link.is_root();
        let is_kept = input.link.is_some()
            && !matches!(op.operator, Xor | Rem | SignedDiv | SignedRem)
            && (is_offset
                && op == Add.whole()
                && constant <= i32::MAX as u64
                && self.rules.has(Rule::OffsetCopies)
                || is_offset && self.rules.has(Rule::AnyOffsetCopies)
                || self.rules.has(Rule::Relations));
        let constant = if op.narrow { constant & mask_of(4) } else { constant };
        if is_kept { self.links.derive(input.link, &input.range, op, constant) } else { Link::NONE }
    }
}
