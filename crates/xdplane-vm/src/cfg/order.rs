//! Orders the blocks and finds the loops.

use super::{BlockId, Exit, Graph};
use crate::isa::Code;

impl Graph {
    pub(super) fn find_loops(&mut self, code: &Code) {
        let mut order = self.reverse_postorder();
        let component = self.components(&order);
        order.sort_by_key(|&id| component[id]);

        let mut seen = vec![false; self.blocks.len()];
        let mut latches = vec![Vec::new(); self.blocks.len()];
        for &id in &order {
            seen[id] = true;
            self.successors(id).filter(|&to| seen[to]).for_each(|head| latches[head].push(id));
            // clang also jumps backwards outside loops, and those jumps are free.
            let pc = self.blocks[id].body.end;
            if let Exit::Jump(to) | Exit::Branch(_, to) = self.blocks[id].exit
                && component[to] == component[id]
                && code.ops[pc].target().is_some_and(|target| target <= pc)
            {
                self.spends_fuel[pc] = true;
            }
        }
        (self.order, self.latches) = (order, latches);
    }

    fn reverse_postorder(&self) -> Vec<BlockId> {
        let mut seen = vec![false; self.blocks.len()];
        let mut order = Vec::new();
        let mut path = vec![(0, self.successors(0))];
        seen[0] = true;
        while let Some((id, successors)) = path.last_mut() {
            if let Some(next) = successors.find(|&next| !seen[next]) {
                seen[next] = true;
                path.push((next, self.successors(next)));
            } else {
                order.push(*id);
                path.pop();
            }
        }
        order.reverse();
        order
    }

    /// Numbers the strongly connected components in topological order, by Kosaraju's method.
    fn components(&self, reverse_postorder: &[BlockId]) -> Vec<Option<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for &id in reverse_postorder {
            self.successors(id).for_each(|to| predecessors[to].push(id));
        }
        let mut component = vec![None; self.blocks.len()];
        let mut pending = Vec::new();
        for (number, &root) in reverse_postorder.iter().enumerate() {
            pending.push(root);
            while let Some(id) = pending.pop() {
                if component[id].is_none() {
                    component[id] = Some(number);
                    pending.extend(&predecessors[id]);
                }
            }
        }
        component
    }
}
