//! Loads, stores and atomic operations, each with the check that the analysis has left for it.

use xdplane_abi::program_type::Holds;

use super::control::whole_frame;
use super::{Frontend, provenance};
use crate::analysis::{self, Access, State};
use crate::ir::{Address, Field, Memory, Op, Order, Service, Space, StackRange, Value};
use crate::isa::{AccessKind, AtomicOp, Cond, MemOperand, Operand, Reg, mask};
use crate::limits::STACK_SIZE;

impl Frontend<'_> {
    /// Checks the place of a load-acquire or a store-release, and returns the order that it needs.
    pub(super) fn ordered(&mut self, state: &State, place: MemOperand, order: Order) -> Order {
        if !state.can_be_ordered(place) {
            self.unchecked.take().inspect(|&origin| provenance::check(self.b, origin));
            let pointer = self.b.add(self.register(state, place.base), i32::from(place.offset));
            self.b.emit(Op::Service(Service::Resolve), &[pointer]);
        }
        if self.analysis.resources.has_exclusive_access() { Order::Plain } else { order }
    }

    pub(super) fn load(&mut self, state: &State, from: MemOperand, order: Order) -> Value {
        let b = self.b;
        match state.access(from, AccessKind::Read) {
            Access::Slot(slot) => b.emit(Op::StackLoad(StackRange::from(&slot)), &[]),
            Access::Context(Holds::Data, _) => b.read(Field::Data),
            Access::Context(Holds::DataEnd, _) => b.read(Field::End),
            Access::Context(Holds::DataMeta, _) => b.data_meta(),
            Access::Context(Holds::IngressIfindex, _) => b.read(Field::Interface),
            Access::Context(Holds::RxQueue, _) => b.read(Field::Queue),
            Access::Context(Holds::EgressIfindex, _) => b.read(Field::Egress),
            _ if let Some(slots) = self.few_slots(state, from) => {
                slots.into_iter().fold(b.constant(0), |other, (is_it, slot)| {
                    b.select(is_it, b.emit(Op::StackLoad(slot), &[]), other)
                })
            }
            _ => {
                let (space, (base, offset)) = self.address(state, from, AccessKind::Read);
                b.emit(Op::Load(Memory { space, order, size: from.size, offset }), &[base])
            }
        }
    }

    pub(super) fn store(&mut self, state: &State, to: MemOperand, src: Operand, order: Order) {
        let (b, value) = (self.b, self.operand(state, src));
        if let Access::Slot(slot) = state.access(to, AccessKind::Write) {
            let fits = state.operand(src).range().umax <= mask(8 * to.size);
            let value = if fits { value } else { b.truncate(value, 8 * to.size) };
            b.emit(Op::StackStore(StackRange::from(&slot)), &[value]);
        } else if let Some(slots) = self.few_slots(state, to) {
            let value = b.truncate(value, 8 * to.size);
            for (is_it, slot) in slots {
                b.emit(
                    Op::StackStore(slot),
                    &[b.select(is_it, value, b.emit(Op::StackLoad(slot), &[]))],
                );
            }
        } else {
            let (space, (base, offset)) = self.address(state, to, AccessKind::Write);
            b.emit(Op::Store(Memory { space, order, size: to.size, offset }), &[base, value]);
        }
    }

    /// The places on the stack that an access chooses among, if they are few, each with the test for
    /// it. clang makes one access of two that differ only in their field, and that would otherwise keep
    /// both fields and all between them in memory.
    fn few_slots(
        &mut self,
        state: &State,
        operand: MemOperand,
    ) -> Option<Vec<(Value, StackRange)>> {
        const MOST: usize = 4;
        let (b, access) = (self.b, state.access(operand, AccessKind::Read));
        let (Access::Stack { within, proven: true }, analysis::Value::Pointer(pointer)) =
            (access, state.reg(operand.base))
        else {
            return None;
        };
        let offsets = Some(pointer.offset.members().take(MOST + 1).collect::<Vec<_>>())
            .filter(|it| it.len() <= MOST)?;
        let found = b.sub(self.register(state, operand.base), self.frame_start(within.depth));
        let slot = |offset: i64| {
            StackRange::from(&within).part((offset - pointer.offset.smin) as u32, operand.size)
        };
        Some(
            offsets
                .into_iter()
                .map(|it| {
                    (b.emit(Op::Compare(Cond::Eq, false), &[found, b.constant(it)]), slot(it))
                })
                .collect(),
        )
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
            // The runtime cuts such a field down to its size whenever it is accessed.
            Access::Context(Holds::Short, _) => {
                let pointer = b.add(self.register(state, operand.base), i32::from(operand.offset));
                return (Space::Arena, (b.emit(Op::Service(Service::Resolve), &[pointer]), 0));
            }
            Access::Context(_, offset) => return (Space::Context, b.in_image(offset)),
            _ => {}
        }
        let (base, size) = (self.register(state, operand.base), operand.size);
        let pointer = || b.add(base, i32::from(operand.offset));
        let require = |holds| _ = b.emit(Op::Require, &[holds, pointer()]);
        let origin = self.unchecked.take();
        let resolve = || {
            origin.inspect(|&origin| provenance::check(b, origin));
            (Space::Arena, (b.emit(Op::Service(Service::Resolve), &[pointer()]), 0))
        };
        let may_be_packet = state.may_be_packet(operand.base, &access);
        let may_write = self.analysis.code.program_type().writes_packet;
        match access {
            // Only the full check knows that some types of program may not write to the packet.
            _ if may_be_packet && kind != AccessKind::Read && !may_write => return resolve(),
            Access::Proven { unless_null: false } | Access::Stack { proven: true, .. } => {}
            Access::Proven { unless_null: true } | Access::Slice { unless_null: true, .. } => {
                require(base)
            }
            Access::Slice { .. } => {}
            _ if kind == AccessKind::Atomic => return resolve(),
            Access::Stack { ref within, .. } => {
                let offset = b.sub(pointer(), self.frame_start(within.depth));
                require(b.compare(Cond::Le, offset, STACK_SIZE - size));
            }
            // Apart, since often only one of the two can be proven, or moved out of a loop.
            Access::Packet => {
                let is_after_start = state.is_after_start(operand);
                if !is_after_start {
                    require(b.compare(Cond::SignedGe, pointer(), b.data_meta()));
                }
                let cond = if is_after_start { Cond::SignedLe } else { Cond::Le };
                require(b.compare(cond, b.add(pointer(), size), b.read(Field::End)));
            }
            Access::Value => require(b.is_in_value(pointer(), size, kind)),
            _ => return (Space::Arena, (self.find_anywhere(pointer(), origin, size, kind), 0)),
        }
        let space = match access {
            Access::Stack { .. } => Space::Stack,
            Access::Slice { .. } => Space::Arena,
            _ if may_be_packet => Space::Packet,
            _ => Space::Value,
        };
        (space, (base, operand.offset.into()))
    }

    /// Tries the two usual places inline, and leaves the rest to the runtime. A pointer that the analysis
    /// has lost is mostly one into the packet, which on another path has gone stale.
    fn find_anywhere(
        &self,
        pointer: Value,
        origin: Option<provenance::Origin>,
        size: u32,
        kind: AccessKind,
    ) -> Value {
        let b = self.b;
        let (not_packet, neither, done, start) =
            (b.cold_block(), b.cold_block(), b.block(), b.data_meta());
        origin.inspect(|&([_, base, epoch], _)| {
            b.guard(b.compare(Cond::Eq, base, epoch), not_packet)
        });
        b.guard(b.compare(Cond::SignedGe, pointer, start), not_packet);
        b.branch(
            b.compare(Cond::Le, b.add(pointer, size), b.read(Field::End)),
            done.with(&[pointer]),
            not_packet,
        );
        b.enter(not_packet);
        origin.inspect(|&origin| provenance::check(b, origin));
        b.branch(b.is_in_value(pointer, size, kind), done.with(&[pointer]), neither);
        b.enter(neither);
        b.jump(done.with(&[b.emit(Op::Service(Service::Resolve), &[pointer])]));
        b.enter(done);
        b.parameter(done)
    }

    /// Notes the stack bytes that an access through a pointer may reach.
    pub(super) fn expose(&mut self, state: &State, access: &Access) {
        match access {
            Access::Stack { within, .. } | Access::Slice { buffer: Some(within), .. } => {
                _ = self.exposed.insert(within.into())
            }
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
