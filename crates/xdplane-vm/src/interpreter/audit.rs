//! Follows the interpreter and asserts everything that the analysis claims. For tests.

use super::{Observer, Registers, Snapshot, next_block};
use crate::analysis::{Access, Analysis, Pointer, Region, State, Value};
use crate::cfg::{BlockId, Exit};
use crate::isa::{Op, Pc};
use crate::limits::STACK_SIZE;
use crate::pointer;
use crate::runtime::{Machine, Shape};

pub(crate) struct Auditor<'a> {
    analysis: &'a Analysis<'a>,
    block: BlockId,
    /// `None` before the first instruction of a block.
    state: Option<State>,
    /// The blocks that made the calls under way.
    callers: Vec<BlockId>,
    /// Whether the stack may have changed since it was last checked.
    may_have_stored: bool,
}

impl<'a> Auditor<'a> {
    pub(crate) fn new(analysis: &'a Analysis<'a>) -> Self {
        Self { analysis, block: 0, state: None, callers: Vec::new(), may_have_stored: true }
    }
}

impl Observer for Auditor<'_> {
    fn start(&mut self) {
        *self = Self::new(self.analysis);
    }

    fn before(&mut self, &Snapshot { pc, registers, machine, .. }: &Snapshot<'_>) {
        let state = self.state.take().or_else(|| self.analysis.entry(self.block).cloned());
        let mut state =
            state.unwrap_or_else(|| panic!("{pc}: reached, but held to be unreachable"));
        let check = Check { pc, state: &state, machine };
        check.registers(registers);
        if std::mem::take(&mut self.may_have_stored) {
            check.unwritten_words();
            check.slots();
        } else if pc == self.analysis.graph.blocks[self.block].body.start {
            check.slots();
        }
        let op = self.analysis.code.ops[pc];
        self.may_have_stored =
            !matches!(op, Op::Alu { .. } | Op::Load { .. } | Op::Branch { .. } | Op::Jump { .. });
        if let Some((place, kind)) = op.memory() {
            let base = registers[usize::from(place.base)];
            let found =
                machine.resolve(base.wrapping_add_signed(place.offset.into()), place.size, kind);
            let access = state.access(place, kind);
            assert!(
                found.is_ok() || !needs_no_check(&access, base),
                "{pc}: {access:?}, but {found:?}"
            );
        }

        let block = &self.analysis.graph.blocks[self.block];
        let falls_out = matches!(block.exit, Exit::FallThrough) && pc + 1 == block.body.end;
        if falls_out || pc == block.body.end {
            self.block = next_block(self.analysis.graph, self.block, &mut self.callers, registers);
        } else {
            state.step(op, self.analysis.resources);
            self.state = Some(state);
        }
    }
}

fn needs_no_check(access: &Access, base: u64) -> bool {
    match *access {
        Access::Slot(_) | Access::Context(..) | Access::Global { .. } => true,
        Access::Stack { proven, .. } => proven,
        Access::Proven { unless_null } | Access::Slice { unless_null, .. } => {
            !unless_null || base != 0
        }
        Access::Packet | Access::Value | Access::Unknown { .. } => false,
    }
}

struct Check<'a, 'b> {
    pc: Pc,
    state: &'a State,
    machine: &'a Machine<'b>,
}

impl Check<'_, '_> {
    fn registers(&self, registers: &Registers) {
        let Self { pc, state, machine } = *self;
        assert_eq!(state.depth(), machine.depth, "{pc}: depth");
        assert!(state.min_len <= self.packet_len(), "{pc}: length {}", state.min_len);
        for (reg, (&claim, &number)) in state.regs.iter().zip(registers).enumerate() {
            assert!(self.holds(claim, number), "{pc}: r{reg} is {number:#x}, not {claim:?}");
        }
    }

    fn slots(&self) {
        for (depth, frame) in self.state.frames.iter().enumerate() {
            for slot in &frame.slots {
                let number = self.load(depth, slot.offset, slot.size);
                assert!(self.holds(slot.value, number), "{}: {number:#x} is not {slot:?}", self.pc);
            }
            for &(offset, backing) in &frame.dynptrs {
                let start = pointer::to_start_of(self.machine.cpu.stack_frame(depth));
                let found = self.machine.dynptr(start + u64::from(offset));
                let holds = found.is_ok_and(|it| backing.kind().is_none_or(|kind| kind == it.kind));
                assert!(holds, "{}: {found:?} is not {backing:?}", self.pc);
            }
        }
    }

    fn unwritten_words(&self) {
        for (depth, frame) in self.state.frames.iter().enumerate() {
            for word in (0..STACK_SIZE / 8).filter(|word| frame.written >> word & 1 == 0) {
                assert_eq!(
                    self.load(depth, 8 * word, 8),
                    0,
                    "{}: stack word {word} was written",
                    self.pc
                );
            }
        }
    }

    fn load(&self, depth: usize, offset: u32, size: u32) -> u64 {
        self.machine.arena().load(self.machine.cpu.stack_frame(depth) + offset, size)
    }

    fn packet_len(&self) -> i64 {
        (self.machine.frame.end - self.machine.frame.data).into()
    }

    fn holds(&self, claim: Value, number: u64) -> bool {
        match claim {
            Value::Unknown => true,
            Value::Scalar(range) => range.contains(number),
            Value::PacketEnd => number == u64::from(self.machine.frame.end),
            Value::Pointer(claim) => claim.nullable && number == 0 || self.points(claim, number),
        }
    }

    fn points(&self, claim: Pointer, number: u64) -> bool {
        let start = match claim.region {
            Region::Context => pointer::CONTEXT,
            Region::Map { index: Some(index), .. } => pointer::map_handle(index),
            Region::Map { index: None, shape } => {
                let map =
                    pointer::map_index(number).and_then(|index| self.machine.resources.map(index));
                return claim.offset.umax > 0
                    || map.is_some_and(|map| Shape::of(map.definition()) == shape);
            }
            Region::Stack { depth, .. } => {
                pointer::to_start_of(self.machine.cpu.stack_frame(depth))
            }
            Region::Packet { .. } => self.machine.frame.data.into(),
            Region::Slice(slice) => {
                let Some(offset) = claim.offset.constant().filter(|_| !slice.is_stale) else {
                    return true;
                };
                return self.machine.readable(number.wrapping_sub(offset)) >= slice.size;
            }
            // Far from its value, a pointer's tag no longer says where it began.
            Region::Value { .. } if claim.offset.umax > 1 << 16 => return true,
            Region::Value { readable, writable, .. } => {
                let bounds = self.machine.bounds(pointer::tag(number));
                if bounds.readable < readable || bounds.writable < writable {
                    return false;
                }
                pointer::to_start_of(pointer::tag(number))
            }
        };
        let offset = number.wrapping_sub(start);
        let fits = |room| i128::from(offset as i64) + i128::from(room) <= self.packet_len().into();
        claim.offset.contains(offset) && claim.room(self.state.min_len).is_none_or(fits)
    }
}
