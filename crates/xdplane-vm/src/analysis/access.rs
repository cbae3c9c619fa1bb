//! The verdict on each memory access: where it goes, and which check it still needs.

use std::ops::Range as Bytes;

use xdplane_abi::Helper;
use xdplane_abi::MapType;
use xdplane_abi::helper::{Arg, Effect};
use xdplane_abi::program_type::Holds;

use super::value::{Pointer, Storage};
use super::{Range, Region, State, Value};
use crate::cfg::InstanceId;
use crate::isa::{AccessKind, MemOperand, Reg};
use crate::limits::STACK_SIZE;
use crate::pointer::dynptr;
use crate::runtime::Resources;
use crate::runtime::{Shape, context_field};

/// Part of a stack frame, counted from its lowest byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StackBytes {
    pub instance: InstanceId,
    pub depth: usize,
    pub bytes: Bytes<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Exactly these bytes. No check.
    Slot(StackBytes),
    /// Somewhere within these bytes, if it is valid at all.
    Stack { within: StackBytes, proven: bool },
    /// A field, and its offset in the image if it is there. No check.
    Context(Holds, u32),
    /// At this offset into the only value of a map. No check.
    Global { map: u32, offset: u32 },
    /// In the packet or a map value, and in bounds unless it is null.
    Proven { unless_null: bool },
    /// In a slice, and in bounds unless it is null. It may be anywhere but on the stack outside `buffer`.
    Slice { buffer: Option<StackBytes>, unless_null: bool },
    /// Must be checked against the packet's bounds.
    Packet,
    /// Must be checked against a map value's bounds.
    Value,
    /// Needs the full check. Unless `may_be_stack`, only a forged pointer leads to a stack.
    Unknown { may_be_stack: bool },
}

impl Access {
    /// The part of the stack that it may go to, if that is known.
    pub(crate) fn on_stack(&self) -> Option<&StackBytes> {
        match self {
            Self::Slot(within) | Self::Stack { within, .. } => Some(within),
            Self::Slice { buffer, .. } => buffer.as_ref(),
            _ => None,
        }
    }
}

/// Memory that a helper is handed.
#[derive(Debug)]
pub(crate) struct HelperAccess {
    pub reg: Reg,
    pub access: Access,
    pub size: u32,
    pub kind: AccessKind,
}

impl State {
    pub(crate) fn access(&self, place: MemOperand, kind: AccessKind) -> Access {
        let Value::Pointer(pointer) = self.reg(place.base) else {
            return Access::Unknown { may_be_stack: self.reg(place.base).may_reach_stack() };
        };
        let offset = pointer.offset.add(Range::exactly(i64::from(place.offset) as u64));
        let (first, end) = (offset.smin, offset.smax.saturating_add(place.size.into()));
        let is_aligned =
            kind != AccessKind::Atomic || u32::from(offset.zeros) >= place.size.ilog2();
        let fits = |size: u32| first >= 0 && end <= size.into() && is_aligned;
        let is_fixed = offset.constant().is_some() && !pointer.nullable;
        match pointer.region {
            Region::Context => context_field(self.program_type, first, place.size, kind)
                .filter(|_| is_fixed)
                .map_or(Access::Unknown { may_be_stack: false }, |(holds, at)| {
                    Access::Context(holds, at)
                }),
            Region::Stack { instance, depth } => {
                let clamp = |offset: i64| offset.clamp(0, STACK_SIZE.into()) as u32;
                let within = StackBytes { instance, depth, bytes: clamp(first)..clamp(end) };
                match fits(STACK_SIZE) && !pointer.nullable {
                    true if is_fixed => Access::Slot(within),
                    proven => Access::Stack { within, proven },
                }
            }
            Region::Map { .. } => Access::Unknown { may_be_stack: false },
            Region::Value { readable, writable, storage } => {
                match (fits(kind.allowed(readable, writable)), storage) {
                    (true, Storage::Globals(map)) if is_fixed => {
                        Access::Global { map, offset: first as u32 }
                    }
                    (true, _) => Access::Proven { unless_null: pointer.nullable },
                    (false, Storage::Anywhere) => Access::Unknown { may_be_stack: false },
                    (false, _) => Access::Value,
                }
            }
            Region::Packet { .. } if kind == AccessKind::Atomic => {
                Access::Unknown { may_be_stack: false }
            }
            Region::Packet { .. } => self.packet_access(pointer, place),
            Region::Slice(slice) => slice.access(kind, fits(slice.size), pointer.nullable),
        }
    }

    fn packet_access(&self, pointer: Pointer, place: MemOperand) -> Access {
        let needed = i64::from(place.offset) + i64::from(place.size);
        let after_start = pointer.offset.smin >= -i64::from(place.offset);
        match after_start && pointer.room(self.min_len) >= Some(needed) {
            true => Access::Proven { unless_null: pointer.nullable },
            false => Access::Packet,
        }
    }

