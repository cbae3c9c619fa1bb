//! How numbers are related to each other.
//!
//! Copying a number gives it and its copy the same *root*. An operation with a constant then adds a
//! *term* that says how the result comes from its input. What a branch shows about one number is
//! carried back through its terms towards the root, and forward again to the others.

use crate::number::{Binary, LOW_HALF, Operator, Range};

/// The most terms between a root and a number.
const MAX_DEPTH: u8 = 6;

/// The identity of a number. Equal links mean equal numbers, except for [`Link::NONE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub root: u32,
    /// One more than the index of its last term.
    term: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub input: Link,
    pub op: Binary,
    pub constant: u64,
    /// What was known of the input at the time.
    pub before: Range,
    depth: u8,
}

#[derive(Debug, Default)]
pub struct Links {
    terms: Vec<Term>,
}

impl Link {
    pub const NONE: Link = Link { root: 0, term: 0 };

    pub fn new(root: u32) -> Link {
        Link { root, term: 0 }
    }

    pub fn is_some(self) -> bool {
        self.root != 0
    }

    pub fn is_root(self) -> bool {
        self.term == 0
    }
}

impl Links {
    pub fn term(&self, link: Link) -> Option<&Term> {
        self.terms.get(link.term.checked_sub(1)? as usize)
    }

    /// The link of the result of an operation on `input`, whose range is `before`.
    pub fn derive(&mut self, input: Link, before: &Range, op: Binary, constant: u64) -> Link {
        let depth = self.term(input).map_or(1, |term| term.depth + 1);
        if !input.is_some() || depth > MAX_DEPTH {
            return Link::NONE;
        }
        self.terms.push(Term { input, op, constant, before: *before, depth });
        Link { root: input.root, term: self.terms.len() as u32 }
    }

    /// The ranges of a number and of all that it came from, unless it cannot be in `range`.
    pub fn trace_back(&self, link: Link, range: &Range) -> Option<Vec<(Link, Range)>> {
        let (mut known, mut link) = (vec![(link, *range)], link);
        while let Some(term) = self.term(link) {
            let input = term.op.invert(&term.before, term.constant, &known[known.len() - 1].1)?;
            link = term.input;
            known.push((link, input));
        }
        Some(known)
    }

    /// The range that follows for a number with the same root as those in `known`, unless there is
    /// none.
    pub fn trace_forward(&self, link: Link, known: &[(Link, Range)]) -> Option<Range> {
        if let Some((_, range)) = known.iter().find(|(other, _)| *other == link) {
            return Some(*range);
        }
        let Some(term) = self.term(link) else { return Some(Range::ANY) };
        let input = self.trace_forward(term.input, known)?.meet(&term.before)?;
        Some(term.op.apply(&input, &Range::exactly(term.constant)))
    }

    /// If `multiple` is `number / n * n`, as clang writes a remainder, then `n`, and whether that
    /// holds for more than the low halves.
    pub fn divisor(&self, number: Link, multiple: Link) -> Option<(u64, bool)> {
        let product = self.term(multiple).filter(|term| term.op.operator == Operator::Mul)?;
        let quotient = self.term(product.input).filter(|term| term.op.operator == Operator::Div)?;
        if quotient.constant != product.constant || !(1..LOW_HALF).contains(&quotient.constant) {
            return None;
        }
        let is_whole = !quotient.op.narrow && !product.op.narrow;
        match quotient.input == number {
            true => Some((quotient.constant, is_whole)),
            false => {
                (self.low_half_of(quotient.input)? == number).then_some((quotient.constant, false))
            }
        }
    }

    /// The number that this one is the low half of.
    fn low_half_of(&self, link: Link) -> Option<Link> {
        let is = |term: &Term, operator: Operator, constant| {
            (term.op, term.constant) == (operator.whole(), constant)
        };
        let last = self.term(link)?;
        if is(last, Operator::And, LOW_HALF) {
            return Some(last.input);
        }
        let first = self.term(last.input)?;
        (is(first, Operator::ShiftLeft, 32) && is(last, Operator::ShiftRight, 32))
            .then_some(first.input)
    }
}
