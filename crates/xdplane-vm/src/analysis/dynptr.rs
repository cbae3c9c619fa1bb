//! What is known of dynptrs, and of their slices.
//!
//! A dynptr is known from when a helper makes it until anything else may write to its bytes. A known
//! one needs no check, and an access that is within one of its slices needs none either.

use xdplane_abi::helper::{Arg, DynptrKind, Effect, Helper};

use super::value::PointerId;
use super::{Access, Pointer, Range, Region, StackBytes, State, Value};
use crate::cfg::InstanceId;
use crate::isa::{AccessKind, MemOperand, Reg};
use crate::limits::STACK_SIZE;
use crate::pointer::dynptr;

/// What a dynptr or a slice describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// It starts no further into the packet than this, unless that is `u16::MAX`.
    Packet {
        furthest: u16,
    },
    Metadata,
    Memory,
    /// An open record. Those that were reserved through different places on the stack are different.
    Record {
        place: Option<u16>,
    },
    /// Any of those.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slice {
    /// It has at least this many bytes.
    pub size: u32,
    pub writable: bool,
    /// A helper may have taken its bytes away.
    pub is_stale: bool,
    pub backing: Backing,
    /// What it may point into instead, where that has a copy of the bytes.
    pub buffer: Option<Buffer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    /// Somewhere within these bytes. They are narrower than [`StackBytes`], to keep values small.
    Stack {
        instance: u32,
        depth: u8,
        start: u16,
        end: u16,
    },
    Elsewhere,
}

impl Backing {
    pub(crate) fn kind(self) -> Option<DynptrKind> {
        match self {
            Self::Packet { .. } => Some(DynptrKind::Packet),
            Self::Metadata => Some(DynptrKind::Metadata),
            Self::Memory => Some(DynptrKind::Memory),
            Self::Record { .. } => Some(DynptrKind::Record),
            Self::Unknown => None,
        }
    }

    pub(crate) fn may_be_packet(self) -> bool {
        !matches!(self, Self::Memory | Self::Record { .. })
    }

    /// Whether it may be the record that was reserved through `released`, or through any place.
    fn may_be_record(self, released: Option<u16>) -> bool {
        match self {
            Self::Record { place } => place.zip(released).is_none_or(|(own, other)| own == other),
            other => other == Self::Unknown,
        }
    }

    fn advanced(self, by: Range) -> Self {
        let Self::Packet { furthest } = self else { return self };
        Self::Packet { furthest: furthest.saturating_add(by.umax.try_into().unwrap_or(u16::MAX)) }
    }

    pub(super) fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            // No greater bound than that, so that a loop which advances a dynptr settles at once.
            (Self::Packet { furthest }, Self::Packet { furthest: new }) if new < furthest => self,
            (Self::Packet { .. }, Self::Packet { .. }) => Self::Packet { furthest: u16::MAX },
            (Self::Record { .. }, Self::Record { .. }) => Self::Record { place: None },
            _ => Self::Unknown,
        }
    }
}

impl Slice {
    /// The part of the stack that it may point into.
    pub(crate) fn on_stack(self) -> Option<StackBytes> {
        let Buffer::Stack { instance, depth, start, end } = self.buffer? else { return None };
        let bytes = start.into()..end.into();
        Some(StackBytes { instance: instance as InstanceId, depth: depth.into(), bytes })
    }

    /// An offset in the packet that it does not start after, if one is known.
    pub(crate) fn furthest(self) -> Option<i64> {
        match self.backing {
            Backing::Packet { furthest } if furthest < u16::MAX => Some(furthest.into()),
            _ => None,
        }
    }

