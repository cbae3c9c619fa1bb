//! A call of a helper, with what the analysis has proven about it.

use xdplane_abi::helper::{DynptrKind, Helper};

use super::StackRange;
use crate::runtime::Shape;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub helper: &'static Helper,
    /// One for each argument.
    pub facts: Vec<Fact>,
    /// The result is null or a pointer to a map value or a record.
    pub returns_value: bool,
    /// The result is not null.
    pub never_null: bool,
    /// The helper may access bytes of the packet.
    pub accesses_packet: bool,
    /// No pass may replace the call.
    pub is_final: bool,
}

/// What is known of an argument. For a pointer, it covers all that the helper may access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    Unknown,
    /// A number that is no greater than this.
    AtMost(u8),
    Context,
    /// The map with this index.
    Map(u32),
    /// Null, or some map of this shape.
    MapOf(Shape),
    /// A pointer to exactly these bytes.
    Stack(StackRange),
    /// The same, and they are a dynptr that suits the helper. If it has a record, that is open.
    Dynptr(StackRange, DynptrKind),
    /// The null of an optional buffer.
    Null,
    /// A pointer to somewhere within these bytes, if it is valid.
    Within(StackRange),
    /// A pointer into the packet, in bounds.
    ValidPacket,
    /// A pointer into a map value, in bounds.
    ValidValue,
    /// Null, or a pointer that is in bounds.
    ValidOrNull,
    /// A pointer that must be checked against the packet's bounds.
    Packet,
    /// A pointer that must be checked against a map value's bounds.
    Value,
}

impl Fact {
    /// The bytes of the stack that the helper may access through the argument.
    pub(crate) fn stack(self) -> Option<StackRange> {
        match self {
            Self::Stack(slot) | Self::Within(slot) | Self::Dynptr(slot, _) => Some(slot),
            _ => None,
        }
    }
}
