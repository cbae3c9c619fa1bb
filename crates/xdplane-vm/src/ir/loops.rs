//! Finds a function's loops.

use super::{Block, EdgeId, Flow, Function, Table, Terminator};

/// The blocks from which a header can be reached again, and that it dominates.
pub(crate) struct Loop {
    pub header: Block,
    /// The index of the loop around it.
    pub outer: Option<usize>,
    /// In order, without those of the loops inside it.
    pub blocks: Vec<Block>,
    pub is_innermost: bool,
    /// Only cold blocks lead back to its header, as where a search tries again.
    pub is_rare: bool,
    /// This one and those around it, unless they are rare.
    depth: u32,
}

pub(crate) struct Loops {
    /// Each comes before the one around it.
    pub all: Vec<Loop>,
    /// Whether every cycle is a loop, as it is unless something jumps into the middle of one.
    pub is_reducible: bool,
    owners: Table<Block, Option<usize>>,
}

impl Loops {
    pub(crate) fn of(function: &Function, flow: &Flow) -> Self {
        let mut loops =
            Self { all: Vec::new(), is_reducible: true, owners: function.per_block(None) };
        let sources = |block: Block| flow.predecessors[block].iter().map(|&(from, _)| from);
        // For each loop, one further out that has been found so far.
        let mut shortcuts = Vec::new();
        for &header in flow.order.iter().rev().filter(|&&it| flow.is_reentered(it)) {
            let mut pending: Vec<_> =
                sources(header).filter(|&from| flow.dominates(header, from)).collect();
            loops.is_reducible &=
                sources(header).filter(|&from| flow.goes_back(from, header)).count()
                    == pending.len();
            if pending.is_empty() {
                continue;
            }
            let (index, is_rare) = (
                loops.all.len(),
                !function[header].is_cold && pending.iter().all(|&it| function[it].is_cold),
            );
            loops.all.push(Loop {
                header,
                outer: None,
                blocks: Vec::new(),
                is_innermost: true,
                is_rare,
                depth: 0,
            });
            loops.owners[header] = Some(index);
            shortcuts.push(index);
            while let Some(block) = pending.pop() {
                let Some(mut inner) = loops.owners[block].replace(index) else {
                    pending.extend(sources(block));
                    continue;
                };
                loops.owners[block] = Some(inner);
                while shortcuts[inner] != inner {
                    inner = std::mem::replace(&mut shortcuts[inner], index);
                }
                if inner != index {
                    (loops.all[inner].outer, loops.all[index].is_innermost, shortcuts[inner]) =
                        (Some(index), false, index);
                    pending.extend(sources(loops.all[inner].header));
                }
            }
        }
        for &block in &flow.order {
            loops.owners[block].inspect(|&index| loops.all[index].blocks.push(block));
        }
        for index in (0..loops.all.len()).rev() {
            let around = loops.all[index].outer.map_or(0, |outer| loops.all[outer].depth);
            loops.all[index].depth = around + u32::from(!loops.all[index].is_rare);
        }
        loops
    }

    /// The indices of the loops that a block is in, from the inside out.
    pub(crate) fn around(&self, block: Block) -> impl Iterator<Item = usize> {
        std::iter::successors(self.owners.get(block).copied().flatten(), |&index| {
            self.all[index].outer
        })
    }

    pub(crate) fn contains(&self, index: usize, block: Block) -> bool {
        self.around(block).find(|&it| it >= index) == Some(index)
    }

    /// The innermost loop around a block that is not rare.
    pub(crate) fn innermost(&self, block: Block) -> Option<usize> {
        self.around(block).find(|&index| !self.all[index].is_rare)
    }

    /// How many loops that are not rare a block is in.
    pub(crate) fn depth(&self, block: Block) -> u32 {
        self.around(block).next().map_or(0, |index| self.all[index].depth)
    }

    /// The block before a loop, and the one that goes back to its header, once the function
    /// [has them](Function::prepare_loops).
    pub(crate) fn preheader_and_latch(&self, index: usize, flow: &Flow) -> [Block; 2] {
        [0, 1].map(|nth| flow.predecessors[self.all[index].header][nth].0)
    }
}

impl Function {
    /// Leaves two edges into each loop's header: a jump from outside and a jump from inside. `None`
    /// if there is no loop but rare ones.
    pub(crate) fn prepare_loops(&mut self) -> Option<(Flow, Loops)> {
        let flow = Flow::of(self);
        let (loops, mut has_changed) = (Loops::of(self, &flow), false);
        if loops.all.iter().all(|it| it.is_rare) {
            return None;
        }
        for &Loop { header, .. } in &loops.all {
            for is_inside in [false, true] {
                let edges = flow.predecessors[header].iter().copied();
                let edges: Vec<_> =
                    edges.filter(|&(from, _)| flow.dominates(header, from) == is_inside).collect();
                if !matches!(edges[..], [(only, _)] if self[only].exit.op == Terminator::Jump) {
                    self.funnel(&edges, header);
                    has_changed = true;
                }
            }
        }
        if !has_changed {
            return Some((flow, loops));
        }
        let flow = Flow::of(self);
        let loops = Loops::of(self, &flow);
        Some((flow, loops))
    }

    /// Sends some of the edges to a block through a new one.
    fn funnel(&mut self, edges: &[EdgeId], to: Block) {
        let block = match *edges {
            [only] => self.split_edge(only),
            _ => {
                let block = self.add_block();
                let parameters: Vec<_> = self[to]
                    .parameters
                    .clone()
                    .into_iter()
                    .map(|it| self.add_parameter_like(block, it))
                    .collect();
                self[block].exit = super::Exit::jump(to.with(&parameters));
                edges.iter().for_each(|&edge| self.edge_mut(edge).to = block);
                block
            }
        };
        self[block].is_cold = self[to].is_cold || edges.iter().all(|&(from, _)| self[from].is_cold);
    }
}
