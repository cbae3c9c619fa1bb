//! Sequences that both the frontend and the passes emit. The checks are special cases of
//! `runtime::memory`, which defines a valid access.

use xdplane_arena::GRANULE_SHIFT;

use super::{Address, Builder, Field, Input, Op, Space, Value};
use crate::isa::{AccessKind, AtomicOp, Cond, mask};
use crate::pointer;
use crate::runtime::CpuState;

impl Builder {
    pub(crate) fn is_in_packet(&self, pointer: Value, size: u32) -> Value {
        let (start, end) = (self.data_meta(), self.read(Field::End));
        let above = self.compare(Cond::Ge, pointer, start);
        self.and(above, self.compare(Cond::Le, pointer, self.sub(end, size)))
    }

    /// Whether the bytes are within the map value that the pointer's tag names.
    pub(crate) fn is_in_value(&self, pointer: Value, size: u32, kind: AccessKind) -> Value {
        let entry = self.shl(self.shr(pointer, 32 + GRANULE_SHIFT), 3);
        let allowed =
            self.load(Space::Bounds, (entry, if kind == AccessKind::Read { 0 } else { 4 }), 4);
        let offset = self.sub(pointer, self.shr(pointer, 32));
        // The tag's low bits stay in, so that a carry into them fails the comparison.
        let offset = self.and(offset, mask(32 + pointer::ALIGNMENT.ilog2()));
        self.compare(Cond::Le, self.add(offset, size), allowed)
    }

    pub(crate) fn data_meta(&self) -> Value {
        self.sub(self.read(Field::Data), self.read(Field::Metadata))
    }

    /// A place in the running packet's [image](CpuState::image_of).
    pub(crate) fn in_image(&self, offset: u32) -> Address {
        let bottom = self.sub(self.input(Input::Stack), self.input(Input::StackBeneath));
        let index = self.and(self.read(Field::Packet), CpuState::IMAGES - 1);
        let image = self.add(bottom, self.mul(index, CpuState::IMAGE_BYTES));
        (image, (CpuState::STACK_TO_IMAGES + offset) as i32)
    }

    /// What an atomic operation on `size` bytes leaves in place of `old`.
    pub(crate) fn updated(&self, op: AtomicOp, size: u32, old: Value, operands: &[Value]) -> Value {
        match op {
            AtomicOp::Modify { op, .. } => self.alu(op, size == 8, old, operands[0]),
            AtomicOp::CompareExchange => {
                let is_expected = self.emit(Op::Compare(Cond::Eq, size == 8), &[old, operands[1]]);
                self.truncate(self.select(is_expected, operands[0], old), 8 * size)
            }
        }
    }
}
