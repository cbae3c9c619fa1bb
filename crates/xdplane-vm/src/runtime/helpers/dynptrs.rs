//! Making dynptrs, and reaching their bytes.
//!
//! The pass `inline_dynptrs` repeats the usual case of most helpers here, and must agree with them.

use xdplane_abi::Errno;
use xdplane_abi::helper::{self, DynptrKind};
use xdplane_abi::program_type::Buffer;
use xdplane_arena::Addr;

use super::packet::MAX_COPY_OFFSET;
use super::{Args, Functions, Outcome, tc};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::dynptr::{Dynptr, MAX_SIZE, ORIGIN};
use crate::runtime::{FaultKind, Frame, Machine};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::DYNPTR_FROM_MEM, from_memory),
    (&helper::DYNPTR_FROM_XDP, |machine, args| from_context(machine, args, DynptrKind::Packet)),
    (&helper::DYNPTR_FROM_SKB, |machine, args| from_context(machine, args, DynptrKind::Packet)),
    (&helper::DYNPTR_FROM_SKB_META, |machine, args| {
        from_context(machine, args, DynptrKind::Metadata)
    }),
    (&helper::DYNPTR_READ, read),
    (&helper::DYNPTR_WRITE, write),
    (&helper::SKB_DYNPTR_WRITE, write),
    (&helper::DYNPTR_COPY, copy),
    (&helper::SKB_DYNPTR_COPY, copy),
    (&helper::DYNPTR_MEMSET, fill),
    (&helper::SKB_DYNPTR_MEMSET, fill),
    (&helper::DYNPTR_DATA, data),
    (&helper::DYNPTR_SLICE, slice::<false, false>),
    (&helper::COPYING_SLICE, slice::<false, true>),
    (&helper::DYNPTR_SLICE_RDWR, slice::<true, false>),
    (&helper::COPYING_SLICE_RDWR, slice::<true, true>),
    (&helper::DYNPTR_ADJUST, adjust),
    (&helper::DYNPTR_CLONE, clone),
    (&helper::DYNPTR_SIZE, size),
    (&helper::DYNPTR_IS_NULL, |machine, [at, ..]| Ok(machine.dynptr(at)?.is_null().into())),
    (&helper::DYNPTR_IS_RDONLY, |machine, [at, ..]| {
        Ok(is_read_only(machine, machine.dynptr(at)?).into())
    }),
];

/// Linux copies this many bytes at a time where a dynptr's bytes are not all in one buffer.
const CHUNK: u64 = 256;

/// Makes a dynptr from a start and a size, or a null one after an error.
pub(super) fn make(
    machine: &Machine<'_>,
    at: Addr,
    kind: DynptrKind,
    bytes: Result<(u64, u32), Errno>,
) -> u64 {
    let (start, size) = bytes.unwrap_or((0, 0));
    machine.put_dynptr(at, Dynptr { kind, start, size });
    Errno::status(bytes.map(drop))
}

fn from_memory(machine: &mut Machine<'_>, [start, size, flags, at, _]: Args) -> Outcome {
    let (at, size) = (machine.room_for_dynptr(at)?, size as u32);
    machine.memory(start, size, AccessKind::Read)?;
    machine.memory(start, size, AccessKind::Write)?;
    if machine.arena().bounds(pointer::object(start)).writable == 0 {
        return Err(FaultKind::argument("memory that is not in a map value or a global"));
    }
    let bytes = match flags {
        _ if u64::from(size) > MAX_SIZE => Err(Errno::E2BIG),
        0 => Ok((start, size)),
        _ => Err(Errno::EINVAL),
    };
    Ok(make(machine, at, DynptrKind::Memory, bytes))
}

fn from_context(
    machine: &Machine<'_>,
    [context, flags, at, ..]: Args,
    kind: DynptrKind,
) -> Outcome {
    let (frame, at) = (machine.context(context)?, machine.room_for_dynptr(at)?);
    let size = if kind == DynptrKind::Packet { frame.size() } else { frame.metadata };
    Ok(make(machine, at, kind, if flags == 0 { Ok((ORIGIN, size)) } else { Err(Errno::EINVAL) }))
}

fn is_xdp(machine: &Machine<'_>) -> bool {
    machine.program_type.buffer == Buffer::Xdp
}

fn is_skb(machine: &Machine<'_>, dynptr: Dynptr) -> bool {
    dynptr.kind == DynptrKind::Packet && !is_xdp(machine)
}

fn is_read_only(machine: &Machine<'_>, dynptr: Dynptr) -> bool {
    dynptr.kind == DynptrKind::Packet && !dynptr.is_null() && !machine.program_type.writes_packet
}

/// Some of a dynptr's bytes, as the dynptr itself counts them.
#[derive(Clone, Copy)]
struct Bytes {
    dynptr: Dynptr,
    offset: u64,
    len: u64,
}

