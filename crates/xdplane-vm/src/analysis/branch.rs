//! What a conditional jump reveals on each of its edges.

use super::value::Pointer;
use super::{Range, Region, State, Value};
use crate::isa::{Cond, Operand, Test};
use crate::limits::MAX_LINEAR_BYTES;

impl State {
    /// The states where the test holds and where it fails; `None` for what cannot happen.
    pub(crate) fn branch(&self, test: Test) -> [Option<Self>; 2] {
        [test.cond, test.cond.negated()].map(|cond| self.clone().assume(Test { cond, ..test }))
    }

    fn assume(mut self, test: Test) -> Option<Self> {
        let Test { cond, wide, .. } = test;
        match (self.reg(test.left), self.operand(test.right)) {
            (Value::Scalar(left), Value::Scalar(right)) => {
                let narrowed = Range::assume(cond, wide, left, right)?;
                self.regs[usize::from(test.left)] = Value::Scalar(narrowed.0);
                if let Operand::Reg(reg) = test.right {
                    self.regs[usize::from(reg)] = Value::Scalar(narrowed.1);
                }
                for (before, after) in [(left, narrowed.0), (right, narrowed.1)] {
                    if let Some(link) = before.link.filter(|_| after != before) {
                        self.narrow_class(link, after)?;
                    }
                }
            }
            _ if !wide => {}
            (Value::Pointer(pointer), Value::PacketEnd) => self.compare_with_end(pointer, cond),
            (Value::PacketEnd, Value::Pointer(pointer)) => {
                self.compare_with_end(pointer, cond.mirrored());
            }
            (Value::Pointer(pointer), zero) | (zero, Value::Pointer(pointer))
                if zero.constant() == Some(0) =>
            {
                self.compare_with_null(pointer, cond)?;
            }
            _ => {}
        }
        Some(self)
    }

    fn compare_with_null(&mut self, tested: Pointer, cond: Cond) -> Option<()> {
        let if_not_null = |pointer| Pointer { nullable: false, ..pointer };
        let is_null = match cond {
            Cond::Eq if tested.is_never_zero() => return None,
            Cond::Eq if if_not_null(tested).is_never_zero() => true,
            Cond::Ne if tested.nullable => false,
            _ => return Some(()),
        };
        self.rewrite(|value| match value {
            Value::Pointer(pointer)
                if pointer.nullable && pointer.id.number == tested.id.number =>
            {
                Some(if is_null { Value::exactly(0) } else { Value::Pointer(if_not_null(pointer)) })
            }
            _ => None,
        });
        Some(())
    }

    /// `tested cond data_end` holds.
    fn compare_with_end(&mut self, tested: Pointer, cond: Cond) {
        let room = match cond {
            _ if tested.nullable || !matches!(tested.region, Region::Packet { .. }) => return,
            Cond::Le | Cond::Eq => 0,
            Cond::Lt => 1,
            _ => return,
        };
        // As an unsigned number the pointer is now between 0 and data_end, however it wrapped
        // before. So its offset is at most the length, and above -2^32.
        self.min_len = self.min_len.max(tested.offset.smin.min(MAX_LINEAR_BYTES.into()) + room);
        self.rewrite(|value| {
            let Value::Pointer(mut pointer) = value else { return None };
            let Region::Packet { room: known } = pointer.region else { return None };
            let behind = i32::try_from(tested.id.delta.wrapping_sub(pointer.id.delta)).ok()?;
            if pointer.id.number != tested.id.number {
                return None;
            }
            let room = room + i64::from(behind);
            let possible = Range::signed(i64::MIN, i64::from(MAX_LINEAR_BYTES) - room);
            pointer.offset = pointer.offset.meet(possible).unwrap_or(pointer.offset);
            pointer.region = Region::Packet { room: known.max(Some(room)) };
            Some(Value::Pointer(pointer))
        });
    }
}
