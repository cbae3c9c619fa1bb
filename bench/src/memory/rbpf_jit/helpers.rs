//! Map helpers for rbpf: one call each, with no check and no copy of the key.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;

use xdplane_maps::{Errno, Map, Source};

pub const LOOKUP: u32 = 1;
pub const UPDATE: u32 = 2;

/// What a program's map pointer points at.
pub struct Handle {
    map: Arc<Map>,
    /// The host address of the arena that holds the values.
    base: u64,
}

impl Handle {
    pub fn new(map: &Arc<Map>, base: u64) -> Self {
        Self { map: Arc::clone(map), base }
    }

    /// The host address of a key's value.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<u64> {
        self.map.lookup(key, 0).map(|addr| self.base + u64::from(addr))
    }

    /// # Safety
    /// `handle` and `key` must be a map helper's first arguments, from a verified program.
    #[inline]
    unsafe fn with_key<'a>(handle: u64, key: u64) -> (&'a Self, &'a [u8]) {
        // SAFETY: each map pointer in the program was replaced by the address of a live handle.
        let handle = unsafe { &*(handle as *const Self) };
        let size = handle.map.definition().key_size as usize;
        // SAFETY: a verified program passes a whole key, and waits while the helper reads it.
        (handle, unsafe { slice::from_raw_parts(key as *const u8, size) })
    }
}

pub fn lookup(handle: u64, key: u64, _: u64, _: u64, _: u64) -> u64 {
    align_stack();
    // SAFETY: only the verified program calls this.
    let (handle, key) = unsafe { Handle::with_key(handle, key) };
    handle.find(key).unwrap_or(0)
}

pub fn update(handle: u64, key: u64, value: u64, flags: u64, _: u64) -> u64 {
    align_stack();
    // SAFETY: only the verified program calls this.
    let (Handle { map, .. }, key) = unsafe { Handle::with_key(handle, key) };
    let size = map.definition().value_size as usize;
    // SAFETY: a verified program passes a whole value, and waits while the helper reads it.
    let value = unsafe { slice::from_raw_parts(value as *const u8, size) };
    map.update(key, Source::Host(value), flags).map_or_else(Errno::negated, |()| 0)
}

/// rbpf calls helpers with the stack 8 bytes off the ABI's alignment, which crashes vector moves.
/// An over-aligned local makes the helper's prologue round it down, for less than a wrapper costs.
#[inline(always)]
fn align_stack() {
    #[repr(align(32))]
    struct Aligned(#[expect(dead_code, reason = "only its place matters")] u8);
    black_box(&MaybeUninit::<Aligned>::uninit());
}
