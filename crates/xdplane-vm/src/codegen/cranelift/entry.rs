//! The code around a packet's run: the batch loop or a tail call's entry, and the way out of a fault.

use std::mem::offset_of;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self as clif, AbiParam, InstBuilder, SigRef, Signature, condcodes::IntCC,
};
use cranelift_codegen::ir::{StackSlot, StackSlotData, StackSlotKind};
use cranelift_codegen::isa::CallConv;

use super::lowering::Lowering;
use super::memory::MAPPED;
use super::{calls, tail_calls};
use crate::codegen::session::{PackedSite, Session};
use crate::ir::{Form, Function, Input, Site, Value};
use crate::runtime::Frame;

/// Values that hold for a whole batch, but that few instructions need.
///
/// Cranelift would move all arithmetic on them out of the batch loop, and then shuffle the results
/// between registers and its stack on every path. So a batch loop loads them where they are used.
#[derive(Clone, Copy)]
pub(super) enum Invariant {
    Session,
    Stack,
    Worker,
    /// The host address of room for the arguments of a call.
    Scratch,
}

/// What the code for a packet starts from, and where it goes when it ends.
pub(super) struct Entry {
    /// The host address of the arena.
    pub arena: clif::Value,
    /// The host address of the packet's [`Frame`].
    pub frame: clif::Value,
    /// The signature of every call to Rust.
    pub signature: SigRef,
    pub next_packet: clif::Block,
    /// Leaves with a fault that has been recorded.
    pub abort: clif::Block,
    /// Leaves with a fault that the session describes.
    pub unwind: clif::Block,
    /// Leaves from a failed check. Takes the site and the operand of the check.
    fault: clif::Block,
    /// Where each packet starts.
    packet: clif::Block,
    /// The parameters of the function.
    parameters: Vec<clif::Value>,
    invariant: [clif::Value; 4],
    /// Where a batch loop keeps those.
    saved_invariants: Option<StackSlot>,
    shadow: StackSlot,
}

