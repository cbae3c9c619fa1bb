//! The limits on chains of calls, which apply even to calls that never run.

use super::{Code, Op};
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::tables::Effect;

/// The most stack that may lie under a function that makes a tail call.
const UNDER_TAIL_CALL: u32 = 255;

/// The chain of calls that leaves the most stack under a function.
#[derive(Clone, Copy)]
struct Chain {
    bytes: u32,
    /// The last call in it.
    call: usize,
}

impl Code<'_> {
    /// The most stack that a chain of calls uses, given what each function uses itself. The
    /// functions in `timers` start chains of their own.
    pub fn stack_depth(&self, used: &[u32], timers: &[usize]) -> Step<u32> {
        let (mut calls, mut tail_calls) = (Vec::new(), vec![false; self.functions.len()]);
        for (pc, (op, point)) in self.ops.iter().zip(&self.points).enumerate() {
            match *op {
                Op::Function { to, .. } if timers.contains(&self.index_at(to)) => {}
                Op::Call { to } | Op::Function { to, .. } => calls.push((pc, self.index_at(to))),
                Op::Kernel(function) => {
                    tail_calls[point.function as usize] |= function.effect == Effect::TailCall
                }
                _ => {}
            }
        }
        let rounded = |index: usize| match self.rules.has(Rule::FineStack) {
            true => used[index].next_multiple_of(16),
            false => used[index].max(1).next_multiple_of(32),
        };
        if calls.is_empty() {
            return Ok(used.iter().max().map_or(0, |bytes| bytes.next_multiple_of(8)));
        }
        let is_large = self.rules.has(Rule::LargeCalls);
        let (mut level, mut deepest) = (vec![None; self.functions.len()], 0);
        for &root in [0].iter().chain(timers) {
            level[root] = Some(Chain { bytes: 0, call: self.functions[root].insns.start });
        }
        for _ in 0..self.rules.frames() {
            for (index, chain) in
                level.iter().enumerate().filter_map(|(index, it)| Some((index, (*it)?)))
            {
                deepest = deepest.max(chain.bytes + rounded(index));
                self.check_chain(chain, rounded(index), tail_calls[index])?;
            }
            let mut next = vec![None::<Chain>; level.len()];
            for &(call, callee) in &calls {
                let caller = self.index_at(call);
                let Some(bytes) = level[caller].map(|chain| chain.bytes + rounded(caller)) else {
                    continue;
                };
                if self.is_recursive_call(call, &calls) {
                    if !is_large {
                        return Err(self.too_deep(call, true));
                    }
                } else if next[callee].is_none_or(|chain| chain.bytes < bytes) {
                    next[callee] = Some(Chain { bytes, call });
                }
            }
            level = next;
        }
        match level.iter().flatten().next() {
            Some(chain) if !is_large => Err(self.too_deep(chain.call, false)),
            _ => Ok(deepest),
        }
    }

    /// Whether a function calls itself. A longer cycle shows as a chain that is too deep.
    fn is_recursive_call(&self, call: usize, calls: &[(usize, usize)]) -> bool {
        calls.binary_search(&(call, self.index_at(call))).is_ok()
    }

    fn check_chain(&self, chain: Chain, own: u32, has_tail_call: bool) -> Step {
        let (total, limit) = (chain.bytes + own, self.rules.frame_bytes());
        let message = if i64::from(total) > limit {
            format!("with this call the functions use {total} bytes of stack; the limit is {limit}")
        } else if has_tail_call && chain.bytes > UNDER_TAIL_CALL {
            format!(
                "this call leads to a tail call, with {} bytes of stack in use; the limit for that is {UNDER_TAIL_CALL}",
                chain.bytes
            )
        } else {
            return Ok(());
        };
        Err(Finding::new(
            chain.call,
            "stack-size",
            message,
            "keep large variables in a per-CPU array",
        ))
    }

    /// The finding for a call that needs one frame too many.
    pub fn too_deep(&self, call: usize, is_recursive: bool) -> Box<Finding> {
        let (message, help) = match is_recursive && !self.rules.has(Rule::LargeCalls) {
            true => {
                ("this call is recursive, and eBPF has no recursion".into(), "use a loop instead")
            }
            false => (
                format!(
                    "with this call more than {} functions are running at once",
                    self.rules.frames()
                ),
                "mark some of them `__always_inline`",
            ),
        };
        Finding::new(call, "function", message, help)
    }
}
