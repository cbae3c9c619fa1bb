//! Sees in what order the bytes of keys and values stand to those of the packet.
//!
//! A forward dataflow gives each byte its origins. An *occurrence* is a key or a value as one place in
//! the program has it: built from bytes of the packet, compared with them, or written there. The
//! result only decides how text is read and shown, so it need not be sound for odd programs.

mod alu;
mod flow;
mod origin;

use std::collections::{BTreeMap, BTreeSet};

use xdplane_object::{ByteRole, ByteUse, LinkedProgram};

use super::Analysis;
use super::bytewise::Facts;
use crate::cfg::Graph;
use crate::error::LoadError;
use crate::isa::{Code, Op, Pc};
use crate::limits::DEFAULT_INLINE_BUDGET;
use crate::runtime::Resources;
use flow::Flow;
use origin::Byte;

/// A map, or any of those that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MapRef {
    /// In the environment.
    pub index: u32,
    /// It stands for the inner maps.
    pub is_inner: bool,
}

impl MapRef {
    fn outer(index: u32) -> Self {
        Self { index, is_inner: false }
    }
}

#[derive(Clone, Debug)]
struct Occurrence {
    map: MapRef,
    is_key: bool,
    start: usize,
    bytes: Vec<Byte>,
    pc: Pc,
}

/// How some programs relate their maps to the packet.
#[derive(Debug, Default)]
pub struct ByteOrders {
    /// Each with its place in the source.
    occurrences: Vec<(Occurrence, String)>,
    /// Whether one of the programs can run another.
    pub makes_tail_calls: bool,
}

impl ByteOrders {
    /// Adds a program. Only the shapes of the environment's maps matter, and none should be frozen.
    pub fn add(&mut self, source: LinkedProgram, maps: &Resources) -> Result<(), LoadError> {
        let code = Code::decode(source, |index| maps.map_or_reason(index))?;
        let graph = Graph::new(&code, DEFAULT_INLINE_BUDGET)?;
        let analysis = Analysis::new(&code, &graph, maps);
        let through = |id, facts| Flow::through(&analysis, id, facts, None);
        let mut occurrences = Vec::new();
        for (id, facts) in
            analysis.solve(Facts::new(analysis.flat_size()), through).unwrap_or_default()
        {
            Flow::through(&analysis, id, facts, Some(&mut occurrences));
        }
        occurrences.retain(|it| it.bytes.iter().any(|byte| matches!(byte, Byte::From(_))));
        self.occurrences.extend(occurrences.into_iter().map(|it| (it.clone(), code.place(it.pc))));
        self.makes_tail_calls |=
            code.ops.iter().any(|op| matches!(op, Op::Helper(helper) if helper.is_tail_call()));
        Ok(())
    }

    /// For each map, the uses that say something about an order.
    pub fn uses(&self) -> BTreeMap<MapRef, BTreeSet<ByteUse>> {
        // A key may be put together in a map value first, even by another program.
        let mut stored = BTreeMap::new();
        for (occurrence, _) in self.occurrences.iter().filter(|(it, _)| !it.is_key) {
            for (at, role) in (occurrence.start as i64..).zip(occurrence.roles(Byte::role)) {
                let known = stored.entry((occurrence.map, at)).or_insert(role);
                *known = agreed(*known, role);
            }
        }
        let role = |byte: &Byte, next: &Byte| {
            let known = |place| stored.get(&place).copied().unwrap_or(ByteRole::Other);
            let copied = byte.in_values().map(|(map, at)| {
                let is_next = |by| next.in_values().any(|place| place == (map, at + by));
                match (known((map, at)), known((map, at - 1))) {
                    (role @ (ByteRole::Zero | ByteRole::Other), _) => role,
                    (role, _) if is_next(1) => role,
                    (_, ByteRole::Forward) if is_next(-1) => ByteRole::Backward,
                    (_, ByteRole::Backward) if is_next(-1) => ByteRole::Forward,
                    _ => ByteRole::Last,
                }
            });
            match byte.role(next) {
                ByteRole::Other => copied.reduce(agreed).unwrap_or(ByteRole::Other),
                direct => direct,
            }
        };
        let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
        for (occurrence @ Occurrence { map, is_key, start, .. }, place) in &self.occurrences {
            let roles: Vec<_> = occurrence.roles(role).collect();
            if roles.iter().any(|role| role.is_link()) {
                let found = ByteUse { is_key: *is_key, start: *start, roles, place: place.clone() };
                uses.entry(*map).or_default().insert(found);
            }
        }
        uses
    }
}

impl Occurrence {
    fn roles(&self, role: impl Fn(&Byte, &Byte) -> ByteRole) -> impl Iterator<Item = ByteRole> {
        let following = self.bytes.iter().skip(1).chain([&Byte::Zero]);
        self.bytes.iter().zip(following).map(move |(byte, next)| role(byte, next))
    }
}

/// The role of a byte that has both, on different paths.
fn agreed(a: ByteRole, b: ByteRole) -> ByteRole {
    match (a, b) {
        _ if a == b => a,
        _ if a.is_link() && b.is_link() => ByteRole::EitherWay,
        _ => a.max(b),
    }
}
