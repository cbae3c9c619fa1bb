//! The flags of `bpf_l3_csum_replace` and `bpf_l4_csum_replace`.

/// The bytes in the field that has changed, or zero if the helper is given a difference.
pub const SIZE: u64 = 0xf;
/// A checksum of zero means that there is none, as in UDP.
pub const ZERO_IS_NONE: u64 = 1 << 5;
/// Update such a checksum all the same.
pub const ENFORCE: u64 = 1 << 6;

/// Whether the helper for a transport header, or the other, knows all the flags.
pub const fn are_valid(flags: u64, is_transport: bool) -> bool {
    flags <= if is_transport { 0xff } else { SIZE }
}

/// The bits of the field, and those of the words that Linux adds up, unless the size is invalid. The
/// second decide which of ones' complement's two zeroes comes out.
pub const fn masks(flags: u64, is_transport: bool) -> Option<(u64, u64)> {
    match flags & SIZE {
        0 | 4 => Some((0xffff_ffff, 0xffff_ffff)),
        2 => Some((0xffff, if is_transport { 0xffff_ffff } else { 0xffff })),
        _ => None,
    }
}
