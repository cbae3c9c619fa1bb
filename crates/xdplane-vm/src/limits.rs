//! Limits on programs. Each is at or above Linux's.

/// Bytes of stack for each function call.
pub const STACK_SIZE: u32 = 512;

/// Calls under way at once, the program itself included.
pub const MAX_CALL_DEPTH: usize = 16;

/// Instructions once calls are expanded.
pub const MAX_EXPANDED_INSNS: usize = 2_000_000;

/// Loop iterations for each packet, unless [`Options::fuel`](crate::Options::fuel) says otherwise.
/// Linux's verifier follows a million instructions at most.
pub const DEFAULT_FUEL: u32 = 1_000_000;

/// No program sees more than this between `data` and `data_end`.
pub const MAX_LINEAR_BYTES: u32 = 1 << 20;