    /// `None` if they may point into different stack frames.
    pub(super) fn join(self, other: Self) -> Option<Self> {
        let buffer = match (self.on_stack(), other.on_stack()) {
            (Some(one), Some(two)) if (one.instance, one.depth) == (two.instance, two.depth) => {
                let bytes = one.bytes.start.min(two.bytes.start)..one.bytes.end.max(two.bytes.end);
                Some(Buffer::from(StackBytes { bytes, ..one }))
            }
            (Some(_), Some(_)) => return None,
            (Some(_), None) => self.buffer,
            (None, _) => other.buffer.or(self.buffer),
        };
        Some(Self {
            size: self.size.min(other.size),
            writable: self.writable && other.writable,
            is_stale: self.is_stale || other.is_stale,
            backing: self.backing.join(other.backing),
            buffer,
        })
    }

    /// Two pointers as slices of the bytes that both are sure to have. This is how a parser gets a
    /// header: from the packet if it is within reach there, or else as a copy on the stack.
    pub(super) fn covering(
        pointers: [Pointer; 2],
        min_lens: [i64; 2],
        writes_packet: bool,
    ) -> Option<[Pointer; 2]> {
        let size_of = |side: usize| match pointers[side] {
            it @ Pointer { region: Region::Packet { .. }, offset, .. } => {
                it.room(min_lens[side]).filter(|_| offset.smin >= 0)?.try_into().ok()
            }
            Pointer { region, offset, .. } => match region {
                Region::Stack { .. } => STACK_SIZE,
                Region::Slice(slice) => slice.size,
                _ => return None,
            }
            .checked_sub(offset.constant()?.try_into().ok()?),
        };
        let size: u32 = Some(size_of(0)?.min(size_of(1)?)).filter(|&size| size > 0)?;
        let backing = Backing::Packet { furthest: 0 };
        let plain = Self { size, writable: true, is_stale: false, backing, buffer: None };
        Some(pointers.map(|pointer @ Pointer { offset, .. }| {
            let slice = match pointer.region {
                Region::Stack { instance, depth } => {
                    let bytes = offset.umin as u32..offset.umin as u32 + size;
                    Self { buffer: Some(StackBytes { instance, depth, bytes }.into()), ..plain }
                }
                Region::Slice(it) => Self { size, backing: it.backing.advanced(offset), ..it },
                _ => Self { writable: writes_packet, backing: backing.advanced(offset), ..plain },
            };
            // The id still says which pointers are null together, but no longer where this one is.
            let id = PointerId { delta: 0, ..pointer.id };
            Pointer { region: Region::Slice(slice), offset: Range::exactly(0), id, ..pointer }
        }))
    }

    /// The verdict on an access that `fits` in the slice, or may not.
    pub(super) fn access(self, kind: AccessKind, fits: bool, unless_null: bool) -> Access {
        let is_allowed = kind == AccessKind::Read || kind == AccessKind::Write && self.writable;
        if self.is_stale || !fits || !is_allowed {
            Access::Unknown { may_be_stack: self.on_stack().is_some() }
        } else if self.buffer.is_some() || self.backing == Backing::Unknown {
            Access::Slice { buffer: self.on_stack(), unless_null }
        } else {
            Access::Proven { unless_null }
        }
    }
}

impl From<StackBytes> for Buffer {
    fn from(StackBytes { instance, depth, bytes }: StackBytes) -> Self {
        let (start, end) = (bytes.start as u16, bytes.end as u16);
        Self::Stack { instance: instance as u32, depth: depth as u8, start, end }
    }
}

impl State {
    fn dynptr_slot(&self, reg: Reg) -> Option<StackBytes> {
        let place = MemOperand { base: reg, offset: 0, size: dynptr::BYTES };
        if let Access::Slot(slot) = self.access(place, AccessKind::Read) {
            Some(slot)
        } else {
            None
        }
    }

    /// What the dynptr that a register points to describes, if that is sure to be a dynptr.
    pub(crate) fn dynptr(&self, reg: Reg) -> Option<Backing> {
        let slot = self.dynptr_slot(reg)?;
        self.frames[slot.depth].dynptr(slot.bytes.start)
    }

