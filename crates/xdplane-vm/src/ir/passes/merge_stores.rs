//! Joins a run of narrow stores into wide ones.
//!
//! Headers have little alignment, so clang copies addresses a byte or two at a time, and writes a
//! new header field by field. Stores through one pointer are held back for as long as nothing could
//! notice. Bytes that are constants, or that were loaded side by side, are then written together.

use std::collections::BTreeMap;

use super::Context;
use crate::ir::bytes::{Byte, Loads, is_run};
use crate::ir::{Effects, Function, Memory, Op, Order, Site, Space, Value};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    for block in function.order() {
        let insts = std::mem::take(&mut function[block].insts);
        let mut merger = Merger {
            function,
            has_exclusive_access: context.resources.has_exclusive_access(),
            output: Vec::with_capacity(insts.len()),
            held: BTreeMap::new(),
            loads: Loads::default(),
        };
        insts.into_iter().for_each(|value| merger.visit(value));
        merger.flush();
        function[block].insts = merger.output;
    }
}

/// Adjacent stores.
struct Run {
    offset: i32,
    stores: Vec<Value>,
    /// Empty unless all are constants, or all come from one stretch of memory.
    bytes: Vec<Byte>,
}

struct Merger<'a> {
    function: &'a mut Function,
    has_exclusive_access: bool,
    output: Vec<Value>,
    /// Each with its size, by offset. They have the same space and base, and none overlap.
    held: BTreeMap<i32, (u32, Value)>,
    loads: Loads,
}

impl Merger<'_> {
    fn visit(&mut self, value: Value) {
        let inst = self.function[value].clone();
        // Another thread could see the stores to a map value in a different order.
        let can_hold = |memory: Memory| {
            memory.order == Order::Plain
                && memory.size <= 8
                && (memory.space == Space::Packet
                    || memory.space == Space::Value && self.has_exclusive_access)
        };
        let must_flush = match inst.op {
            Op::Load(memory) | Op::Store(memory)
                if can_hold(memory) && self.space() == Some(memory.space) =>
            {
                self.may_overlap(inst.args[0], memory)
            }
            Op::Store(memory) if can_hold(memory) => self.space().is_some(),
            Op::Load(memory) => {
                memory.order != Order::Plain
                    || self.space().is_some_and(|it| {
                        Effects::of_space(it).overlaps(Effects::of_space(memory.space))
                    })
            }
            Op::Store(memory) => memory.space != Space::Stack,
            _ => inst.op.has_effect() && !matches!(inst.op, Op::Write(_)),
        };
        let held = if let Op::Store(memory) = inst.op {
            Some(memory).filter(|&it| can_hold(it))
        } else {
            None
        };
        if must_flush {
            self.flush();
        }
        if let Some(Memory { size, offset, .. }) = held {
            self.held.insert(offset, (size, value));
            return;
        }
        self.loads.note(self.function, value, self.has_exclusive_access);
        self.output.push(value);
    }

    fn space(&self) -> Option<Space> {
        Some(self.function[self.held.values().next()?.1].op.memory()?.space)
    }

    fn base(&self) -> Option<Value> {
        self.held.values().next().map(|&(_, store)| self.function[store].args[0])
    }

    fn may_overlap(&self, base: Value, Memory { size, offset, .. }: Memory) -> bool {
        let last = self.held.range(..offset + size as i32).next_back();
        self.base().is_some_and(|held| held != base)
            || last.is_some_and(|(&start, &(size, _))| start + size as i32 > offset)
    }

    /// Emits the held stores.
    fn flush(&mut self) {
        let (base, mut stores) = (self.space().zip(self.base()), Vec::new());
        let mut runs = self.runs();
        // Computed values go first, which frees their registers.
        runs.sort_by_key(|run| !run.bytes.is_empty());
        for run in runs {
            match (base, &run.stores[..]) {
                (Some(base), &[first, _, ..]) => {
                    stores.extend(self.merge(base, &run, self.function[first].site))
                }
                _ => stores.extend(run.stores),
            }
        }
        // Only after all the loads, since those may read from where these go.
        self.output.extend(stores);
        self.held.clear();
        self.loads.clear();
    }

    fn runs(&self) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for (&offset, &(size, store)) in &self.held {
            let bytes = (0..size)
                .map(|nth| self.loads.byte(self.function, self.function[store].args[1], nth));
            let bytes =
                bytes.collect::<Option<Vec<_>>>().filter(|it| is_run(it)).unwrap_or_default();
            match (runs.last_mut(), bytes.first()) {
                (Some(run), Some(&first))
                    if run.offset + run.bytes.len() as i32 == offset
                        && run.bytes.last().is_some_and(|&last| is_run(&[last, first])) =>
                {
                    run.stores.push(store);
                    run.bytes.extend(bytes);
                }
                _ => runs.push(Run { offset, stores: vec![store], bytes }),
            }
        }
        runs
    }

    /// Emits the loads for a run, and returns its stores, each as wide as it can be.
    fn merge(&mut self, (to, base): (Space, Value), run: &Run, site: Site) -> Vec<Value> {
        let (mut stores, mut offset, mut rest) = (Vec::new(), run.offset, &run.bytes[..]);
        while !rest.is_empty() {
            let size = 1 << rest.len().min(8).ilog2();
            let bytes = rest.split_off(..size as usize).unwrap_or_default();
            let memory = |space, offset| Memory { space, order: Order::Plain, size, offset };
            let value = if let Byte::At(space, source, offset) = bytes[0] {
                *self.output.push_mut(self.function.add_inst(
                    Op::Load(memory(space, offset)),
                    &[source],
                    site,
                ))
            } else {
                self.function.constant(Byte::number(bytes))
            };
            stores.push(self.function.add_inst(
                Op::Store(memory(to, offset)),
                &[base, value],
                site,
            ));
            offset += size as i32;
        }
        stores
    }
}
