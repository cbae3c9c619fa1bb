//! A value that each round only adds to, or combines with by `or` or `xor`. The order of the rounds
//! then makes no difference, so each lane can keep a total of its own.

use super::lanes::Lanes;
use super::masks::{Mask, Vectors};
use crate::ir::induction::{Induction, low_bits};
use crate::ir::{Builder, EdgeId, Inst, Op, Value, VectorOp};
use crate::isa::{AluOp, mask};

/// With these limits, totals of 2-byte terms cannot overflow 4-byte lanes.
const MOST_TERMS: usize = 7;
pub(super) const MOST_ROUNDS: u64 = (1 << 16) - 1;
const DEEPEST: u32 = 16;

#[derive(Clone, Copy)]
enum Condition {
    Test(Value, bool),
    Edge(EdgeId),
}

pub(super) struct Reduction {
    /// `None` while there is no term.
    op: Option<AluOp>,
    /// How many low bits of the total are kept.
    bits: u32,
    /// Each counts in the rounds that meet its conditions.
    terms: Vec<(Value, Vec<Condition>)>,
}

impl Reduction {
    /// `next` is what a parameter of the header is in the next round.
    pub(super) fn of(induction: &Induction<'_>, parameter: Value, next: Value) -> Option<Self> {
        let reduction = Self::follow(induction, parameter, next, &mut (4 * DEEPEST))?;
        (induction.b.bits(next) <= mask(reduction.bits)).then_some(reduction)
    }

    fn follow(
        induction: &Induction<'_>,
        parameter: Value,
        value: Value,
        budget: &mut u32,
    ) -> Option<Self> {
        *budget = budget.checked_sub(1)?;
        let (b, Inst { op, args, .. }) = (induction.b, induction.b.inst(value));
        let mut follow = |value| Self::follow(induction, parameter, value, budget);
        let ways = match op {
            _ if value == parameter => return Some(Self { op: None, bits: 64, terms: Vec::new() }),
            _ if induction.is_invariant(value) => return None,
            Op::Alu(AluOp::And, true) => {
                let (bits, rest) = (low_bits(b.as_constant(args[1])?)?, follow(args[0])?);
                return Some(Self { bits: rest.bits.min(bits), ..rest });
            }
            Op::Alu(op @ (AluOp::Add | AluOp::Or | AluOp::Xor), wide) => {
                let (rest, term) = [0, 1]
                    .into_iter()
                    .find_map(|side| Some((follow(args[side])?, args[1 - side])))?;
                return rest.and(Self {
                    op: Some(op),
                    bits: if wide { 64 } else { 32 },
                    terms: vec![(term, Vec::new())],
                });
            }
            Op::Select => vec![
                (Condition::Test(args[0], true), args[1]),
                (Condition::Test(args[0], false), args[2]),
            ],
            Op::Parameter => induction
                .merged(value)?
                .into_iter()
                .map(|(edge, arg)| (Condition::Edge(edge), arg))
                .collect(),
            _ => return None,
        };
        ways.into_iter().try_fold(
            Self { op: None, bits: 64, terms: Vec::new() },
            |all, (condition, arg)| {
                let mut way = follow(arg)?;
                way.terms.iter_mut().for_each(|(_, conditions)| conditions.push(condition));
                all.and(way)
            },
        )
    }

    fn and(mut self, other: Self) -> Option<Self> {
        self.terms.extend(other.terms);
        let agrees =
            self.op.zip(other.op).is_none_or(|(a, b)| a == b) && self.terms.len() <= MOST_TERMS;
        agrees.then_some(Self { op: self.op.or(other.op), bits: self.bits.min(other.bits), ..self })
    }

    fn vector_op(&self) -> VectorOp {
        match self.op {
            Some(AluOp::Or) => VectorOp::Or,
            Some(AluOp::Xor) => VectorOp::Xor,
            _ => VectorOp::Add,
        }
    }

    /// The lanes that the totals are kept in, for terms in the lanes of `v`.
    fn totals<'a>(&self, v: Vectors<'a>) -> Vectors<'a> {
        let can_carry = self.vector_op() == VectorOp::Add && self.bits > v.bits();
        Vectors { size: if can_carry { (2 * v.size).max(4) } else { v.size }, ..v }
    }

    /// Adds the terms of the `active` rounds to the lanes' totals.
    pub(super) fn accumulate(
        &self,
        lanes: &mut Lanes<'_, '_>,
        active: Mask,
        mut totals: Value,
    ) -> Option<Value> {
        let (v, op, mut pending, mut count) = (lanes.v, self.vector_op(), self.terms.clone(), 0);
        while let Some((term, conditions)) = pending.pop() {
            if self.bits > v.bits() && !lanes.fits(term, 64) {
                // clang may add some terms to each other first.
                let Inst { op: Op::Alu(AluOp::Add, wide), args, .. } = v.b.inst(term) else {
                    return None;
                };
                (op == VectorOp::Add
                    && (wide || self.bits <= 32)
                    && count + pending.len() + 2 <= MOST_TERMS)
                    .then_some(())?;
                pending.extend(args.into_iter().map(|it| (it, conditions.clone())));
                continue;
            }
            let counted = conditions.into_iter().try_fold(active, |all, condition| {
                Some(v.and(
                    all,
                    match condition {
                        Condition::Test(test, holds) => lanes.test(test)?.is(holds),
                        Condition::Edge(edge) => lanes.edge(edge)?,
                    },
                ))
            });
            let term = v.widen(op, v.keep(counted?, lanes.value(term)?), self.totals(v).size);
            (totals, count) = (self.totals(v).emit(op, &[totals, term]), count + 1);
        }
        Some(totals)
    }

    /// What the parameter has come to from `first`. It is untouched if `rounds` is zero.
    pub(super) fn result(
        &self,
        v: Vectors<'_>,
        first: Value,
        totals: Value,
        rounds: Value,
    ) -> Value {
        let (b, words): (&Builder, _) = (v.b, self.totals(v).widen(self.vector_op(), totals, 8));
        let parts =
            (0..4).map(|index| Vectors { size: 8, ..v }.emit(VectorOp::Extract(index), &[words]));
        let total = b.truncate(
            parts
                .fold(first, |total, part| b.alu(self.op.unwrap_or(AluOp::Add), true, total, part)),
            self.bits,
        );
        if b.bits(first) <= mask(self.bits) { total } else { b.select(rounds, total, first) }
    }
}
