//! What the 16 bytes of a dynptr hold.
//!
//! A dynptr lies on the program's stack, where the program can write to it. So it ends in a *seal*:
//! a hash of its other fields, its own address and a secret key. A helper faults unless the seal
//! fits, and then still checks the bytes that the dynptr describes like those behind any pointer.

use xdplane_abi::helper::DynptrKind;
use xdplane_arena::Addr;

use super::{FaultKind, Machine};
use crate::isa::{AccessKind, mask};
use crate::pointer::{self, dynptr::BYTES};

pub(crate) const MAX_SIZE: u64 = (1 << 24) - 1;

/// The `start` of a dynptr at offset zero of the packet or its metadata.
pub(crate) const ORIGIN: u64 = 1 << 32;

/// Makes the key for the hash's second factor from that for the first.
pub(crate) const KEY_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dynptr {
    /// It is that of the helper which made the dynptr, even if that has failed.
    pub kind: DynptrKind,
    /// Zero in a null dynptr. Otherwise a pointer, or an offset from [`ORIGIN`].
    pub start: u64,
    pub size: u32,
}

impl Dynptr {
    pub(crate) fn is_null(self) -> bool {
        self.start == 0
    }

    /// Whether it has `len` bytes at `offset`.
    pub(crate) fn has(self, offset: u64, len: u64) -> bool {
        offset.saturating_add(len) <= self.size.into()
    }

    /// The second word of one that lies at `addr`. The pass `inline_dynptrs` must agree.
    fn sealed(self, addr: Addr, key: u64) -> u64 {
        let fields = u64::from(self.size) | (self.kind as u64) << 24;
        let other = (fields | u64::from(addr) << 32) ^ key.wrapping_mul(KEY_FACTOR);
        let product = u128::from(self.start ^ key) * u128::from(other);
        fields | (product as u64 ^ (product >> 64) as u64) & !mask(32)
    }
}

impl Machine<'_> {
    /// The dynptr that a helper was handed.
    pub(crate) fn dynptr(&self, pointer: u64) -> Result<Dynptr, FaultKind> {
        use DynptrKind::*;
        let addr = self.memory(pointer, BYTES, AccessKind::Read)?;
        let [start, rest] = [0, 8].map(|at| self.arena().load_word(addr + at));
        let mut kinds = [Packet, Metadata, Memory, Record].into_iter();
        let kind = kinds.find(|&kind| kind as u8 == (rest >> 24) as u8);
        let found = kind.map(|kind| Dynptr { kind, start, size: (rest & MAX_SIZE) as u32 });
        let Some(dynptr) = found.filter(|it| it.sealed(addr, self.cpu.dynptr_key) == rest) else {
            return Err(FaultKind::argument(
                "something that is not a dynptr; make one with a helper such as \
                 bpf_dynptr_from_xdp, and do not write to it, copy it or use it after submitting it",
            ));
        };
        let is_open = || self.cpu.events.is_open(self.cpu.packet, pointer::tag(start));
        if dynptr.kind == Record && !dynptr.is_null() && is_open() != Some(true) {
            return Err(FaultKind::argument("a dynptr whose record was submitted or discarded"));
        }
        Ok(dynptr)
    }

    /// Where a helper may put a dynptr, if `pointer` points to such a place.
    pub(crate) fn room_for_dynptr(&self, pointer: u64) -> Result<Addr, FaultKind> {
        let addr = self.memory(pointer, BYTES, AccessKind::Write)?;
        match (self.cpu.stack_frame(0)..self.cpu.stack_frame(self.depth + 1)).contains(&addr) {
            true => Ok(addr),
            false => Err(FaultKind::argument("a dynptr that is not a local variable")),
        }
    }

    pub(crate) fn put_dynptr(&self, addr: Addr, dynptr: Dynptr) {
        self.arena().store(addr, 8, dynptr.start);
        self.arena().store(addr + 8, 8, dynptr.sealed(addr, self.cpu.dynptr_key));
    }
}
