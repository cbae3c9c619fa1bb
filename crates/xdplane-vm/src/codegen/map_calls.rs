//! What generated code calls for a map operation whose arguments need no check.

#![allow(unsafe_code)]

use xdplane_abi::Errno;
use xdplane_abi::map_type::Operation;
use xdplane_maps::{Map, Source};

/// Takes the map, the key, the program's pointer to a value, and flags.
///
/// # Safety
/// If the map has keys, the pointer leads to a whole one, which nothing changes meanwhile.
type Function = unsafe extern "C" fn(&Map, *const u8, u64, u64) -> u64;

pub(super) fn function(operation: Operation) -> Function {
    match operation {
        Operation::Update => update,
        Operation::Delete => delete,
        Operation::Push => push,
        Operation::Pop => pop,
        Operation::Peek => peek,
        _ => unreachable!("{operation:?} goes through its helper"),
    }
}

/// # Safety
/// As [`Function`].
#[inline]
unsafe fn bytes<'a>(map: &Map, key: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(key, map.definition().key_size as usize) }
}

/// `source` is the worker above the value's arena address.
unsafe extern "C" fn update(map: &Map, key: *const u8, source: u64, flags: u64) -> u64 {
    let source = Source::Program { addr: source as u32, worker: (source >> 32) as u32 };
    // SAFETY: it is a `Function`.
    Errno::status(map.update(unsafe { bytes(map, key) }, source, flags))
}

unsafe extern "C" fn delete(map: &Map, key: *const u8, _: u64, worker: u64) -> u64 {
    // SAFETY: it is a `Function`.
    Errno::status(map.delete_as(worker as u32, unsafe { bytes(map, key) }))
}

/// These maps have no keys. `item` is a program's pointer.
extern "C" fn push(map: &Map, _: *const u8, item: u64, flags: u64) -> u64 {
    Errno::status(map.push(Source::Program { addr: item as u32, worker: 0 }, flags))
}

extern "C" fn pop(map: &Map, _: *const u8, item: u64, _: u64) -> u64 {
    Errno::status(map.pop(item as u32))
}

extern "C" fn peek(map: &Map, _: *const u8, item: u64, _: u64) -> u64 {
    Errno::status(map.peek(item as u32))
}
