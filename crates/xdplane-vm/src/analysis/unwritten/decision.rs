//! Whether a branch is sure to matter.
//!
//! For `is_set && value == 5`, clang may test `value` first. That branches on unwritten stack in a
//! correct program, but both sides then come to the same thing.

use std::collections::BTreeSet;

use crate::analysis::Analysis;
use crate::cfg::{BlockId, Exit};
use crate::isa::{FRAME_POINTER, Op, Pc};

/// How many blocks are searched on each side.
const HORIZON: usize = 32;

/// The first thing on a path that the world can see.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    At(Pc),
    Return,
}

impl Analysis<'_> {
    /// Whether the two sides do different things next, or return with no further test.
    pub(super) fn decides(&self, sides: [BlockId; 2]) -> bool {
        let [Some((a, a_tests)), Some((b, b_tests))] = sides.map(|id| self.next_effects(id)) else {
            return false;
        };
        a.is_disjoint(&b) || !a_tests && !b_tests && a.contains(&Effect::Return)
    }

    /// Also whether a branch comes before one of them.
    fn next_effects(&self, start: BlockId) -> Option<(BTreeSet<Effect>, bool)> {
        let (mut effects, mut tests) = (BTreeSet::new(), false);
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            if seen.len() > HORIZON {
                return None;
            }
            let block = &self.graph.blocks[id];
            let shows = |&pc: &Pc| match self.code.ops[pc] {
                Op::Store { to, .. } => to.base != FRAME_POINTER,
                op => matches!(op, Op::Helper(_) | Op::Atomic { .. }),
            };
            match (block.body.clone().find(shows), block.exit) {
                (Some(pc), _) => _ = effects.insert(Effect::At(pc)),
                (_, Exit::Call(_)) => _ = effects.insert(Effect::At(block.body.end)),
                (_, Exit::Return) => _ = effects.insert(Effect::Return),
                (_, exit) => {
                    tests |= matches!(exit, Exit::Branch(..));
                    pending.extend(self.graph.successors(id));
                }
            }
        }
        Some((effects, tests))
    }
}
