//! Dynptrs, iterators and interrupt flags, which lie on the stack and belong to the kernel.

use super::super::memory::Access;
use super::super::stack::locate;
use super::{Call, Walker};
use crate::code::Reg;
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::state::{Kind, Mark, Object, Resource, Slot, Source, Value};
use crate::tables::{Arg, Dynptr, Section};

impl Call {
    /// What the first dynptr refers to.
    pub(super) fn dynptr(&self) -> Option<Dynptr> {
        match self.object?.kind {
            Kind::Object(Object::Dynptr(kind)) | Kind::DynptrArgument(kind) => Some(kind),
            _ => None,
        }
    }
}

impl Walker<'_> {
    /// The frame and the slot that a pointer points to the start of.
    fn slot_at(pointer: &Value) -> Option<(usize, usize)> {
        let Kind::Stack(frame) = pointer.kind else { return None };
        let offset = pointer.fixed_offset().filter(|offset| *offset < 0 && offset % 8 == 0)?;
        Some((frame.into(), locate(offset).0))
    }

    /// The object that a pointer points to, or else some other value.
    pub(super) fn object_at(&mut self, pointer: &Value) -> Value {
        if matches!(pointer.kind, Kind::DynptrArgument(_)) && pointer.fixed_offset() == Some(0) {
            return *pointer;
        }
        let slot = Self::slot_at(pointer)
            .and_then(|(frame, index)| self.state.frames[frame].stack.get(index));
        let Slot { origin, value, .. } = *slot.unwrap_or(&Slot::UNWRITTEN);
        self.origins.mark(origin, Mark::Read);
        self.origins.mark(value.origin, Mark::Read);
        if matches!(value.kind, Kind::Object(_)) { value } else { Value::UNSET }
    }

    pub(super) fn object_argument(
        &mut self,
        call: &mut Call,
        reg: Reg,
        arg: Arg,
        pointer: &Value,
    ) -> Step {
        let name = call.function.name;
        let (made, slots, held) = match arg {
            Arg::NewDynptr(Dynptr::Record) => {
                (Object::Dynptr(Dynptr::Record), 2, Some(Resource::Record))
            }
            Arg::NewDynptr(kind) => (Object::Dynptr(kind), 2, None),
            Arg::DynptrClone => (Object::Dynptr(call.dynptr().unwrap_or(Dynptr::Memory)), 2, None),
            Arg::NewIterator(slots) => {
                (Object::Iterator { slots, is_drained: false }, slots, Some(Resource::Iterator))
            }
            Arg::NewFlags => {
                (Object::InterruptFlags, 1, Some(Resource::Section(Section::Interrupts)))
            }
            _ => {
                let object = self.object_at(pointer);
                call.object.get_or_insert(object);
                return if suits(arg, object.kind) {
                    Ok(())
                } else {
                    Err(self.no_object(name, reg, arg))
                };
            }
        };
        let Some((frame, index)) = Self::slot_at(pointer) else {
            let message =
                format!("argument {reg} of {name} is not an aligned variable on the stack");
            return Err(self.refuse(code_of(arg), message, "declare it as a local variable"));
        };
        self.scribble(
            frame,
            pointer,
            Access { offset: 0, size: 8 * i64::from(slots), writes: true },
        )?;
        let owner =
            call.object.filter(|_| arg == Arg::DynptrClone).map_or(0, |original| original.owner);
        let mut object = Value { id: self.new_id(), owner, ..Value::new(Kind::Object(made)) };
        if let Some(what) = held {
            self.acquire(what, &mut object);
        }
        *self.slot_mut(frame, index) = Slot::of(object);
        if slots == 2 {
            *self.slot_mut(frame, index - 1) =
                Slot::of(Value { kind: Kind::Object(Object::Rest), ..object });
        }
        Ok(())
    }

    pub(super) fn no_object(&self, function: &str, reg: Reg, arg: Arg) -> Box<Finding> {
        let (wanted, help) = match arg {
            Arg::RecordDynptr => (
                "a dynptr with an open record",
                "reserve one with bpf_ringbuf_reserve_dynptr, and submit it once",
            ),
            Arg::Iterator(_) => {
                ("an iterator of its kind", "make it first on every path, and destroy it once")
            }
            Arg::Flags => {
                ("saved interrupt flags", "pass the variable that bpf_local_irq_save was given")
            }
            _ => ("a dynptr", "make it first on every path, and do not copy or overwrite it"),
        };
        self.refuse(
            code_of(arg),
            format!("argument {reg} of {function} is not known to be {wanted}"),
            help,
        )
    }

    /// Defers the path on which the iterator in r1 has another item, and gives NULL for this one.
    pub(super) fn next_item(&mut self, size: u32) -> Step<Value> {
        let Some((frame, index)) = Self::slot_at(self.state.reg(1)) else { return Ok(Value::ANY) };
        if let Kind::Object(Object::Iterator { slots, is_drained: false }) =
            self.slot_mut(frame, index).value.kind
        {
            let before = self.state.clone();
            self.finish_call(Value::memory(
                size,
                !self.rules.has(Rule::ReadOnlyItems),
                Source::Item,
            ));
            let mut round = std::mem::replace(&mut self.state, before);
            round.progress += 1;
            round.jump(round.pc + 1);
            self.defer(round)?;
            self.slot_mut(frame, index).value.kind =
                Kind::Object(Object::Iterator { slots, is_drained: true });
        }
        Ok(Value::exactly(0))
    }
}

pub(super) fn suits(arg: Arg, kind: Kind) -> bool {
    match (arg, kind) {
        (Arg::Iterator(wanted), Kind::Object(Object::Iterator { slots, .. })) => slots == wanted,
        (Arg::Dynptr, Kind::Object(Object::Dynptr(_)) | Kind::DynptrArgument(_))
        | (Arg::RecordDynptr, Kind::Object(Object::Dynptr(Dynptr::Record)))
        | (Arg::Flags, Kind::Object(Object::InterruptFlags)) => true,
        _ => false,
    }
}

fn code_of(arg: Arg) -> &'static str {
    match arg {
        Arg::NewIterator(_) | Arg::Iterator(_) => "iterator",
        Arg::NewFlags | Arg::Flags => "lock",
        _ => "dynptr",
    }
}