impl Bytes {
    fn of(machine: &Machine<'_>, at: u64, offset: u64, len: u64) -> Result<Self, FaultKind> {
        Ok(Self { dynptr: machine.dynptr(at)?, offset, len })
    }

    /// Their pointer, or their offset from [`ORIGIN`].
    fn start(self) -> Result<u64, Errno> {
        match self.dynptr.has(self.offset, self.len) {
            _ if self.dynptr.is_null() => Err(Errno::EINVAL),
            true => Ok(self.dynptr.start + self.offset),
            false => Err(Errno::E2BIG),
        }
    }

    /// Where they are. The packet may have shrunk since the dynptr was made.
    fn find(self, machine: &Machine<'_>) -> Result<Addr, Errno> {
        let (start, len, frame) = (self.start()?, self.len as u32, &*machine.frame);
        let offset = start as u32;
        let within = |first: Addr, size: u32, error| {
            if offset + len <= size { Ok(first + offset) } else { Err(error) }
        };
        match self.dynptr.kind {
            DynptrKind::Memory | DynptrKind::Record => {
                machine.memory(start, len, AccessKind::Write).map_err(|_| Errno::EFAULT)
            }
            DynptrKind::Metadata => {
                within(frame.data - frame.metadata, frame.metadata, Errno::EFAULT)
            }
            DynptrKind::Packet if !is_xdp(machine) => {
                within(frame.data, frame.size(), Errno::EFAULT)
            }
            DynptrKind::Packet if offset.max(len) > MAX_COPY_OFFSET => Err(Errno::EFAULT),
            DynptrKind::Packet => within(frame.data, frame.size(), Errno::EINVAL),
        }
    }

    /// A pointer to them, if Linux has them all in one buffer.
    fn direct(self, machine: &Machine<'_>) -> Option<u64> {
        let (addr, len) = (self.find(machine).ok()?, self.len as u32);
        let fragment =
            |addr: Addr| (addr - machine.frame.end + machine.cpu.pulled) / Frame::FRAGMENT;
        match self.dynptr.kind {
            DynptrKind::Memory | DynptrKind::Record => self.start().ok(),
            _ if addr + len <= machine.frame.end => Some(addr.into()),
            _ if !is_xdp(machine) || addr < machine.frame.end => None,
            _ => (len == 0 || fragment(addr) == fragment(addr + len - 1))
                .then(|| pointer::into_fragments(addr)),
        }
    }

    fn load(self, machine: &Machine<'_>, to: Addr) -> Result<(), Errno> {
        let found = self.find(machine);
        if found == Err(Errno::EFAULT) && is_skb(machine, self.dynptr) {
            machine.arena().zero(to, self.len as u32);
        }
        machine.access_packet(found?, self.len as u32);
        machine.arena().copy(found?, to, self.len as u32);
        Ok(())
    }

    fn store(self, machine: &mut Machine<'_>, from: Addr, flags: u64) -> Result<(), Errno> {
        if is_read_only(machine, self.dynptr) {
            return Err(Errno::EINVAL);
        }
        let (start, len) = (self.start()?, self.len as u32);
        if is_skb(machine, self.dynptr) {
            return tc::bytes::store(machine, start as u32, from, len, flags);
        } else if flags != 0 {
            return Err(Errno::EINVAL);
        }
        let to = self.find(machine)?;
        machine.access_packet(to, len);
        machine.arena().copy(from, to, len);
        Ok(())
    }

    /// The same bytes, a [`CHUNK`] at a time.
    fn chunks(self) -> impl Iterator<Item = Self> {
        let chunk =
            move |at| Self { offset: self.offset + at, len: CHUNK.min(self.len - at), ..self };
        (0..self.len).step_by(CHUNK as usize).map(chunk)
    }

    /// As [`direct`](Self::direct), for a write that the helper makes itself.
    fn writable(self, machine: &Machine<'_>) -> Option<Addr> {
        let addr = self.direct(machine).filter(|_| !is_read_only(machine, self.dynptr))? as Addr;
        machine.access_packet(addr, self.len as u32);
        Some(addr)
    }

    fn fits(self) -> Result<(), Errno> {
        if self.dynptr.has(self.offset, self.len) { Ok(()) } else { Err(Errno::E2BIG) }
    }
}

fn read(machine: &mut Machine<'_>, [to, len, at, offset, flags]: Args) -> Outcome {
    let to = machine.memory(to, len as u32, AccessKind::Write)?;
    let bytes = Bytes::of(machine, at, offset, (len as u32).into())?;
    Ok(Errno::status(if flags == 0 { bytes.load(machine, to) } else { Err(Errno::EINVAL) }))
}

fn write(machine: &mut Machine<'_>, [at, offset, from, len, flags]: Args) -> Outcome {
    let from = machine.memory(from, len as u32, AccessKind::Read)?;
    let bytes = Bytes::of(machine, at, offset, (len as u32).into())?;
    Ok(Errno::status(bytes.store(machine, from, flags)))
}

