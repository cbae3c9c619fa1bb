//! The verdict on each memory access: where it goes, and which check it still needs.

use std::ops::Range as Bytes;

use xdplane_abi::MapType;

use super::value::{Home, Pointer, Shape};
use super::{Range, Region, State, Value};
use crate::Environment;
use crate::graph::InstanceId;
use crate::helpers::{Arg, Helper};
use crate::isa::{Place, Reg, Touch};
use crate::limits::STACK_SIZE;
use crate::machine::context::Field;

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
    /// No check.
    Context(Field),
    /// At this offset into the only value of a map. No check.
    Global { map: u32, offset: u32 },
    /// In the packet or a map value, and in bounds unless it is null.
    Proven { unless_null: bool },
    /// Must be checked against the packet's bounds.
    Packet,
    /// Must be checked against a map value's bounds.
    Value,
    /// Needs the full check. Unless `may_be_stack`, only a forged pointer leads to a stack.
    Unknown { may_be_stack: bool },
}

/// Memory that a helper is handed.
#[derive(Debug)]
pub(crate) struct HelperAccess {
    pub reg: Reg,
    pub access: Access,
    pub size: u32,
    pub touch: Touch,
}

impl State {
    pub(crate) fn access(&self, place: Place, touch: Touch) -> Access {
        let Value::Pointer(pointer) = self.reg(place.base) else {
            return Access::Unknown { may_be_stack: self.reg(place.base).may_reach_stack() };
        };
        let offset = pointer.offset.add(Range::exactly(i64::from(place.offset) as u64));
        let (first, end) = (offset.smin, offset.smax.saturating_add(place.size.into()));
        let is_aligned = touch != Touch::Atomic || u32::from(offset.zeros) >= place.size.ilog2();
        let fits = |size: u32| first >= 0 && end <= size.into() && is_aligned;
        let is_fixed = offset.constant().is_some() && !pointer.nullable;
        match pointer.region {
            Region::Context => Field::at(first, place.size, touch)
                .filter(|_| is_fixed)
                .map_or(Access::Unknown { may_be_stack: false }, Access::Context),
            Region::Stack { instance, depth } => {
                let clamp = |offset: i64| offset.clamp(0, STACK_SIZE.into()) as u32;
                let within = StackBytes { instance, depth, bytes: clamp(first)..clamp(end) };
                match fits(STACK_SIZE) && !pointer.nullable {
                    true if is_fixed => Access::Slot(within),
                    proven => Access::Stack { within, proven },
                }
            }
            Region::Map { .. } => Access::Unknown { may_be_stack: false },
            Region::Value { readable, writable, home } => {
                match (fits(touch.allowed(readable, writable)), home) {
                    (true, Home::Globals(map)) if is_fixed => {
                        Access::Global { map, offset: first as u32 }
                    }
                    (true, _) => Access::Proven { unless_null: pointer.nullable },
                    (false, Home::Anywhere) => Access::Unknown { may_be_stack: false },
                    (false, _) => Access::Value,
                }
            }
            Region::Packet { .. } if touch == Touch::Atomic => {
                Access::Unknown { may_be_stack: false }
            }
            Region::Packet { .. } => self.packet_access(pointer, place),
        }
    }

    fn packet_access(&self, pointer: Pointer, place: Place) -> Access {
        let needed = i64::from(place.offset) + i64::from(place.size);
        let after_start = pointer.offset.smin >= -i64::from(place.offset);
        match after_start && pointer.room(self.min_len) >= Some(needed) {
            true => Access::Proven { unless_null: pointer.nullable },
            false => Access::Packet,
        }
    }

    pub(crate) fn may_be_packet(&self, base: Reg, access: &Access) -> bool {
        matches!(access, Access::Unknown { .. })
            || matches!(
                self.reg(base),
                Value::Pointer(Pointer { region: Region::Packet { .. }, .. })
            )
    }

    /// The shape of the map that a helper is handed, and its index, as far as they are certain.
    /// The helper faults if it is handed null instead.
    pub(crate) fn map_shape(&self, helper: &Helper) -> Option<(Shape, Option<u32>)> {
        match self.regs[1 + helper.args.iter().position(|&arg| arg == Arg::Map)?] {
            Value::Pointer(Pointer {
                region: Region::Map { index, shape },
                offset,
                nullable,
                ..
            }) if offset.constant() == Some(0) => Some((shape, index.filter(|_| !nullable))),
            _ => None,
        }
    }

    /// Whether the helper's map can be of this kind.
    pub(super) fn map_may_be(
        &self,
        kind: MapType,
        helper: &Helper,
        environment: &Environment,
    ) -> bool {
        match self.map_shape(helper) {
            None => false,
            Some((_, Some(index))) => {
                environment.map(index).is_some_and(|map| map.definition().kind == kind)
            }
            Some((shape, None)) => {
                let maps = (0..).map_while(|index| environment.map_or_reason(index)).flatten();
                let declared = maps.map(|map| map.definition());
                let mut all = declared.flat_map(|map| [Some(map), map.inner.as_deref()]).flatten();
                all.any(|map| map.kind == kind && Shape::of(map) == shape)
            }
        }
    }

    /// The map that a helper is handed, if that is certain.
    pub(crate) fn map_argument<'a>(
        &self,
        helper: &Helper,
        environment: &'a Environment,
    ) -> Option<&'a xdplane_maps::Map> {
        environment.map(self.map_shape(helper)?.1?)
    }

    /// The most that a helper can touch through each of its pointer arguments.
    pub(crate) fn helper_accesses(&self, helper: &Helper) -> Vec<HelperAccess> {
        let shape = self.map_shape(helper).map(|(shape, _)| shape);
        let pointers = (1..).zip(helper.args).filter_map(|(reg, &arg)| {
            let size = match arg {
                Arg::Number | Arg::Context | Arg::Map => return None,
                Arg::Key | Arg::KeyOut => shape.map_or(u32::MAX, |shape| shape.key_size),
                Arg::Value | Arg::ValueOut => shape.map_or(u32::MAX, |shape| shape.value_size),
                Arg::Bytes | Arg::BytesOut => self.reg(reg + 1).range().truncate(32).umax as u32,
                Arg::Fixed(size) | Arg::FixedOut(size) => size,
                Arg::MaybeText => u32::MAX,
                Arg::BytesWithPointers => {
                    let access = Access::Unknown { may_be_stack: true };
                    return Some(HelperAccess { reg, access, size: u32::MAX, touch: Touch::Read });
                }
            };
            let writes =
                matches!(arg, Arg::KeyOut | Arg::ValueOut | Arg::BytesOut | Arg::FixedOut(_));
            let touch = if writes { Touch::Write } else { Touch::Read };
            Some(HelperAccess {
                reg,
                access: self.access(Place { base: reg, offset: 0, size }, touch),
                size,
                touch,
            })
        });
        pointers.collect()
    }
}
