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

/// A program with `bpf_loop`, `bpf_for_each_map_elem`, an iterator or `may_goto` gets this many
/// times the fuel, since Linux's verifier does not follow those loops round by round.
pub const OPEN_LOOP_FACTOR: u32 = 64;

/// Rounds of one `bpf_loop` or iterator, and passes of `may_goto` in one run, as in Linux.
pub const MAX_ROUNDS: u64 = 1 << 23;

/// Tail calls for each packet, as in Linux.
pub const MAX_TAIL_CALLS: u32 = 33;

/// Bytes of machine code in the programs that tail calls join: the reach of a call on aarch64.
pub const MAX_DISPATCHER_BYTES: usize = 128 << 20;

/// Bytes of events for each packet. Past this, the helpers answer that there is no room.
pub const MAX_EVENT_BYTES: u64 = 4 << 20;

/// Instructions that copies of called functions may add, unless
/// [`Options::inline_budget`](crate::Options::inline_budget) says otherwise. Further calls share a copy.
pub const DEFAULT_INLINE_BUDGET: usize = 20_000;

/// Samples that one call of `bpf_user_ringbuf_drain` takes, as in Linux.
pub const MAX_SAMPLES: u64 = 1 << 17;

/// Timers in a row that callbacks may start without a delay, while the clock stands still.
pub const MAX_IMMEDIATE_CALLBACKS: u32 = 10_000;

/// Callbacks between two packets, after which those that they start wait for the second packet.
pub const MAX_CALLBACKS_AT_ONCE: u64 = 1 << 24;
