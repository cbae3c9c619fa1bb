//! Keeps a function in SSA form when a pass copies some of its blocks.

use super::{Block, FastMap, Function, Op, Site, Table, Value, Var};

/// The values that have been copied, each with the block that has the copy.
pub(crate) struct Copies {
    homes: Table<Value, Option<Block>>,
    all: Vec<(Value, Block, Value)>,
}

impl Copies {
    pub(crate) fn new(function: &Function, order: &[Block]) -> Self {
        Self { homes: function.homes(order), all: Vec::new() }
    }

    /// Notes that by the end of `block`, `copy` stands for `original`.
    pub(crate) fn add(&mut self, original: Value, block: Block, copy: Value) {
        self.all.push((original, block, copy));
    }

    /// Makes every use in another block get whichever has run last, the original or a copy. This is
    /// done through variables, so the `ssa` pass must follow unless it returns false.
    pub(crate) fn join(self, function: &mut Function) -> bool {
        if self.all.is_empty() {
            return false;
        }
        let (order, mut is_copied, mut is_wanted) =
            (function.order(), function.per_value(false), function.per_value(false));
        self.all.iter().for_each(|&(original, ..)| is_copied[original] = true);
        let is_foreign = |value: Value, block| is_copied[value] && self.homes[value] != Some(block);
        for &block in &order {
            function
                .uses_in(block)
                .filter(|&it| is_foreign(it, block))
                .for_each(|it| is_wanted[it] = true);
        }
        // A copy of a parameter is its argument, which may have been copied too.
        self.all.iter().for_each(|&(_, _, copy)| is_wanted[copy] |= is_copied[copy]);

        let mut is_set = function.per_value(false);
        for &(original, block, copy) in self.all.iter().filter(|it| is_wanted[it.0]) {
            let home =
                self.homes[original].filter(|_| !std::mem::replace(&mut is_set[original], true));
            for (block, value) in
                home.map(|home| (home, original)).into_iter().chain([(block, copy)])
            {
                let set =
                    function.add_inst(Op::Set(Var::Copied(original)), &[value], Site::default());
                function[block].insts.push(set);
            }
        }
        for block in order {
            let (mut gets, used): (FastMap<_, _>, Vec<_>) =
                (FastMap::default(), function.uses_in(block).collect());
            let mut first = Vec::new();
            for value in used.into_iter().filter(|&it| is_foreign(it, block)) {
                gets.entry(value).or_insert_with(|| {
                    *first.push_mut(function.add_inst(
                        Op::Get(Var::Copied(value)),
                        &[],
                        Site::default(),
                    ))
                });
            }
            if !first.is_empty() {
                function.replace_uses(&[block], |value| gets.get(&value).copied().unwrap_or(value));
                function[block].insts.splice(..0, first);
            }
        }
        true
    }
}
