//! Drops the steps that no check depends on, by a backward pass over the bytes of the shadow.

use super::{Cell, Step, Tracking};
use crate::analysis::bytewise::{Fact, Facts};
use crate::cfg::{BlockId, Graph};

/// Whether a check may yet read a byte.
impl Fact for bool {
    fn join(&self, other: &Self) -> Self {
        self | other
    }
}

impl Tracking {
    pub(super) fn prune(&mut self, graph: &Graph) {
        let nothing = Facts::new(self.size);
        let mut entries = vec![nothing.clone(); graph.blocks.len()];
        let at_end = |entries: &[Facts<bool>], id: BlockId| {
            let mut followers = graph.successors(id).map(|to| &entries[to]);
            let mut needed = followers.next().unwrap_or(&nothing).clone();
            followers.for_each(|other| _ = needed.absorb(other));
            needed
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &id in graph.order.iter().rev() {
                let mut needed = at_end(&entries, id);
                self.blocks[id].iter().rev().for_each(|(_, step)| _ = keep(step, &mut needed));
                changed |= entries[id].absorb(&needed);
            }
        }
        for &id in &graph.order {
            let (mut needed, steps) = (at_end(&entries, id), &mut self.blocks[id]);
            let kept =
                steps.iter().rev().filter_map(|(pc, step)| Some((*pc, keep(step, &mut needed)?)));
            *steps = kept.collect();
            steps.reverse();
        }
    }
}

/// The part of a step that is needed. Turns `needed` into what is needed before it.
fn keep(step: &Step, needed: &mut Facts<bool>) -> Option<Step> {
    let inputs = match step {
        Step::Fill(bytes, bits) => {
            let mut wanted = bytes.clone().filter(|&at| *needed.get(at));
            let first = wanted.next()?;
            let bytes = first..wanted.next_back().unwrap_or(first) + 1;
            needed.fill(bytes.clone(), false);
            return Some(Step::Fill(bytes, *bits));
        }
        Step::Set(cell, mask) => {
            cell.within.clone().find(|&at| *needed.get(at))?;
            if cell.index.is_none() {
                needed.fill(cell.within.clone(), false);
            }
            std::slice::from_ref(mask)
        }
        Step::Check(_, words) => words,
    };
    let mut need = |cell: &Cell| needed.fill(cell.within.clone(), true);
    inputs.iter().for_each(|mask| mask.for_each_cell(&mut need));
    Some(step.clone())
}
