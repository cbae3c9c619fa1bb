//! Follows each register's base as the interpreter does: see `runtime::provenance`.
//!
//! Only a program with a pointer that the analysis cannot vouch for gets any of this code.

use super::Frontend;
use crate::analysis::{self, Access, Analysis, Pointer, Region, State};
use crate::ir::{self, Builder, Field, Input, Service, Space, Value, Var};
use crate::isa::{AccessKind, AluOp, Cond, FRAME_POINTER, MemOperand, Op, Operand, Reg};
use crate::limits::MAX_CALL_DEPTH;
use crate::pointer;
use crate::runtime::provenance::{self, NEAR, Spills, Use};
use crate::runtime::slice;

/// For each depth of call, a bit for each word of the stack.
pub(super) type Words = [u64; MAX_CALL_DEPTH];

/// A pointer, its base and the packet's epoch, and whether the pointer must be a map.
pub(super) type Origin = ([Value; 3], bool);

pub(super) fn is_needed(analysis: &Analysis<'_>) -> bool {
    let mut is_needed = false;
    analysis.for_each(|_, op, state| is_needed |= unproven(state, op).next().is_some());
    is_needed
}

/// The words that are loaded or stored whole through a pointer whose offset is not fixed. Their bases
/// are kept in [`Spills`], and those of all others in variables.
pub(super) fn indirect_words(analysis: &Analysis<'_>) -> Words {
    let mut words = Words::default();
    analysis.for_each(|_, op, state| {
        match op.memory().filter(|it| it.0.size == 8).map(|(at, kind)| state.access(at, kind)) {
            Some(Access::Stack { within, .. } | Access::Slice { buffer: Some(within), .. }) => {
                within.bytes.for_each(|byte| words[within.depth] |= 1 << (byte / 8))
            }
            Some(Access::Unknown { may_be_stack: true }) => words.fill(u64::MAX),
            _ => {}
        }
    });
    words
}

/// Ends the packet unless a pointer may be used.
pub(super) fn check(b: &Builder, ([pointer, base, epoch], is_map): Origin) {
    let (unusual, done, distance) = (b.cold_block(), b.block(), b.sub(pointer, base));
    let is_near = if is_map {
        b.compare(Cond::Eq, distance, 0)
    } else {
        b.guard(b.compare(Cond::Ge, b.add(base, -1), b.add(epoch, -1)), unusual);
        b.compare(Cond::Lt, b.add(distance, NEAR), 2 * NEAR)
    };
    b.branch(is_near, done, unusual);
    b.enter(unusual);
    b.emit(
        ir::Op::Service(Service::CheckProvenance),
        &[pointer, base, epoch, b.constant(u32::from(is_map))],
    );
    b.jump(done);
    b.enter(done);
}

