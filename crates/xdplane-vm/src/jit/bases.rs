//! Follows each register's base, as the interpreter does: see `machine::provenance`.
//!
//! Nothing here generates code unless the plan [tracks bases](super::plan::Plan::bases).

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, Value, condcodes::IntCC};

use super::memory::Address;
use super::runtime::{self, Site};
use super::translator::{Translator, Var};
use crate::Cpu;
use crate::analysis::{self, Access, Pointer, Region, State};
use crate::isa::{AluOp, FRAME_POINTER, Op, Operand, Place, Reg, Touch};
use crate::machine::context::Field;
use crate::machine::pointer;
use crate::machine::provenance::{self, FIRST_EPOCH, NEAR, POINTER_FIELDS, Spills, Use};

/// The pointers of `op` whose bases the analysis cannot vouch for.
pub(super) fn doubtful(state: &State, op: Op) -> impl Iterator<Item = Use> {
    // With room for an instruction's own offset.
    const FARTHEST: i64 = NEAR as i64 - (1 << 16);
    provenance::uses(op).filter(move |used| match state.reg(used.reg) {
        analysis::Value::Pointer(Pointer { offset, .. }) if used.is_map => {
            offset.constant() != Some(0)
        }
        // A load or a store there is checked against the object itself, and not by its tag.
        analysis::Value::Pointer(Pointer {
            region: Region::Stack { .. } | Region::Packet { .. },
            ..
        }) if op.memory().is_some() => false,
        analysis::Value::Pointer(Pointer { offset, .. }) => {
            offset.smin < -FARTHEST || offset.smax > FARTHEST
        }
        analysis::Value::PacketEnd => false,
        value => value.constant().is_none_or(|number| pointer::tag(number) != 0),
    })
}

