//! What a register or stack slot can hold.

use xdplane_maps::Definition;

use super::Range;
use crate::graph::InstanceId;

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
    pub kin: Kin,
}

/// Pointers of one family are null together, and in the packet differ by just their deltas. So
/// testing one teaches about all: clang checks `p + 20` and then reads through `p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kin {
    /// Family 0 is never null, and its delta is the offset.
    pub family: u32,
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
        home: Home,
    },
    /// `offset + room` is proven not to exceed the packet's length.
    Packet {
        room: Option<i64>,
    },
}

/// Where a [`Region::Value`] lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// It is the only value of this map.
    Globals(u32),
    /// In some map, so the arena's table has its bounds.
    Map,
    /// It may be a record, whose bounds only the runtime knows.
    Anywhere,
}

/// What helpers need to know of a map. Programs often choose between maps of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub key_size: u32,
    pub value_size: u32,
    /// What programs may do with a value. Neither, where lookups give no values.
    pub readable: bool,
    pub writable: bool,
}

impl Shape {
    pub(crate) fn of(map: &Definition) -> Self {
        let Definition { key_size, value_size, .. } = *map;
        Self {
            key_size,
            value_size,
            readable: map.bounds().readable > 0,
            writable: map.bounds().writable > 0,
        }
    }

    pub(super) fn value(self, home: Home) -> Region {
        let [readable, writable] =
            [self.readable, self.writable].map(|may| self.value_size * u32::from(may));
        Region::Value { readable, writable, home }
    }
}

impl Value {
    pub(crate) const ANY: Self = Self::Scalar(Range::ANY);

    pub(crate) fn exactly(number: u64) -> Self {
        Self::Scalar(Range::exactly(number))
    }

    pub(super) fn pointer(region: Region, offset: u32) -> Self {
        let kin = Kin { family: 0, delta: offset.into() };
        Self::Pointer(Pointer {
            region,
            offset: Range::exactly(offset.into()),
            nullable: false,
            kin,
        })
    }

    /// A pointer to a context, or to a filter's socket.
    pub(super) fn context(pointer: u64) -> Self {
        Self::pointer(Region::Context, (pointer - crate::machine::pointer::CONTEXT) as u32)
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
        matches!(self, Self::Unknown | Self::Pointer(Pointer { region: Region::Stack { .. }, .. }))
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
    pub(super) fn room(self, min_len: i64) -> Option<i64> {
        let Region::Packet { room } = self.region else { return None };
        let by_length = min_len.checked_sub(self.offset.smax).filter(|&room| room > -(1 << 32));
        room.max(by_length)
    }
}
