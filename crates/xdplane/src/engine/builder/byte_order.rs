//! Infers the byte order of each map's keys and values from the programs' code.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use xdplane_abi::map_type::Capacity;
use xdplane_arena::Arena;
use xdplane_maps::{Definition, Map};
use xdplane_object::{ByteUse, ByteUses, MapSpec, Object, ProgramKind, Slot};
use xdplane_vm::{ByteOrders, Environment, MapRef};

use crate::map::definition;

type Uses = std::collections::BTreeMap<MapRef, BTreeSet<ByteUse>>;

/// The analysis runs when a map or a global is first read or shown as text.
pub(super) fn attach(object: &mut Object) {
    let source = object.clone();
    let ranks = Arc::new(LazyLock::new(move || analyse(&source).unwrap_or_default()));
    let uses_of = |maps: Vec<MapRef>| {
        let ranks = Arc::clone(&ranks);
        ByteUses::new(move || [true, false].map(|is_key| best(&ranks, &maps, is_key)).concat())
    };
    let refs =
        |index: usize| [false, true].map(|is_inner| MapRef { index: index as u32, is_inner });
    for index in 0..object.maps.len() {
        // A map that is, or could be, an inner map is also used as its outer map's are.
        let own = &object.maps[index];
        let holds = |outer: &MapSpec| {
            outer.slots.iter().any(|&(_, slot)| slot == Slot::Map(index))
                || outer.inner.as_ref().is_some_and(|inner| is_like(inner, own))
        };
        let outers = (0..object.maps.len()).filter(|&outer| holds(&object.maps[outer]));
        let maps = [refs(index)[0]].into_iter().chain(outers.map(|outer| refs(outer)[1])).collect();
        let spec = &mut object.maps[index];
        spec.uses = uses_of(maps);
        spec.inner.iter_mut().for_each(|inner| inner.uses = uses_of(vec![refs(index)[1]]));
    }
}

fn is_like(a: &MapSpec, b: &MapSpec) -> bool {
    let shape =
        |map: &MapSpec| (map.kind, map.key_size, map.value_size, map.key_type, map.value_type);
    shape(a) == shape(b)
}

/// Uses in the running programs take precedence, and a map's own over those as an inner map.
fn best(ranks: &[Uses; 2], maps: &[MapRef], is_key: bool) -> Vec<ByteUse> {
    let groups = ranks.iter().flat_map(|uses| maps.iter().filter_map(|map| uses.get(map)));
    let mut sides = groups.map(|uses| uses.iter().filter(|it| it.is_key == is_key).cloned());
    sides
        .find_map(|side| Some(Vec::from_iter(side)).filter(|it| !it.is_empty()))
        .unwrap_or_default()
}

/// The uses in the programs that run, and those in all. Constants count as unknown, so the answer
/// is the same whatever they are set to.
fn analyse(object: &Object) -> Option<[Uses; 2]> {
    let environment = stand_ins(object)?;
    // A program that cannot be loaded is skipped here. Loading it reports the error.
    let add = |orders: &mut ByteOrders, index: usize| {
        object.link(index).ok().and_then(|linked| orders.add(linked, &environment).ok())
    };
    let (mut orders, mut added) = (ByteOrders::default(), BTreeSet::new());
    let mut add_all = |orders: &mut ByteOrders, programs: Vec<usize>| {
        let is_runnable = |&index: &usize| object.programs[index].kind != ProgramKind::Other;
        for index in programs.into_iter().filter(is_runnable).filter(|&it| added.insert(it)) {
            add(orders, index);
        }
    };
    add_all(&mut orders, object.members.iter().map(|member| member.program).collect());
    if orders.makes_tail_calls {
        let slots = object.maps.iter().flat_map(|map| &map.slots);
        let targets = slots.filter_map(|&(_, slot)| match slot {
            Slot::Program(index) => Some(index),
            Slot::Map(_) => None,
        });
        add_all(&mut orders, targets.collect());
    }
    let running = orders.uses();
    add_all(&mut orders, (0..object.programs.len()).collect());
    Some([running, orders.uses()])
}

/// An environment with the smallest maps of the object's shapes, for an analysis.
pub(super) fn stand_ins(object: &Object) -> Option<Environment> {
    let environment = Environment::new(Arena::new().ok()?, 1);
    for spec in &object.maps {
        let definition = definition(object, spec, 1);
        let is_ring = definition.kind.properties().capacity == Capacity::RingBytes;
        let max_entries = if is_ring { 1 << 16 } else { 1 };
        let smallest = Definition { max_entries, frozen: false, ..definition };
        let map = Map::new(&environment.arena, smallest, 1);
        environment.add_map(map.map(Arc::new).map_err(|error| error.to_string()));
    }
    Some(environment)
}
