//! The bounds of a slice of a dynptr.
//!
//! A slice is an ordinary pointer into the packet, a map value, a record or the program's buffer.
//! What makes it narrower than those is its [base](super::provenance), whose low half is its address.
//! Its high half has a mark, whether the slice is writable, its size, and the packet's epoch.

use xdplane_arena::Addr;

use super::fault::Target;
use super::{FaultKind, Machine};
use crate::isa::{AccessKind, Op};
use crate::pointer;

/// Tags are multiples of eight, so no valid pointer is near a base that has this mark.
const MARK: u64 = 4 << 32;
const MARK_BITS: u64 = 7 << 32;
const WRITABLE: u64 = 8 << 32;
pub(crate) const SIZE_SHIFT: u32 = 36;
pub(crate) const EPOCH_SHIFT: u32 = 52;

/// A slice of this size or more is bounded only by what it points into.
pub(crate) const UNBOUNDED: u64 = (1 << (EPOCH_SHIFT - SIZE_SHIFT)) - 1;

/// The bits of a base that depend only on the helper.
pub(crate) fn flags(writable: bool) -> u64 {
    if writable { MARK | WRITABLE } else { MARK }
}

/// The base of what a helper has returned, when it was asked for `size` bytes.
pub(crate) fn base(result: u64, size: u64, writable: bool, epoch: u64) -> u64 {
    let address = u64::from(result as Addr);
    let base = address | flags(writable) | size.min(UNBOUNDED) << SIZE_SHIFT | epoch << EPOCH_SHIFT;
    if result == 0 { 0 } else { base }
}

pub(crate) fn is_base(base: u64) -> bool {
    base & MARK_BITS == MARK
}

impl Machine<'_> {
    /// Whether `op` may use `pointer`, which came from a slice. A helper's pointer only has to start
    /// within the slice.
    pub(super) fn check_slice(
        &self,
        op: Op,
        [pointer, base, epoch]: [u64; 3],
    ) -> Result<(), FaultKind> {
        let is_stale = match pointer::is_packet(pointer) {
            true => (base ^ epoch << EPOCH_SHIFT) >> EPOCH_SHIFT != 0,
            false => self.cpu.events.is_open(self.cpu.packet, pointer::tag(pointer)) == Some(false),
        };
        let (size, offset) =
            (base >> SIZE_SHIFT & UNBOUNDED, (pointer as Addr).wrapping_sub(base as Addr));
        let (len, kind) = op.memory().map_or((0, AccessKind::Read), |(at, kind)| (at.size, kind));
        let fault = |target| Err(FaultKind::access(target, kind, (offset as i32).into(), len));
        if is_stale {
            Err(FaultKind::STALE_SLICE)
        } else if kind != AccessKind::Read && base & WRITABLE == 0 {
            fault(Target::ReadOnlySlice)
        } else if size == UNBOUNDED || u64::from(offset) + u64::from(len) <= size {
            Ok(())
        } else if len == 0 {
            Err(FaultKind::argument("a pointer that has left its slice"))
        } else {
            fault(Target::Slice { size: size as u32 })
        }
    }
}
