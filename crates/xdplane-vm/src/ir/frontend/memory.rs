//! Loads, stores and atomic operations, each with the check that the analysis has left for it.

use xdplane_abi::program_type::Holds;

use super::Frontend;
use super::control::whole_frame;
use crate::analysis::{Access, State};
use crate::ir::{Address, Field, Input, Memory, Op, Order, Service, Space, StackRange, Value};
use crate::isa::{AccessKind, AtomicOp, Cond, MemOperand, Operand, Reg, mask};
use crate::limits::STACK_SIZE;
use crate::runtime::CpuState;

impl Frontend<'_> {
    pub(super) fn load(&mut self, state: &State, from: MemOperand) -> Value {
        let b = self.b;
        match state.access(from, AccessKind::Read) {
            Access::Slot(slot) => b.emit(Op::StackLoad(StackRange::from(&slot)), &[]),
            Access::Context(Holds::Data, _) => b.read(Field::Data),
            Access::Context(Holds::DataEnd, _) => b.read(Field::End),
            Access::Context(Holds::DataMeta, _) => b.data_meta(),
            Access::Context(Holds::IngressIfindex, _) => b.read(Field::Interface),
            Access::Context(Holds::RxQueue, _) => b.read(Field::Queue),
            Access::Context(Holds::EgressIfindex, _) => b.read(Field::Egress),
            _ => {
                let (space, address) = self.address(state, from, AccessKind::Read);
                b.load(space, address, from.size)
            }
        }
    }

    pub(super) fn store(&mut self, state: &State, to: MemOperand, src: Operand) {
        let (b, value) = (self.b, self.operand(state, src));
        if let Access::Slot(slot) = state.access(to, AccessKind::Write) {
            let fits = state.operand(src).range().umax <= mask(8 * to.size);
            let value = if fits { value } else { b.truncate(value, 8 * to.size) };
            b.emit(Op::StackStore(StackRange::from(&slot)), &[value]);
        } else {
            let (space, address) = self.address(state, to, AccessKind::Write);
            b.store(space, address, to.size, value);
        }
    }

    /// Returns the old value.
    pub(super) fn atomic(
        &mut self,
        state: &State,
        op: AtomicOp,
        at: MemOperand,
        src: Reg,
    ) -> Value {
        let (b, mut operands) = (self.b, vec![self.register(state, src)]);
        if matches!(op, AtomicOp::CompareExchange) {
            operands.push(self.register(state, 0));
        }
        if let Access::Slot(slot) = state.access(at, AccessKind::Atomic) {
            let old = b.emit(Op::StackLoad(StackRange::from(&slot)), &[]);
            b.emit(
                Op::StackStore(StackRange::from(&slot)),
                &[b.updated(op, at.size, old, &operands)],
            );
            return old;
        }
        let (space, (base, offset)) = self.address(state, at, AccessKind::Atomic);
        operands.insert(0, base);
        b.emit(
            Op::Atomic(op, Memory { space, order: Order::Plain, size: at.size, offset }),
            &operands,
        )
    }

    /// Checks an access as far as it needs, and returns where it goes.
    fn address(
        &mut self,
        state: &State,
        operand: MemOperand,
        kind: AccessKind,
    ) -> (Space, Address) {
        let (b, access) = (self.b, state.access(operand, kind));
        self.expose(state, &access);
        match access {
            Access::Global { map, offset } => {
                return (Space::Value, (b.constant(self.globals(map) + offset), 0));
            }
            Access::Context(_, offset) => {
                let bottom = b.sub(b.input(Input::Stack), b.input(Input::StackBeneath));
                let index = b.and(b.read(Field::Packet), CpuState::IMAGES - 1);
                let image = b.add(bottom, b.mul(index, CpuState::IMAGE_BYTES));
                return (Space::Context, (image, (CpuState::STACK_TO_IMAGES + offset) as i32));
            }
            _ => {}
        }
        let (base, size) = (self.register(state, operand.base), operand.size);
        let pointer = || b.add(base, i32::from(operand.offset));
        let require = |holds| _ = b.emit(Op::Require, &[holds, pointer()]);
        let resolve = || (Space::Arena, (b.emit(Op::Service(Service::Resolve), &[pointer()]), 0));
        let may_be_packet = state.may_be_packet(operand.base, &access);
        let may_write = self.analysis.code.program_type().writes_packet;
        match access {
            // Only the full check knows that some types of program may not write to the packet.
            _ if may_be_packet && kind != AccessKind::Read && !may_write => return resolve(),
            Access::Proven { unless_null: false } | Access::Stack { proven: true, .. } => {}
            Access::Proven { unless_null: true } => require(base),
            _ if kind == AccessKind::Atomic => return resolve(),
            Access::Stack { ref within, .. } => {
                let offset = b.sub(pointer(), self.frame_start(within.depth));
                require(b.compare(Cond::Le, offset, STACK_SIZE - size));
            }
            Access::Packet => require(b.is_in_packet(pointer(), size)),
            Access::Value => require(b.is_in_value(pointer(), size, kind)),
            _ => return (Space::Arena, (self.find_anywhere(pointer(), size, kind), 0)),
        }
        let space = match access {
            Access::Stack { .. } => Space::Stack,
            _ if may_be_packet => Space::Packet,
            _ => Space::Value,
        };
        (space, (base, operand.offset.into()))
    }

    /// Tries the two usual places inline, and leaves the rest to the runtime.
    fn find_anywhere(&self, pointer: Value, size: u32, kind: AccessKind) -> Value {
        let b = self.b;
        let (not_packet, neither, done) = (b.block(), b.cold_block(), b.block());
        b.branch(b.is_in_packet(pointer, size), done.with(&[pointer]), not_packet);
        b.enter(not_packet);
        b.branch(b.is_in_value(pointer, size, kind), done.with(&[pointer]), neither);
        b.enter(neither);
        b.jump(done.with(&[b.emit(Op::Service(Service::Resolve), &[pointer])]));
        b.enter(done);
        b.parameter(done)
    }

    /// Notes the stack bytes that an access through a pointer may reach.
    pub(super) fn expose(&mut self, state: &State, access: &Access) {
        match access {
            Access::Stack { within, .. } => _ = self.exposed.insert(within.into()),
            Access::Unknown { may_be_stack: true } => {
                for (depth, instance) in state.instances().enumerate() {
                    match instance {
                        Some(instance) => _ = self.exposed.insert(whole_frame(instance, depth)),
                        None => self.exposed_depths |= 1 << depth,
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn exposed_slots(&self) -> impl Iterator<Item = StackRange> {
        let frames = self.analysis.graph.instances.iter().enumerate();
        let frames = frames.map(|(id, instance)| whole_frame(id, instance.depth));
        let whole = frames.filter(|frame| self.exposed_depths >> frame.depth & 1 != 0);
        self.exposed.iter().copied().chain(whole)
    }
}
