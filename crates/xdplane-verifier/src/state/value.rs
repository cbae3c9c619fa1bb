//! What a register or a stack slot holds.

use xdplane_object::btf::TypeId;

use super::{Link, Origin};
use crate::code::MapId;
use crate::number::{Operator, Range};
use crate::tables::{Dynptr, Socket};

#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub kind: Kind,
    /// A number, or the variable part of a pointer's offset.
    pub range: Range,
    /// The fixed part of a pointer's offset.
    pub offset: i64,
    pub nullable: bool,
    /// Pointers with the same id are NULL together, or are in the same value. Packet pointers with
    /// the same id have the same variable offset.
    pub id: u32,
    /// The id of the [`Held`](super::Held) resource that it lives no longer than.
    pub owner: u32,
    pub link: Link,
    pub origin: Origin,
    pub note: Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unset,
    Number,
    Context,
    /// The offset counts from the top of this frame.
    Stack(u8),
    Packet(Window),
    PacketEnd,
    Map(MapId),
    MapKey(MapId),
    MapValue(MapId),
    Memory(Memory),
    Socket(Socket),
    Structure(Structure),
    /// The address of the function that starts here.
    Function(u32),
    /// A pointer to a dynptr that belongs to a caller.
    DynptrArgument(Dynptr),
    /// In a stack slot, the start of something that only the kernel may touch.
    Object(Object),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    Dynptr(Dynptr),
    Iterator {
        slots: u8,
        is_drained: bool,
    },
    InterruptFlags,
    /// The second slot of one of those.
    Rest,
}

/// What the checks so far have shown about a packet pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub is_metadata: bool,
    /// The greatest fixed offset that is known not to be past the end.
    pub proven: i32,
    /// The same for a pointer that has no variable offset.
    pub min_len: i32,
    pub position: Position,
}

/// Where a failed check has left a packet pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Unknown,
    AtOrPastEnd,
    PastEnd,
}

impl Window {
    /// The value of `proven` before any check.
    pub const UNPROVEN: i32 = i32::MIN;
}

/// Plain bytes of a known size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub size: u32,
    pub is_writable: bool,
    pub source: Source,
    /// For a slice, the id of its dynptr.
    pub dynptr: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Argument,
    Item,
    Record,
    Slice,
    PacketSlice,
}

/// One of the kernel's own structures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// One that a helper gave.
    Named(&'static str),
    /// One that was reached through a pointer or a cast.
    Reached(TypeId),
    /// A kernel function, which can only be tested for NULL.
    Symbol,
}

/// Where a value comes from. It only serves to word a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    None,
    /// This instruction made a pointer that may be NULL.
    Made(u32),
    /// It is an argument of the global function that starts here.
    Argument(u32),
    /// It was a packet pointer or a slice until this call.
    Stale {
        at: u32,
        is_slice: bool,
    },
    /// It pointed to something that this call gave up.
    Released {
        at: u32,
        what: super::Resource,
    },
    /// It is unset because this instruction returned a pointer to the stack.
    Returned(u32),
    /// It was a pointer until this instruction.
    Mangled(u32),
}

impl Value {
    pub const UNSET: Value = Value::new(Kind::Unset);
    pub const ANY: Value = Value::number(Range::ANY);

    pub const fn new(kind: Kind) -> Value {
        let (link, origin) = (Link::NONE, Origin::NONE);
        Value {
            kind,
            range: Range::ZERO,
            offset: 0,
            nullable: false,
            id: 0,
            owner: 0,
            link,
            origin,
            note: Note::None,
        }
    }

    pub const fn number(range: Range) -> Value {
        Value { range, ..Value::new(Kind::Number) }
    }

    pub const fn exactly(number: u64) -> Value {
        Value::number(Range::exactly(number))
    }

    pub fn memory(size: u32, is_writable: bool, source: Source) -> Value {
        Value::new(Kind::Memory(Memory { size, is_writable, source, dynptr: 0 }))
    }

    /// Makes a pointer into a number of which nothing is known.
    pub fn void(&mut self, note: Note) {
        *self = Value { note, origin: self.origin, ..Value::ANY };
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Number)
    }

    pub fn constant(&self) -> Option<u64> {
        self.range.constant().filter(|_| self.is_number())
    }

    /// A pointer's offset, with both of its parts.
    pub fn whole_offset(&self) -> Range {
        match self.offset {
            0 => self.range,
            offset => Operator::Add.whole().apply(&self.range, &Range::exactly(offset as u64)),
        }
    }

    /// The same, if it is a constant.
    pub fn fixed_offset(&self) -> Option<i64> {
        Some(self.offset.wrapping_add(self.range.constant()? as i64))
    }
}
