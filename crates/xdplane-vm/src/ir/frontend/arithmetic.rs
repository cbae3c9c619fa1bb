//! Arithmetic and comparisons.

use super::Frontend;
use crate::analysis::State;
use crate::ir::{Op, Value};
use crate::isa::{AluOp, Operand, Reg, Test, mask};

impl Frontend<'_> {
    pub(super) fn alu(
        &mut self,
        state: &State,
        op: AluOp,
        wide: bool,
        dst: Reg,
        src: Operand,
    ) -> Value {
        if let Some(unchanged) = unchanged_operand(state, op, wide, dst, src) {
            return self.operand(state, unchanged);
        }
        let right = self.operand(state, src);
        let left = if op.reads_dst() { self.register(state, dst) } else { right };
        self.b.alu(op, wide, left, right)
    }

    pub(super) fn test(&mut self, state: &State, test: Test) -> Value {
        let operands = [self.register(state, test.left), self.operand(state, test.right)];
        self.b.emit(Op::Compare(test.cond, test.wide), &operands)
    }
}

/// The operand that an instruction only copies, because it clears bits that are already clear.
fn unchanged_operand(
    state: &State,
    op: AluOp,
    wide: bool,
    dst: Reg,
    src: Operand,
) -> Option<Operand> {
    let width = mask(if wide { 64 } else { 32 });
    let (operand, kept) = match op {
        AluOp::Mov => (src, width),
        AluOp::Truncate(bits) => (Operand::Reg(dst), mask(bits.into())),
        AluOp::And => (Operand::Reg(dst), state.operand(src).constant()? & width),
        _ => return None,
    };
    let highest = state.operand(operand).range().umax;
    (highest.leading_zeros() >= 64 - kept.trailing_ones()).then_some(operand)
}