/// The pointers of `op` whose bases the analysis cannot vouch for.
fn unproven(state: &State, op: Op) -> impl Iterator<Item = Use> {
    // With room for an instruction's own offset.
    const FARTHEST: i64 = NEAR as i64 - (1 << 16);
    provenance::uses(op).filter(move |used| match state.reg(used.reg) {
        analysis::Value::Pointer(Pointer { offset, .. }) if used.is_map => {
            offset.constant() != Some(0)
        }
        analysis::Value::Pointer(Pointer { region: Region::Slice(slice), offset, .. }) => {
            match op.memory() {
                Some((at, kind)) => matches!(state.access(at, kind), Access::Unknown { .. }),
                None => slice.is_stale || offset.umax > slice.size.into(),
            }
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

impl Frontend<'_> {
    /// Ends the packet unless `op` may use its pointers. For an access that may go anywhere, the check
    /// is left to the search for where it goes.
    pub(super) fn check_provenance(&mut self, state: &State, op: Op) {
        let (b, tracks_bases) = (self.b, self.tracks_bases);
        for used in unproven(state, op).filter(|_| tracks_bases) {
            let pointer = b.add(self.register(state, used.reg), i32::from(used.offset));
            let origin = ([pointer, self.base(state, used.reg), self.get(Var::Epoch)], used.is_map);
            match op.memory().map(|(at, kind)| state.access(at, kind)) {
                Some(Access::Unknown { .. }) => self.unchecked = Some(origin),
                _ => check(b, origin),
            }
        }
    }

    /// The base of `result`, which `op` is about to leave in a register.
    pub(super) fn base_of(&mut self, state: &State, op: Op, result: Value) -> Option<Value> {
        let b = self.b;
        Some(match op {
            _ if !self.tracks_bases => return None,
            Op::Alu { op: AluOp::Mov, wide: true, src, .. } => self.operand_base(state, src),
            Op::Alu { op: AluOp::Add | AluOp::Sub, wide: true, dst, src: Operand::Imm(_) } => {
                self.base(state, dst)
            }
            Op::Alu { op: AluOp::Add, wide: true, dst, src } => {
                b.max(self.base(state, dst), self.operand_base(state, src))
            }
            Op::Alu { op: AluOp::Sub, wide: true, dst, src } => {
                b.select(b.shr(self.operand_base(state, src), 32), 0, self.base(state, dst))
            }
            Op::MapHandle { .. } => result,
            Op::Global { map, .. } => self.global(map, 0),
            Op::Load { from: at, .. } | Op::Atomic { at, .. } if at.size == 8 => {
                if let Some(vars) = self.spill_variables(state, at) {
                    let [stored, base] = vars.map(|var| self.get(var));
                    return Some(b.select(b.compare(Cond::Eq, stored, result), base, 0));
                }
                let (entry, is_in_stack) = self.spill_entry(state, at)?;
                let [stored, base] = [0, 8].map(|offset| b.load(Space::Host, (entry, offset), 8));
                b.select(b.and(is_in_stack, b.compare(Cond::Eq, stored, result)), base, 0)
            }
            Op::Load { from, .. } => match state.access(from, AccessKind::Read) {
                Access::Context(holds, _) if holds.is_packet_pointer() => self.get(Var::Epoch),
                Access::Unknown { .. } => {
                    let to_offset = i64::from(from.offset) - pointer::CONTEXT as i64;
                    let offset = b.add(self.register(state, from.base), to_offset);
                    let fields = self.analysis.code.program_type().packet_pointers();
                    let is_field = fields.map(|field| b.compare(Cond::Eq, offset, field));
                    b.select(is_field.reduce(|any, it| b.or(any, it))?, self.get(Var::Epoch), 0)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// As [`slice::base`].
    pub(super) fn slice_base(&mut self, result: Value, size: Value, writable: bool) -> Value {
        let b = self.b;
        let size = b.shl(b.min(size, slice::UNBOUNDED), slice::SIZE_SHIFT);
        let epoch = b.shl(self.get(Var::Epoch), slice::EPOCH_SHIFT);
        let address = b.or(b.truncate(result, 32), slice::flags(writable));
        b.select(result, b.or(address, b.or(size, epoch)), 0)
    }

    /// Keeps the base of what a store may put on the stack.
    pub(super) fn spill_base(&mut self, state: &State, to: MemOperand, src: Operand) {
        if !self.tracks_bases || to.size != 8 {
            return;
        }
        let words = [self.operand(state, src), self.operand_base(state, src)];
        if let Some(vars) = self.spill_variables(state, to) {
            vars.into_iter().zip(words).for_each(|(var, word)| self.set(var, word));
        } else if let Some((entry, _)) = self.spill_entry(state, to) {
            self.b.store_words(Space::Host, entry, 16, &words);
        }
    }

    fn spill_variables(&self, state: &State, word: MemOperand) -> Option<[Var; 2]> {
        let Access::Slot(slot) = state.access(word, AccessKind::Read) else { return None };
        let (depth, index) = (slot.depth as u8, (slot.bytes.start / 8) as u8);
        (self.indirect_words[slot.depth] >> index & 1 == 0)
            .then_some([Var::Spilled(depth, index), Var::SpilledBase(depth, index)])
    }

    /// The entry of [`Spills`] for a word that may be on the stack, and whether it is there.
    fn spill_entry(&mut self, state: &State, word: MemOperand) -> Option<(Value, Value)> {
        match state.access(word, AccessKind::Read) {
            Access::Unknown { may_be_stack: true } => {}
            access if access.on_stack().is_some() => {}
            _ => return None,
        }
        let (b, last) = (self.b, Spills::WORDS as u64);
        let (pointer, cpu) = (self.register(state, word.base), b.input(Input::Cpu));
        let [stack, words] =
            [Field::SpillStack, Field::SpillWords].map(|it| b.emit(ir::Op::Read(it), &[cpu]));
        let offset = b.sub(b.add(pointer, i32::from(word.offset)), stack);
        let index = b.shr(b.truncate(offset, 32), 3);
        // The entries are outside the arena, so only the limit on the index confines the access.
        Some((b.add(words, b.shl(b.min(index, last), 4)), b.compare(Cond::Lt, index, last)))
    }

    fn base(&mut self, state: &State, reg: Reg) -> Value {
        match reg {
            FRAME_POINTER => self.register(state, reg),
            _ => self.get(Var::base(reg, state.depth())),
        }
    }

    fn operand_base(&mut self, state: &State, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.base(state, reg),
            Operand::Imm(_) => self.b.constant(0),
        }
    }
}
