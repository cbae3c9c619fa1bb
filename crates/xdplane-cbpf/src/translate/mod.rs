//! Translates classic BPF into one eBPF function.
//!
//! The function holds the program up to twice. The first copy reads through packet pointers, and
//! calls nothing. If it needs a byte that they do not reach, and the packet has more buffers, the
//! second copy starts again from the beginning and reads with a helper. That is right because a
//! classic program has no side effects, and it keeps the usual path free of spills.
//!
//! Classic BPF differs from eBPF in three ways. A load past the end of the packet and a division by
//! zero both end it without a match, and a shift by more than 31 bits gives zero.

mod packet;

pub use packet::Context;
use packet::{Access, DATA, DATA_END};
use xdplane_abi::Insn;
use xdplane_abi::asm::{Assembler, Imm, Label, Operand, Reg};
use xdplane_abi::opcode::{FRAME_POINTER, alu, jump};

use crate::Error;
use crate::classic::{Op, Register, SCRATCH_WORDS, Value};
use crate::loops::Step;

const CONTEXT: u8 = 6;
const A: u8 = 7;
const X: u8 = 8;
const LENGTH: u8 = 9;

/// A translated program.
#[derive(Clone, Debug)]
pub struct Translation {
    /// A whole function, which needs no relocation and at most 160 bytes of stack.
    pub insns: Vec<Insn>,
    /// Where the code for each classic instruction starts in `insns`, with the index of that one.
    /// The first place is 0, and the others rise.
    pub origins: Vec<(usize, usize)>,
}

struct Writer<'a> {
    asm: Assembler,
    origins: Vec<(usize, usize)>,
    steps: &'a [Step],
    context: Context<'a>,
    /// The return values for no match and for a match.
    results: [u32; 2],
}

pub(crate) fn function(
    steps: &[Step],
    context: Context<'_>,
    results: [u32; 2],
) -> Result<Translation, Error> {
    let origins = vec![(0, 0)];
    let mut writer = Writer { asm: Assembler::default(), origins, steps, context, results };
    writer.function();
    let Writer { asm, origins, .. } = writer;
    // Linux before 6.6 has no jump that reaches further.
    match i16::try_from(asm.position()) {
        Ok(_) => Ok(Translation { insns: asm.finish(), origins }),
        Err(_) => Err(Error::TooLong),
    }
}

