//! What a pointer looks like in a register.
//!
//! The low half is an arena address. The high half, the tag, says what it was derived from:
//!
//! | Tag | Points into |
//! |---|---|
//! | 0 | The packet, so `xdp_md`'s 32-bit fields are real pointers |
//! | The address of a map value or stack frame | That value or frame, and not its neighbour |
//! | [`FRAGMENTS_TAG`] | The packet with its fragments, for a slice of a dynptr |
//! | Another small number | The context, a map or a function, which are not memory at all |
//!
//! A pointer is thus a plain number that keeps its bounds through arithmetic, spills and merges.
//! What a program makes of other numbers may look the same, and `provenance` tells the two apart.

use xdplane_arena::Addr;

pub(crate) const CONTEXT_TAG: u32 = 0x1000;
const MAP_TAG: u32 = 0x2000;
pub(crate) const FRAGMENTS_TAG: u32 = 0x4000;
const FUNCTION_TAG: u32 = 0x3579;

/// The first argument of a program. Its low half leaves room for offsets either way.
pub(crate) const CONTEXT: u64 = (CONTEXT_TAG as u64) << 32 | 1 << 31;

/// Multiplying an address by this tags it with itself.
pub(crate) const TAGGER: u64 = 1 << 32 | 1;

/// Map values and stack frames start on multiples of this, so a carry into a tag shows.
pub(crate) const ALIGNMENT: u32 = 8;

/// A pointer to the start of a map value or stack frame.
#[inline]
pub(crate) fn to_start_of(object: Addr) -> u64 {
    debug_assert!(object.is_multiple_of(ALIGNMENT));
    u64::from(object) * TAGGER
}

/// The value or frame that `pointer` came from, even if an index such as -1u has carried into its tag.
#[inline]
pub(crate) fn object(pointer: u64) -> Addr {
    tag(pointer).wrapping_add(ALIGNMENT / 2) & !(ALIGNMENT - 1)
}

pub(crate) fn map_handle(index: u32) -> u64 {
    u64::from(MAP_TAG) << 32 | u64::from(index)
}

pub(crate) fn map_index(handle: u64) -> Option<u32> {
    (tag(handle) == MAP_TAG).then_some(handle as u32)
}

pub(crate) fn function(index: usize) -> u64 {
    u64::from(FUNCTION_TAG) << 32 | index as u64
}

pub(crate) fn function_index(pointer: u64) -> Option<usize> {
    (tag(pointer) == FUNCTION_TAG).then_some(pointer as u32 as usize)
}

/// A pointer into the packet that may go past its first buffer.
pub(crate) fn into_fragments(addr: Addr) -> u64 {
    u64::from(FRAGMENTS_TAG) << 32 | u64::from(addr)
}

/// Whether a valid pointer points into the packet.
pub(crate) fn is_packet(pointer: u64) -> bool {
    matches!(tag(pointer), 0 | FRAGMENTS_TAG)
}

pub(crate) fn tag(pointer: u64) -> u32 {
    (pointer >> 32) as u32
}

/// The bytes of a dynptr, and of each of its fields. `runtime::dynptr` explains them.
pub(crate) mod dynptr {
    use std::ops::Range;

    pub(crate) const BYTES: u32 = 16;
    pub(crate) const START: Range<u32> = 0..8;
    pub(crate) const SIZE: Range<u32> = 8..11;
    pub(crate) const KIND: Range<u32> = 11..12;
    pub(crate) const SEAL: Range<u32> = 12..16;
}
