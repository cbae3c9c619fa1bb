//! Replaces each [`Macro`] with plain instructions, and drops the halves of wide ones.

use std::collections::BTreeSet;
use std::ops::Range;

use xdplane_abi::helper::Expansion;

use super::macros::{Emitter, Macro};
use super::{Code, Op, Operand, Pc};
use crate::pointer;

/// How far before a call the instruction that names its callback is looked for.
const LOOK_BACK: usize = 32;
/// Beyond this many candidates, a callback must be named just before the call.
const MOST_CALLBACKS: usize = 16;

impl Code {
    pub(super) fn lower(&mut self) {
        let (old, old_functions) =
            (std::mem::take(&mut self.ops), std::mem::take(&mut self.functions));
        let mut moved_to = vec![0; old.len()];
        // Jumps that still name an old index, and calls whose function is yet to be written.
        let (mut jumps, mut loops) = (Vec::new(), Vec::new());
        for function in &old_functions {
            let start = self.ops.len();
            for pc in function.clone() {
                moved_to[pc] = self.ops.len();
                if let Op::Macro(Macro::Helper(
                    kind @ (Expansion::Loop | Expansion::ForEach | Expansion::Drain),
                )) = old[pc]
                {
                    self.ops.push(Op::Call { function: old_functions.len() + loops.len() });
                    loops.push((kind, pc));
                } else {
                    jumps.extend(self.emit(old[pc]).zip(old[pc].target()));
                }
                self.has_open_loops |= matches!(old[pc], Op::Macro(kind) if kind.is_open_loop());
                self.origins.resize(self.ops.len(), pc);
            }
            self.functions.push(start..self.ops.len());
        }
        jumps.into_iter().for_each(|(jump, target)| self.ops[jump].retarget(moved_to[target]));

        let callbacks = (!loops.is_empty()).then(|| Callbacks::new(&old, &old_functions));
        for ((kind, pc), callbacks) in loops.into_iter().zip(callbacks.iter().cycle()) {
            let (start, mut emitter) = (self.ops.len(), Emitter(&mut self.ops));
            match kind {
                Expansion::Loop => emitter.loop_function(&callbacks.at(pc)),
                Expansion::Drain => emitter.drain_function(&callbacks.at(pc)),
                _ => emitter.for_each_function(&callbacks.at(pc)),
            }
            self.origins.resize(self.ops.len(), pc);
            self.functions.push(start..self.ops.len());
        }
    }

    /// Makes a run start by calling `function` for a timer of map `home`, or of a map that it holds.
    pub(crate) fn enter_at_callback(&mut self, function: usize, home: u32, is_inner: bool) {
        let (start, origin) = (self.ops.len(), self.origins[self.functions[function].start]);
        Emitter(&mut self.ops).timer_function(function, home, is_inner);
        self.origins.resize(self.ops.len(), origin);
        self.entry = self.functions.len();
        self.functions.push(start..self.ops.len());
    }

    /// The functions whose addresses the program takes.
    pub(crate) fn named_functions(&self) -> BTreeSet<usize> {
        let named = self.ops.iter().filter_map(|&op| named_function(op));
        named.filter(|&function| function < self.source.functions.len()).collect()
    }

    /// Returns the instruction that makes `op`'s jump, if it has one.
    fn emit(&mut self, op: Op) -> Option<Pc> {
        let (here, mut emitter) = (self.ops.len(), Emitter(&mut self.ops));
        match op {
            Op::Nop => {}
            Op::Macro(Macro::MayGoto { .. }) => return Some(emitter.may_goto()),
            Op::Macro(Macro::LegacyLoad { index, offset, size }) => {
                emitter.legacy_load(index, offset, size)
            }
            Op::Macro(Macro::DynptrWrite { helper, on_skb }) => {
                emitter.dynptr_write(helper, on_skb)
            }
            Op::Macro(Macro::Helper(Expansion::TailCall)) => emitter.tail_call(),
            Op::Macro(Macro::Helper(Expansion::IteratorNew)) => emitter.iterator_new(),
            Op::Macro(Macro::Helper(Expansion::IteratorNext)) => emitter.iterator_next(),
            Op::Macro(Macro::Helper(Expansion::IteratorDestroy)) => emitter.iterator_destroy(),
            _ => self.ops.push(op),
        }
        Some(here)
    }
}

/// Finds the functions that a call may have been given as its callback.
struct Callbacks<'a> {
    ops: &'a [Op],
    functions: &'a [Range<Pc>],
    jump_targets: BTreeSet<Pc>,
    /// For each function, those whose address it takes.
    named: Vec<BTreeSet<usize>>,
    /// For each function, those that call it or take its address.
    users: Vec<Vec<usize>>,
}

fn named_function(op: Op) -> Option<usize> {
    match op {
        Op::Alu { src: Operand::Imm(number), .. } => pointer::function_index(number),
        _ => None,
    }
}

impl<'a> Callbacks<'a> {
    fn new(ops: &'a [Op], functions: &'a [Range<Pc>]) -> Self {
        let mut named = vec![BTreeSet::new(); functions.len()];
        let mut users = vec![Vec::new(); functions.len()];
        for (user, range) in functions.iter().enumerate() {
            for &op in &ops[range.clone()] {
                if let Op::Call { function } = op {
                    users[function].push(user);
                } else if let Some(function) = named_function(op).filter(|&f| f < functions.len()) {
                    users[function].push(user);
                    named[user].insert(function);
                }
            }
        }
        let jump_targets = ops.iter().filter_map(|op| op.target()).collect();
        Self { ops, functions, jump_targets, named, users }
    }

    fn at(&self, call: Pc) -> Vec<usize> {
        let function = self.functions.partition_point(|range| range.end <= call);
        if let Some(callback) = self.just_named(call).filter(|f| self.named[function].contains(f)) {
            return vec![callback];
        }
        // It was named in this function or one that leads here. Those functions themselves cannot
        // be it: that would be recursion.
        let (mut leading, mut pending) = (BTreeSet::new(), vec![function]);
        while let Some(next) = pending.pop() {
            if leading.insert(next) {
                pending.extend(&self.users[next]);
            }
        }
        let nearest_first = [function].into_iter().chain(leading.iter().copied());
        let mut seen = leading.clone();
        let candidates = nearest_first.flat_map(|user| &self.named[user]).copied();
        candidates.filter(|&callback| seen.insert(callback)).take(MOST_CALLBACKS).collect()
    }

    /// The function that r2 is set to on the only way to `call`.
    fn just_named(&self, call: Pc) -> Option<usize> {
        for pc in (call.saturating_sub(LOOK_BACK)..call).rev() {
            match self.ops[pc] {
                _ if self.jump_targets.contains(&(pc + 1)) => return None,
                op @ Op::Alu { dst: 2, .. } => return named_function(op),
                Op::Load { dst: 2, .. } => return None,
                _ => {}
            }
        }
        None
    }
}