impl Writer<'_> {
    fn function(&mut self) {
        self.asm.mov(CONTEXT, Reg(1));
        if self.steps.iter().any(|step| matches!(step.op, Op::Set(_, Value::Length))) {
            self.context.length(&mut self.asm);
            self.asm.alu32(alu::MOV, LENGTH, Reg(0));
        }
        if self.context.has_pointers() && !self.direct_copy() {
            return;
        }
        let mut access = Access::by_helper(self.context, &mut self.asm);
        self.copy(&mut access);
        // Linux refuses code that nothing leads to.
        if let Some(past_end) = access.past_end {
            self.asm.bind(past_end);
            self.exit(false);
        }
    }

    /// Returns whether the copy that calls a helper must follow.
    fn direct_copy(&mut self) -> bool {
        let has_loops = self.steps.windows(2).any(|pair| pair[1].origin < pair[0].origin);
        let mut access = Access::direct(self.context, has_loops);
        let tagged = self.context.branch_if_tagged(&mut self.asm);
        self.context.load_pointers(&mut self.asm);
        self.copy(&mut access);
        if let Some(past_end) = access.past_end {
            self.asm.bind(past_end);
            if !self.context.has_fragments() {
                self.exit(false);
                return false;
            }
            let has_more = self.asm.label();
            self.context.length(&mut self.asm);
            self.context.load_pointers(&mut self.asm);
            self.asm.alu(alu::SUB, DATA_END, Reg(DATA));
            self.asm.branch(jump::JGT, 0, Reg(DATA_END), has_more);
            self.exit(false);
            self.asm.bind(has_more);
        }
        tagged.inspect(|&tagged| self.asm.bind(tagged)).or(access.past_end).is_some()
    }

    fn copy(&mut self, access: &mut Access<'_>) {
        let steps = self.steps;
        [A, X].into_iter().for_each(|register| self.asm.mov(register, Imm(0)));
        for slot in 0..SCRATCH_WORDS {
            if steps.iter().any(|it| matches!(it.op, Op::Set(_, Value::Scratch(at)) if at == slot))
            {
                self.asm.store(4, FRAME_POINTER, scratch(slot), Imm(0));
            }
        }
        let labels: Vec<_> = steps.iter().map(|_| self.asm.label()).collect();
        // For each step that can be reached, how many bytes the packet is known to have by then.
        let mut proven = vec![None; steps.len()];
        proven[0] = Some(0);
        for (at, step) in steps.iter().enumerate() {
            let Some(length) = proven[at] else { continue };
            self.asm.bind(labels[at]);
            self.note_origin(step.origin);
            access.proven = length;
            if self.step(step.op, at, &labels, access) {
                for next in step.op.successors(at) {
                    proven[next] = Some(access.proven.min(proven[next].unwrap_or(u32::MAX)));
                }
            }
        }
    }

    fn note_origin(&mut self, origin: usize) {
        let position = self.asm.position();
        self.origins.pop_if(|(start, _)| *start == position);
        if self.origins.last().is_none_or(|&(_, last)| last != origin) {
            self.origins.push((position, origin));
        }
    }

    /// Returns whether the program can go on after it.
    fn step(&mut self, op: Op, at: usize, labels: &[Label], access: &mut Access<'_>) -> bool {
        let asm = &mut self.asm;
        match op {
            Op::Set(to, Value::Scratch(slot)) => {
                asm.load(4, number(to), FRAME_POINTER, scratch(slot));
            }
            Op::Set(to, value) => asm.alu32(alu::MOV, number(to), operand(value)),
            Op::Load(field) => return access.load(asm, A, field),
            Op::HeaderLength(field) => {
                if !access.load(asm, X, field) {
                    return false;
                }
                asm.alu32(alu::AND, X, Imm(0xf));
                asm.alu32(alu::LSH, X, Imm(2));
            }
            Op::Store(from, slot) => asm.store(4, FRAME_POINTER, scratch(slot), Reg(number(from))),
            Op::Arithmetic(operation, value) => self.arithmetic(operation, operand(value)),
            Op::Jump(target) => asm.jump(labels[target]),
            Op::Branch(test, value, [yes, no]) => match opposite(test) {
                Some(opposite) if yes == at + 1 => {
                    asm.branch32(opposite, A, operand(value), labels[no]);
                }
                _ => {
                    asm.branch32(test, A, operand(value), labels[yes]);
                    if no != at + 1 {
                        asm.jump(labels[no]);
                    }
                }
            },
            Op::Return(matches) => self.exit(matches),
        }
        true
    }

    fn arithmetic(&mut self, operation: u8, right: Operand) {
        match (operation, right) {
            (alu::NEG, _) => return self.asm.alu32(alu::NEG, A, Imm(0)),
            (alu::DIV | alu::MOD, Reg(_)) => {
                let can_divide = self.asm.label();
                self.asm.branch(jump::JNE, X, Imm(0), can_divide);
                self.exit(false);
                self.asm.bind(can_divide);
            }
            (alu::LSH | alu::RSH, Reg(_)) => {
                self.asm.unless(jump::JLE, X, Imm(31), |asm| asm.mov(A, Imm(0)));
            }
            _ => {}
        }
        self.asm.alu32(operation, A, right);
    }

    fn exit(&mut self, matches: bool) {
        self.asm.mov(0, Imm(self.results[usize::from(matches)] as i32));
        self.asm.exit();
    }
}

fn number(register: Register) -> u8 {
    if register == Register::A { A } else { X }
}

fn operand(value: Value) -> Operand {
    match value {
        Value::Constant(constant) => Imm(constant as i32),
        Value::Register(register) => Reg(number(register)),
        Value::Length => Reg(LENGTH),
        Value::Scratch(_) => unreachable!("only a load reads scratch memory"),
    }
}

/// Below what `packet` uses. Linux tracks no value in the upper half of a slot, which lets it merge
/// more paths.
fn scratch(slot: usize) -> i16 {
    -20 - 8 * slot as i16
}

fn opposite(test: u8) -> Option<u8> {
    match test {
        jump::JEQ => Some(jump::JNE),
        jump::JGT => Some(jump::JLE),
        jump::JGE => Some(jump::JLT),
        _ => None,
    }
}