fn copy(machine: &mut Machine<'_>, [to, to_offset, from, from_offset, len]: Args) -> Outcome {
    let to = Bytes::of(machine, to, to_offset, len)?;
    let from = Bytes::of(machine, from, from_offset, len)?;
    Ok(Errno::status(copy_bytes(machine, from, to)))
}

fn copy_bytes(machine: &mut Machine<'_>, from: Bytes, to: Bytes) -> Result<(), Errno> {
    let is_packet = |it: Bytes| it.dynptr.kind == DynptrKind::Packet && !it.dynptr.is_null();
    let may_overlap = is_packet(from) && is_packet(to);
    match (from.direct(machine), to.writable(machine)) {
        (Some(source), target) if target.is_some() || !may_overlap => {
            machine.access_packet(source as Addr, from.len as u32);
            to.store(machine, source as Addr, 0)
        }
        (None, Some(target)) if !may_overlap => from.load(machine, target),
        _ => {
            let scratch = to.fits().and(from.fits()).map(|()| machine.cpu.scratch())?;
            let mut chunks: Vec<_> = from.chunks().zip(to.chunks()).collect();
            if may_overlap && to.start()? > from.start()? {
                chunks.reverse();
            }
            chunks.into_iter().try_for_each(|(from, to)| {
                from.load(machine, scratch).and_then(|()| to.store(machine, scratch, 0))
            })
        }
    }
}

fn fill(machine: &mut Machine<'_>, [at, offset, len, byte, _]: Args) -> Outcome {
    let (bytes, scratch) = (Bytes::of(machine, at, offset, len)?, machine.cpu.scratch());
    if let Some(addr) = bytes.writable(machine) {
        machine.arena().set(addr, len as u32, byte as u8);
        return Ok(0);
    } else if is_read_only(machine, bytes.dynptr) {
        return Ok(Errno::EINVAL.negated());
    }
    machine.arena().set(scratch, CHUNK as u32, byte as u8);
    let store = |chunk: Bytes| chunk.store(machine, scratch, 0);
    Ok(Errno::status(bytes.fits().and_then(|()| bytes.chunks().try_for_each(store))))
}

fn data(machine: &mut Machine<'_>, [at, offset, len, ..]: Args) -> Outcome {
    let bytes = Bytes::of(machine, at, offset, len)?;
    let is_memory = matches!(bytes.dynptr.kind, DynptrKind::Memory | DynptrKind::Record);
    Ok(bytes.direct(machine).filter(|_| is_memory).unwrap_or(0))
}

/// Only a program that accepts multi-buffer frames gets copies. Any other has fragments only in the
/// imitation of a test run, and gets a pointer across them, so that the JIT knows where its slices are.
fn slice<const WRITABLE: bool, const COPIES: bool>(
    machine: &mut Machine<'_>,
    [at, offset, buffer, len, _]: Args,
) -> Outcome {
    let room = (buffer != 0).then(|| machine.memory(buffer, len as u32, AccessKind::Write));
    let (room, bytes) = (room.transpose()?, Bytes::of(machine, at, offset, len)?);
    let start = match bytes.start() {
        Ok(start) if !(WRITABLE && is_read_only(machine, bytes.dynptr)) => start as u32,
        _ => return Ok(0),
    };
    if let Some(direct) = bytes.direct(machine) {
        return Ok(direct);
    }
    let (frame, len) = (&*machine.frame, len as u32);
    let is_there = bytes.dynptr.kind == DynptrKind::Packet && start + len <= frame.size();
    let Some(room) = room.filter(|_| is_there) else { return Ok(0) };
    if !COPIES {
        let addr = frame.data + start;
        return Ok(if addr + len <= frame.end {
            addr.into()
        } else {
            pointer::into_fragments(addr)
        });
    }
    machine.access_packet(frame.data + start, len);
    machine.arena().copy(frame.data + start, room, len);
    Ok(buffer)
}

fn adjust(machine: &mut Machine<'_>, [at, first, end, ..]: Args) -> Outcome {
    let dynptr = machine.dynptr(at)?;
    if dynptr.is_null() || first > end {
        return Ok(Errno::EINVAL.negated());
    } else if end > dynptr.size.into() {
        return Ok(Errno::ERANGE.negated());
    }
    Ok(make(machine, at as Addr, dynptr.kind, Ok((dynptr.start + first, (end - first) as u32))))
}

fn clone(machine: &mut Machine<'_>, [from, to, ..]: Args) -> Outcome {
    let dynptr = machine.dynptr(from)?;
    machine.put_dynptr(machine.room_for_dynptr(to)?, dynptr);
    Ok(if dynptr.is_null() { Errno::EINVAL.negated() } else { 0 })
}

fn size(machine: &mut Machine<'_>, [at, ..]: Args) -> Outcome {
    let dynptr = machine.dynptr(at)?;
    Ok(if dynptr.is_null() { Errno::EINVAL.negated() } else { dynptr.size.into() })
}
