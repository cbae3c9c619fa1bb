//! Loads, stores and atomic operations.

use super::Walker;
use super::findings::{bounds_code, verb};
use super::pointers::MAX_OFFSET;
use crate::code::{Managed, MapId, Operand, Place, Reg};
use crate::number::Range;
use crate::outcome::{Finding, Step, bytes};
use crate::rules::Rule;
use crate::state::{Kind, Note, Source, Value};
use crate::tables::fields::{self, Holds};
use crate::tables::{Hook, Socket};

/// The attach type of a program that a devmap runs.
const XDP_DEVMAP: u32 = 33;

/// `size` bytes at `offset` from a pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub offset: i64,
    pub size: i64,
    pub writes: bool,
}

/// Linux rewrites an access to the context or a socket, so each instruction may use only one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AccessPath {
    Plain,
    Context,
    Socket(Socket),
    Structure,
}

impl Access {
    fn of(place: Place, writes: bool) -> Access {
        Access { offset: place.offset.into(), size: place.size.into(), writes }
    }
}

impl Value {
    pub(super) fn is_context(&self) -> bool {
        self.kind == Kind::Context && self.offset == 0 && self.range == Range::ZERO
    }

    pub(super) fn is_aligned(&self, access: Access) -> bool {
        let bits = self.range.bits;
        (bits.unknown | bits.ones.wrapping_add_signed(self.offset + access.offset))
            .is_multiple_of(access.size as u64)
    }
}

