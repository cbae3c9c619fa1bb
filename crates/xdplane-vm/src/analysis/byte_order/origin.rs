//! Where a byte came from.

use std::rc::Rc;

use xdplane_object::ByteRole;

use super::MapRef;
use crate::analysis::bytewise::Fact;

/// Further origins of a byte are dropped, which keeps chains of joins short.
const MOST_ORIGINS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// So far past a pointer into the packet. Only bytes with one `base` can be compared.
    Packet {
        base: u32,
        at: i64,
    },
    Value {
        map: MapRef,
        at: i64,
    },
    /// It is part of a pointer into a value of the map.
    Pointer(MapRef),
    Handle(MapRef),
}

/// What a byte holds, on all paths together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Byte {
    #[default]
    Zero,
    Other,
    /// On some paths, one of these, perhaps with bits cleared. Sorted.
    From(Rc<[Origin]>),
}

impl Fact for Byte {
    fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::From(a), Self::From(b)) if a != b => Self::of(a.iter().chain(&**b).copied()),
            (Self::From(_), _) | (_, Self::Zero) => self.clone(),
            _ => other.clone(),
        }
    }
}

impl Origin {
    fn moved(self, by: i64) -> Self {
        match self {
            Self::Packet { base, at } => Self::Packet { base, at: at.wrapping_add(by) },
            Self::Value { map, at } => Self::Value { map, at: at.wrapping_add(by) },
            Self::Pointer(_) | Self::Handle(_) => self,
        }
    }
}

impl Byte {
    pub(super) fn of(origins: impl IntoIterator<Item = Origin>) -> Self {
        let mut origins = Vec::from_iter(origins);
        origins.sort_unstable();
        origins.dedup();
        origins.truncate(MOST_ORIGINS);
        if origins.is_empty() { Self::Other } else { Self::From(origins.into()) }
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = Origin> {
        let origins = if let Self::From(origins) = self { &origins[..] } else { &[] };
        origins.iter().copied()
    }

    pub(super) fn in_packet(&self) -> impl Iterator<Item = Origin> {
        self.origins().filter(|origin| matches!(origin, Origin::Packet { .. }))
    }

    pub(super) fn in_values(&self) -> impl Iterator<Item = (MapRef, i64)> {
        self.origins().filter_map(|origin| match origin {
            Origin::Value { map, at } => Some((map, at)),
            _ => None,
        })
    }

    /// How this byte and the next lay in the packet.
    pub(super) fn role(&self, next: &Self) -> ByteRole {
        let has = |origin: Origin, by| next.origins().any(|other| other == origin.moved(by));
        let sides: Vec<_> = self.in_packet().map(|it| [has(it, 1), has(it, -1)]).collect();
        // With the source's port or the destination's, one order explains all and the other part.
        let explains = |side: usize| sides.iter().all(|found| found[side] || !found[1 - side]);
        match (explains(0), explains(1)) {
            _ if *self == Self::Zero => ByteRole::Zero,
            _ if sides.is_empty() => ByteRole::Other,
            (true, true) => ByteRole::Last,
            (true, false) => ByteRole::Forward,
            (false, true) => ByteRole::Backward,
            (false, false) => ByteRole::EitherWay,
        }
    }
}
