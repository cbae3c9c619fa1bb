//! Keeps the stack in variables, except for bytes that a pointer with a variable offset may reach.
//!
//! This is the largest single gain. A key is written field by field and read back as words, and in
//! memory each such read stalls until the narrow stores have drained.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Context;
use crate::ir::call_site::MOST_BYTES_IN_REGISTERS;
use crate::ir::{
    Address, Builder, FastMap, Function, Input, Memory, Op, Order, Rewrite, Space, StackRange,
    Value, Var,
};
use crate::isa::mask;
use crate::limits::STACK_SIZE;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let frames = StackFrames::of(function);
    function.has_stack_in_memory = frames.0.values().flatten().any(|span| span.is_in_memory);
    function.rewrite(
        |_, inst| inst.op.slot().is_some(),
        |b, inst| {
            let words_in_cells =
                |slot: StackRange| slot.words().filter(|&word| frames.has_cells(word));
            match inst.op {
                Op::StackLoad(slot) => return Rewrite::With(frames.load(b, slot)),
                Op::StackStore(slot) => frames.store(b, slot, inst.args[0]),
                Op::StackClear(slot) => frames.clear(b, slot),
                Op::Spill(slot) => words_in_cells(slot).for_each(|word| {
                    let value = frames.load(b, word);
                    b.store(Space::Stack, address(b, word, word.start.into()), word.size(), value);
                }),
                Op::Reload(slot) => words_in_cells(slot).for_each(|word| {
                    frames.store(
                        b,
                        word,
                        b.load(Space::Stack, address(b, word, word.start.into()), word.size()),
                    );
                }),
                Op::Expose(_) | Op::Key(_) => {}
                _ => return Rewrite::Keep,
            }
            Rewrite::Remove
        },
    );
}

/// A run of bytes in a frame. Unless it is in memory it is a *cell*: one variable of up to 8 bytes.
struct Span {
    bytes: Range<u32>,
    is_in_memory: bool,
}

/// How some bytes are used. Where uses overlap, the last of these decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Exact,
    /// One cell for a word of a key takes fewer registers than one for each of its fields. That
    /// does not pay if the program reads the fields back.
    KeyWord,
    InMemory,
}

/// The spans of each frame, in order.
struct StackFrames(FastMap<u32, Vec<Span>>);

impl StackFrames {
    fn of(function: &Function) -> Self {
        let mut uses = FastMap::<_, Vec<_>>::default();
        let mut add =
            |slot: StackRange, how| uses.entry(slot.frame).or_default().push((slot.bytes(), how));
        let (mut keys, mut loads) = (Vec::new(), BTreeSet::new());
        for inst in function.insts() {
            if let Op::StackLoad(slot) = inst.op {
                loads.insert(slot);
            }
            match (&inst.op, inst.op.slot()) {
                (Op::StackClear(_), _) | (_, None) => {}
                (&Op::Key(slot), _) => keys.extend(slot.words()),
                (&Op::Expose(slot), _) => add(slot, Use::InMemory),
                (_, Some(slot)) if slot.size() > MOST_BYTES_IN_REGISTERS => {
                    add(slot, Use::InMemory)
                }
                (_, Some(slot)) => add(slot, Use::Exact),
            }
        }
        for word in keys {
            let (first, last) =
                (StackRange { end: word.start, ..word }, StackRange { start: word.end, ..word });
            if loads.range(first..last).all(|load| load.size() >= word.size()) {
                add(word, Use::KeyWord);
            }
        }
        Self(uses.into_iter().map(|(frame, uses)| (frame, partition(&uses))).collect())
    }

    /// The spans that overlap a slot.
    fn spans(&self, slot: StackRange) -> &[Span] {
        let (spans, bytes) = (self.0.get(&slot.frame).map_or(&[][..], Vec::as_slice), slot.bytes());
        let first = spans.partition_point(|span| span.bytes.end <= bytes.start);
        &spans[first..spans.partition_point(|span| span.bytes.start < bytes.end).max(first)]
    }

    fn has_cells(&self, slot: StackRange) -> bool {
        self.spans(slot).iter().any(|span| !span.is_in_memory)
    }

