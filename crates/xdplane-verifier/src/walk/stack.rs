//! The stack: spills, and bytes of which less is known.

use std::ops::Range as Offsets;

use super::Walker;
use super::memory::{Access, extent};
use crate::code::Operand;
use crate::number::Range;
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::state::{Byte, Kind, Link, Mark, Note, Object, Origin, Slot, Value};

/// The slot that has a negative offset, and the place of the byte in it.
pub(super) fn locate(offset: i64) -> (usize, usize) {
    ((-offset - 1) as usize / 8, offset.rem_euclid(8) as usize)
}

/// Each slot that has some of the offsets, with the places of those in it.
fn slots(offsets: Offsets<i64>) -> impl Iterator<Item = (usize, Offsets<usize>)> {
    let starts =
        (offsets.start & !7..offsets.end).step_by(8).filter(move |_| offsets.start < offsets.end);
    starts.map(move |start| {
        let place = |offset: i64| (offset - start).clamp(0, 8) as usize;
        (locate(start).0, place(offsets.start)..place(offsets.end))
    })
}

impl Walker<'_> {
    pub(super) fn slot_mut(&mut self, frame: usize, index: usize) -> &mut Slot {
        &mut self.state.frames[frame].stack[index]
    }

    /// Checks the bounds of an access, makes the frame that large, and gives the offsets.
    pub(super) fn reach_stack(
        &mut self,
        frame: usize,
        pointer: &Value,
        access: Access,
    ) -> Step<Offsets<i64>> {
        let (first, end) = extent(pointer, access);
        if first >= 0 || end > 0 || first < -512 && first < -self.rules.frame_bytes() {
            return Err(self.out_of_bounds(
                pointer,
                access,
                -self.rules.frame_bytes()..0,
                "the function's stack",
            ));
        }
        let frame = &mut self.state.frames[frame];
        let (used, slots) = (&mut self.stack_used[frame.function], locate(first).0 + 1);
        *used = (-first as u32).max(*used);
        if frame.stack.len() < slots {
            frame.stack.resize(slots, Slot::UNWRITTEN);
        }
        Ok(first..end)
    }

    fn reach_aligned(
        &mut self,
        frame: usize,
        pointer: &Value,
        access: Access,
    ) -> Step<Offsets<i64>> {
        let offsets = self.reach_stack(frame, pointer, access)?;
        if !pointer.is_aligned(access) {
            let message = format!(
                "on the stack, an access of {0} bytes needs an address that is a multiple of {0}",
                access.size
            );
            return Err(self.refuse(
                "stack-bounds",
                message,
                "align the variable, or copy the bytes with __builtin_memcpy",
            ));
        }
        Ok(offsets)
    }

    /// Checks that some bytes may be read, and says whether they are all zero.
    pub(super) fn read_bytes(&mut self, frame: usize, offsets: Offsets<i64>) -> Step<bool> {
        let mut is_zero = true;
        for (index, places) in slots(offsets) {
            let slot = &self.state.frames[frame].stack[index];
            self.origins.mark(slot.origin, Mark::Read);
            if let Kind::Object(object) = slot.value.kind {
                return Err(self.opaque(frame, index, object));
            }
            if slot.bytes[places.clone()].contains(&Byte::Unwritten)
                && !self.rules.has(Rule::UnwrittenStack)
            {
                let help = "initialise all of the variable, padding too, as with `__builtin_memset(&key, 0, sizeof key)`";
                return Err(self.refuse(
                    "unwritten",
                    "this reads stack that was never written",
                    help,
                ));
            }
            is_zero &= slot.bytes[places].iter().all(|&byte| byte == Byte::Zero);
        }
        Ok(is_zero)
    }

    fn opaque(&self, frame: usize, index: usize, object: Object) -> Box<Finding> {
        let (code, noun) = match (
            object,
            self.state.frames[frame].stack.get(index + 1).map(|slot| slot.value.kind),
        ) {
            (Object::Iterator { .. }, _)
            | (Object::Rest, Some(Kind::Object(Object::Iterator { .. }))) => {
                ("iterator", "an iterator")
            }
            (Object::InterruptFlags, _) => ("lock", "the saved interrupt flags"),
            _ => ("dynptr", "a dynptr"),
        };
        self.refuse(
            code,
            format!("this accesses the bytes of {noun}"),
            "pass it only by its address, to the functions that are meant for it",
        )
    }

    pub(super) fn read_stack(
        &mut self,
        frame: usize,
        pointer: &Value,
        access: Access,
    ) -> Step<Value> {
        let offsets = self.reach_aligned(frame, pointer, access)?;
        let is_zero = self.read_bytes(frame, offsets.clone())?;
        let plain =
            Value::number(if is_zero { Range::ZERO } else { Range::of_bytes(access.size as u32) });
        if pointer.range.constant().is_none() {
            return Ok(self.read_indexed(frame, offsets, access.size).unwrap_or(plain));
        }
        let ((index, place), size) = (locate(offsets.start), access.size as u32);
        let slot = self.slot_mut(frame, index);
        let (value, spilled) = (slot.value, slot.spilled());
        if place as u32 >= spilled {
            return Ok(plain);
        }
        self.origins.mark(value.origin, Mark::Read);
        let is_within = place as u32 + size <= spilled;
        if size == spilled {
            Ok(self.fill(frame, index))
        } else if !value.is_number() && !self.rules.has(Rule::PointersAsNumbers) {
            Err(self.partial_pointer())
        } else if place == 0 && is_within && self.rules.has(Rule::LinkedSpills) {
            let value = self.fill(frame, index);
            Ok(self.truncated(&value, size))
        } else if is_within && value.constant() == Some(0) {
            Ok(value)
        } else {
            Ok(plain)
        }
    }

    /// The value of a spill, which stays linked to it.
    fn fill(&mut self, frame: usize, index: usize) -> Value {
        let value = self.slot_mut(frame, index).value;
        let is_unlinked =
            value.is_number() && !value.link.is_some() && value.range.constant().is_none();
        if is_unlinked && self.rules.has(Rule::Relations) {
            self.slot_mut(frame, index).value.link = Link::new(self.new_id());
        }
        self.slot_mut(frame, index).value
    }

    /// What a read with a variable offset gives, if every slot holds zero or the same pointer.
    fn read_indexed(&mut self, frame: usize, offsets: Offsets<i64>, size: i64) -> Option<Value> {
        let stack = &self.state.frames[frame].stack;
        let (all, first) = (
            || slots(offsets.clone()).map(|(index, _)| &stack[index]),
            stack[locate(offsets.start).0].value,
        );
        let is_zero = |slot: &Slot| {
            slot.bytes.iter().all(|&byte| {
                byte == Byte::Zero || byte == Byte::Spill && slot.value.constant() == Some(0)
            })
        };
        let is_alike = |slot: &Slot| {
            let value = &slot.value;
            size == 8
                && slot.spilled() == 8
                && !value.is_number()
                && !value.nullable
                && (value.kind, value.id, value.owner) == (first.kind, first.id, first.owner)
        };
        let mut found = match all().all(is_zero) {
            true => Value::exactly(0),
            false => all().all(is_alike).then_some(Value { link: Link::NONE, ..first })?,
        };
        if !self.rules.has(Rule::StackDetail) {
            return None;
        }
        for slot in all() {
            self.origins.mark(slot.value.origin, Mark::Precise);
            if !found.is_number()
                && (found.offset, found.range) != (slot.value.offset, slot.value.range)
            {
                if matches!(found.kind, Kind::Packet(_)) {
                    return None;
                }
                (found.range, found.offset) =
                    (found.whole_offset().join(&slot.value.whole_offset()), 0);
            }
        }
        Some(found)
    }

    fn partial_pointer(&self) -> Box<Finding> {
        let message = "only a part of a pointer is stored to the stack or loaded from it";
        self.refuse(
            "pointer",
            message,
            "keep pointers in pointer variables, as in `void *data = (void *)(long)ctx->data;`",
        )
    }

    /// Stores `value`, which is that of `src`.
    pub(super) fn spill(
        &mut self,
        frame: usize,
        pointer: &Value,
        access: Access,
        src: Operand,
        mut value: Value,
    ) -> Step {
        let offsets = self.reach_aligned(frame, pointer, access)?;
        let (size, is_fixed) = (access.size as u32, pointer.range.constant().is_some());
        if is_fixed && !value.is_number() {
            if size < 8 && !self.rules.has(Rule::PointersAsNumbers) {
                return Err(self.partial_pointer());
            } else if size == 8
                && matches!(value.kind, Kind::Stack(_))
                && frame + 1 < self.state.frames.len()
            {
                let message = "a pointer to the stack is stored in a caller's stack";
                return Err(self.refuse(
                    "pointer",
                    message,
                    "store an index instead, or inline the function",
                ));
            }
        }
        if !is_fixed || offsets.start % 8 != 0 || !self.is_remembered(&value, src, size) {
            let byte = if self.is_null(&value) { Byte::Zero } else { Byte::Any };
            return self.write_bytes(frame, offsets, byte, is_fixed);
        }
        if let Operand::Reg(reg) = src
            && value.is_number()
            && value.constant().is_none()
            && self.rules.has(Rule::LinkedSpills)
        {
            value = self.share(reg)?;
        }
        let value = if size < 8 { self.truncated(&value, size) } else { value };
        self.write_bytes(frame, offsets.clone(), Byte::Spill, true)?;
        self.slot_mut(frame, locate(offsets.start).0).value = value;
        Ok(())
    }

    /// Whether this version keeps a value that is stored at the start of a slot.
    fn is_remembered(&self, value: &Value, src: Operand, size: u32) -> bool {
        !value.is_number()
            || (size == 8 || self.rules.has(Rule::NarrowSpills))
                && (value.constant() != Some(0) || self.rules.has(Rule::ZeroSpills))
                && (matches!(src, Operand::Reg(_)) || self.rules.has(Rule::ImmediateSpills))
    }

    /// Lets unknown bytes be written, as by a helper.
    pub(super) fn scribble(&mut self, frame: usize, pointer: &Value, access: Access) -> Step {
        let offsets = self.reach_stack(frame, pointer, access)?;
        self.write_bytes(frame, offsets, Byte::Any, pointer.range.constant().is_some())
    }

    /// Writes a kind of byte to all of the offsets, or if it is not `certain` to some of them.
    pub(super) fn write_bytes(
        &mut self,
        frame: usize,
        offsets: Offsets<i64>,
        byte: Byte,
        is_certain: bool,
    ) -> Step {
        for (index, places) in slots(offsets) {
            if matches!(self.slot_mut(frame, index).value.kind, Kind::Object(_)) {
                self.overwrite_object(frame, index)?;
            }
            let slot = *self.slot_mut(frame, index);
            let keeps_spill =
                slot.value.is_number() && places.start > 0 && self.rules.has(Rule::StackDetail);
            let kept = keeps_spill.then(|| slot.spilled().min(1 << places.start.ilog2()));
            let kept = kept.map(|size| (size as usize, self.truncated(&slot.value, size)));
            let slot = self.slot_mut(frame, index);
            slot.blur();
            if let Some((size, value)) = kept {
                slot.bytes[..size].fill(Byte::Spill);
                slot.value = value;
            }
            if is_certain && places.len() == 8 {
                slot.origin = Origin::NONE;
            }
            for old in &mut slot.bytes[places] {
                *old = if is_certain || *old == byte { byte } else { Byte::Any };
            }
        }
        Ok(())
    }

    /// Destroys the object that has a slot, with its slices, unless it must be released first.
    fn overwrite_object(&mut self, frame: usize, index: usize) -> Step {
        let stack = &self.state.frames[frame].stack;
        let first = index + usize::from(stack[index].value.kind == Kind::Object(Object::Rest));
        let Slot { value: object, origin, .. } = stack[first];
        self.origins.mark(origin, Mark::Read);
        self.origins.mark(object.origin, Mark::Read);
        if let Some(held) =
            self.state.held.iter().find(|held| held.id == object.owner && object.owner != 0)
        {
            return Err(self.still_held(held, "write over its handle", "written here"));
        }
        self.slot_mut(frame, first).clone_from(&Slot::UNWRITTEN);
        self.slot_mut(frame, first.saturating_sub(1)).clone_from(&Slot::UNWRITTEN);
        if self.rules.has(Rule::DynptrOverwrites) {
            let note = Note::Mangled(self.state.pc as u32);
            let is_slice = |value: &&mut Value| matches!(value.kind, Kind::Memory(memory) if memory.dynptr == object.id);
            self.state.values_mut().filter(is_slice).for_each(|slice| slice.void(note));
        }
        Ok(())
    }
}