impl Entry {
    /// Leaves the cursor where a packet starts.
    pub(super) fn new(function: &Function, cursor: &mut FuncCursor<'_>, host: CallConv) -> Self {
        let is_batch = function.form == Form::Batch;
        let words = |count| vec![AbiParam::new(I64); count];
        cursor.func.signature = match is_batch {
            true => Signature { params: words(6), returns: words(1), call_conv: host },
            false => tail_calls::signature(tail_calls::PARAMETERS),
        };
        let [start, packet, next_packet, abort, unwind, fault] =
            [(); 6].map(|()| cursor.func.dfg.make_block());
        let count = cursor.func.signature.params.len();
        let parameters: Vec<_> =
            (0..count).map(|_| cursor.func.dfg.append_block_param(start, I64)).collect();
        cursor.insert_block(start);

        let (arena, frame, session, worker, stack) = match parameters[..] {
            [arena, _, _, session, worker, stack] => {
                (arena, cursor.func.dfg.append_block_param(packet, I64), session, worker, stack)
            }
            [frame, session, _, beneath] => {
                // These flags let Cranelift drop what the program does not use.
                let unchanging = MAPPED.with_readonly().with_can_move();
                let [arena, worker, bottom] = [
                    offset_of!(Session<'_>, arena),
                    offset_of!(Session<'_>, worker),
                    offset_of!(Session<'_>, stack),
                ]
                .map(|offset| cursor.ins().load(I64, unchanging, session, offset as i32));
                (arena, frame, session, worker, cursor.ins().iadd(bottom, beneath))
            }
            _ => unreachable!("there are two signatures"),
        };
        let scratch = stack_slot(cursor, 8 * calls::scratch_words(function));
        let invariant = [session, stack, worker, cursor.ins().stack_addr(I64, scratch, 0)];
        let saved_invariants = is_batch.then(|| {
            let slot = stack_slot(cursor, 8 * invariant.len() as u32);
            let start = cursor.ins().stack_addr(I64, slot, 0);
            (0..)
                .step_by(8)
                .zip(invariant)
                .for_each(|(at, it)| _ = cursor.ins().store(MAPPED, it, start, at));
            slot
        });
        cursor.ins().jump(packet, is_batch.then_some(&parameters[1].into()));
        cursor.insert_block(packet);
        let (signature, shadow) = (
            cursor.func.import_signature(calls::signature(host)),
            stack_slot(cursor, function.shadow_bytes),
        );
        Self {
            arena,
            frame,
            signature,
            next_packet,
            abort,
            unwind,
            fault,
            packet,
            parameters,
            invariant,
            saved_invariants,
            shadow,
        }
    }
}

fn stack_slot(cursor: &mut FuncCursor<'_>, bytes: u32) -> StackSlot {
    cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 3))
}

impl Lowering<'_> {
    pub(super) fn input(&mut self, input: Input) -> clif::Value {
        match input {
            // Arithmetic on these two is best moved out of the batch loop.
            Input::Worker => self.entry.invariant[Invariant::Worker as usize],
            Input::Stack if self.function.has_stack_in_memory => {
                self.entry.invariant[Invariant::Stack as usize]
            }
            Input::Stack => self.invariant(Invariant::Stack),
            Input::TailCalls => self.entry.parameters[2],
            Input::StackBeneath => self.entry.parameters[3],
            Input::Shadow => self.cursor.ins().stack_addr(I64, self.entry.shadow, 0),
            Input::Cpu => self.session_field(offset_of!(Session<'_>, cpu)),
            Input::ProgramId => self.session_field(offset_of!(Session<'_>, program)),
            Input::KeyBuffers => self.session_field(offset_of!(Session<'_>, keys)),
        }
    }

    pub(super) fn invariant(&mut self, which: Invariant) -> clif::Value {
        let Some(slot) = self.entry.saved_invariants else {
            return self.entry.invariant[which as usize];
        };
        let start = self.cursor.ins().stack_addr(I64, slot, 0);
        self.load_at((start, 8 * which as i32), 8)
    }

    fn session_field(&mut self, offset: usize) -> clif::Value {
        let session = self.invariant(Invariant::Session);
        self.load_at((session, offset as i32), 8)
    }

    pub(super) fn site(&mut self, site: Site) -> clif::Value {
        let packed = PackedSite::new(site, self.function.form).0;
        match self.function.form {
            Form::Batch => self.constant(packed),
            Form::Target { .. } => {
                let beneath = self.input(Input::StackBeneath);
                self.cursor.ins().iadd_imm_s(beneath, packed as i64)
            }
        }
    }

    pub(super) fn require(&mut self, site: Site, args: &[Value]) {
        let (holds, failed) = (self.condition(args[0]), self.cursor.func.dfg.make_block());
        self.guard(holds, failed, |this| {
            this.enter(failed, true);
            let args = [this.site(site).into(), this.word(args[1]).into()];
            this.cursor.ins().jump(this.entry.fault, &args);
        });
    }

    /// Fills the blocks that end a packet. A fault returns from the function rather than calling
    /// out, which spares the usual path from keeping registers for a call.
    pub(super) fn exits(&mut self) {
        let Entry { next_packet, abort, unwind, fault, packet, frame, .. } = self.entry;
        self.enter(abort, true);
        let recorded = self.constant(PackedSite::RECORDED.0);
        self.cursor.ins().jump(fault, &[recorded.into(); 2]);

        self.enter(fault, true);
        let session = self.invariant(Invariant::Session);
        for offset in
            [offset_of!(Session<'_>, failed_site), offset_of!(Session<'_>, failed_operand)]
        {
            let value = self.cursor.func.dfg.append_block_param(fault, I64);
            self.cursor.ins().store(MAPPED, value, session, offset as i32);
        }
        self.cursor.ins().jump(unwind, &[]);

        self.enter(unwind, true);
        if self.function.form != Form::Batch {
            let faulted = self.constant(tail_calls::FAULTED);
            self.cursor.ins().return_(&[faulted; 2]);
            return;
        }
        self.cursor.ins().return_(&[frame]);

        self.enter(next_packet, false);
        let (end, done) = (self.entry.parameters[2], self.cursor.func.dfg.make_block());
        let next = self.cursor.ins().iadd_imm_s(frame, size_of::<Frame>() as i64);
        let has_more = self.cursor.ins().icmp(IntCC::NotEqual, next, end);
        self.cursor.ins().brif(has_more, packet, &[next.into()], done, &[]);
        self.enter(done, false);
        self.cursor.ins().return_(&[end]);
    }
}
