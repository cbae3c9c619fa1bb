//! Checks each argument of a helper or a kfunc against its prototype.

use super::super::memory::Access;
use super::buffers::{Buffer, Use};
use super::{Call, Walker};
use crate::code::{Managed, MapId, Reg};
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::state::{Kind, Memory, Source, Structure, Value};
use crate::tables::{Arg, Hook, MapUse};

impl Walker<'_> {
    pub(super) fn argument(&mut self, call: &mut Call, reg: Reg, arg: Arg) -> Step {
        let value = self.read(reg)?;
        let is_whole = value.fixed_offset() == Some(0) && !value.nullable;
        let (suits, wanted) = match (arg, value.kind) {
            (Arg::Any, _) => return Ok(()),
            (Arg::Number, _) => (value.is_number(), "a number"),
            (Arg::Zero, _) => (self.is_null(&value), "zero"),
            (Arg::Constant, _) => {
                self.depend_on(&value);
                call.size = value.range.whole.umax;
                (value.constant().is_some(), "a constant")
            }
            (Arg::Context, _) => (value.is_context(), "the context"),
            (Arg::ContextOf { xdp: true }, _) => {
                (value.is_context() && self.code.hook == Hook::Xdp, "the context of an XDP program")
            }
            (Arg::ContextOf { .. }, _) => {
                (value.is_context() && self.code.hook != Hook::Xdp, "a socket buffer")
            }
            (Arg::Map(usage), Kind::Map(map)) if is_whole => {
                return self.map_argument(call, map, usage);
            }
            (Arg::Map(_), _) => (false, "a map"),
            (Arg::Lock, Kind::MapValue(map)) if !value.nullable => {
                return self.managed(call, map, &value, Managed::Lock);
            }
            (Arg::Timer, Kind::MapValue(map)) if !value.nullable => {
                return self.managed(call, map, &value, Managed::Timer);
            }
            (Arg::Lock | Arg::Timer, _) => (false, "in a map's value or in global data"),
            (Arg::Function, kind) => (is_whole && matches!(kind, Kind::Function(_)), "a function"),
            (Arg::StackOrNull, kind) => (
                matches!(kind, Kind::Stack(_)) || self.is_null(&value),
                "a pointer to the stack, or NULL",
            ),
            (Arg::AnySocket, Kind::Structure(Structure::Named(name))) => {
                (is_whole && name.ends_with("_sock"), "a socket")
            }
            (Arg::AnySocket | Arg::Structure(_), Kind::Structure(Structure::Reached(_))) => {
                return Err(self.unknown(
                    "whether Linux trusts a pointer from a kernel structure is not known",
                ));
            }
            (Arg::Socket | Arg::AnySocket, kind) => {
                (is_whole && matches!(kind, Kind::Socket(_)), "a socket")
            }
            (Arg::Record, kind) => (
                is_whole && matches!(kind, Kind::Memory(Memory { source: Source::Record, .. })),
                "the start of a reserved record",
            ),
            (Arg::Structure(name), kind)
                if is_whole && kind == Kind::Structure(Structure::Named(name)) =>
            {
                return Ok(());
            }
            (Arg::Structure(name), _) => {
                return Err(self.wrong_argument(
                    call.function.name,
                    reg,
                    &value,
                    &format!("a `struct {name} *`"),
                ));
            }
            (Arg::Text, _) => (self.text(&value).is_some(), "a constant string"),
            (Arg::Size | Arg::SizeOrZero | Arg::ConstantSize, Kind::Number) => {
                return self.sized_buffer(call, reg, arg, &value);
            }
            (Arg::Size | Arg::SizeOrZero | Arg::ConstantSize, _) => (false, "a number"),
            // These are checked with the size that follows.
            (
                Arg::In
                | Arg::InOrNull
                | Arg::Out
                | Arg::InOut
                | Arg::InOutOrNull
                | Arg::SliceBuffer,
                _,
            ) => return Ok(()),
            (Arg::Backing, kind) => {
                (matches!(kind, Kind::MapValue(_)), "in a map's value or in global data")
            }
            (Arg::ValueOrNull, _) if self.is_null(&value) => return Ok(()),
            (
                Arg::Key
                | Arg::Value
                | Arg::ValueOrNull
                | Arg::ValueOut
                | Arg::FixedIn(_)
                | Arg::IntegerOut(_)
                | Arg::IntegerInOut(_)
                | Arg::FixedInOut(_),
                _,
            ) => {
                return self.fixed_buffer(call, reg, arg, &value);
            }
            _ => return self.object_argument(call, reg, arg, &value),
        };
        if suits {
            Ok(())
        } else {
            Err(self.wrong_argument(call.function.name, reg, &value, wanted))
        }
    }

    pub(super) fn wrong_argument(
        &self,
        function: &str,
        reg: Reg,
        value: &Value,
        wanted: &str,
    ) -> Box<Finding> {
        if value.nullable && !wanted.contains("number") {
            return self.maybe_null(value);
        }
        self.former_pointer(value).filter(|finding| finding.code != "pointer").unwrap_or_else(
            || {
                let help = match wanted {
                    "the context" | "a map" => "pass `ctx` as it came, and a map as `&name`",
                    "a constant" => "pass a constant, such as a `sizeof`",
                    _ => "compare the call with the function's declaration",
                };
                self.refuse(
                    "argument",
                    format!("argument {reg} of {function} is not known to be {wanted}"),
                    help,
                )
            },
        )
    }

    fn map_argument(&self, call: &mut Call, id: MapId, usage: MapUse) -> Step {
        let (map, name) = (self.code.map(id), call.function.name);
        if call.map.replace(id).is_some_and(|of_timer| of_timer != id) {
            let message =
                format!("the timer is not in the map `{}` that {name} is given", map.name);
            return Err(self.refuse("timer", message, "pass the map that has the timer"));
        } else if !usage.suits(map.kind, self.code.hook) {
            let message = format!("{name} cannot be used on the {} map `{}`", map.kind, map.name);
            return Err(self.refuse(
                "map-type",
                message,
                "change the map's type or flags, or the helper",
            ));
        } else if usage.writes() && !map.is_writable() {
            let message = format!("{name} cannot change the read-only map `{}`", map.name);
            return Err(self.refuse("read-only", message, "drop BPF_F_RDONLY_PROG from the map"));
        }
        Ok(())
    }

    /// An argument that must be the lock or the timer in a map's value.
    fn managed(&self, call: &mut Call, id: MapId, pointer: &Value, field: Managed) -> Step {
        let map = self.code.map(id);
        call.map = Some(id);
        if map.offset_of(field).is_some_and(|offset| pointer.fixed_offset() == Some(offset)) {
            return Ok(());
        }
        let (code, name) =
            if field == Managed::Lock { ("lock", "bpf_spin_lock") } else { ("timer", "bpf_timer") };
        let message = format!(
            "the value of `{}` has no `struct {name}` where {} is pointed",
            map.name, call.function.name
        );
        Err(self.refuse(
            code,
            message,
            "declare one in the value's type with `__type(value, ...)`, and compile with -g",
        ))
    }

    /// The string that a pointer to read-only data points to.
    pub(super) fn text(&self, pointer: &Value) -> Option<Vec<u8>> {
        /// Longer strings are not read to their ends.
        const MAX_LEN: usize = 4096;
        let Kind::MapValue(map) = pointer.kind else { return None };
        let bytes =
            || self.code.map(map).constants(pointer.fixed_offset().filter(|_| !pointer.nullable)?);
        let text: Vec<_> = bytes()?.take(MAX_LEN).take_while(|&byte| byte != 0).collect();
        bytes()?.take(MAX_LEN + 1).nth(text.len()).map(|_| text)
    }

    fn fixed_buffer(&mut self, call: &mut Call, reg: Reg, arg: Arg, pointer: &Value) -> Step {
        let sizes = call
            .map
            .map(|map| self.code.map(map))
            .map_or((0, 0), |map| (map.key_size, map.value_size));
        let (noun, size, usage) = match arg {
            Arg::Key => ("key", sizes.0, Use::Entry),
            Arg::ValueOut => ("value", sizes.1, Use::Fill),
            Arg::FixedIn(size) => ("buffer", size, Use::Read),
            Arg::IntegerOut(size) => ("buffer", size, Use::Fill),
            Arg::FixedInOut(size) | Arg::IntegerInOut(size) => ("buffer", size, Use::Change),
            _ => ("value", sizes.1, Use::Entry),
        };
        let is_bloom_test = arg == Arg::ValueOut
            && call
                .map
                .is_some_and(|map| self.code.map(map).kind == xdplane_abi::MapType::BLOOM_FILTER);
        let usage = if is_bloom_test { Use::Entry } else { usage };
        let buffer = Buffer {
            function: call.function.name,
            takes_packet: call.function.takes_packet,
            reg,
            noun,
            usage,
            is_optional: false,
        };
        self.check_buffer(&buffer, pointer, size.into()..=size.into())?;
        let is_aligned =
            || pointer.is_aligned(Access { offset: 0, size: size.into(), writes: true });
        if matches!(arg, Arg::IntegerOut(_) | Arg::IntegerInOut(_)) && !is_aligned() {
            return Err(self.wrong_argument(
                call.function.name,
                reg,
                pointer,
                &format!("aligned to {size} bytes"),
            ));
        }
        if let (Arg::Key, "bpf_map_lookup_elem", Some(map)) = (arg, call.function.name, call.map) {
            call.has_entry = self.is_sure_key(map, pointer);
        }
        Ok(())
    }

    /// The buffer in the register before `reg`, which has its size.
    fn sized_buffer(&mut self, call: &mut Call, reg: Reg, arg: Arg, size: &Value) -> Step {
        self.depend_on(size);
        let (name, kind) = (call.function.name, call.function.args[usize::from(reg) - 2]);
        let (pointer, sizes) =
            (*self.state.reg(reg - 1), size.range.whole.umin..=size.range.whole.umax);
        call.size = *sizes.end();
        if arg == Arg::ConstantSize && size.constant().is_none() {
            let message = format!("the size given to {name} is not a constant");
            return Err(self.refuse("dynptr", message, "pass a `sizeof`, or use bpf_dynptr_read"));
        } else if kind == Arg::SliceBuffer
            && self.is_null(&pointer)
            && self.rules.has(Rule::OptionalSliceBuffers)
        {
            return Ok(());
        }
        let usage = match kind {
            Arg::In | Arg::InOrNull => Use::Read,
            Arg::Out | Arg::Backing => Use::Fill,
            _ => Use::Change,
        };
        let is_optional = matches!(kind, Arg::InOrNull | Arg::InOutOrNull);
        let buffer = Buffer {
            function: name,
            takes_packet: call.function.takes_packet,
            reg: reg - 1,
            noun: "buffer",
            usage,
            is_optional,
        };
        // If the sum of the offset and the size is bounded, they are never both at their greatest.
        let room = self.known_sum(&pointer, size).and_then(|end| {
            u64::try_from(end.whole.smax.checked_sub(pointer.range.whole.smax)?).ok()
        });
        let most =
            room.filter(|_| !matches!(pointer.kind, Kind::Packet(_))).unwrap_or(*sizes.end());
        self.check_buffer(
            &buffer,
            &pointer,
            *sizes.start()..=most.clamp(*sizes.start(), *sizes.end()),
        )?;
        if arg == Arg::Size && *sizes.start() == 0 {
            return Err(self.refuse(
                "argument",
                format!("the length given to {name} may be zero"),
                "test for zero just before the call",
            ));
        }
        Ok(())
    }
}
