//! Calls of helpers, with the facts that let passes replace them.

use std::rc::Rc;

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, DynptrKind, PacketEffect, Returns};

use super::Frontend;
use crate::analysis::{self, Access, Pointer, Region, State, reach};
use crate::ir::{Call, Fact, Op, Var};
use crate::isa::{Reg, SAVED};
use crate::runtime::provenance;

impl Frontend<'_> {
    pub(super) fn call_helper(&mut self, helper: &'static Helper, state: &State, after: &State) {
        let (mut args, mut facts) = (Vec::new(), Vec::new());
        for (reg, &arg) in (1..).zip(helper.args) {
            args.push(self.register(state, reg));
            facts.push(fact(state, helper, arg, state.reg(reg)));
        }
        for pointer in state.helper_accesses(helper) {
            let index = usize::from(pointer.reg) - 1;
            facts[index] = match pointer.access {
                Access::Slot(ref slot)
                    if helper.args[index].is_dynptr()
                        && let Some(kind) = usable_dynptr(state, helper, pointer.reg) =>
                {
                    Fact::Dynptr(slot.into(), kind)
                }
                Access::Slot(ref slot) => Fact::Stack(slot.into()),
                Access::Stack { ref within, .. } => Fact::Within(within.into()),
                Access::Global { map, offset } => {
                    args[index] = self.global(map, offset);
                    Fact::ValidValue
                }
                Access::Proven { unless_null: true } => Fact::ValidOrNull,
                Access::Proven { .. } if state.may_be_packet(pointer.reg, &pointer.access) => {
                    Fact::ValidPacket
                }
                Access::Proven { .. } => Fact::ValidValue,
                Access::Packet => Fact::Packet,
                Access::Value => Fact::Value,
                Access::Context(..) | Access::Slice { .. } | Access::Unknown { .. } => {
                    self.expose(state, &pointer.access);
                    Fact::Unknown
                }
            };
        }
        let (returns_value, never_null) = match after.reg(0) {
            analysis::Value::Pointer(Pointer {
                region: Region::Value { .. }, nullable, ..
            }) => (true, !nullable),
            _ => (false, false),
        };
        let accesses_packet = reach::of_helper(state, helper) > 0;
        let call =
            Call { helper, facts, returns_value, never_null, accesses_packet, is_final: false };
        let result = self.b.emit(Op::Call(Rc::new(call)), &args);
        let base = match (helper.returns, args.last()) {
            (Returns::Slice { writable, .. }, Some(&size)) if self.tracks_bases => {
                Some(self.slice_base(result, size, writable))
            }
            _ => helper.returns_pointer().then_some(result),
        };
        self.set_register(state.depth(), 0, result, base);
        self.clear_registers(state.depth(), 1..SAVED.start);
        if self.tracks_bases && provenance::starts_epoch(helper) {
            let next = self.b.add(self.get(Var::Epoch), 1);
            self.set(Var::Epoch, next);
        }
    }
}

/// The kind of a known dynptr, unless it is read-only and the helper would write to its bytes.
fn usable_dynptr(state: &State, helper: &Helper, reg: Reg) -> Option<DynptrKind> {
    let writes = helper.packet != PacketEffect::None
        || matches!(helper.returns, Returns::Slice { writable: true, .. });
    let is_read_only = |kind| kind == DynptrKind::Packet && !state.program_type.writes_packet;
    state.dynptr(reg)?.kind().filter(|&kind| !writes || !is_read_only(kind))
}

/// What is known of an argument that does not point to memory.
fn fact(state: &State, helper: &Helper, arg: Arg, value: analysis::Value) -> Fact {
    match (arg, value) {
        (Arg::Map, _) => match state.map_shape(helper) {
            Some((_, Some(index))) => Fact::Map(index),
            Some((shape, None)) => Fact::MapOf(shape),
            None => Fact::Unknown,
        },
        (
            Arg::Context,
            analysis::Value::Pointer(Pointer { region: Region::Context, offset, nullable, .. }),
        ) if offset.constant() == Some(0) && !nullable => Fact::Context,
        (Arg::BytesOutOrNull, _) if value.constant() == Some(0) => Fact::Null,
        (Arg::Number, _) if value.constant().is_none() => {
            u8::try_from(value.range().umax).map_or(Fact::Unknown, Fact::AtMost)
        }
        _ => Fact::Unknown,
    }
}
