//! Which registers an instruction reads and writes.

use xdplane_abi::helper::Arg;

use super::{AtomicOp, Op, Operand, Reg};

/// A bit for each register.
pub(crate) type Set = u16;

pub(crate) const fn of(reg: Reg) -> Set {
    1 << reg
}

fn of_operand(operand: Operand) -> Set {
    match operand {
        Operand::Reg(reg) => of(reg),
        Operand::Imm(_) => 0,
    }
}

/// The registers that must hold something.
pub(crate) fn read_by(op: Op) -> Set {
    match op {
        Op::Alu { op, dst, src, .. } => of_operand(src) | if op.reads_dst() { of(dst) } else { 0 },
        Op::Load { from, .. } => of(from.base),
        Op::Store { to, src, .. } => of(to.base) | of_operand(src),
        Op::Atomic { op, at, src } => {
            of(at.base) | of(src) | if matches!(op, AtomicOp::CompareExchange) { of(0) } else { 0 }
        }
        Op::Branch { test, .. } => of(test.left) | of_operand(test.right),
        Op::Helper(helper) => {
            let needed = (1..).zip(helper.args).filter(|(_, arg)| **arg != Arg::FormatArg);
            needed.fold(0, |set, (reg, _)| set | of(reg))
        }
        _ => 0,
    }
}

pub(crate) fn written_by(op: Op) -> Set {
    match op {
        Op::Alu { dst, .. }
        | Op::MapHandle { dst, .. }
        | Op::Global { dst, .. }
        | Op::Load { dst, .. }
        | Op::Unsupported { dst, .. } => of(dst),
        Op::Atomic { op, src, .. } => op.result(src).map_or(0, of),
        Op::Helper(_) => of(0),
        _ => 0,
    }
}