impl Translator<'_> {
    pub(super) fn start_epoch(&mut self) {
        if self.plan.bases {
            let first = self.constant(FIRST_EPOCH);
            self.set(Var::Epoch, first);
        }
    }

    /// Ends the packet unless `op` may use its pointers.
    pub(super) fn check_provenance(&mut self, state: &State, site: Site, op: Op) {
        if !self.plan.bases {
            return;
        }
        for used in doubtful(state, op) {
            self.release();
            let (pointer, base) = (self.reg(state, used.reg), self.base(state, used.reg));
            let pointer = self.b.ins().iadd_imm_s(pointer, i64::from(used.offset));
            let epoch = self.get(Var::Epoch);
            let (unusual, done) = (self.cold_block(), self.b.create_block());
            let distance = self.b.ins().isub(pointer, base);
            let is_near = if used.is_map {
                self.b.ins().icmp_imm_u(IntCC::Equal, distance, 0)
            } else {
                let [from, to] = [base, epoch].map(|it| self.b.ins().iadd_imm_s(it, -1));
                let is_current = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, from, to);
                self.go_on_if(is_current, unusual);
                let shifted = self.b.ins().iadd_imm_s(distance, NEAR as i64);
                self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, shifted, 2 * NEAR as i64)
            };
            self.b.ins().brif(is_near, done, &[], unusual, &[]);
            self.enter(unusual);
            let is_map = self.constant(used.is_map.into());
            let args = self.hand_over(&[pointer, base, epoch, is_map]);
            self.call(runtime::check_provenance, site, args);
            self.b.ins().jump(done, &[]);
            self.enter(done);
        }
    }

    /// The base of `result`, which `op` is about to leave in a register.
    pub(super) fn base_of(&mut self, state: &State, op: Op, result: Value) -> Option<Value> {
        if !self.plan.bases {
            return None;
        }
        Some(match op {
            Op::Alu { op: AluOp::Mov, wide: true, src, .. } => self.operand_base(state, src),
            Op::Alu { op: AluOp::Add | AluOp::Sub, wide: true, dst, src: Operand::Imm(_) } => {
                self.base(state, dst)
            }
            Op::Alu { op: op @ (AluOp::Add | AluOp::Sub), wide: true, dst, src } => {
                let (left, right) = (self.base(state, dst), self.operand_base(state, src));
                if op == AluOp::Add {
                    self.b.ins().umax(left, right)
                } else {
                    let (tag, zero) = (self.b.ins().ushr_imm_u(right, 32), self.constant(0));
                    self.b.ins().select(tag, zero, left)
                }
            }
            Op::MapHandle { .. } => result,
            Op::Global { offset, .. } => self.b.ins().iadd_imm_s(result, -i64::from(offset)),
            Op::Load { from: at, .. } | Op::Atomic { at, .. } if at.size == 8 => {
                let (word, in_stack) = self.spill_word(state, at)?;
                let [stored, base] = [0, 8].map(|offset| self.read((word.0, offset), 8));
                let is_same = self.b.ins().icmp(IntCC::Equal, stored, result);
                let (holds, zero) = (self.b.ins().band(in_stack, is_same), self.constant(0));
                self.b.ins().select(holds, base, zero)
            }
            Op::Load { from, .. } => match state.access(from, Touch::Read) {
                Access::Context(Field::Data | Field::DataEnd | Field::DataMeta) => {
                    self.get(Var::Epoch)
                }
                Access::Unknown { .. } => {
                    let base = self.reg(state, from.base);
                    let to_offset = i64::from(from.offset) - pointer::CONTEXT as i64;
                    let offset = self.b.ins().iadd_imm_s(base, to_offset);
                    let below = POINTER_FIELDS as i64;
                    let is_field = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, offset, below);
                    let (epoch, zero) = (self.get(Var::Epoch), self.constant(0));
                    self.b.ins().select(is_field, epoch, zero)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Follows a helper that has left its result in r0.
    pub(super) fn follow_helper(&mut self, depth: usize, helper: &crate::helpers::Helper) {
        if self.plan.bases && helper.starts_epoch() {
            let epoch = self.get(Var::Epoch);
            let next = self.b.ins().iadd_imm_s(epoch, 1);
            self.set(Var::Epoch, next);
        }
        if helper.gives_pointer() {
            self.make_result_its_base(depth);
        }
    }

    pub(super) fn make_result_its_base(&mut self, depth: usize) {
        if self.plan.bases {
            let result = self.get(Var::register(0, depth));
            self.set(Var::base(0, depth), result);
        }
    }

    /// Keeps the base of what a store may put on the stack.
    pub(super) fn spill_base(&mut self, state: &State, to: Place, src: Operand) {
        if self.plan.bases
            && to.size == 8
            && let Some((word, _)) = self.spill_word(state, to)
        {
            let (value, base) = (self.operand(state, src), self.operand_base(state, src));
            self.write(word, 8, value);
            self.write((word.0, 8), 8, base);
        }
    }

    /// The entry of [`Spills`] for a place that may be on the stack, and whether it is there.
    fn spill_word(&mut self, state: &State, place: Place) -> Option<(Address, Value)> {
        match state.access(place, Touch::Read) {
            Access::Slot(_) | Access::Stack { .. } | Access::Unknown { .. } => {}
            _ => return None,
        }
        let (base, cpu) = (self.reg(state, place.base), self.cpu());
        let stack = self.read((cpu, offset_of!(Cpu, spills.stack) as i32), 4);
        let words = self.read((cpu, offset_of!(Cpu, spills.words) as i32), 8);
        let pointer = self.b.ins().iadd_imm_s(base, i64::from(place.offset));
        let offset = self.b.ins().isub(pointer, stack);
        let offset = self.truncate(offset, 32);
        let (index, last) =
            (self.b.ins().ushr_imm_u(offset, 3), self.constant(Spills::WORDS as u64));
        let in_stack = self.b.ins().icmp(IntCC::UnsignedLessThan, index, last);
        // This is outside the arena, so only the limit on the index confines it.
        let index = self.b.ins().umin(index, last);
        let offset = self.b.ins().ishl_imm_u(index, 4);
        Some(((self.b.ins().iadd(words, offset), 0), in_stack))
    }

    fn base(&mut self, state: &State, reg: Reg) -> Value {
        match reg {
            FRAME_POINTER => self.reg(state, reg),
            _ => self.get(Var::base(reg, state.depth())),
        }
    }

    fn operand_base(&mut self, state: &State, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.base(state, reg),
            Operand::Imm(_) => self.constant(0),
        }
    }
}
