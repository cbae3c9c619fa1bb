//! What each straight-line instruction does to the state.

use xdplane_abi::Helper;
use xdplane_abi::helper::{Effect, PacketEffect, Returns, Source};
use xdplane_abi::program_type::Holds;

use super::value::{Pointer, Storage};
use super::{Access, Range, Region, State, Value};
use crate::isa::{AccessKind, AluOp, MemOperand, Op, Operand, SAVED};
use crate::limits::MAX_LINEAR_BYTES;
use crate::runtime::Resources;
use crate::runtime::Shape;

impl State {
    pub(crate) fn step(&mut self, op: Op, resources: &Resources) {
        let shape = |map| resources.map(map).map(|map| Shape::of(map.definition()));
        if let Op::Alu { op: AluOp::Mov | AluOp::SignExtend(_), src: Operand::Reg(src), .. }
        | Op::Store { src: Operand::Reg(src), to: MemOperand { size: 4 | 8, .. }, .. } = op
        {
            self.link_register(src);
        }
        let (dst, value) = match op {
            Op::Alu { op, wide, dst, src } => {
                (dst, self.alu(op, wide, self.reg(dst), self.operand(src)))
            }
            Op::MapHandle { dst, map } => {
                let region = shape(map).map(|shape| Region::Map { index: Some(map), shape });
                (dst, region.map_or(Value::ANY, |region| Value::pointer(region, 0)))
            }
            Op::Global { dst, map, offset } => {
                let region = shape(map).map(|shape| Region::value(shape, Storage::Globals(map)));
                (dst, region.map_or(Value::ANY, |region| Value::pointer(region, offset)))
            }
            Op::Load { dst, from, signed, .. } => {
                let value = match self.access(from, AccessKind::Read) {
                    Access::Context(holds, _) => self.context_field(holds, from.size),
                    _ => self.load(from, resources),
                };
                (
                    dst,
                    if signed {
                        Value::Scalar(value.range().sign_extend(8 * from.size))
                    } else {
                        value
                    },
                )
            }
            Op::Store { to, src, .. } => {
                return self.store(to, AccessKind::Write, self.operand(src));
            }
            Op::Atomic { op, at, src } => {
                let old = self.load(at, resources);
                self.store(at, AccessKind::Atomic, old.blend(self.reg(src)));
                let Some(dst) = op.result(src) else { return };
                (dst, old)
            }
            Op::Helper(helper) => (0, self.helper(helper, resources)),
            Op::Unsupported { dst, .. } => (dst, Value::ANY),
            Op::Nop
            | Op::Macro(_)
            | Op::Jump { .. }
            | Op::Branch { .. }
            | Op::Call { .. }
            | Op::Exit => return,
        };
        self.regs[usize::from(dst)] = value;
    }

    fn alu(&mut self, op: AluOp, wide: bool, dst: Value, src: Value) -> Value {
        use Value::{PacketEnd, Pointer as Ptr, Scalar};
        let in_packet = |p: Pointer| matches!(p.region, Region::Packet { .. }) && !p.nullable;
        match (op, dst, src) {
            _ if !wide => {}
            (AluOp::Mov, _, _) => return src,
            (AluOp::Add, Ptr(pointer), Scalar(by)) | (AluOp::Add, Scalar(by), Ptr(pointer)) => {
                return self.advance(pointer, by);
            }
            (AluOp::Sub, Ptr(pointer), Scalar(by)) => {
                return self
                    .advance(pointer, Range::apply(AluOp::Sub, true, Range::exactly(0), by));
            }
            (AluOp::Sub, Ptr(a), Ptr(b)) if in_packet(a) && in_packet(b) => {
                return Scalar(a.offset.sub(b.offset));
            }
            (AluOp::Sub, PacketEnd, Ptr(pointer)) if in_packet(pointer) => {
                let len = Range::signed(self.min_len, self.min_len.max(MAX_LINEAR_BYTES.into()));
                return Scalar(len.sub(pointer.offset));
            }
            // The distance between two pointers is no pointer.
            (AluOp::Sub, Ptr(_), Ptr(_)) => return Value::ANY,
            _ => {}
        }
        let range = Range::apply(op, wide, dst.range(), src.range());
        let from_stack = src.may_reach_stack() || op.reads_dst() && dst.may_reach_stack();
        // Without its tag, the upper half, nothing points into a stack.
        if from_stack && range.umax > u32::MAX.into() { Value::Unknown } else { Scalar(range) }
    }

    fn advance(&mut self, pointer: Pointer, by: Range) -> Value {
        if pointer.nullable {
            return Value::Pointer(pointer).blend(Value::ANY);
        }
        let mut moved = Pointer {
            offset: pointer.offset.add(by).linked(AluOp::Add, true, pointer.offset, by),
            ..pointer
        };
        if let Region::Packet { room } = &mut moved.region {
            // With room proven the offset is near the packet, so a modest step cannot wrap it.
            let is_modest = |number: i64| number.unsigned_abs() < 1 << 33;
            let is_safe =
                is_modest(by.smin) && is_modest(by.smax) && is_modest(pointer.offset.smin);
            let before = pointer.room(self.min_len).filter(|_| is_safe);
            *room = before.map(|room| room - by.smax).filter(|&room| is_modest(room));
        }
        match by.constant() {
            Some(step) => moved.id.delta = moved.id.delta.wrapping_add(step as i64),
            None => moved.id = self.new_id(),
        }
        Value::Pointer(moved)
    }