    fn load(&self, b: &Builder, slot: StackRange) -> Value {
        let parts = self.spans(slot).iter().map(|span| {
            let bytes = overlap(slot, span);
            let part = match span.is_in_memory {
                true => b.load(Space::Stack, address(b, slot, bytes.start), bytes.len() as u32),
                false => extract(b, b.get(cell(slot, span)), &span.bytes, &bytes),
            };
            b.shl(part, 8 * (bytes.start - slot.bytes().start))
        });
        parts.reduce(|low, high| b.or(low, high)).unwrap_or(b.constant(0))
    }

    fn store(&self, b: &Builder, slot: StackRange, value: Value) {
        for span in self.spans(slot) {
            let (bytes, cell) = (overlap(slot, span), cell(slot, span));
            let part = extract(b, value, &slot.bytes(), &bytes);
            if span.is_in_memory {
                b.store(Space::Stack, address(b, slot, bytes.start), bytes.len() as u32, part);
            } else if bytes == span.bytes {
                b.set(cell, part);
            } else {
                let shift = 8 * (bytes.start - span.bytes.start);
                let kept = b.and(b.get(cell), !(mask(8 * bytes.len() as u32) << shift));
                b.set(cell, b.or(kept, b.shl(part, shift)));
            }
        }
    }

    /// Zeroes as much of a frame as the function can read.
    fn clear(&self, b: &Builder, slot: StackRange) {
        for span in self.spans(slot) {
            if span.is_in_memory {
                let (start, end) = (span.bytes.start & !15, span.bytes.end.next_multiple_of(16));
                let (base, offset) = address(b, slot, start);
                let memory =
                    Memory { space: Space::Stack, order: Order::Plain, size: end - start, offset };
                b.emit(Op::Zero(memory), &[base]);
            } else {
                b.set(cell(slot, span), 0);
            }
        }
    }
}

/// Cuts a frame between words, and wherever a use starts or ends unless a weightier one spans it.
fn partition(uses: &[(Range<u32>, Use)]) -> Vec<Span> {
    let mut weightiest = [None; STACK_SIZE as usize];
    let mut cuts = [None; STACK_SIZE as usize + 1];
    for (bytes, how) in uses {
        let (start, end) = (bytes.start as usize, bytes.end as usize);
        (cuts[start], cuts[end]) = (cuts[start].max(Some(*how)), cuts[end].max(Some(*how)));
        weightiest[start..end].iter_mut().for_each(|byte| *byte = (*byte).max(Some(*how)));
    }
    let mut spans: Vec<Span> = Vec::new();
    for (offset, how) in (0..).zip(weightiest).filter_map(|(i, byte)| Some((i, byte?))) {
        let is_in_memory = how == Use::InMemory;
        let continues = is_in_memory || cuts[offset as usize] < Some(how) && offset % 8 != 0;
        match spans.last_mut() {
            Some(last)
                if continues && last.bytes.end == offset && last.is_in_memory == is_in_memory =>
            {
                last.bytes.end += 1;
            }
            _ => spans.push(Span { bytes: offset..offset + 1, is_in_memory }),
        }
    }
    spans
}

fn cell(slot: StackRange, span: &Span) -> Var {
    Var::Cell(slot.depth, span.bytes.start as u16)
}

fn overlap(slot: StackRange, span: &Span) -> Range<u32> {
    slot.bytes().start.max(span.bytes.start)..slot.bytes().end.min(span.bytes.end)
}

/// The address of a byte in the frame of `slot`.
fn address(b: &Builder, slot: StackRange, offset: u32) -> Address {
    (b.input(Input::Stack), (u32::from(slot.depth) * STACK_SIZE + offset) as i32)
}

/// The bytes `part` of a value that holds the bytes `whole`.
fn extract(b: &Builder, value: Value, whole: &Range<u32>, part: &Range<u32>) -> Value {
    let shifted = b.shr(value, 8 * (part.start - whole.start));
    if part.end < whole.end { b.truncate(shifted, 8 * part.len() as u32) } else { shifted }
}
