//! How a helper describes itself.

use std::fmt;

use super::names;
use crate::machine::{FaultKind, Machine};

/// Registers r1 to r5. Those past the helper's `args` hold anything.
pub(crate) type Args = [u64; 5];
pub(crate) type Outcome = Result<u64, FaultKind>;
type Run = fn(&mut Machine<'_>, Args) -> Outcome;

/// A function that programs can call.
#[derive(Debug)]
pub(crate) struct Helper {
    pub name: Name,
    pub args: &'static [Arg],
    pub returns: Returns,
    pub packet: PacketEffect,
    pub packet_bytes: PacketBytes,
    /// It leaves something in the `Cpu` that must be settled when the packet ends.
    pub lingers: bool,
    pub run: Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    /// A helper, by Linux's number.
    Numbered(u32),
    Kfunc(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Number,
    Context,
    Map,
    /// A key of the map argument.
    Key,
    KeyOut,
    /// A value of the map argument.
    Value,
    ValueOut,
    /// As many bytes as the low half of the next argument says.
    Bytes,
    BytesOut,
    Fixed(u32),
    FixedOut(u32),
    /// A number, or a pointer to a string.
    MaybeText,
    /// As `Bytes`, which may hold pointers to strings anywhere.
    BytesWithPointers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returns {
    Number,
    /// What the map argument holds, or null.
    Value,
    /// A ring-buffer record of the size in r2, or null.
    Record,
    /// A filter's socket, with all its fields.
    Socket,
    /// These need no call, unless the helper lingers.
    Constant(u64),
    Time,
    Worker,
}

/// What a helper may do to the packet behind the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) enum PacketEffect {
    #[default]
    None,
    Writes,
    Resizes,
}

/// The bytes of the packet that a helper touches by way of the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketBytes {
    None,
    /// As many as r4 says, from the offset in r2.
    Range,
    /// As many as the high half of r3 says, from the start.
    Sample,
}

impl Helper {
    /// A helper that returns a number and leaves the packet alone.
    pub(super) const fn new(number: u32, args: &'static [Arg], run: Run) -> Self {
        let (name, returns) = (Name::Numbered(number), Returns::Number);
        let (packet, packet_bytes) = (PacketEffect::None, PacketBytes::None);
        Self { name, args, returns, packet, packet_bytes, lingers: false, run }
    }

    /// A helper whose result is always `RESULT`, whatever it is given.
    pub(super) const fn constant<const RESULT: u64>(name: Name) -> Self {
        Self { name, ..Self::new(0, &[], |_, _| Ok(RESULT)).returning(Returns::Constant(RESULT)) }
    }

    pub(super) const fn returning(self, returns: Returns) -> Self {
        Self { returns, ..self }
    }

    pub(super) const fn affecting(self, packet: PacketEffect) -> Self {
        Self { packet, ..self }
    }

    pub(super) const fn touching(self, packet_bytes: PacketBytes) -> Self {
        Self { packet_bytes, ..self }
    }

    pub(super) const fn lingering(self) -> Self {
        Self { lingers: true, ..self }
    }

    pub(crate) fn is_tail_call(&self) -> bool {
        self.name == Name::Numbered(12)
    }

    pub(crate) fn is_lookup(&self) -> bool {
        self.name == Name::Numbered(1)
    }
}

/// The name in C.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Numbered(number) => write!(f, "bpf_{}", names::of(number).unwrap_or_default()),
            Self::Kfunc(name) => f.write_str(name),
        }
    }
}
