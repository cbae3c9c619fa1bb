//! Replaces an instruction with an earlier one that is sure to have given the same result.
//!
//! That covers arithmetic, a load of what has been loaded or stored before, and a repeated lookup.
//! Each kind of state has a version, which changes wherever the state may.

use std::mem::Discriminant;

use smallvec::SmallVec;

use super::Context;
use crate::ir::{
    Block, Effects, FastMap, Field, Flow, Function, Input, Loops, Memory, Op, Table, Value,
    VectorOp,
};
use crate::isa::{AluOp, Cond, mask};

/// An operation, in a form that can be compared.
#[derive(PartialEq, Eq, Hash)]
enum Operation {
    Input(Input),
    Alu(AluOp, bool),
    Compare(Cond, bool),
    RotateLeft(u8, bool),
    Vector(VectorOp, u8),
    Read(Field),
    Load(Memory),
    Other(Discriminant<Op>),
}

/// With the arguments, and the version of the state that it reads.
type Question = (Operation, SmallVec<[Value; 4]>, u32);
type Versions = [u32; Effects::KINDS];

struct Numbering {
    has_exclusive_access: bool,
    /// Each with the block that has it.
    answers: FastMap<Question, (Value, Block)>,
    versions: Versions,
    latest_version: u32,
}

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let flow = Flow::of(function);
    let loops = Loops::of(function, &flow);
    let (effects, has_exclusive_access) =
        (loops.effects(function), context.resources.has_exclusive_access());
    let mut numbering = Numbering {
        has_exclusive_access,
        answers: FastMap::default(),
        versions: [0; _],
        latest_version: 0,
    };
    let (mut at_ends, mut earlier) = (function.per_block(None), function.per_value(None));
    for block in flow.preorder() {
        numbering.enter(
            block,
            &flow,
            &at_ends,
            loops.around(block).next().map(|index| effects[index]),
        );
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.retain(|&value| {
            function[value]
                .args
                .iter_mut()
                .for_each(|arg| *arg = earlier.get(*arg).copied().flatten().unwrap_or(*arg));
            earlier[value] = numbering.visit(function, value, block, &flow);
            earlier[value].is_none()
        });
        function[block].insts = insts;
        function[block]
            .exit
            .uses_mut()
            .for_each(|arg| *arg = earlier.get(*arg).copied().flatten().unwrap_or(*arg));
        at_ends[block] = Some(numbering.versions);
    }
}

impl Numbering {
    /// `in_loop` is all that the innermost loop around the block may change.
    fn enter(
        &mut self,
        block: Block,
        flow: &Flow,
        at_ends: &Table<Block, Option<Versions>>,
        in_loop: Option<Effects>,
    ) {
        let sources = || flow.predecessors[block].iter().map(|&(from, _)| from);
        self.versions = sources().find_map(|from| at_ends[from]).unwrap_or_default();
        for from in sources() {
            match at_ends[from] {
                Some(versions) => {
                    self.latest_version += 1;
                    let differing = self
                        .versions
                        .iter_mut()
                        .zip(versions)
                        .filter(|(own, other)| **own != *other);
                    differing.for_each(|(own, _)| *own = self.latest_version);
                }
                None => self.change(
                    in_loop.filter(|_| flow.dominates(block, from)).unwrap_or(Effects::ALL),
                ),
            }
        }
    }

    fn change(&mut self, effects: Effects) {
        self.latest_version += 1;
        effects.kinds().for_each(|kind| self.versions[kind] = self.latest_version);
    }

    /// Returns the value that replaces the instruction.
    fn visit(
        &mut self,
        function: &mut Function,
        value: Value,
        block: Block,
        flow: &Flow,
    ) -> Option<Value> {
        let (op, args) = (&function[value].op, &function[value].args[..]);
        self.change(op.effects());
        let stored = |size: u32| {
            args.split_last().filter(|(it, _)| size <= 8 && function[**it].bits <= mask(8 * size))
        };
        let (read, (&answer, question)) = match *op {
            Op::Store(memory) => (Op::Load(memory), stored(memory.size)?),
            Op::Write(field) => (Op::Read(field), stored(field.layout().1)?),
            Op::Remember => (Op::Recall, args.split_first()?),
            Op::IsRecalled => {
                return Some(
                    function.constant((!matches!(function[args[0]].op, Op::Recall)).into()),
                );
            }
            _ => {
                let question = self.question(function, op, args)?;
                let known =
                    self.answers.get(&question).filter(|&&(_, home)| flow.dominates(home, block));
                if known.is_none() && !matches!(op, Op::Recall) {
                    self.answers.insert(question, (value, block));
                    return None;
                }
                return known.map(|&(answer, _)| answer);
            }
        };
        self.answers.insert(self.question(function, &read, question)?, (answer, block));
        matches!(op, Op::Remember).then_some(answer)
    }

    fn question(&self, function: &Function, op: &Op, args: &[Value]) -> Option<Question> {
        use AluOp::*;
        let version = if op.is_pure() {
            0
        } else {
            self.versions[op.reads(self.has_exclusive_access)?.kinds().next()?]
        };
        let mut args: SmallVec<_> = args.into();
        if matches!(op, Op::Alu(Add | Mul | And | Or | Xor, _))
            && function.as_constant(args[1]).is_none()
        {
            args.sort_unstable();
        }
        let operation = match *op {
            Op::Input(input) => Operation::Input(input),
            Op::Alu(op, wide) => Operation::Alu(op, wide),
            Op::Compare(cond, wide) => Operation::Compare(cond, wide),
            Op::RotateLeft(by, wide) => Operation::RotateLeft(by, wide),
            Op::Vector(op, lane) => Operation::Vector(op, lane),
            Op::Read(field) => Operation::Read(field),
            Op::Load(memory) => Operation::Load(memory),
            _ => Operation::Other(std::mem::discriminant(op)),
        };
        Some((operation, args, version))
    }
}
