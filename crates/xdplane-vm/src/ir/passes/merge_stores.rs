//! Joins a run of narrow stores to the packet into wide ones.
//!
//! Headers have little alignment, so clang copies addresses a byte or two at a time, and writes a
//! new header field by field. Stores through one pointer are held back for as long as nothing could
//! notice. Bytes that are constants, or that were loaded side by side, are then written together.

use std::collections::BTreeMap;

use super::Context;
use crate::ir::{FastMap, Function, Memory, Op, Order, Site, Space, Value};
use crate::isa::AluOp;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    for block in function.order() {
        let insts = std::mem::take(&mut function[block].insts);
        let mut merger = Merger {
            function,
            has_exclusive_access: context.resources.has_exclusive_access(),
            output: Vec::with_capacity(insts.len()),
            held: BTreeMap::new(),
            loads: FastMap::default(),
        };
        insts.into_iter().for_each(|value| merger.visit(value));
        merger.flush();
        function[block].insts = merger.output;
    }
}

/// Where one byte of a value came from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Constant(u8),
    /// It is still at this base and offset: nothing has been written since it was loaded.
    At(Space, Value, i32),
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
    /// Each with its size, by offset. They have the same base, and none overlap.
    held: BTreeMap<i32, (u32, Value)>,
    /// The loads that can be made again with the same result.
    loads: FastMap<Value, Memory>,
}

impl Merger<'_> {
    fn visit(&mut self, value: Value) {
        let inst = self.function[value].clone();
        let must_flush = match inst.op {
            Op::Load(memory) | Op::Store(memory) if memory.space == Space::Packet => {
                self.may_overlap(inst.args[0], memory)
            }
            Op::Load(memory) => memory.space == Space::Arena,
            Op::Store(memory) => matches!(memory.space, Space::Value | Space::Arena),
            Op::Atomic(..) | Op::Require => true,
            _ => inst.op.is_call(),
        };
        if must_flush {
            self.flush();
        }
        match inst.op {
            Op::Store(Memory { space: Space::Packet, size, offset, .. }) => {
                self.held.insert(offset, (size, value));
                return;
            }
            Op::Load(memory)
                if memory.space == Space::Packet
                    || memory.space == Space::Value && self.has_exclusive_access =>
            {
                self.loads.insert(value, memory);
            }
            _ => {}
        }
        self.output.push(value);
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
        let (base, mut stores) = (self.base(), Vec::new());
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
            let bytes = (0..size).map(|nth| self.byte(self.function[store].args[1], nth, 0));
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
    fn merge(&mut self, base: Value, run: &Run, site: Site) -> Vec<Value> {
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
                let constant =
                    |&byte| if let Byte::Constant(it) = byte { u64::from(it) } else { 0 };
                self.function
                    .constant(bytes.iter().map(constant).rfold(0, |high, byte| high << 8 | byte))
            };
            stores.push(self.function.add_inst(
                Op::Store(memory(Space::Packet, offset)),
                &[base, value],
                site,
            ));
            offset += size as i32;
        }
        stores
    }

    /// Follows a byte back through the shifts and masks that take values apart and join them.
    fn byte(&self, value: Value, nth: u32, depth: u32) -> Option<Byte> {
        const DEEPEST: u32 = 12;
        const ZERO: Byte = Byte::Constant(0);
        let (inst, of) = (&self.function[value], |value, nth| self.byte(value, nth, depth + 1));
        let bits = inst.bits.unbounded_shr(8 * nth) as u8;
        let (op, width) = match (&inst.op, self.loads.get(&value)) {
            _ if bits == 0 => return Some(ZERO),
            (Op::Constant(_), _) => return Some(Byte::Constant(bits)),
            (_, Some(load)) => {
                return Some(Byte::At(load.space, inst.args[0], load.offset + nth as i32));
            }
            (&Op::Alu(op, wide), _) if depth < DEEPEST => (op, if wide { 8 } else { 4 }),
            _ => return None,
        };
        let &[left, right] = &inst.args[..] else { return None };
        let whole_bytes = || {
            let by = self.function.as_constant(right).filter(|by| by % 8 == 0 && by / 8 < width)?;
            Some(by as u32 / 8)
        };
        match op {
            AluOp::Shr => Some(nth + whole_bytes()?)
                .filter(|&nth| nth < width as u32)
                .map_or(Some(ZERO), |nth| of(left, nth)),
            AluOp::Shl => nth.checked_sub(whole_bytes()?).map_or(Some(ZERO), |nth| of(left, nth)),
            AluOp::And if of(right, nth)? == Byte::Constant(u8::MAX) => of(left, nth),
            AluOp::Or => match (of(left, nth)?, of(right, nth)?) {
                (ZERO, byte) | (byte, ZERO) => Some(byte),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether bytes are all constants, or all from one stretch of memory.
fn is_run(bytes: &[Byte]) -> bool {
    bytes.windows(2).all(|pair| match *pair {
        [Byte::Constant(_), Byte::Constant(_)] => true,
        [Byte::At(space, base, offset), next] => next == Byte::At(space, base, offset + 1),
        _ => false,
    })
}
