//! `struct bpf_spin_lock`: an aligned 32-bit word in a value, zero while it is free.
//!
//! The word is in programs' reach, and no verifier has proved that they release it, so nothing
//! here waits without a limit.

use std::time::{Duration, Instant};

use xdplane_arena::sync::{spin_loop, yield_now};
use xdplane_arena::{Addr, Arena};

/// Bytes in a lock.
pub const SIZE: u32 = 4;

/// Far longer than a thread is normally descheduled for.
const TIMEOUT: Duration = Duration::from_secs(1);
const SPINS_BEFORE_YIELD: u32 = 200;

/// Takes the lock if it is free.
#[must_use]
pub fn try_lock(arena: &Arena, addr: Addr) -> bool {
    arena.load(addr, SIZE) == 0 && arena.update(addr, SIZE, |word| word.max(1)) == 0
}

/// Waits for the lock, and gives up with `false` after about a second.
#[must_use]
pub fn lock(arena: &Arena, addr: Addr) -> bool {
    for _ in 0..SPINS_BEFORE_YIELD {
        if try_lock(arena, addr) {
            return true;
        }
        spin_loop();
    }
    let start = Instant::now();
    while !try_lock(arena, addr) {
        if start.elapsed() > TIMEOUT {
            return false;
        }
        yield_now();
    }
    true
}

/// Frees the lock.
pub fn unlock(arena: &Arena, addr: Addr) {
    arena.update(addr, SIZE, |_| 0);
}
