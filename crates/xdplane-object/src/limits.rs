//! The most that an object may hold. Each limit is far above what real programs need.

/// The bytes of an object file.
pub const MAX_OBJECT_BYTES: usize = 256 << 20;

/// The instruction slots of one linked program, as in Linux.
pub const MAX_INSNS: usize = 1_000_000;
