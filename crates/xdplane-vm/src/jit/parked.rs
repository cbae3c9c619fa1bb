//! Values that hold for a whole batch, but that few instructions need.
//!
//! Cranelift would move all arithmetic on them out of the batch loop, and then shuffle the results
//! between registers and its stack on every path. So a batch loop loads them where they are used.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value};
use cranelift_frontend::FunctionBuilder;

use super::call::SCRATCH_WORDS;
use super::function::Form;
use super::tail_call::Inputs;
use super::translator::{MAPPED, Translator};

#[derive(Clone, Copy)]
pub(super) enum Rare {
    Session,
    /// The arena address of the outermost stack frame.
    Stack,
    Worker,
    /// The host address of room for a call.
    Scratch,
}

pub(super) struct Parked {
    values: [Value; 4],
    /// Only in a batch loop.
    slot: Option<StackSlot>,
}

impl Parked {
    /// Adds to the function's first block.
    pub(super) fn new(b: &mut FunctionBuilder<'_>, inputs: &Inputs, form: Form) -> Self {
        let (_, scratch) = words_on_stack(b, SCRATCH_WORDS);
        let values = [inputs.session, inputs.stack, inputs.worker, scratch];
        let slot = (form == Form::Batch).then(|| {
            let (slot, start) = words_on_stack(b, values.len());
            for (offset, value) in (0..).step_by(8).zip(values) {
                b.ins().store(MAPPED, value, start, offset);
            }
            slot
        });
        Self { values, slot }
    }
}

/// Room on the host's stack, and its address.
fn words_on_stack(b: &mut FunctionBuilder<'_>, count: usize) -> (StackSlot, Value) {
    let slot = slot_of_words(b, count);
    (slot, b.ins().stack_addr(I64, slot, 0))
}

pub(super) fn slot_of_words(b: &mut FunctionBuilder<'_>, count: usize) -> StackSlot {
    b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * count as u32, 3))
}

impl Translator<'_> {
    pub(super) fn rare(&mut self, which: Rare) -> Value {
        match self.parked.slot {
            // Stack bytes that stay in memory make it common.
            Some(slot) if !(matches!(which, Rare::Stack) && self.plan.has_resident) => {
                let start = self.b.ins().stack_addr(I64, slot, 0);
                self.read((start, 8 * which as i32), 8)
            }
            _ => self.parked.values[which as usize],
        }
    }

    pub(super) fn session_field(&mut self, offset: usize) -> Value {
        let session = self.rare(Rare::Session);
        self.read((session, offset as i32), 8)
    }
}
