//! The one definition of a valid access. The JIT's inline checks are special cases of it.

use xdplane_abi::ProgramType;
use xdplane_abi::map_type::Operation;
use xdplane_abi::program_type::Holds;
use xdplane_arena::{Addr, Bounds, NULL_ZONE};
use xdplane_maps::Map;

use super::fault::{FaultKind, Target};
use super::{Frame, Machine, skb};
use crate::isa::AccessKind;
use crate::limits::{MAX_CALL_DEPTH, STACK_SIZE};
use crate::pointer;

/// What an access at an offset from the context finds, and where in the image, if it is allowed.
#[inline]
pub(crate) fn context_field(
    program_type: &ProgramType,
    offset: i64,
    size: u32,
    kind: AccessKind,
) -> Option<(Holds, u32)> {
    program_type
        .field(offset, size, kind == AccessKind::Write)
        .filter(|_| kind != AccessKind::Atomic)
}

/// Whether a valid access may also be an atomic one, a load-acquire or a store-release.
pub(crate) fn check_atomic(pointer: u64, size: u32) -> Result<(), FaultKind> {
    let is_shared = !pointer::is_packet(pointer) && pointer::tag(pointer) != pointer::CONTEXT_TAG;
    if is_shared && pointer.is_multiple_of(size.into()) {
        Ok(())
    } else {
        Err(FaultKind::BAD_ATOMIC)
    }
}

impl<'a> Machine<'a> {
    /// Where an instruction finds the `size` bytes at `pointer`, if it may access them.
    pub(crate) fn resolve(
        &self,
        pointer: u64,
        size: u32,
        kind: AccessKind,
    ) -> Result<Addr, FaultKind> {
        let context_offset = pointer.wrapping_sub(pointer::CONTEXT) as i64;
        if let Some((holds, offset)) = context_field(self.program_type, context_offset, size, kind)
        {
            let (Frame { data, end, metadata, .. }, rx) = (*self.frame, &self.cpu.rx);
            let number = match holds {
                Holds::Data => data,
                Holds::DataEnd => end,
                Holds::DataMeta => data - metadata,
                Holds::IngressIfindex => rx.interface,
                Holds::RxQueue => rx.queue,
                Holds::EgressIfindex => rx.egress,
                Holds::Short => {
                    skb::settle(self.arena(), self.cpu.image(), offset);
                    return Ok(self.cpu.image() + offset);
                }
                Holds::Number | Holds::SocketNumber | Holds::Struct(_) | Holds::StructOrNull(_) => {
                    return Ok(self.cpu.image() + offset);
                }
            };
            self.arena().store(self.cpu.scratch(), 4, number.into());
            return Ok(self.cpu.scratch());
        }
        let addr = self.memory(pointer, size, kind)?;
        if kind == AccessKind::Atomic {
            check_atomic(pointer, size)?;
        }
        Ok(addr)
    }

    /// Where the `size` bytes at `pointer` are, if they are real memory that may be accessed.
    #[inline]
    pub(crate) fn memory(
        &self,
        pointer: u64,
        size: u32,
        kind: AccessKind,
    ) -> Result<Addr, FaultKind> {
        // Most of what helpers are handed is in the caller's own frame, or is read from the packet.
        let offset = pointer.wrapping_sub(pointer::to_start_of(self.cpu.stack_frame(self.depth)));
        let is_in_packet = || {
            pointer >= self.frame.data.into()
                && pointer.saturating_add(size.into()) <= self.frame.end.into()
        };
        if offset.saturating_add(size.into()) <= STACK_SIZE.into() {
            Ok(pointer as Addr)
        } else if kind == AccessKind::Read && is_in_packet() {
            self.access_packet(pointer as Addr, size);
            Ok(pointer as Addr)
        } else {
            self.any_memory(pointer, size, kind)
        }
    }

    fn any_memory(&self, pointer: u64, size: u32, kind: AccessKind) -> Result<Addr, FaultKind> {
        let (target, offset, bounds) = self.target(pointer, kind);
        if size == 0 || bounds.contains(&offset) && i64::from(size) <= bounds.end - offset {
            self.access_packet(pointer as Addr, size);
            Ok(pointer as Addr)
        } else {
            Err(FaultKind::access(target, kind, offset, size))
        }
    }

