//! The code around a packet's run: the batch loop or a tail call's entry, and the way out of a fault.

use std::mem::offset_of;

use super::Selector;
use super::calls::FAULTED;
use crate::codegen::services::HELPER_ARGUMENTS;
use crate::codegen::session::{PackedSite, Session};
use crate::codegen::x86::code::{self, Exit, Fixed, Label, Operand, Source};
use crate::codegen::x86::opcodes::{self, Basic, Condition};
use crate::codegen::x86::operands::{
    ARENA, Address, FRAME, R8, R9, RAX, RCX, RDI, RDX, RSI, RSP, Reg,
};
use crate::ir::{Form, Function, Input, Inst, Op, Site, Value};
use crate::isa::Cond;
use crate::runtime::Frame;

/// What the code for a packet starts from, and where it goes when it ends.
pub(super) struct Entry {
    /// Runs once for a batch.
    pub prologue: Label,
    /// Leaves with a fault that the session describes.
    pub unwind: Label,
    /// Where each packet starts.
    packet: Label,
    /// Leaves from a failed check. Takes the site and the operand of the check.
    fault: Label,
    /// Leaves the batch loop at the current frame.
    done: Label,
    pub session: Reg,
    /// The function's arguments, other than the session, the frame and the arena.
    arguments: [Reg; 3],
    /// The same session, in the prologue.
    first_session: Reg,
    /// What the prologue has put on the host's stack.
    inputs: Vec<(Input, Reg, Address)>,
    /// Offsets from the stack pointer.
    last_frame: i32,
    shadow: i32,
}

impl Default for Entry {
    fn default() -> Self {
        let (prologue, unwind, packet, fault, done, inputs, last_frame, shadow) =
            Default::default();
        Self {
            prologue,
            unwind,
            packet,
            fault,
            done,
            session: RSI,
            arguments: [RSI; 3],
            first_session: RSI,
            inputs,
            last_frame,
            shadow,
        }
    }
}

