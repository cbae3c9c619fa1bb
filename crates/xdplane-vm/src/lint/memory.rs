//! Lints about pointers, and the memory behind them.

use xdplane_abi::program_type::Holds;
use xdplane_object::{ProgramKind, XdpAttach};

use super::history::call_for;
use super::{Lint, Linter};
use crate::analysis::{Access, Pointer, Region, Storage, Value};
use crate::isa::{AccessKind, AluOp, MemOperand, Operand, Reg};
use crate::limits::STACK_SIZE;

fn verb(kind: AccessKind) -> &'static str {
    if kind == AccessKind::Read { "read" } else { "write" }
}

pub(super) fn bytes(count: i64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl Linter<'_> {
    pub(super) fn arithmetic(&self, op: AluOp, dst: Reg, src: Operand) -> Option<Lint> {
        match (op, self.state.reg(dst), self.state.operand(src)) {
            (AluOp::Add | AluOp::Sub, Value::Pointer(pointer), Value::Scalar(_))
            | (AluOp::Add, Value::Scalar(_), Value::Pointer(pointer))
                if pointer.nullable =>
            {
                Some(self.maybe_null(pointer))
            }
            (AluOp::Add | AluOp::Sub, Value::PacketEnd, Value::Scalar(_)) => Some(self.lint(
                "pointer",
                "arithmetic on data_end, which can only be compared",
                "add to the data pointer instead, and compare the sum with data_end",
            )),
            _ => None,
        }
    }

    pub(super) fn access(&self, place: MemOperand, kind: AccessKind) -> Option<Lint> {
        let Value::Pointer(pointer) = self.state.reg(place.base) else {
            return self.no_pointer(self.state.reg(place.base), kind);
        };
        if pointer.nullable {
            return Some(self.maybe_null(pointer));
        }
        match pointer.region {
            Region::Packet { .. } if kind == AccessKind::Atomic => Some(self.lint(
                "pointer",
                "an atomic operation on the packet",
                "only this program has the packet, so use a plain assignment",
            )),
            Region::Packet { .. } => self.packet(pointer, place),
            Region::Slice(slice) => self.slice(pointer, slice, place, kind),
            Region::Stack { .. } => self.within(pointer, place, kind, STACK_SIZE),
            Region::Value { readable, writable, .. } => match kind.allowed(readable, writable) {
                0 if readable.max(writable) > 0 => Some(self.forbidden(kind)),
                size => self.released(pointer).or_else(|| self.within(pointer, place, kind, size)),
            },
            Region::Map { .. } => Some(self.lint(
                "pointer",
                format!("a {} of a map itself, not of one of its values", verb(kind)),
                "get a value with bpf_map_lookup_elem",
            )),
            _ if self.is_egress_interface(pointer, place) => Some(self.lint(
                "context",
                "only a program that a devmap runs may read egress_ifindex",
                "put it in SEC(\"xdp/devmap\")",
            )),
            _ => matches!(self.state.access(place, kind), Access::Unknown { .. }).then(|| {
                let message = format!("the context has no field for this {}", verb(kind));
                self.lint("context", message, "read whole fields, and change only a copy")
            }),
        }
    }

    /// A load-acquire or a store-release.
    pub(super) fn ordered(&self, place: MemOperand) -> Option<Lint> {
        let Value::Pointer(Pointer { region, .. }) = self.state.reg(place.base) else {
            return None;
        };
        (!self.state.can_be_ordered(place) && !matches!(region, Region::Slice(_))).then(|| {
            let message =
                "an atomic load or store needs an aligned place in a map value or on the stack";
            self.lint("pointer", message, "align the variable, or use a plain assignment")
        })
    }

    fn is_egress_interface(&self, pointer: Pointer, place: MemOperand) -> bool {
        let offset = pointer.offset.smin.saturating_add(place.offset.into());
        let kind = self.analysis.code.source.kind;
        matches!(kind, ProgramKind::Xdp { attach, .. } if attach != XdpAttach::Devmap)
            && matches!(
                kind.program_type().field(offset, 4, false),
                Some((Holds::EgressIfindex, _))
            )
    }

    pub(super) fn maybe_null(&self, pointer: Pointer) -> Lint {
        let lookup = call_for(&self.history.lookups, pointer.id.number);
        let message = match lookup {
            Some(pc) => format!("the pointer from {} may be NULL", self.name(pc)),
            None => "this pointer may be NULL".into(),
        };
        self.lint("null", message, "test it first, as in `if (!value) return XDP_PASS;`")
            .labelled("used without a test")
            .because(self.cause(lookup, "this call can return NULL"))
    }

    fn no_pointer(&self, value: Value, kind: AccessKind) -> Option<Lint> {
        let verb = verb(kind);
        Some(match (value, self.history.moved) {
            _ if self.history.lost_pointer => return None,
            (Value::PacketEnd, _) => self.lint(
                "packet-bounds",
                format!("a {verb} through data_end, which can only be compared"),
                "reach the bytes from the data pointer, and check that against data_end",
            ),
            _ if value.constant() == Some(0) => self
                .lint(
                    "null",
                    format!("a {verb} through NULL"),
                    "see that the test is the right way round",
                )
                .labelled("the pointer is NULL on a way here")
                .certain_if(true),
            (Value::ANY, Some(call)) => self
                .lint(
                    "stale-pointer",
                    format!("this pointer dates from before {} moved the packet", self.name(call)),
                    "read ctx->data and ctx->data_end again after the call, and check again",
                )
                .labelled("used after the call")
                .because(self.cause(Some(call), "every packet pointer is void after this")),
            _ => self.lint(
                "pointer",
                format!("a {verb} through something that is not known to be a pointer"),
                "keep pointers in pointer variables, and only add to them or subtract from them",
            ),
        })
    }

    fn forbidden(&self, kind: AccessKind) -> Lint {
        let (message, help) = match kind {
            AccessKind::Read => {
                ("a read of a write-only map", "drop BPF_F_WRONLY_PROG from the map")
            }
            _ => ("a write to read-only data", "drop `const`, or BPF_F_RDONLY_PROG from the map"),
        };
        self.lint("read-only", message, help).certain_if(true)
    }

    fn released(&self, pointer: Pointer) -> Option<Lint> {
        let call = call_for(&self.history.released_records, pointer.id.number)?;
        let (what, help) = match self.concerns_connection(call) {
            true => ("connection", "use a connection only until it is released or inserted"),
            false => ("record", "fill the record in before submitting it"),
        };
        let message = format!("this {what} was given up on {}", self.name(call));
        let lint = self.lint("record", message, help);
        Some(lint.labelled("used afterwards").because(self.cause(Some(call), "given up here")))
    }

    /// An access to a stack frame, a map value or a slice of `size` bytes.
    pub(super) fn within(
        &self,
        pointer: Pointer,
        place: MemOperand,
        kind: AccessKind,
        size: u32,
    ) -> Option<Lint> {
        let [first, last] = [pointer.offset.smin, pointer.offset.smax]
            .map(|offset| offset.saturating_add(place.offset.into()));
        let (len, size, verb) = (i64::from(place.size), i64::from(size), verb(kind));
        if first >= 0 && last.saturating_add(len) <= size {
            return None;
        }
        let (code, area, origin) = match pointer.region {
            Region::Stack { .. } => ("stack-bounds", "the function's stack".into(), size),
            Region::Value { storage: Storage::Globals(_), .. } => {
                ("value-bounds", format!("the {} of global data", bytes(size)), 0)
            }
            Region::Slice(_) => ("value-bounds", format!("the {size}-byte slice"), 0),
            _ => ("value-bounds", format!("the {size}-byte value"), 0),
        };
        let is_certain = last < 0 || first.saturating_add(len) > size;
        let label = match last.saturating_add(len) - origin {
            _ if first < 0 => "may start before the beginning".into(),
            end if end >= i32::MAX.into() => "nothing bounds the index or the length".into(),
            end => format!("reaches up to {} past the end", bytes(end + origin - size)),
        };
        let message = match is_certain {
            true => format!("a {verb} of {} goes outside {area}", bytes(len)),
            false => format!("this {verb} may go outside {area}"),
        };
        let help = match first == last {
            true => "see that the index, the length and the type suit what is pointed to",
            false => {
                "compare the index, as an unsigned number, with the array's length just before"
            }
        };
        // A record's size is the least that it may have.
        let is_sized = !matches!(pointer.region, Region::Value { storage: Storage::Anywhere, .. });
        Some(self.lint(code, message, help).labelled(label).certain_if(is_certain && is_sized))
    }
}
