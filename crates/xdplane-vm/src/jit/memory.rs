//! Loads, stores and atomics, each with the check that the analysis left for it.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value, condcodes::IntCC};
use xdplane_arena::{Addr, BOUNDS_TABLE, GRANULE_SHIFT};

use super::plan::MOST_FLUSHED;
use super::runtime::{self, Session, Site};
use super::translator::{MAPPED, Translator};
use crate::analysis::{Access, State};
use crate::isa::{AluOp, AtomicOp, Operand, Place, Reg, Touch, mask};
use crate::limits::STACK_SIZE;
use crate::machine::context::Field;
use crate::machine::pointer;
use crate::{Cpu, Frame};

/// A host address, as a value plus a displacement.
pub(super) type Address = (Value, i32);

/// Whether reading these bytes cannot fault, and they are few enough for registers.
pub(super) fn is_certain(state: &State, place: Place) -> bool {
    place.size as usize <= MOST_FLUSHED
        && matches!(
            state.access(place, Touch::Read),
            Access::Slot(_) | Access::Global { .. } | Access::Proven { unless_null: false }
        )
}

impl Translator<'_> {
    /// The host address for a program's pointer. The truncation is what confines the program.
    pub(super) fn in_arena(&mut self, pointer: Value, offset: i16) -> Address {
        // Accesses through one pointer then share one truncation.
        if let Some((rest, step)) = self.split_sum(pointer)
            && let Some(offset) = i16::try_from(step).ok().and_then(|step| offset.checked_add(step))
            && self.split_sum(rest).is_none()
        {
            return self.in_arena(rest, offset);
        }
        // A sum that cannot pass 32 bits needs none, and its constant can be the displacement.
        if let Some((rest, step)) = self.split_sum(pointer)
            && self.possible_bits(pointer) <= mask(31)
            && let Some(offset) = (step as i32).checked_add(offset.into())
        {
            return (self.b.ins().iadd(self.arena, rest), offset);
        }
        let addr = self.truncate(pointer, 32);
        (self.b.ins().iadd(self.arena, addr), offset.into())
    }

    /// Where a map's globals start.
    pub(super) fn globals(&self, map: u32) -> Addr {
        self.analysis.environment.globals(map).map_or(0, |(_, start)| start)
    }

    /// Reads 1 to 8 bytes, zero-extended.
    pub(super) fn read(&mut self, (base, offset): Address, size: u32) -> Value {
        let first = 1 << size.ilog2();
        let low = match first {
            1 => self.b.ins().uload8(I64, MAPPED, base, offset),
            2 => self.b.ins().uload16(I64, MAPPED, base, offset),
            4 => self.b.ins().uload32(MAPPED, base, offset),
            _ => self.b.ins().load(I64, MAPPED, base, offset),
        };
        if first == size {
            return low;
        }
        let high = self.read((base, offset + first as i32), size - first);
        let high = self.b.ins().ishl_imm_u(high, i64::from(8 * first));
        self.b.ins().bor(low, high)
    }

    /// Writes the low 1 to 8 bytes.
    pub(super) fn write(&mut self, (base, offset): Address, size: u32, value: Value) {
        let first = 1 << size.ilog2();
        let low = self.narrow(value, 8 * first);
        self.b.ins().store(MAPPED, low, base, offset);
        if first < size {
            let high = self.b.ins().ushr_imm_u(value, i64::from(8 * first));
            self.write((base, offset + first as i32), size - first, high);
        }
    }

    pub(super) fn load(&mut self, state: &State, site: Site, from: Place, signed: bool) -> Value {
        let value = match state.access(from, Touch::Read) {
            Access::Slot(slot) => self.load_stack(&slot),
            Access::Context(field) => self.context(field),
            _ => {
                let address = self.address(state, site, from, Touch::Read);
                let value = self.read(address, from.size);
                self.note_load(state, from, value);
                value
            }
        };
        if signed {
            self.arithmetic(AluOp::SignExtend(8 * from.size as u8), value, value)
        } else {
            value
        }
    }

    /// A helper's argument as zero-padded words. It [`is_certain`], or has been checked.
    pub(super) fn words(&mut self, state: &State, site: Site, place: Place) -> Vec<Value> {
        let (base, start) = match state.access(place, Touch::Read) {
            Access::Slot(slot) => return slot.words().map(|word| self.load_stack(&word)).collect(),
            Access::Global { .. } => self.address(state, site, place, Touch::Read),
            _ => {
                let pointer = self.reg(state, place.base);
                self.in_arena(pointer, place.offset)
            }
        };
        let word = |at: u32| self.read((base, start + at as i32), (place.size - at).min(8));
        (0..place.size).step_by(8).map(word).collect()
    }

    pub(super) fn store(&mut self, state: &State, site: Site, to: Place, src: Operand) {
        let value = self.operand(state, src);
        if let Access::Slot(slot) = state.access(to, Touch::Write) {
            let fits = state.operand(src).range().umax <= mask(8 * to.size);
            let value = if fits { value } else { self.truncate(value, 8 * to.size) };
            return self.store_stack(&slot, value);
        }
        if self.may_change(state, to, Touch::Write) {
            let address = self.address(state, site, to, Touch::Write);
            self.write(address, to.size, value);
        }
    }

    /// Returns the old value.
    pub(super) fn atomic(
        &mut self,
        state: &State,
        site: Site,
        op: AtomicOp,
        at: Place,
        src: Reg,
    ) -> Value {
        let given = self.reg(state, src);
        let expected =
            if matches!(op, AtomicOp::CompareExchange) { self.reg(state, 0) } else { given };
        let operands = [given, expected].map(|value| self.narrow(value, 8 * at.size));
        if let Access::Slot(slot) = state.access(at, Touch::Atomic) {
            let old = self.load_stack(&slot);
            let new = self.modified(op, old, operands);
            self.store_stack(&slot, new);
            return old;
        }
        let address = self.address(state, site, at, Touch::Atomic);
        if !self.may_change(state, at, Touch::Atomic) {
            return self.read(address, at.size);
        }
        if !self.analysis.environment.is_alone() {
            return self.locked(op, address, operands);
        }
        let old = self.read(address, at.size);
        let new = self.modified(op, old, operands);
        self.write(address, at.size, new);
        old
    }

    fn modified(&mut self, op: AtomicOp, old: Value, [given, expected]: [Value; 2]) -> Value {
        let old = self.narrow(old, self.b.func.dfg.value_type(given).bits());
        let new = match op {
            AtomicOp::Modify { op, .. } => self.arithmetic(op, old, given),
            AtomicOp::CompareExchange => {
                let equal = self.b.ins().icmp(IntCC::Equal, old, expected);
                self.b.ins().select(equal, given, old)
            }
        };
        self.widen(new)
    }

    fn locked(&mut self, op: AtomicOp, address: Address, [given, expected]: [Value; 2]) -> Value {
        let width = self.b.func.dfg.value_type(given);
        let address = self.aligned(address, width.bytes());
        let old = match op {
            AtomicOp::CompareExchange => self.b.ins().atomic_cas(MAPPED, address, expected, given),
            AtomicOp::Modify { op, .. } => {
                let op = match op {
                    AluOp::Add => AtomicRmwOp::Add,
                    AluOp::Or => AtomicRmwOp::Or,
                    AluOp::And => AtomicRmwOp::And,
                    AluOp::Xor => AtomicRmwOp::Xor,
                    _ => AtomicRmwOp::Xchg,
                };
                self.b.ins().atomic_rmw(width, MAPPED, op, address, given)
            }
        };
        self.widen(old)
    }

    /// Rounded down, so that an atomic instruction cannot trap.
    pub(super) fn aligned(&mut self, (base, offset): Address, size: u32) -> Value {
        let address = self.b.ins().iadd_imm_s(base, i64::from(offset));
        self.b.ins().band_imm_s(address, -i64::from(size))
    }

    fn context(&mut self, field: Field) -> Value {
        match field {
            Field::Data => self.frame_field(offset_of!(Frame, data)),
            Field::DataEnd => self.frame_field(offset_of!(Frame, end)),
            Field::DataMeta => {
                let [data, len] = [offset_of!(Frame, data), offset_of!(Frame, metadata)]
                    .map(|at| self.frame_field(at));
                self.b.ins().isub(data, len)
            }
            Field::Image { offset, size } => {
                let address = self.in_image(offset);
                self.read(address, size)
            }
            Field::Interface => self.cpu_field(offset_of!(Cpu, arrival.interface)),
            Field::Queue => self.cpu_field(offset_of!(Cpu, arrival.queue)),
            Field::Egress => self.cpu_field(offset_of!(Cpu, arrival.egress)),
        }
    }

    pub(super) fn frame_field(&mut self, offset: usize) -> Value {
        self.read((self.frame, offset as i32), 4)
    }

    fn in_image(&mut self, offset: u32) -> Address {
        let image = self.frame_field(offset_of!(Frame, head));
        self.in_arena(image, offset as i16)
    }

    /// The host address of the [`Cpu`].
    pub(super) fn cpu(&mut self) -> Value {
        self.session_field(offset_of!(Session<'_>, cpu))
    }

    fn cpu_field(&mut self, offset: usize) -> Value {
        let cpu = self.cpu();
        self.read((cpu, offset as i32), 4)
    }

    /// Checks an access as far as it needs, and returns where it goes.
    pub(super) fn address(
        &mut self,
        state: &State,
        site: Site,
        place: Place,
        touch: Touch,
    ) -> Address {
        let access = state.access(place, touch);
        if let Access::Global { map, offset } = access {
            let addr = self.constant((self.globals(map) + offset).into());
            return self.in_arena(addr, 0);
        }
        let base = self.reg(state, place.base);
        let pointer = self.b.ins().iadd_imm_s(base, i64::from(place.offset));
        let is_refused = touch != Touch::Read
            && self.analysis.code.filters().is_some()
            && state.may_be_packet(place.base, &access);
        let ok = match access {
            Access::Context(Field::Image { offset, .. }) => return self.in_image(offset),
            // Only the full check knows that a filter may not write to its packet.
            _ if is_refused => {
                let addr = self.call(runtime::resolve, site, pointer);
                return self.in_arena(addr, 0);
            }
            Access::Proven { unless_null: false } | Access::Stack { proven: true, .. } => None,
            Access::Proven { unless_null: true } => Some(base),
            _ if touch == Touch::Atomic => {
                let addr = self.call(runtime::resolve, site, pointer);
                return self.in_arena(addr, 0);
            }
            Access::Stack { within, .. } => {
                Some(self.is_in_stack(pointer, place.size, within.depth))
            }
            Access::Packet => Some(self.is_in_packet(pointer, place.size)),
            Access::Value => Some(self.is_in_value(pointer, place.size, touch)),
            _ => return self.unknown_address(site, pointer, place.size, touch),
        };
        if let Some(ok) = ok {
            self.require(ok, site, pointer);
        }
        self.in_arena(base, place.offset)
    }

    /// Tries the two usual places inline, and leaves the rest to the runtime.
    fn unknown_address(&mut self, site: Site, pointer: Value, size: u32, touch: Touch) -> Address {
        let (not_packet, neither, done) =
            (self.b.create_block(), self.cold_block(), self.b.create_block());
        let addr = self.b.append_block_param(done, I64);
        let in_packet = self.is_in_packet(pointer, size);
        self.b.ins().brif(in_packet, done, &[pointer.into()], not_packet, &[]);
        self.enter(not_packet);
        let in_value = self.is_in_value(pointer, size, touch);
        self.b.ins().brif(in_value, done, &[pointer.into()], neither, &[]);
        self.enter(neither);
        let resolved = self.call(runtime::resolve, site, pointer);
        self.b.ins().jump(done, &[resolved.into()]);
        self.enter(done);
        self.in_arena(addr, 0)
    }

    fn is_in_stack(&mut self, pointer: Value, size: u32, depth: usize) -> Value {
        let start = self.stack_pointer(depth);
        let offset = self.b.ins().isub(pointer, start);
        self.b.ins().icmp_imm_u(
            IntCC::UnsignedLessThanOrEqual,
            offset,
            i64::from(STACK_SIZE - size),
        )
    }

    pub(super) fn is_in_packet(&mut self, pointer: Value, size: u32) -> Value {
        let [start, end] = [Field::DataMeta, Field::DataEnd].map(|field| self.context(field));
        let last = self.b.ins().iadd_imm_s(end, -i64::from(size));
        let above = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, pointer, start);
        let below = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, pointer, last);
        self.b.ins().band(above, below)
    }

    pub(super) fn is_in_value(&mut self, pointer: Value, size: u32, touch: Touch) -> Value {
        let granule = self.b.ins().ushr_imm_u(pointer, i64::from(32 + GRANULE_SHIFT));
        let entry = self.b.ins().ishl_imm_u(granule, 3);
        let entry = self.b.ins().iadd(self.arena, entry);
        let allowed =
            self.read((entry, BOUNDS_TABLE + if touch == Touch::Read { 0 } else { 4 }), 4);
        let tag = self.b.ins().ushr_imm_u(pointer, 32);
        let offset = self.b.ins().isub(pointer, tag);
        // The tag's low bits stay in, so that a carry into them fails the comparison.
        let offset = self.b.ins().band_imm_u(offset, mask(32 + pointer::ALIGNMENT.ilog2()) as i64);
        let end = self.b.ins().iadd_imm_s(offset, i64::from(size));
        self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, allowed)
    }
}
