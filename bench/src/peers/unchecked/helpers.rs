//! Helpers for the peers: one call each, with no check and no copy of the key.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_abi::helper::number_of;
use xdplane_maps::{Map, Source};

use super::Context;

/// What a program's map pointer points at.
pub struct Handle {
    map: Arc<Map>,
    /// The host address of the arena that holds the values.
    base: u64,
    /// For an array, the host address of its first value.
    first: u64,
}

#[derive(Clone, Copy)]
pub struct ArrayLayout {
    pub first: u64,
    pub stride: u64,
    pub entries: u32,
}

impl Handle {
    pub fn new(map: &Arc<Map>, base: u64) -> Self {
        let handle = Self { map: Arc::clone(map), base, first: 0 };
        let is_array = map.definition().kind.is_array();
        Self { first: is_array.then(|| handle.find(&[0; 4])).flatten().unwrap_or(0), ..handle }
    }

    /// Where an array's values are.
    pub fn array_layout(&self) -> Option<ArrayLayout> {
        let (first, entries) = (self.first, self.map.definition().max_entries);
        let stride = || self.find(&1_u32.to_ne_bytes()).map_or(0, |second| second - first);
        (first != 0).then(|| ArrayLayout { first, stride: stride(), entries })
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

#[inline(always)]
fn lookup(handle: u64, key: u64, _: u64, _: u64, _: u64) -> u64 {
    // SAFETY: only the verified program calls this.
    let (handle, key) = unsafe { Handle::with_key(handle, key) };
    handle.find(key).unwrap_or(0)
}

/// Knows that the map is `count`'s: 256 values of 8 bytes, end to end.
#[inline(always)]
fn lookup_protocol(handle: u64, key: u64, _: u64, _: u64, _: u64) -> u64 {
    // SAFETY: only `count` calls this, with a handle and an aligned key of 4 bytes.
    let (handle, index) = unsafe { (&*(handle as *const Handle), *(key as *const u32)) };
    if index < 256 { handle.first + 8 * u64::from(index) } else { 0 }
}

/// Reads `flows`' key in the pieces that the program wrote, since a wider load would stall.
#[inline(always)]
fn lookup_flow(handle: u64, key: u64, _: u64, _: u64, _: u64) -> u64 {
    // SAFETY: only `flows` calls this, with a handle and an aligned key of 40 bytes.
    let words = unsafe {
        let u32_at = |at: u64| u64::from(((key + at) as *const u32).read_volatile());
        let u16_at = |at: u64| u64::from(((key + at) as *const u16).read_volatile());
        let protocol = u64::from(((key + 36) as *const u8).read_volatile());
        let pair = |at| u32_at(at) | u32_at(at + 4) << 32;
        [pair(0), pair(8), pair(16), pair(24), u16_at(32) | u16_at(34) << 16 | protocol << 32]
    };
    // SAFETY: as above.
    let handle = unsafe { &*(handle as *const Handle) };
    handle.find(words.map(u64::to_le_bytes).as_flattened()).unwrap_or(0)
}

#[inline(always)]
fn update(handle: u64, key: u64, value: u64, flags: u64, _: u64) -> u64 {
    // SAFETY: only the verified program calls this.
    let (Handle { map, .. }, key) = unsafe { Handle::with_key(handle, key) };
    let size = map.definition().value_size as usize;
    // SAFETY: a verified program passes a whole value, and waits while the helper reads it.
    let value = unsafe { slice::from_raw_parts(value as *const u8, size) };
    map.update(key, Source::Host(value), flags).map_or_else(Errno::negated, |()| 0)
}

#[inline(always)]
fn adjust_head(context: u64, delta: u64, _: u64, _: u64, _: u64) -> u64 {
    // SAFETY: a verified program passes its context, and waits while the helper changes it.
    let (context, delta) = (unsafe { &mut *(context as *mut Context) }, delta as i32);
    let data = context.data.wrapping_add_signed(delta.into());
    match context.headroom.checked_add_signed(delta).filter(|_| data + 14 <= context.end) {
        Some(headroom) => (context.data, context.headroom) = (data, headroom),
        None => return Errno::EINVAL.negated(),
    }
    0
}

/// For a helper that the program names, but that its settings keep it from calling.
#[inline(always)]
fn unreached(_: u64, _: u64, _: u64, _: u64, _: u64) -> u64 {
    eprintln!("the program called a helper that the peers lack");
    std::process::abort()
}

/// DPDK and rbpf may call with the stack 8 bytes off the ABI's alignment, which crashes vector moves.
/// An over-aligned local makes the helper's prologue round it down, for less than a wrapper costs.
#[inline(always)]
fn align_stack() {
    #[repr(align(32))]
    struct Aligned(#[expect(dead_code, reason = "only its place matters")] u8);
    black_box(&MaybeUninit::<Aligned>::uninit());
}

/// One helper, as each peer calls it.
#[derive(Clone, Copy)]
pub struct Helper {
    pub for_rbpf: fn(u64, u64, u64, u64, u64) -> u64,
    pub for_c: extern "C" fn(u64, u64, u64, u64, u64) -> u64,
}

macro_rules! helper {
    ($body:ident) => {{
        fn for_rbpf(a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
            align_stack();
            $body(a, b, c, d, e)
        }
        extern "C" fn for_c(a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
            align_stack();
            $body(a, b, c, d, e)
        }
        Helper { for_rbpf, for_c }
    }};
}

pub const LOOKUP: i32 = number_of("bpf_map_lookup_elem") as i32;
const UPDATE: i32 = number_of("bpf_map_update_elem") as i32;
const ADJUST_HEAD: i32 = number_of("bpf_xdp_adjust_head") as i32;
pub const FITTED_TO_COUNT: Helper = helper!(lookup_protocol);
pub const FITTED_TO_FLOWS: Helper = helper!(lookup_flow);

pub fn exists(number: i32) -> bool {
    [LOOKUP, UPDATE, ADJUST_HEAD].contains(&number)
}

/// By Linux's number.
pub fn helper(number: i32) -> Helper {
    match number {
        LOOKUP => helper!(lookup),
        UPDATE => helper!(update),
        ADJUST_HEAD => helper!(adjust_head),
        _ => helper!(unreached),
    }
}
