//! Follows each register's base: see `runtime::provenance`.

use xdplane_abi::helper::Returns;

use super::{Registers, operand};
use crate::isa::{AluOp, Op, Operand, SAVED};
use crate::pointer;
use crate::runtime::provenance::{self, FIRST_EPOCH};
use crate::runtime::{FaultKind, Machine, slice};

pub(super) struct Bases {
    pub of: Registers,
    epoch: u64,
}

impl Bases {
    pub(super) fn new() -> Self {
        Self { of: Registers::default(), epoch: FIRST_EPOCH }
    }

    /// Checks the pointers that `op` is about to use, and returns that of a load or a store. For a
    /// helper it returns the last argument, which is the size of any slice.
    #[inline]
    pub(super) fn check(
        &self,
        op: Op,
        registers: &Registers,
        machine: &Machine<'_>,
    ) -> Result<u64, FaultKind> {
        let pointer = provenance::uses(op).try_fold(0, |_, used| {
            let reg = usize::from(used.reg);
            let pointer = registers[reg].wrapping_add_signed(used.offset.into());
            machine.check_provenance(op, used.is_map, [pointer, self.of[reg], self.epoch])?;
            Ok(pointer)
        })?;
        Ok(if let Op::Helper(helper) = op { registers[helper.args.len()] } else { pointer })
    }

    /// Follows `op`, which has run. `checked` is what [`check`](Self::check) returned.
    #[inline]
    pub(super) fn follow(
        &mut self,
        op: Op,
        checked: u64,
        registers: &Registers,
        machine: &mut Machine<'_>,
    ) {
        let (offset, program_type) =
            (checked.wrapping_sub(pointer::CONTEXT) as i64, machine.program_type);
        let is_packet_pointer =
            || program_type.field(offset, 4, false).is_some_and(|it| it.0.is_packet_pointer());
        let (value, spills) = (|reg: u8| registers[usize::from(reg)], &mut machine.cpu.spills);
        let (dst, base) = match op {
            Op::Alu { op, wide: true, dst, src } => {
                let (left, right) = (self.of[usize::from(dst)], self.operand(src));
                let base = match op {
                    AluOp::Mov => right,
                    AluOp::Add => left.max(right),
                    AluOp::Sub if pointer::tag(right) == 0 => left,
                    _ => 0,
                };
                (dst, base)
            }
            Op::Alu { dst, .. } => (dst, 0),
            Op::MapHandle { dst, .. } => (dst, value(dst)),
            Op::Global { dst, offset, .. } => (dst, value(dst).wrapping_sub(offset.into())),
            Op::Load { dst, from, .. } if from.size == 8 => (dst, spills.base(checked, value(dst))),
            Op::Load { dst, .. } if is_packet_pointer() => (dst, self.epoch),
            Op::Load { dst, .. } => (dst, 0),
            Op::Store { to, src, .. } if to.size == 8 => {
                return spills.store(checked, operand(registers, src), self.operand(src));
            }
            Op::Atomic { op, at, src } => match op.result(src) {
                Some(dst) if at.size == 8 => (dst, spills.base(checked, value(dst))),
                Some(dst) => (dst, 0),
                None => return,
            },
            Op::Helper(helper) => {
                self.epoch += u64::from(provenance::starts_epoch(helper));
                self.of[1..SAVED.start].fill(0);
                match helper.returns {
                    Returns::Slice { writable, .. } => {
                        (0, slice::base(value(0), checked, writable, self.epoch))
                    }
                    _ => (0, if helper.returns_pointer() { value(0) } else { 0 }),
                }
            }
            _ => return,
        };
        self.of[usize::from(dst)] = base;
    }

    fn operand(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Reg(reg) => self.of[usize::from(reg)],
            Operand::Imm(_) => 0,
        }
    }
}