impl Selector<'_> {
    pub(super) fn start(&mut self) {
        let (function, is_batch) = (self.function, self.function.form == Form::Batch);
        let lengths = function
            .insts()
            .filter(|inst| inst.op.is_call() && !matches!(inst.op, Op::TailCall(_)));
        let scratch = lengths.map(|inst| inst.args.len().max(HELPER_ARGUMENTS)).max().unwrap_or(0);
        self.reserve(8 * scratch as u32);
        self.entry.shadow = self.reserve(function.shadow_bytes).offset;
        self.code.is_called_from_rust = is_batch;

        let [prologue, packet] =
            [(); 2].map(|()| self.add_block(code::Block { frequency: 1.0, ..Default::default() }));
        let [unwind, fault, done] = [(); 3].map(|()| self.cold_block());
        let (session, arguments) = (self.new_reg(), [(); 3].map(|()| self.new_reg()));
        let entry = std::mem::take(&mut self.entry);
        self.entry = Entry {
            prologue,
            packet,
            unwind,
            fault,
            done,
            session,
            arguments,
            first_session: session,
            ..entry
        };
        self.enter(prologue);
        self.jump(packet);
        if is_batch {
            let [worker, stack, end] = arguments;
            self.pair(opcodes::MOV.wide(true), Operand::Use(ARENA), Operand::Use(RDI));
            self.pair(opcodes::MOV.wide(true), Operand::Use(FRAME), Operand::Use(RSI));
            self.fix(Fixed {
                outputs: vec![(end, RDX), (session, RCX), (worker, R8), (stack, R9)],
                ..Fixed::default()
            });
            self.entry.last_frame = self.save(end, None).offset;
            let home = self.save(session, None);
            self.enter(packet);
            self.entry.session = self.at_home(home, 8);
        } else {
            self.fix(Fixed {
                outputs: vec![(session, RSI), (arguments[0], RDX), (arguments[1], RCX)],
                ..Fixed::default()
            });
            self.enter(packet);
        }
        self.jump(self.labels[Function::ENTRY]);
    }

    fn reserve(&mut self, bytes: u32) -> Address {
        let start = self.code.stack_bytes;
        self.code.stack_bytes += bytes.next_multiple_of(8);
        RSP.plus(start as i32)
    }

    fn save(&mut self, value: Reg, serves: Option<Reg>) -> Address {
        let home = self.reserve(8);
        self.pair(opcodes::MOV_TO.wide(true), Operand::Use(value), Operand::Memory(home)).serves =
            serves;
        home
    }

    fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let label = std::mem::replace(&mut self.label, self.entry.prologue);
        let result = emit(self);
        self.label = label;
        result
    }

    /// Works out before the batch loop a value that depends only on the function's inputs.
    pub(super) fn hoist(&mut self, value: Value) -> Option<Reg> {
        let Inst { op, args, .. } = &self.function[value];
        let is_fixed = |&arg: &Value| self.hoisted[arg].is_some() || self.number(arg).is_some();
        if !matches!(op, Op::Alu(..))
            || !args.iter().all(is_fixed)
            || self.function.form != Form::Batch
            || self.code.blocks[self.label].is_cold
        {
            return None;
        }
        let reg = self.at_home(RSP.plus(self.code.stack_bytes as i32), 8);
        self.in_prologue(|this| {
            let result = this.arithmetic(value);
            this.hoisted[value] = Some(result);
            this.save(result, Some(reg));
        });
        Some(reg)
    }

    pub(super) fn input_value(&mut self, value: Value, input: Input) -> Reg {
        let reg = self.input(input);
        self.hoisted[value] = self.entry.inputs.iter().find(|it| it.0 == input).map(|it| it.1);
        reg
    }

    pub(super) fn input(&mut self, input: Input) -> Reg {
        if self.function.form != Form::Batch || input == Input::Shadow {
            return self.find_input(input);
        }
        let known = self.entry.inputs.iter().find(|it| it.0 == input).map(|it| it.2);
        let home = known.unwrap_or_else(|| {
            self.in_prologue(|this| {
                let reg = this.find_input(input);
                let home = this.save(reg, None);
                this.entry.inputs.push((input, reg, home));
                home
            })
        });
        self.at_home(home, 8)
    }

    fn find_input(&mut self, input: Input) -> Reg {
        let ([first, second, _], session) = (self.entry.arguments, self.entry.first_session);
        let field = |offset: usize| Operand::Memory(session.plus(offset as i32));
        let (load, is_batch) = (opcodes::MOV.wide(true), self.function.form == Form::Batch);
        match input {
            Input::Worker if is_batch => first,
            Input::Stack if is_batch => second,
            Input::TailCalls => first,
            Input::StackBeneath => second,
            Input::Worker => self.define(load, field(offset_of!(Session<'_>, worker))),
            Input::Stack => self.update(
                Basic::Add.opcode().wide(true),
                second,
                field(offset_of!(Session<'_>, stack)),
            ),
            Input::Shadow => {
                self.define(opcodes::LEA.wide(true), Operand::Memory(RSP.plus(self.entry.shadow)))
            }
            Input::Cpu => self.define(load, field(offset_of!(Session<'_>, cpu))),
            Input::ProgramId => self.define(load, field(offset_of!(Session<'_>, program))),
            Input::KeyBuffers => self.define(load, field(offset_of!(Session<'_>, keys))),
        }
    }

    pub(super) fn site(&mut self, site: Site) -> Source {
        let packed = PackedSite::new(site, self.function.form).0;
        if self.function.form == Form::Batch {
            return Source::Constant(packed);
        }
        let (packed, beneath) = (self.constant(packed), self.input(Input::StackBeneath));
        Source::Reg(self.update(Basic::Add.opcode().wide(true), packed, Operand::Any(beneath)))
    }

    pub(super) fn require(&mut self, inst: &Inst) -> Option<Reg> {
        let condition = self.flags(inst.args[0]);
        self.guard(condition, |this| {
            let operand = this.sum(&[inst.args[1]], 0, true);
            let operand = this.define(opcodes::LEA.wide(true), Operand::Memory(operand));
            let args = vec![this.site(inst.site), Source::Reg(operand)];
            this.end(Exit::Jump(this.entry.fault, args));
        });
        None
    }

    /// Leaves with a fault that has been recorded.
    pub(super) fn abort(&mut self) {
        self.end(Exit::Jump(self.entry.fault, vec![Source::Constant(PackedSite::RECORDED.0); 2]));
    }

    pub(super) fn next_packet(&mut self) {
        let (next, last) = (FRAME.plus(size_of::<Frame>() as i32), RSP.plus(self.entry.last_frame));
        self.pair(opcodes::LEA.wide(true), Operand::Use(FRAME), Operand::Memory(next));
        self.pair(Basic::Cmp.opcode().wide(true), Operand::Use(FRAME), Operand::Memory(last));
        let ways = [self.following_block(), self.cold_block()];
        self.end(Exit::Branch(Condition::of(Cond::Ne), ways));
        for (way, to) in ways.into_iter().zip([self.entry.packet, self.entry.done]) {
            self.enter(way);
            self.jump(to);
        }
    }

    /// Fills the blocks that leave the function. A fault returns rather than calling out.
    pub(super) fn finish(&mut self) {
        let Entry { unwind, fault, done, session, .. } = self.entry;
        let is_reached = |this: &Self, label| {
            this.code.order.iter().any(|&it| this.code.blocks[it].exit.targets().contains(&label))
        };
        if is_reached(self, fault) {
            self.enter(fault);
            for offset in
                [offset_of!(Session<'_>, failed_site), offset_of!(Session<'_>, failed_operand)]
            {
                let word = self.new_reg();
                self.code.blocks[fault].parameters.push(word);
                self.pair(
                    opcodes::MOV_TO.wide(true),
                    Operand::Use(word),
                    Operand::Memory(session.plus(offset as i32)),
                );
            }
            self.jump(unwind);
        }
        if is_reached(self, unwind) {
            self.enter(unwind);
            match self.function.form {
                Form::Batch => self.jump(done),
                Form::Target { .. } => self.return_from_target([Source::Constant(FAULTED); 2]),
            }
        }
        if is_reached(self, done) {
            self.enter(done);
            self.fix(Fixed { inputs: vec![(Source::Reg(FRAME), RAX)], ..Fixed::default() });
        }
    }
}