impl Walker<'_> {
    /// The pointer that an instruction accesses memory through.
    fn base(&mut self, place: Place, writes: bool, is_atomic: bool) -> Step<Value> {
        let pointer = self.read(place.base)?;
        let path = match pointer.kind {
            _ if pointer.nullable => return Err(self.maybe_null(&pointer)),
            Kind::Number => return Err(self.no_memory(&pointer, writes)),
            Kind::Context => AccessPath::Context,
            Kind::Socket(view) => AccessPath::Socket(view),
            Kind::Structure(_) => AccessPath::Structure,
            _ => AccessPath::Plain,
        };
        if self.access_paths[self.state.pc].replace(path).is_some_and(|other| other != path) {
            let message = format!(
                "this {} is of the context or a socket on one path, and of something else on another",
                verb(writes)
            );
            return Err(self.refuse(
                "context",
                message,
                "copy the field to a variable first, and choose between variables",
            ));
        }
        if is_atomic {
            self.check_atomic(&pointer, Access::of(place, writes))?;
        }
        Ok(pointer)
    }

    fn check_atomic(&self, pointer: &Value, access: Access) -> Step {
        match pointer.kind {
            Kind::Packet(_) => Err(self.refuse(
                "pointer",
                "an atomic operation on the packet",
                "only this program has the packet, so use a plain assignment",
            )),
            Kind::Context | Kind::Socket(_) => Err(self.refuse(
                "context",
                "an atomic operation on the context or a socket",
                "use a plain assignment",
            )),
            _ if !pointer.is_aligned(access) => {
                let message = format!(
                    "an atomic operation needs an address that is a multiple of {}",
                    access.size
                );
                Err(self.refuse(
                    "pointer",
                    message,
                    "align the variable, or use a plain assignment",
                ))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn load(&mut self, dst: Reg, place: Place, signed: bool, ordered: bool) -> Step {
        let pointer = self.base(place, false, ordered)?;
        let mut value = self.load_from(&pointer, place)?;
        if signed {
            if pointer.kind == Kind::Context && !value.is_number() {
                return Err(self.no_field(false));
            }
            value = self.sign_extended(&value, place.size);
        }
        self.write(dst, value)
    }

    fn load_from(&mut self, pointer: &Value, place: Place) -> Step<Value> {
        let (access, any) = (Access::of(place, false), Value::number(Range::of_bytes(place.size)));
        match pointer.kind {
            Kind::Stack(frame) => self.read_stack(frame.into(), pointer, access),
            Kind::Context => Ok(match self.context_field(pointer, access)? {
                Holds::Number | Holds::EgressInterface => any,
                Holds::Data => Value::packet(false),
                Holds::Metadata => Value::packet(true),
                Holds::DataEnd => Value::new(Kind::PacketEnd),
                Holds::Socket => self.or_null(Value::new(Kind::Socket(Socket::Common))),
            }),
            Kind::Socket(view) if fields::socket_has(view, access.offset, place.size) => Ok(any),
            Kind::Socket(view) => {
                let help = match view {
                    Socket::Common => "read whole fields; some need the result of bpf_sk_fullsock",
                    _ => "read whole fields",
                };
                Err(self.refuse("context", "the socket has no field for this read", help))
            }
            Kind::Structure(_) | Kind::Map(_) => self.access_structure(pointer, access),
            _ => {
                self.check_memory(pointer, access)?;
                Ok(self.constant_at(pointer, access).map_or(any, Value::exactly))
            }
        }
    }

    /// A pointer that the current instruction makes, or else NULL.
    pub(super) fn or_null(&mut self, pointer: Value) -> Value {
        Value {
            nullable: true,
            id: self.new_id(),
            note: Note::Made(self.state.pc as u32),
            ..pointer
        }
    }

    fn constant_at(&self, pointer: &Value, access: Access) -> Option<u64> {
        let Kind::MapValue(map) = pointer.kind else { return None };
        let bytes = self.code.map(map).constants(pointer.fixed_offset()? + access.offset)?;
        Some((0..access.size).zip(bytes).map(|(place, byte)| u64::from(byte) << (8 * place)).sum())
    }

    pub(super) fn store(&mut self, place: Place, src: Operand, ordered: bool) -> Step {
        let value = self.operand(src)?;
        let (pointer, access) = (self.base(place, true, ordered)?, Access::of(place, true));
        let is_immediate = matches!(src, Operand::Constant(_));
        match pointer.kind {
            Kind::Stack(frame) => self.spill(frame.into(), &pointer, access, src, value),
            Kind::Context if is_immediate && !self.rules.has(Rule::ImmediateContextStores) => {
                let message = format!(
                    "storing a constant straight to the context needs Linux {}",
                    Rule::ImmediateContextStores.since()
                );
                Err(self.refuse("context", message, "compile with -mcpu=v3"))
            }
            Kind::Context => self.context_field(&pointer, access).map(drop),
            Kind::Socket(_) => {
                Err(self.refuse("read-only", "a write to a socket", "keep your own data in a map"))
            }
            Kind::Structure(_) => self.access_structure(&pointer, access).map(drop),
            _ => self.check_memory(&pointer, access),
        }
    }

    pub(super) fn atomic(
        &mut self,
        place: Place,
        src: Reg,
        fetch: Option<Reg>,
        compares: bool,
    ) -> Step {
        self.read(src)?;
        compares.then(|| self.read(0)).transpose()?;
        let (pointer, access) = (self.base(place, true, true)?, Access::of(place, true));
        let old = self.load_from(&pointer, place)?;
        match pointer.kind {
            Kind::Stack(frame) => self.scribble(frame.into(), &pointer, access)?,
            Kind::Structure(_) => drop(self.access_structure(&pointer, access)?),
            _ => self.check_memory(&pointer, access)?,
        }
        fetch.map_or(Ok(()), |reg| self.write(reg, old))
    }

    fn context_field(&self, pointer: &Value, access: Access) -> Step<Holds> {
        if !pointer.is_context() {
            let message = "the context is accessed through a pointer that has been moved";
            let help = "name each field directly, with a constant index; a barrier may stop clang from merging accesses";
            return Err(self.refuse("context", message, help));
        }
        let fields =
            fields::of_context(self.code.hook, access.offset, access.size as u32, access.writes);
        let fields = fields.ok_or_else(|| {
            let mut finding = self.no_field(access.writes);
            if self.code.hook == Hook::Tc && !access.writes && fields::SOCKET_FIELDS.contains(&access.offset) {
                finding.help = "only cgroup_skb programs have the socket's fields there; read them through ctx->sk, as in `bpf_sk_fullsock(sk)->family`".into();
            }
            finding
        })?;
        if !self.rules.is_at_least(fields.since) {
            let message = format!("this field of the context needs Linux {}", fields.since);
            return Err(self.refuse("context", message, "do without it, or use a newer kernel"));
        }
        if fields.holds == Holds::EgressInterface
            && self.code.program.load_type.attach_type != XDP_DEVMAP
        {
            let message = "only a program that a devmap runs may read egress_ifindex";
            return Err(self.refuse("context", message, "put it in SEC(\"xdp/devmap\")"));
        }
        Ok(fields.holds)
    }

    fn no_field(&self, writes: bool) -> Box<Finding> {
        let message = format!(
            "the context has no field for this {} in {}",
            verb(writes),
            self.code.hook.program()
        );
        self.refuse("context", message, "read whole fields, and change only a copy")
    }

    /// Checks an access to plain bytes that are not on the stack.
    pub(super) fn check_memory(&self, pointer: &Value, access: Access) -> Step {
        let read_only = |message: &str, help| Err(self.refuse("read-only", message, help));
        match pointer.kind {
            Kind::Packet(window) => self.check_packet(pointer, window, access),
            Kind::MapValue(map) => self.check_map_value(map, pointer, access),
            Kind::MapKey(_) if access.writes => {
                read_only("a write to a map's key", "change a copy of it")
            }
            Kind::MapKey(map) => {
                self.check_bounds(pointer, access, self.code.map(map).key_size, "key")
            }
            Kind::Memory(memory) => match memory.source {
                Source::Item if access.writes && !memory.is_writable => {
                    read_only("a write to an iterator's item", "change a copy of it")
                }
                _ if access.writes && !memory.is_writable => {
                    read_only("a write to a read-only slice", "use bpf_dynptr_slice_rdwr")
                }
                Source::Slice | Source::PacketSlice => {
                    self.check_bounds(pointer, access, memory.size, "slice")
                }
                Source::Record => self.check_bounds(pointer, access, memory.size, "record"),
                Source::Argument => self.check_bounds(pointer, access, memory.size, "argument"),
                Source::Item => self.check_bounds(pointer, access, memory.size, "item"),
            },
            _ => Err(self.no_memory(pointer, access.writes)),
        }
    }

    fn check_map_value(&self, map: MapId, pointer: &Value, access: Access) -> Step {
        let map = self.code.map(map);
        if access.writes && !map.is_writable() {
            return Err(self.refuse(
                "read-only",
                "a write to read-only data",
                "drop `const`, or BPF_F_RDONLY_PROG from the map",
            ));
        } else if !access.writes && !map.is_readable() {
            return Err(self.refuse(
                "read-only",
                "a read of a write-only map",
                "drop BPF_F_WRONLY_PROG from the map",
            ));
        }
        let noun = if map.name.contains('.') { GLOBAL_DATA } else { "value" };
        self.check_bounds(pointer, access, map.value_size, noun)?;
        let (first, end) = extent(pointer, access);
        let refuse = |code, name| {
            let message = format!(
                "this {} may touch the {name} in a value of `{}`",
                verb(access.writes),
                map.name
            );
            Err(self.refuse(
                code,
                message,
                "leave it to its helpers, and access the other fields one by one",
            ))
        };
        match map.managed.iter().find(|(bytes, _)| first < bytes.end && bytes.start < end) {
            None => Ok(()),
            Some((_, Managed::Lock)) => refuse("lock", "spin lock"),
            Some((_, Managed::Timer)) => refuse("timer", "timer"),
            Some((_, Managed::Other)) => {
                Err(self.unknown("the rules for a kernel pointer or object in a map are not known"))
            }
        }
    }

    /// Checks that an access is within `size` bytes, which `noun` names.
    fn check_bounds(&self, pointer: &Value, access: Access, size: u32, noun: &str) -> Step {
        let ((first, end), variable) = (extent(pointer, access), pointer.range.whole);
        let is_within = first >= 0 && end <= size.into() && variable.smax < MAX_OFFSET;
        if is_within && (variable.smin >= 0 || self.rules.has(Rule::WholeOffsets)) {
            return Ok(());
        }
        let area = match noun {
            GLOBAL_DATA => format!("the {} of {noun}", bytes(size.into())),
            _ => format!("the {size}-byte {noun}"),
        };
        Err(self.out_of_bounds(pointer, access, 0..size.into(), &area))
    }

    /// The finding for an access that may leave the `valid` offsets of an `area`.
    pub(super) fn out_of_bounds(
        &self,
        pointer: &Value,
        access: Access,
        valid: std::ops::Range<i64>,
        area: &str,
    ) -> Box<Finding> {
        let ((first, end), verb) = (extent(pointer, access), verb(access.writes));
        let label = match end.saturating_sub(valid.end) {
            MAX_OFFSET.. => "nothing bounds the index or the length".into(),
            past @ 1.. if first >= valid.start => {
                format!("reaches up to {} past the end", bytes(past))
            }
            _ if first < valid.start => "may start before the beginning".into(),
            _ => "the index may be negative".into(),
        };
        let (message, help) = match pointer.range.constant() {
            Some(_) if access.size < MAX_OFFSET => (
                format!("a {verb} of {} goes outside {area}", bytes(access.size)),
                "see that the index, the length and the type suit what is pointed to",
            ),
            _ => (
                format!("this {verb} may go outside {area}"),
                "compare the index, as an unsigned number, with the array's length just before",
            ),
        };
        self.refuse(bounds_code(pointer.kind), message, help).labelled(label)
    }
}

const GLOBAL_DATA: &str = "global data";

/// The first offset that an access can touch, and the one after the last.
pub(super) fn extent(pointer: &Value, access: Access) -> (i64, i64) {
    let (start, variable) = (pointer.offset + access.offset, pointer.range.whole);
    (variable.smin.saturating_add(start), variable.smax.saturating_add(start + access.size))
}