    /// Whether an access through a packet pointer is proven to start no earlier than the packet, and
    /// near enough that its address has not wrapped round.
    pub(crate) fn is_after_start(&self, place: MemOperand) -> bool {
        matches!(self.reg(place.base), Value::Pointer(Pointer { offset, nullable: false, .. })
            if offset.smin >= -i64::from(place.offset) && offset.smax < 1 << 62)
    }

    pub(crate) fn may_be_packet(&self, base: Reg, access: &Access) -> bool {
        match self.reg(base) {
            _ if matches!(access, Access::Unknown { .. } | Access::Slice { .. }) => true,
            Value::Pointer(Pointer { region: Region::Slice(slice), .. }) => {
                slice.backing.may_be_packet()
            }
            value => matches!(value, Value::Pointer(Pointer { region: Region::Packet { .. }, .. })),
        }
    }

    /// Whether an access, if it is valid at all, may also be a load-acquire or a store-release.
    pub(crate) fn can_be_ordered(&self, place: MemOperand) -> bool {
        let Value::Pointer(Pointer { region, offset, .. }) = self.reg(place.base) else {
            return false;
        };
        let offset = offset.add(Range::exactly(i64::from(place.offset) as u64));
        matches!(region, Region::Value { .. } | Region::Stack { .. })
            && u32::from(offset.zeros) >= place.size.ilog2()
    }

    /// The shape of the map that a helper is handed, and its index, as far as they are certain.
    /// The helper faults if it is handed null instead.
    pub(crate) fn map_shape(&self, helper: &Helper) -> Option<(Shape, Option<u32>)> {
        match self.reg(helper.map_register()?) {
            Value::Pointer(Pointer {
                region: Region::Map { index, shape },
                offset,
                nullable,
                ..
            }) if offset.constant() == Some(0) => Some((shape, index.filter(|_| !nullable))),
            _ => None,
        }
    }

    /// Whether the helper's map can be of a type that `matches`.
    pub(super) fn map_may_be(
        &self,
        matches: fn(MapType) -> bool,
        helper: &Helper,
        resources: &Resources,
    ) -> bool {
        match self.map_shape(helper) {
            None => false,
            Some((_, Some(index))) => {
                resources.map(index).is_some_and(|map| matches(map.definition().kind))
            }
            Some((shape, None)) => {
                let maps = (0..).map_while(|index| resources.map_or_reason(index)).flatten();
                let declared = maps.map(|map| map.definition());
                let mut all = declared.flat_map(|map| [Some(map), map.inner.as_deref()]).flatten();
                all.any(|map| matches(map.kind) && Shape::of(map) == shape)
            }
        }
    }

    /// The map that a helper is handed, if that is certain.
    pub(crate) fn map_argument<'a>(
        &self,
        helper: &Helper,
        resources: &'a Resources,
    ) -> Option<&'a xdplane_maps::Map> {
        resources.map(self.map_shape(helper)?.1?)
    }

    /// The most that a helper can access through each of its pointer arguments.
    pub(crate) fn helper_accesses(&self, helper: &Helper) -> Vec<HelperAccess> {
        let shape = self.map_shape(helper).map(|(shape, _)| shape);
        let pointers = (1..).zip(helper.args).filter_map(|(reg, &arg)| {
            let size = match arg {
                Arg::Number | Arg::Context | Arg::Map => return None,
                Arg::Key | Arg::KeyOut => shape.map_or(u32::MAX, |shape| shape.key_size),
                Arg::Value | Arg::ValueOut => shape.map_or(u32::MAX, |shape| shape.value_size),
                Arg::BytesOutOrNull if self.reg(reg).constant() == Some(0) => return None,
                Arg::Dynptr | Arg::DynptrMut | Arg::DynptrOut(_) | Arg::DynptrClone => {
                    dynptr::BYTES
                }
                Arg::Bytes | Arg::BytesOut | Arg::BytesOutOrNull => {
                    self.reg(reg + 1).range().truncate(32).umax as u32
                }
                Arg::Fixed(size) | Arg::FixedOut(size) => size,
                Arg::FormatArg => u32::MAX,
                Arg::Address if matches!(self.reg(reg), Value::Pointer(_)) => u32::MAX,
                // Nothing checks where such a number has come from.
                Arg::Address | Arg::BytesWithPointers => {
                    let access = Access::Unknown { may_be_stack: true };
                    return Some(HelperAccess {
                        reg,
                        access,
                        size: u32::MAX,
                        kind: AccessKind::Read,
                    });
                }
            };
            let kind = match helper.effect {
                Some(Effect::Lock | Effect::Unlock) => AccessKind::Atomic,
                _ if arg.is_output() => AccessKind::Write,
                _ => AccessKind::Read,
            };
            Some(HelperAccess {
                reg,
                access: self.access(MemOperand { base: reg, offset: 0, size }, kind),
                size,
                kind,
            })
        });
        pointers.collect()
    }
}