    fn load(&self, from: MemOperand, resources: &Resources) -> Value {
        let anything = Value::Scalar(Range::of_bits(8 * from.size));
        match self.access(from, AccessKind::Read) {
            Access::Slot(slot) => self.frames[slot.depth].load(slot.bytes.start, from.size),
            Access::Stack { within, .. } | Access::Slice { buffer: Some(within), .. } => {
                self.frames[within.depth].load_somewhere(&within.bytes, from.size)
            }
            Access::Global { map, offset } => match resources.globals(map) {
                Some((map, start)) if map.definition().frozen => {
                    Value::exactly(resources.arena.load(start + offset, from.size))
                }
                _ => anything,
            },
            Access::Unknown { may_be_stack: true } if from.size == 8 => Value::Unknown,
            _ => anything,
        }
    }

    fn context_field(&mut self, holds: Holds, size: u32) -> Value {
        let region = Region::Packet { room: Some(0) };
        match holds {
            Holds::Data => Value::pointer(region, 0),
            Holds::DataEnd => Value::PacketEnd,
            Holds::DataMeta => {
                let offset = Range::signed(-i64::from(MAX_LINEAR_BYTES), 0);
                Value::Pointer(Pointer { region, offset, nullable: false, id: self.new_id() })
            }
            Holds::Struct(address) => Value::pointer(Region::Context, address),
            Holds::StructOrNull(address) => {
                let (region, offset) = (Region::Context, Range::exactly(address.into()));
                Value::Pointer(Pointer { region, offset, nullable: true, id: self.new_id() })
            }
            _ => Value::Scalar(Range::of_bits(8 * size)),
        }
    }

    fn store(&mut self, to: MemOperand, kind: AccessKind, value: Value) {
        match self.access(to, kind) {
            Access::Slot(slot) => {
                self.frame_mut(slot.depth).store(slot.bytes.start, to.size, value)
            }
            access => self.clobber(&access, to.size == 8 && value.may_reach_stack()),
        }
    }

    /// Forgets whatever a write could have changed.
    fn clobber(&mut self, access: &Access, taint: bool) {
        match access {
            _ if let Some(within) = access.on_stack() => {
                self.frame_mut(within.depth).forget(&within.bytes, taint);
            }
            Access::Unknown { may_be_stack: true } => self.forget_stacks(taint),
            _ => {}
        }
    }

    fn helper(&mut self, helper: &Helper, resources: &Resources) -> Value {
        let (result, made) = (self.result(helper, resources), self.dynptr_made_by(helper));
        if helper.effect == Some(Effect::Release) {
            self.release_record();
        }
        // Such a slice leaves its buffer alone, and clang may later keep a pointer in the same place.
        let writes = !matches!(helper.returns, Returns::Slice { may_be_copy: false, .. });
        for pointer in self.helper_accesses(helper) {
            if writes && pointer.kind != AccessKind::Read {
                self.clobber(&pointer.access, false);
            }
        }
        if let Some((slot, backing)) = made {
            self.frame_mut(slot.depth).add_dynptr(slot.bytes.start, backing);
        }
        if helper.packet >= PacketEffect::Pulls {
            self.forget_packet();
        }
        self.regs[1..SAVED.start].fill(Value::exactly(0));
        result
    }

    fn result(&mut self, helper: &Helper, resources: &Resources) -> Value {
        let map = self.map_argument(helper, resources);
        let template = map.and_then(|map| map.definition().inner.as_deref());
        let region = match (helper.returns, self.map_shape(helper), template) {
            (Returns::Constant(number), ..) => return Value::exactly(number),
            (Returns::Struct(address), ..) => return Value::pointer(Region::Context, address),
            (Returns::Slice { writable, may_be_copy }, ..) => {
                return self.slice(helper, writable, may_be_copy);
            }
            _ if helper.reads == Some(Source::Cpu) => {
                return Value::Scalar(Range::unsigned(0, (resources.workers - 1).into()));
            }
            (Returns::Value, _, Some(inner)) => {
                Region::Map { index: None, shape: Shape::of(inner) }
            }
            (Returns::Value, Some((shape, _)), _) if shape.readable || shape.writable => {
                Region::value(shape, Storage::Map)
            }
            (Returns::Connection, ..) => {
                let size = xdplane_abi::conntrack::nf_conn::SIZE;
                Region::Value { readable: size, writable: size, storage: Storage::Map }
            }
            (Returns::Record, ..) => {
                let size = self.reg(2).range().umin.min(u32::MAX.into()) as u32;
                Region::Value { readable: size, writable: size, storage: Storage::Anywhere }
            }
            _ => return Value::ANY,
        };
        let always_found =
            helper.is_lookup() && map.is_some_and(|map| self.index_is_in_bounds(map, resources));
        Value::Pointer(Pointer {
            region,
            offset: Range::exactly(0),
            nullable: !always_found,
            id: self.new_id(),
        })
    }

    /// Whether the key in r2 is sure to be an index of the array.
    fn index_is_in_bounds(&self, map: &xdplane_maps::Map, resources: &Resources) -> bool {
        matches!(map.inline(), Some(xdplane_maps::Inline::Array(_)))
            && self.load(MemOperand { base: 2, offset: 0, size: 4 }, resources).range().umax
                < map.definition().max_entries.into()
    }
}
