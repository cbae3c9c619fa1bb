//! The first half of the prefetch pass: notes the key of each lookup or change in a large map.
//!
//! The function then takes the map to have no such entry, rather than wait for memory. It may
//! therefore take another path than the real run will, which only wastes time.

use std::mem::offset_of;

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::Inline;

use super::direct_map_calls::is_valid_change;
use super::inline_lookups::{KEY, prefetch_hint};
use super::{Context, Purpose};
use crate::ir::{CallSite, Exit, Fact, Function, Input, Inst, Op, Space, Terminator, Value};
use crate::isa::Cond;

/// The most maps that one function prefetches for.
pub(crate) const MOST_MAPS: usize = 4;
const CAPACITY: usize = 4096;

/// The keys for one map, in the form that its `prefetch` takes. [`Input::KeyBuffers`] is the address
/// of [`MOST_MAPS`] of these.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct KeyBuffer {
    /// Zero while the map is small. The function then makes the lookup.
    pub is_wanted: u64,
    pub len: u64,
    pub bytes: [u8; CAPACITY],
}

impl Default for KeyBuffer {
    fn default() -> Self {
        Self { is_wanted: 0, len: 0, bytes: [0; CAPACITY] }
    }
}

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let Purpose::Prefetch(maps) = context.purpose else { return };
    let looked_up = |inst: &Inst| match &inst.op {
        Op::Call(call) if call.helper.is_lookup() => Some(call.facts[0]),
        _ => None,
    };
    let looked_up: Vec<_> = function.insts().filter_map(looked_up).collect();
    function.replace_calls(|site| {
        // A change that comes with a lookup nearly always has the same key.
        let is_lone_change = is_valid_change(site) && !looked_up.contains(&site.call.facts[0]);
        let is_noted = site.is(Intrinsic::MapLookup) || is_lone_change;
        let (index, map) = site.map(context.resources).filter(|_| is_noted)?;
        let buffer =
            maps.iter().take(MOST_MAPS).position(|&it| it == index)? * size_of::<KeyBuffer>();
        if matches!(site.call.facts[KEY], Fact::Unknown | Fact::Within(_)) {
            return None;
        }
        let (b, field) = (site.b, |offset: usize| (buffer + offset) as i32);
        let (look_up, done, buffers) = (b.block(), b.block(), b.input(Input::KeyBuffers));
        let is_wanted = (buffers, field(offset_of!(KeyBuffer, is_wanted)));
        b.guard(b.load(Space::Keys, is_wanted, 8), look_up);
        append(site, buffers, field, &prefetch_hint(site, map));
        // An array's entry has an address that takes no load to find.
        let is_array = matches!(map.inline(), Some(Inline::Array(_)));
        b.jump(if is_array { look_up.into() } else { done.with(&[b.constant(0)]) });
        b.enter(look_up);
        b.jump(done.with(&[b.emit(Op::Call(site.call.clone().into()), site.args)]));
        b.enter(done);
        Some(b.parameter(done))
    });
}

/// The buffer is outside the arena, so only the test of its length confines the stores.
fn append(
    CallSite { b, .. }: CallSite<'_>,
    buffers: Value,
    field: impl Fn(usize) -> i32,
    words: &[Value],
) {
    let (len_field, size) = ((buffers, field(offset_of!(KeyBuffer, len))), 8 * words.len() as u32);
    let (len, fits, full) = (b.load(Space::Keys, len_field, 8), b.block(), b.block());
    b.branch(b.compare(Cond::Le, len, CAPACITY as u32 - size), fits, full);
    b.enter(full);
    b.end(Exit::new(Terminator::Next, &[]));
    b.enter(fits);
    let end = b.add(buffers, len);
    for (offset, &word) in (offset_of!(KeyBuffer, bytes)..).step_by(8).zip(words) {
        b.store(Space::Keys, (end, field(offset)), 8, word);
    }
    b.store(Space::Keys, len_field, 8, b.add(len, size));
}
