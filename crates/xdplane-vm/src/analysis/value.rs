//! What a register or stack slot can hold.

use super::{Range, Slice};
use crate::cfg::InstanceId;
use crate::runtime::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    /// A number. It may be a pointer that the analysis lost track of, but not into a live stack.
    Scalar(Range),
    /// Anything, pointers into a stack included.
    Unknown,
    Pointer(Pointer),
    PacketEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub region: Region,
    /// From the region's start.
    pub offset: Range,
    /// It may be zero instead.
    pub nullable: bool,
    pub id: PointerId,
}

/// Pointers with the same number are null together, and in the packet differ by just their deltas. So
/// testing one teaches about all: clang checks `p + 20` and then reads through `p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PointerId {
    /// Number 0 is never null, and its delta is the offset.
    pub number: u32,
    pub delta: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    Context,
    Stack {
        instance: InstanceId,
        depth: usize,
    },
    /// Not memory, but the handle of a map with this shape; of the map `index` if that is certain.
    Map {
        index: Option<u32>,
        shape: Shape,
    },
    /// A map value, or a ring-buffer record, with at least these bounds.
    Value {
        readable: u32,
        writable: u32,
        storage: Storage,
    },
    /// `offset + room` is proven not to exceed the packet's length.
    Packet {
        room: Option<i64>,
    },
    /// Some bytes of a dynptr, or of the packet on one path and of the stack on another.
    Slice(Slice),
}

/// Where a [`Region::Value`] lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// It is the only value of this map.
    Globals(u32),
    /// In some map, so the arena's table has its bounds.
    Map,
    /// It may be a record, whose bounds only the runtime knows.
    Anywhere,
}

impl Region {
    /// A value of a map with this shape.
    pub(super) fn value(shape: Shape, storage: Storage) -> Self {
        let [readable, writable] =
            [shape.readable, shape.writable].map(|may| shape.value_size * u32::from(may));
        Self::Value { readable, writable, storage }
    }
}

impl Value {
    pub(crate) const ANY: Self = Self::Scalar(Range::ANY);

    pub(crate) fn exactly(number: u64) -> Self {
        Self::Scalar(Range::exactly(number))
    }

    pub(super) fn pointer(region: Region, offset: u32) -> Self {
        let id = PointerId { number: 0, delta: offset.into() };
        Self::Pointer(Pointer {
            region,
            offset: Range::exactly(offset.into()),
            nullable: false,
            id,
        })
    }

    /// What the register holds, taken as a number.
    pub(crate) fn range(self) -> Range {
        match self {
            Self::Scalar(range) => range,
            _ => Range::ANY,
        }
    }

    pub(crate) fn constant(self) -> Option<u64> {
        self.range().constant()
    }

    pub(super) fn may_reach_stack(self) -> bool {
        matches!(self, Self::Unknown) || self.stack_frame().is_some()
    }

    /// The instance and the depth of the stack frame that it is known that it may point into.
    pub(super) fn stack_frame(self) -> Option<(InstanceId, usize)> {
        match self {
            Self::Pointer(Pointer { region: Region::Stack { instance, depth }, .. }) => {
                Some((instance, depth))
            }
            Self::Pointer(Pointer { region: Region::Slice(slice), .. }) => {
                slice.on_stack().map(|buffer| (buffer.instance, buffer.depth))
            }
            _ => None,
        }
    }

    /// The least that can be said of something made from these values in an unknown way.
    pub(super) fn blend(self, other: Self) -> Self {
        if self.may_reach_stack() || other.may_reach_stack() { Self::Unknown } else { Self::ANY }
    }
}

impl Pointer {
    /// No region starts near address zero, so a modest offset cannot make a pointer null.
    pub(super) fn is_never_zero(self) -> bool {
        !self.nullable && self.offset.smin > -(1 << 16) && self.offset.smax < 1 << 31
    }

    /// How many bytes from here on are proven to be in a packet of at least `min_len` bytes.
    pub(crate) fn room(self, min_len: i64) -> Option<i64> {
        let Region::Packet { room } = self.region else { return None };
        let by_length = min_len.checked_sub(self.offset.smax).filter(|&room| room > -(1 << 32));
        room.max(by_length)
    }
}