    /// Whether any dynptr that a helper is handed may describe the packet.
    pub(crate) fn has_packet_dynptr(&self, helper: &Helper) -> bool {
        let mut dynptrs = (1..).zip(helper.args).filter(|(_, arg)| arg.is_dynptr());
        dynptrs.any(|(reg, _)| self.dynptr(reg).is_none_or(Backing::may_be_packet))
    }

    /// The dynptr that a helper leaves on the stack, and where.
    pub(crate) fn dynptr_made_by(&self, helper: &Helper) -> Option<(StackBytes, Backing)> {
        let mut args = (1..).zip(helper.args).filter(|_| helper.effect != Some(Effect::Release));
        args.find_map(|(reg, &arg)| {
            let backing = match arg {
                Arg::DynptrOut(DynptrKind::Packet) => Backing::Packet { furthest: 0 },
                Arg::DynptrOut(DynptrKind::Metadata) => Backing::Metadata,
                Arg::DynptrOut(DynptrKind::Memory) => Backing::Memory,
                Arg::DynptrOut(DynptrKind::Record) => {
                    let StackBytes { depth, bytes, .. } = self.dynptr_slot(reg)?;
                    Backing::Record { place: Some((depth as u16) << 9 | bytes.start as u16) }
                }
                Arg::DynptrClone => self.dynptr(1)?,
                Arg::DynptrMut => self.dynptr(1)?.advanced(self.reg(2).range()),
                _ => return None,
            };
            Some((self.dynptr_slot(reg)?, backing))
        })
    }

    pub(super) fn slice(&mut self, helper: &Helper, writable: bool, may_be_copy: bool) -> Value {
        let backing = self.dynptr(1).unwrap_or(Backing::Unknown).advanced(self.reg(2).range());
        let size = self.reg(helper.args.len() as Reg).range().umin.min(u32::MAX.into()) as u32;
        let is_copied =
            |arg: &_| may_be_copy && backing.may_be_packet() && *arg == Arg::BytesOutOrNull;
        let mut given = self.helper_accesses(helper).into_iter();
        let buffer = match given.find(|it| is_copied(&helper.args[usize::from(it.reg) - 1])) {
            Some(given) if given.access == (Access::Unknown { may_be_stack: true }) => {
                return Value::Unknown;
            }
            Some(given) => {
                Some(given.access.on_stack().cloned().map_or(Buffer::Elsewhere, Buffer::from))
            }
            None => None,
        };
        let region = Region::Slice(Slice { size, writable, is_stale: false, backing, buffer });
        Value::Pointer(Pointer {
            region,
            offset: Range::exactly(0),
            nullable: true,
            id: self.new_id(),
        })
    }

    /// Forgets the dynptrs and the slices of the record that r1 may stand for.
    pub(super) fn release_record(&mut self) {
        let released = match (self.reg(1), self.dynptr(1)) {
            (Value::Pointer(Pointer { region: Region::Value { .. }, .. }), _) => return,
            (_, Some(Backing::Record { place })) => place,
            _ => None,
        };
        for depth in 0..self.frames.len() {
            let is_gone = |&(_, backing): &(u32, Backing)| backing.may_be_record(released);
            if self.frames[depth].dynptrs.iter().any(is_gone) {
                self.frame_mut(depth).dynptrs.retain(|it| !is_gone(it));
            }
        }
        self.expire_slices(|backing| backing.may_be_record(released));
    }

    pub(super) fn expire_slices(&mut self, is_affected: impl Fn(Backing) -> bool) {
        self.rewrite(|value| match value {
            Value::Pointer(pointer @ Pointer { region: Region::Slice(slice), .. })
                if is_affected(slice.backing) =>
            {
                let region = Region::Slice(Slice { is_stale: true, ..slice });
                Some(Value::Pointer(Pointer { region, ..pointer }))
            }
            _ => None,
        });
    }
}
