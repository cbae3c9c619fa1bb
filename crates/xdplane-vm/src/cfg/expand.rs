//! Splits functions into blocks, and copies them for each call.

use std::collections::HashMap;
use std::ops::Range;

use super::{Block, BlockId, Exit, Graph, Instance, InstanceId};
use crate::error::LoadError;
use crate::isa::{Code, Op, Pc};
use crate::limits::{MAX_CALL_DEPTH, MAX_EXPANDED_INSNS};

impl Graph {
    /// Expands calls until copies have added `inline_budget` instructions.
    pub(crate) fn new(code: &Code, inline_budget: usize) -> Result<Self, LoadError> {
        let mut expander = Expander {
            code,
            starts: code.functions.iter().map(|range| block_starts(code, range.clone())).collect(),
            graph: Self {
                instances: Vec::new(),
                blocks: Vec::new(),
                order: Vec::new(),
                latches: Vec::new(),
                spends_fuel: vec![false; code.ops.len()],
            },
            latest: HashMap::new(),
            size: 0,
            budget: code.ops.len() + inline_budget,
            block_count: 0,
        };
        expander.reserve(code.entry, 0);
        let mut next = 0;
        while next < expander.graph.instances.len() {
            expander.fill(next)?;
            next += 1;
        }
        let mut graph = expander.graph;
        graph.split_shared_calls(code, expander.budget.saturating_sub(expander.size));
        graph.find_loops(code);
        Ok(graph)
    }
}

fn block_starts(code: &Code, function: Range<Pc>) -> Vec<Pc> {
    let mut starts = vec![function.start, function.end];
    for pc in function {
        starts.extend(code.ops[pc].target());
        if ends_block(code.ops[pc]) {
            starts.push(pc + 1);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}

fn ends_block(op: Op) -> bool {
    matches!(op, Op::Jump { .. } | Op::Branch { .. } | Op::Call { .. } | Op::Exit)
}

struct Expander<'a> {
    code: &'a Code,
    /// For each function, where its blocks start, then where it ends.
    starts: Vec<Vec<Pc>>,
    graph: Graph,
    /// The instance to share for a function and a depth.
    latest: HashMap<(usize, usize), InstanceId>,
    size: usize,
    budget: usize,
    block_count: usize,
}

impl Expander<'_> {
    /// Numbers an instance and its blocks. Instances are filled in the same order.
    fn reserve(&mut self, function: usize, depth: usize) -> InstanceId {
        let id = self.graph.instances.len();
        let entry = self.block_count;
        self.graph.instances.push(Instance { function, depth, entry, callers: Vec::new() });
        self.latest.insert((function, depth), id);
        self.block_count += self.starts[function].len() - 1;
        self.size += self.code.functions[function].len();
        id
    }

    fn fill(&mut self, instance: InstanceId) -> Result<(), LoadError> {
        let Instance { function, entry, .. } = self.graph.instances[instance];
        for index in 0..self.starts[function].len() - 1 {
            let starts = &self.starts[function];
            let (start, last) = (starts[index], starts[index + 1] - 1);
            let block_at = |pc| entry + starts.partition_point(|&start| start < pc);
            let exit = match self.code.ops[last] {
                Op::Jump { target } => Exit::Jump(block_at(target)),
                Op::Branch { test, target } => Exit::Branch(test, block_at(target)),
                Op::Call { function } => {
                    Exit::Call(self.callee(instance, entry + index, function, last)?)
                }
                Op::Exit => Exit::Return,
                _ => Exit::FallThrough,
            };
            let end = if ends_block(self.code.ops[last]) { last } else { last + 1 };
            self.graph.blocks.push(Block {
                instance,
                body: start..end,
                exit,
                next: entry + index + 1,
            });
        }
        Ok(())
    }

    fn callee(
        &mut self,
        caller: InstanceId,
        block: BlockId,
        function: usize,
        pc: Pc,
    ) -> Result<InstanceId, LoadError> {
        let depth = self.graph.instances[caller].depth + 1;
        self.check_limits(caller, function, pc)?;
        let over_budget = self.size + self.code.functions[function].len() > self.budget;
        let callee = match self.latest.get(&(function, depth)) {
            Some(&shared) if over_budget => {
                // The graph no longer bounds how often calls run, so fuel must.
                self.graph.spends_fuel[pc] = true;
                shared
            }
            _ => self.reserve(function, depth),
        };
        self.graph.instances[callee].callers.push(block);
        Ok(callee)
    }

    fn check_limits(&self, caller: InstanceId, function: usize, pc: Pc) -> Result<(), LoadError> {
        let Graph { instances, blocks, .. } = &self.graph;
        let mut chain = std::iter::successors(Some(&instances[caller]), |instance| {
            instance.callers.first().map(|&block| &instances[blocks[block].instance])
        });
        let problem = if chain.any(|instance| instance.function == function) {
            let name = self.code.function_name(function);
            format!("{name} ends up calling itself, and eBPF has no recursion; use a bounded loop")
        } else if instances[caller].depth + 1 == MAX_CALL_DEPTH {
            format!("calls nest more than {MAX_CALL_DEPTH} deep; inline some of them")
        } else if self.size > MAX_EXPANDED_INSNS {
            format!(
                "with its calls expanded the program passes {MAX_EXPANDED_INSNS} instructions; \
                 split it"
            )
        } else {
            return Ok(());
        };
        Err(LoadError::Limit(format!("{}: {problem}", self.code.place(pc))))
    }
}
