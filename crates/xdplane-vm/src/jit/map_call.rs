//! Updates, deletions, pushes, pops and peeks, which skip the helper's checks where the map and the
//! arguments' places are certain. Only an array's update needs no call.

#![allow(unsafe_code)]

use cranelift_codegen::ir::{InstBuilder, Value, types::I64};
use xdplane_abi::Errno;
use xdplane_abi::map_type::{Operation, update};
use xdplane_maps::{Inline, Map, SlabLayout, Source};

use super::memory::is_certain;
use super::parked::Rare;
use super::runtime::Site;
use super::translator::Translator;
use crate::analysis::{Access, State};
use crate::helpers::{Helper, Name};
use crate::isa::{Place, Touch};

impl Translator<'_> {
    /// The result of an update or a deletion.
    pub(super) fn change_map(
        &mut self,
        state: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Value> {
        let operation = match helper.name {
            Name::Numbered(2) => Operation::Update,
            Name::Numbered(3) => Operation::Delete,
            _ => return None,
        };
        let map = state.map_argument(helper, self.analysis.environment)?;
        let value = Place { base: 3, offset: 0, size: map.definition().value_size };
        let is_update = operation == Operation::Update;
        if !map.allows(operation) || is_update && !is_certain(state, value) {
            return None;
        }
        let key = Place { base: 2, offset: 0, size: map.definition().key_size };
        if !is_certain(state, key) {
            return None;
        }
        let key = self.words(state, site, key);
        let just_copies = matches!(state.reg(4).constant(), Some(update::ANY | update::EXIST))
            && map.definition().spin_lock.is_none();
        if let (Some(Inline::Array(slab)), true) = (map.inline(), is_update && just_copies) {
            let words = self.words(state, site, value);
            return Some(self.update_array(map, slab, key[0], &words));
        }
        let key = self.hand_over(&key);
        if !is_update {
            let zero = self.constant(0);
            return Some(self.call_map(delete, map, [key, zero, zero]));
        }
        if let Access::Slot(slot) = state.access(value, Touch::Read) {
            self.flush(&slot);
        }
        let (pointer, flags) = (self.reg(state, 3), self.reg(state, 4));
        let worker = self.rare(Rare::Worker);
        let (addr, worker) = (self.truncate(pointer, 32), self.b.ins().ishl_imm_u(worker, 32));
        let source = self.b.ins().bor(addr, worker);
        Some(self.call_map(update, map, [key, source, flags]))
    }

    /// The result of a push, a pop or a peek whose item is on the stack.
    pub(super) fn move_item(&mut self, state: &State, helper: &Helper) -> Option<Value> {
        let (operation, function): (_, MapCall) = match helper.name {
            Name::Numbered(87) => (Operation::Push, push),
            Name::Numbered(88) => (Operation::Pop, pop),
            Name::Numbered(89) => (Operation::Peek, peek),
            _ => return None,
        };
        let map = state.map_argument(helper, self.analysis.environment)?;
        let item = Place { base: 2, offset: 0, size: map.definition().value_size };
        let Access::Slot(slot) = state.access(item, Touch::Write) else { return None };
        if !map.allows(operation) || !is_certain(state, item) {
            return None;
        }
        let is_push = operation == Operation::Push;
        self.flush(&slot);
        let (pointer, zero) = (self.reg(state, 2), self.constant(0));
        let flags = if is_push { self.reg(state, 3) } else { zero };
        let result = self.call_map(function, map, [zero, pointer, flags]);
        if !is_push {
            self.reload(&slot);
        }
        Some(result)
    }

    fn update_array(
        &mut self,
        map: &Map,
        slab: SlabLayout,
        index: Value,
        value: &[Value],
    ) -> Value {
        let (beyond, done) = (self.cold_block(), self.b.create_block());
        let result = self.b.append_block_param(done, I64);
        self.go_on_if_index(map, index, beyond);
        let addr = self.slot_address(slab, index);
        for (offset, &word) in (0..).step_by(8).zip(value) {
            let address = self.in_arena(addr, offset);
            self.write(address, (map.definition().value_size - offset as u32).min(8), word);
        }
        let zero = self.constant(0);
        self.b.ins().jump(done, &[zero.into()]);
        self.enter(beyond);
        let too_big = self.constant(Errno::status(Err(Errno::E2BIG)));
        self.b.ins().jump(done, &[too_big.into()]);
        self.enter(done);
        result
    }

    /// The environment keeps its maps where they are, and outlives its code.
    fn call_map(&mut self, function: MapCall, map: &Map, [key, a, b]: [Value; 3]) -> Value {
        let map = self.constant(std::ptr::from_ref(map).expose_provenance() as u64);
        self.call_host(function as usize, [map, key, a, b])
    }
}

/// # Safety
/// The pointer leads to a whole key, if the map has keys, which nothing changes meanwhile.
type MapCall = unsafe extern "C" fn(&Map, *const u8, u64, u64) -> u64;

/// # Safety
/// As [`MapCall`].
#[inline]
unsafe fn bytes<'a>(map: &Map, key: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(key, map.definition().key_size as usize) }
}

/// `source` is the worker above the value's arena address.
unsafe extern "C" fn update(map: &Map, key: *const u8, source: u64, flags: u64) -> u64 {
    let source = Source::Program { addr: source as u32, worker: (source >> 32) as u32 };
    // SAFETY: it is a `MapCall`.
    Errno::status(map.update(unsafe { bytes(map, key) }, source, flags))
}

unsafe extern "C" fn delete(map: &Map, key: *const u8, _: u64, _: u64) -> u64 {
    // SAFETY: it is a `MapCall`.
    Errno::status(map.delete(unsafe { bytes(map, key) }))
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
