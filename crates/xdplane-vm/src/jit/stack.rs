//! The stack, kept in SSA values wherever the plan allows.
//!
//! This is the JIT's largest gain. A key is written field by field and read back as words; in
//! memory each such read stalls until the narrow stores have drained.

use std::ops::Range as Bytes;

use cranelift_codegen::ir::types::I64X2;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::memory::Address;
use super::parked::Rare;
use super::plan::Span;
use super::translator::{MAPPED, Translator, Var};
use crate::analysis::StackBytes;
use crate::graph::InstanceId;
use crate::isa::mask;
use crate::limits::STACK_SIZE;

static ZEROES: u128 = 0;

fn cell(depth: usize, span: &Span) -> Var {
    Var::Cell { depth, offset: span.bytes.start, end: span.bytes.end }
}

fn overlap(a: &Bytes<u32>, b: &Bytes<u32>) -> Bytes<u32> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl StackBytes {
    /// The same bytes, eight at a time.
    pub(super) fn words(&self) -> impl Iterator<Item = Self> {
        let word = |start| Self { bytes: start..self.bytes.end.min(start + 8), ..*self };
        self.bytes.clone().step_by(8).map(word)
    }
}

impl Translator<'_> {
    fn stack_address(&mut self, depth: usize, offset: u32) -> Address {
        let stack = self.rare(Rare::Stack);
        self.in_arena(stack, (depth as u32 * STACK_SIZE + offset) as i16)
    }

    /// Zeroes as much of a new frame as the function can read.
    pub(super) fn clear_stack(&mut self, instance: InstanceId, depth: usize) {
        let zero = self.constant(0);
        for span in self.plan.spans(instance, &(0..STACK_SIZE)) {
            if !span.resident {
                self.set(cell(depth, span), zero);
                continue;
            }
            // A constant could be kept in its register across a call, which would change it.
            let zeroes = self.constant((&raw const ZEROES).expose_provenance() as u64);
            let zeroes = self.b.ins().load(I64X2, MAPPED, zeroes, 0);
            for offset in (span.bytes.start & !15..span.bytes.end).step_by(16) {
                let (base, offset) = self.stack_address(depth, offset);
                self.b.ins().store(MAPPED, zeroes, base, offset);
            }
        }
    }

    /// Reads up to 8 bytes, zero-extended.
    pub(super) fn load_stack(&mut self, slot: &StackBytes) -> Value {
        let spans = self.plan.spans(slot.instance, &slot.bytes);
        let part = |span: &Span| {
            (span.bytes.start.saturating_sub(slot.bytes.start), self.load_part(slot, span))
        };
        let parts: Vec<_> = spans.iter().map(part).collect();
        if let Some(&whole) = self.wholes.get(&parts) {
            return whole;
        }
        let mut whole = None;
        for (offset, part) in parts {
            let part = self.shifted_up(part, offset);
            whole = Some(whole.map_or(part, |low| self.b.ins().bor(low, part)));
        }
        whole.unwrap_or_else(|| self.constant(0))
    }

    fn load_part(&mut self, slot: &StackBytes, span: &Span) -> Value {
        let bytes = overlap(&slot.bytes, &span.bytes);
        if span.resident {
            let address = self.stack_address(slot.depth, bytes.start);
            return self.read(address, bytes.len() as u32);
        }
        let value = self.get(cell(slot.depth, span));
        self.extract(value, &span.bytes, &bytes)
    }

    /// Writes up to 8 bytes. `value` has no bits beyond them.
    pub(super) fn store_stack(&mut self, slot: &StackBytes, value: Value) {
        let spans = self.plan.spans(slot.instance, &slot.bytes);
        let mut cells = Vec::new();
        for span in spans {
            let bytes = overlap(&slot.bytes, &span.bytes);
            let part = self.extract(value, &slot.bytes, &bytes);
            if span.resident {
                let address = self.stack_address(slot.depth, bytes.start);
                self.write(address, bytes.len() as u32, part);
            } else if bytes == span.bytes {
                self.set(cell(slot.depth, span), part);
                cells.push((bytes.start - slot.bytes.start, part));
            } else {
                self.store_into_cell(
                    cell(slot.depth, span),
                    bytes.start - span.bytes.start,
                    bytes.len() as u32,
                    part,
                );
            }
        }
        if cells.len() == spans.len() && cells.len() > 1 {
            self.wholes.insert(cells, value);
        }
    }

    fn store_into_cell(&mut self, cell: Var, offset: u32, size: u32, part: Value) {
        let (old, part) = (self.get(cell), self.shifted_up(part, offset));
        let replaced = mask(8 * size) << (8 * offset);
        // A key starts as zeroes and each field is written once, so there is seldom anything to clear.
        let kept = match self.possible_bits(old) & replaced {
            0 => old,
            _ => self.b.ins().band_imm_u(old, !replaced as i64),
        };
        let new = self.b.ins().bor(kept, part);
        self.set(cell, new);
    }

    /// The bytes `part` of a value that holds `whole`.
    fn extract(&mut self, mut value: Value, whole: &Bytes<u32>, part: &Bytes<u32>) -> Value {
        if part.start > whole.start {
            value = self.b.ins().ushr_imm_u(value, i64::from(8 * (part.start - whole.start)));
        }
        if part.end < whole.end { self.truncate(value, 8 * part.len() as u32) } else { value }
    }

    fn shifted_up(&mut self, value: Value, bytes: u32) -> Value {
        if bytes == 0 { value } else { self.b.ins().ishl_imm_u(value, i64::from(8 * bytes)) }
    }

    /// Puts the bytes in memory, for a helper to find.
    pub(super) fn flush(&mut self, within: &StackBytes) {
        for word in within.words().filter(|word| self.plan.has_cells(word)) {
            let value = self.load_stack(&word);
            let address = self.stack_address(word.depth, word.bytes.start);
            self.write(address, word.bytes.len() as u32, value);
        }
    }

    /// Takes the bytes back from memory, after a helper may have changed them.
    pub(super) fn reload(&mut self, within: &StackBytes) {
        for word in within.words().filter(|word| self.plan.has_cells(word)) {
            let address = self.stack_address(word.depth, word.bytes.start);
            let value = self.read(address, word.bytes.len() as u32);
            self.store_stack(&word, value);
        }
    }
}