    /// How many bytes the program may read from `pointer` on.
    pub(crate) fn readable(&self, pointer: u64) -> u32 {
        let (_, offset, bounds) = self.target(pointer, AccessKind::Read);
        if bounds.contains(&offset) { (bounds.end - offset) as u32 } else { 0 }
    }

    /// What `pointer` points into, at what offset, and the offsets that may be accessed there.
    #[inline]
    fn target(&self, pointer: u64, kind: AccessKind) -> (Target, i64, std::ops::Range<i64>) {
        let (tag, object) = (pointer::tag(pointer), pointer::object(pointer));
        let offset = pointer.wrapping_sub(pointer::to_start_of(object)) as i64;
        let in_stack = object.wrapping_sub(self.cpu.stack_frame(0));
        if (pointer as i64).unsigned_abs() < NULL_ZONE.into() {
            (Target::Null, pointer as i64, 0..0)
        } else if tag == pointer::FRAGMENTS_TAG
            || (tag as i32).unsigned_abs() < pointer::CONTEXT_TAG / 2
        {
            if kind != AccessKind::Read && !self.program_type.writes_packet {
                return (Target::ReadOnlyPacket(self.program_type), 0, 0..0);
            }
            let Frame { data, end, metadata, .. } = *self.frame;
            let (start, len) = match tag {
                pointer::FRAGMENTS_TAG => (pointer::into_fragments(data), self.frame.size()),
                _ => (data.into(), end - data),
            };
            // A wild offset carries into the tag.
            let bounds = -i64::from(metadata)..len.into();
            (Target::Packet { len }, pointer.wrapping_sub(start) as i64, bounds)
        } else if tag == pointer::CONTEXT_TAG {
            (
                Target::Context(self.program_type),
                pointer.wrapping_sub(pointer::CONTEXT) as i64,
                0..0,
            )
        } else if in_stack < MAX_CALL_DEPTH as u32 * STACK_SIZE
            && in_stack.is_multiple_of(STACK_SIZE)
        {
            let size = i64::from(STACK_SIZE);
            match (in_stack / STACK_SIZE) as usize <= self.depth {
                true => (Target::Stack, offset - size, -size..0),
                false => (Target::DeadStack, offset - size, 0..0),
            }
        } else {
            let bounds = self.bounds(object);
            let allowed = kind.allowed(bounds.readable, bounds.writable);
            let target = match bounds.readable.max(bounds.writable) {
                0 => Target::Nothing,
                size if allowed == size => Target::Value { size },
                _ => Target::Forbidden,
            };
            (target, offset, 0..allowed.into())
        }
    }

    /// The bounds of the map value or ring-buffer record that starts at `start`.
    #[inline]
    pub(crate) fn bounds(&self, start: Addr) -> Bounds {
        match self.arena().bounds(start) {
            Bounds { readable: 0, writable: 0 } => {
                let size = self.cpu.events.reserved(self.cpu.packet, start).unwrap_or(0);
                Bounds { readable: size, writable: size }
            }
            bounds => bounds,
        }
    }

    /// The map that a helper was handed, if the helper may do `operation` to it.
    #[inline]
    pub(crate) fn map(&self, handle: u64, operation: Operation) -> Result<&'a Map, FaultKind> {
        match pointer::map_index(handle).and_then(|index| self.resources.map(index)) {
            Some(map) if map.allows(operation) => Ok(map),
            Some(_) => Err(FaultKind::argument("a map whose type or flags do not allow that")),
            None if handle == 0 => Err(FaultKind::argument("a null map; check it for NULL first")),
            None => Err(FaultKind::NOT_A_MAP),
        }
    }

    /// The packet behind the context that a helper was handed.
    #[inline]
    pub(crate) fn context(&self, pointer: u64) -> Result<Frame, FaultKind> {
        match pointer {
            pointer::CONTEXT => Ok(*self.frame),
            _ => Err(FaultKind::NOT_THE_CONTEXT),
        }
    }
}
