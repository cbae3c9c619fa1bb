//! Values that change by the same step in each round of a loop, and the tests of them whose outcome
//! can therefore be worked out before the loop starts.

use super::{Block, Builder, FastMap, Flow, Inst, Loops, Op, Table, Value};
use crate::isa::{AluOp, Cond, mask, sign_extend};

/// How far an expression is followed.
const DEEPEST: u32 = 10;
/// A count of rounds stops here, and a step is no longer than this, so their product cannot overflow.
pub(crate) const MOST_ROUNDS: u64 = (1 << 30) - 1;

/// `base + offset + step * round`, modulo 2^64. The base is known before the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    pub base: Value,
    pub offset: i64,
    pub step: i64,
}

/// A comparison that must hold for a round to take its usual way. Its right side does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Guard {
    cond: Cond,
    left: Linear,
    right: Linear,
}

/// A parameter of the header whose low `bits` bits grow by `step` in each round.
#[derive(Clone, Copy)]
struct Counter {
    first: Value,
    step: i64,
    bits: u32,
    /// What makes its other bits from those, if that is known.
    extension: Option<AluOp>,
}

/// What is known of one [prepared](super::Function::prepare_loops) loop. It appends to the preheader
/// whatever it needs there.
pub(crate) struct Induction<'a> {
    pub b: &'a Builder,
    pub flow: &'a Flow,
    loops: &'a Loops,
    homes: &'a Table<Value, Option<Block>>,
    index: usize,
    pub header: Block,
    pub preheader: Block,
    pub latch: Block,
    counters: FastMap<Value, Counter>,
    /// The forms that have been found hold only in the rounds where all of these do.
    pub assumptions: Vec<Guard>,
    emitted: FastMap<(AluOp, Value, Value), Value>,
}

impl<'a> Induction<'a> {
    pub(crate) fn new(
        b: &'a Builder,
        (flow, loops): (&'a Flow, &'a Loops),
        homes: &'a Table<Value, Option<Block>>,
        index: usize,
    ) -> Self {
        let (header, [preheader, latch]) =
            (loops.all[index].header, loops.preheader_and_latch(index, flow));
        let (counters, assumptions, emitted) = Default::default();
        let mut this = Self {
            b,
            flow,
            loops,
            homes,
            index,
            header,
            preheader,
            latch,
            counters,
            assumptions,
            emitted,
        };
        for (parameter, first, next) in this.parameters() {
            if let Some((step, bits)) = this.distance(next, parameter, DEEPEST) {
                let (fits, is_signed) =
                    (|value, bits| b.bits(value) <= mask(bits), AluOp::SignExtend(bits as u8));
                let extension = match b.inst(next).op {
                    _ if fits(first, bits) && fits(next, bits) => Some(AluOp::Truncate(bits as u8)),
                    Op::Alu(op, true) if op == is_signed && fits(first, bits - 1) => Some(op),
                    _ => None,
                };
                this.counters.insert(
                    parameter,
                    Counter { first, step: sign_extend(step as u64, bits), bits, extension },
                );
            }
        }
        this
    }

    pub(crate) fn blocks(&self) -> &'a [Block] {
        &self.loops.all[self.index].blocks
    }

    pub(crate) fn contains(&self, block: Block) -> bool {
        self.loops.contains(self.index, block)
    }

    pub(crate) fn is_invariant(&self, value: Value) -> bool {
        self.home(value).is_none_or(|home| !self.contains(home))
    }

    pub(crate) fn home(&self, value: Value) -> Option<Block> {
        self.homes.get(value).copied().flatten()
    }

    /// Each parameter of the header, with what it is in the first round and in the next.
    pub(crate) fn parameters(&self) -> Vec<(Value, Value, Value)> {
        self.b.inspect(|function| {
            let [first, next] =
                [self.preheader, self.latch].map(|from| &function.edge((from, 0)).args);
            (0..)
                .zip(&function[self.header].parameters)
                .map(|(index, &it)| (it, first[index], next[index]))
                .collect()
        })
    }

    /// What a parameter of a block where paths within a round meet gets on each of its edges.
    pub(crate) fn merged(&self, parameter: Value) -> Option<Vec<(super::EdgeId, Value)>> {
        let block = self.home(parameter).filter(|&it| !self.flow.is_reentered(it))?;
        self.b.inspect(|function| {
            let index = function[block].parameters.iter().position(|&it| it == parameter)?;
            Some(
                self.flow.predecessors[block]
                    .iter()
                    .map(|&edge| (edge, function.edge(edge).args[index]))
                    .collect(),
            )
        })
    }

    /// The constant by which `value` is ahead of `parameter`, in so many low bits.
    fn distance(&self, value: Value, parameter: Value, depth: u32) -> Option<(i64, u32)> {
        let (Inst { op, args, .. }, deeper) =
            (self.b.inst(value), |it| self.distance(it, parameter, depth - 1));
        let (step, bits) = match (op, args.get(1).and_then(|&it| self.b.as_constant(it))) {
            _ if value == parameter => return Some((0, 64)),
            _ if depth == 0 || self.is_invariant(value) => return None,
            (Op::Parameter, _) => {
                return agreed(self.merged(value)?, |it| self.distance(it, parameter, depth / 2));
            }
            (Op::Alu(AluOp::Add, wide), Some(step)) => (step as i64, if wide { 64 } else { 32 }),
            (Op::Alu(AluOp::And, true), Some(kept)) => (0, low_bits(kept)?),
            (Op::Alu(AluOp::SignExtend(bits), _), _) => (0, bits.into()),
            _ => return None,
        };
        deeper(args[0]).map(|inner| (inner.0.wrapping_add(step), inner.1.min(bits)))
    }

    /// Whether [`Self::in_round`] knows a parameter of the header.
    pub(crate) fn is_counter(&self, parameter: Value) -> bool {
        self.counters.get(&parameter).is_some_and(|it| it.extension.is_some())
    }

    /// Emits what a parameter of the header is at the start of a round.
    pub(crate) fn in_round(&self, parameter: Value, round: Value) -> Option<Value> {
        let (b, Counter { first, step, bits, extension }) =
            (self.b, *self.counters.get(&parameter)?);
        let extension = extension?;
        let sum = b.folded(
            Op::Alu(AluOp::Add, bits > 32),
            &[first, b.folded_alu(AluOp::Mul, round, step)],
        );
        Some(b.alu(extension, true, sum, sum))
    }

    /// The form of the low `bits` bits of a value.
    pub(crate) fn linear(&mut self, value: Value, bits: u32) -> Option<Linear> {
        let assumed = self.assumptions.len();
        let linear =
            self.follow(value, bits, DEEPEST).filter(|it| it.step.unsigned_abs() <= MOST_ROUNDS);
        self.assumptions.truncate(if linear.is_some() { usize::MAX } else { assumed });
        linear
    }

    fn follow(&mut self, value: Value, bits: u32, depth: u32) -> Option<Linear> {
        let (b, Inst { op, args, .. }) = (self.b, self.b.inst(value));
        let constant = args.get(1).and_then(|&it| b.as_constant(it));
        // The value has its low `exact` bits from `linear`, and the rest by `extension`.
        let (linear, exact, extension) = match (op, self.counters.get(&value).copied()) {
            _ if self.is_invariant(value) => return Some(self.fixed(value)),
            _ if depth == 0 => return None,
            (_, Some(Counter { first, step, bits, extension })) => {
                (Linear { step, ..self.fixed(first) }, bits, extension)
            }
            (Op::Parameter, _) => {
                return agreed(self.merged(value)?, |it| self.follow(it, bits, depth / 2));
            }
            (Op::Alu(op @ AluOp::SignExtend(from), true), _) => {
                (self.follow(args[0], bits.min(from.into()), depth - 1)?, from.into(), Some(op))
            }
            (Op::Alu(op, wide), _) => {
                let width = match op {
                    AluOp::And => low_bits(constant?)?.min(if wide { 64 } else { 32 }),
                    _ => {
                        if wide {
                            64
                        } else {
                            32
                        }
                    }
                };
                let mut operand =
                    |index: usize| self.follow(args[index], bits.min(width), depth - 1);
                let is_disjoint = || b.bits(args[0]) & b.bits(args[1]) == 0;
                let (left, right, factor) = match op {
                    AluOp::And => (None, operand(0)?, 1),
                    AluOp::Mul => (None, operand(0)?, constant?),
                    AluOp::Shl => (None, operand(0)?, 1 << (constant? % u64::from(width))),
                    AluOp::Sub => (Some(operand(0)?), operand(1)?, u64::MAX),
                    AluOp::Add | AluOp::Or if op == AluOp::Add || is_disjoint() => {
                        (Some(operand(0)?), operand(1)?, 1)
                    }
                    _ => return None,
                };
                (self.combine(left, right, factor), width, Some(AluOp::Truncate(width as u8)))
            }
            _ => return None,
        };
        match bits <= exact {
            true => Some(Linear { step: sign_extend(linear.step as u64, bits), ..linear }),
            false => Some(self.extend(linear, extension?)),
        }
    }

    fn fixed(&self, value: Value) -> Linear {
        let (base, offset) = match (
            self.b.as_constant(value),
            self.b.inspect(|it| it.with_constant(value, AluOp::Add)),
        ) {
            (Some(number), _) => (self.b.constant(0), number),
            (_, sum) => sum.unwrap_or((value, 0)),
        };
        Linear { base, offset: offset as i64, step: 0 }
    }

    /// `left + factor * right`
    fn combine(&mut self, left: Option<Linear>, right: Linear, factor: u64) -> Linear {
        let left = left.unwrap_or(self.fixed(self.b.constant(0)));
        let base = match factor {
            u64::MAX => self.before_loop(AluOp::Sub, left.base, right.base),
            _ => {
                let product = self.before_loop(AluOp::Mul, right.base, self.b.constant(factor));
                self.before_loop(AluOp::Add, left.base, product)
            }
        };
        let sum = |left: i64, right: i64| left.wrapping_add(right.wrapping_mul(factor as i64));
        Linear { base, offset: sum(left.offset, right.offset), step: sum(left.step, right.step) }
    }

    /// The form of a truncation or a sign extension, which holds until that would make a difference.
    fn extend(&mut self, linear: Linear, extension: AluOp) -> Linear {
        let first = self.first(linear);
        let (first, bits, most) = match extension {
            AluOp::Truncate(bits) => (
                self.before_loop(AluOp::And, first, self.b.constant(mask(bits.into()))),
                bits,
                mask(bits.into()),
            ),
            AluOp::SignExtend(bits) => {
                (self.before_loop(extension, first, first), bits, mask(u32::from(bits) - 1))
            }
            _ => unreachable!("{extension:?} extends nothing"),
        };
        let extended =
            Linear { step: sign_extend(linear.step as u64, bits.into()), ..self.fixed(first) };
        let least = if most == mask(bits.into()) { 0 } else { !most };
        let (cond, limit) =
            if extended.step > 0 { (Cond::SignedLe, most) } else { (Cond::SignedGe, least) };
        let guard = Guard { cond, left: extended, right: self.fixed(self.b.constant(limit)) };
        self.assumptions.extend((extended.step != 0).then_some(guard));
        extended
    }

    fn before_loop(&mut self, op: AluOp, left: Value, right: Value) -> Value {
        let (b, args) = (self.b, [left, right]);
        let args = if matches!(op, AluOp::SignExtend(_)) { &args[..1] } else { &args[..] };
        *self
            .emitted
            .entry((op, left, right))
            .or_insert_with(|| b.within(self.preheader, || b.folded(Op::Alu(op, true), args)))
    }

    /// The value in the first round.
    pub(crate) fn first(&mut self, linear: Linear) -> Value {
        self.before_loop(AluOp::Add, linear.base, self.b.constant(linear.offset))
    }

    /// The guard that says that `test` has this outcome.
    pub(crate) fn guard(&mut self, test: Value, outcome: bool) -> Option<Guard> {
        let (cond, wide, operands) = match self.b.inst(test) {
            Inst { op: Op::Compare(cond, wide), args, .. } => (cond, wide, [args[0], args[1]]),
            _ => (Cond::Ne, true, [test, self.b.constant(0)]),
        };
        let (cond, assumed) = (if outcome { cond } else { cond.negated() }, self.assumptions.len());
        let sides = operands.map(|operand| {
            let linear = self.linear(operand, if wide { 64 } else { 32 })?;
            Some(if wide {
                linear
            } else {
                self.extend(
                    linear,
                    if cond.is_signed() { AluOp::SignExtend(32) } else { AluOp::Truncate(32) },
                )
            })
        });
        let is_overlap = matches!(cond, Cond::Overlap | Cond::NoOverlap);
        match sides {
            [Some(left), Some(right @ Linear { step: 0, .. })]
                if left.step == 0 || cond != Cond::Eq && !is_overlap =>
            {
                Some(Guard { cond, left, right })
            }
            [Some(right @ Linear { step: 0, .. }), Some(left)]
                if cond != Cond::Eq && !is_overlap =>
            {
                Some(Guard { cond: cond.mirrored(), left, right })
            }
            _ => {
                self.assumptions.truncate(assumed);
                None
            }
        }
    }

    /// Appends to the preheader a count of rounds in which all the guards hold, of at most `most`.
    pub(crate) fn rounds(&mut self, guards: &[Guard], most: u64) -> Value {
        let (b, mut seen, mut counts) = (self.b, Vec::new(), Vec::new());
        for guard in guards.iter().copied().chain(self.assumptions.clone()) {
            if !seen.contains(&guard)
                && self.bounds_on_rounds(guard).is_none_or(|[fewest, _]| fewest < most)
            {
                seen.push(guard);
                let sides = [guard.left, guard.right].map(|it| self.first(it));
                counts.push(b.within(self.preheader, || {
                    count_rounds(b, guard.cond, sides, guard.left.step)
                }));
            }
        }
        counts.sort_by_key(|&it| b.as_constant(it).is_none());
        b.within(self.preheader, || {
            counts.into_iter().fold(b.constant(most), |least, it| b.folded(Op::Min, &[least, it]))
        })
    }

    /// The least and the most that a value can be, without a sign. Its bits alone would not show that
    /// a count such as `(x & 7) + 1` is above zero.
    fn range(&self, value: Value, depth: u32) -> [i128; 2] {
        let Inst { op, args, .. } = self.b.inst(value);
        let (by_bits, operand) =
            ([0, self.b.bits(value).into()], |index: usize| self.range(args[index], depth / 2));
        let width = |wide| mask(if wide { 64 } else { 32 });
        let (range, most) = match op {
            Op::Constant(number) => return [number.into(); 2],
            _ if depth == 0 => return by_bits,
            Op::Alu(AluOp::Add, wide) => {
                let (left, right) = (operand(0), operand(1));
                ([left[0] + right[0], left[1] + right[1]], width(wide))
            }
            Op::Alu(AluOp::And, wide) => {
                let kept = self.b.as_constant(args[1]).filter(|&kept| low_bits(kept).is_some());
                (operand(0), kept.unwrap_or(0) & width(wide))
            }
            Op::Alu(AluOp::SignExtend(bits), _) => (operand(0), mask(u32::from(bits) - 1)),
            _ => return by_bits,
        };
        if range[1] <= most.into() { [range[0], range[1].min(by_bits[1])] } else { by_bits }
    }

    /// The fewest and the most rounds in which a guard can hold before it first fails.
    fn bounds_on_rounds(&self, Guard { cond, left, right }: Guard) -> Option<[u64; 2]> {
        let range = |Linear { base, offset, .. }| {
            let [low, high] = self.range(base, DEEPEST).map(|it| it + i128::from(offset));
            (high < 1 << 62
                && low > if cond.is_signed() || cond == Cond::Ne { -(1 << 62) } else { -1 })
            .then_some([low, high])
        };
        let (step, [first_low, first_high], [limit_low, limit_high]) =
            (i128::from(left.step), range(left)?, range(right)?);
        let gaps = if step > 0 {
            [limit_low - first_high, limit_high - first_low]
        } else {
            [first_low - limit_high, first_high - limit_low]
        };
        let gaps = match (cond.unsigned(), step.signum()) {
            (Cond::Lt, 1) | (Cond::Gt, -1) => gaps,
            (Cond::Le, 1) | (Cond::Ge, -1) => gaps.map(|gap| gap + 1),
            (Cond::Ne, 1 | -1)
                if gaps[0] >= 0
                    && (step.abs() == 1 || gaps[0] == gaps[1] && gaps[0] % step == 0) =>
            {
                gaps
            }
            (Cond::Gt | Cond::Ge, 1) if first_low > limit_high => {
                return Some([MOST_ROUNDS, u64::MAX]);
            }
            _ => return None,
        };
        let [fewest, most] = gaps.map(|gap| (gap.max(0) as u64).div_ceil(left.step.unsigned_abs()));
        // Without a sign, a step down can pass zero before it has passed the limit.
        let can_wrap = step < 0
            && !cond.is_signed()
            && cond != Cond::Ne
            && limit_low + i128::from(cond == Cond::Gt) + step < 0;
        Some([fewest, if can_wrap { u64::MAX } else { most }])
    }

    /// The most times that the header runs each time the loop is entered, if some test proves it.
    pub(crate) fn most_rounds(&mut self) -> Option<u64> {
        let assumed = std::mem::take(&mut self.assumptions);
        let on_every_round = self
            .blocks()
            .iter()
            .filter(|&&it| self.flow.dominates(it, self.latch))
            .copied()
            .collect::<Vec<_>>();
        let bounds = on_every_round.into_iter().filter_map(|block| {
            let exit = self.b.inspect(|it| it[block].exit.clone());
            let leaves = exit.edges.iter().position(|edge| !self.contains(edge.to))?;
            self.assumptions.clear();
            let guard = self.guard(*exit.args.first()?, leaves == 1)?;
            let rounds = self.bounds_on_rounds(guard)?[1].checked_add(1)?;
            self.assumptions
                .iter()
                .all(|&it| self.bounds_on_rounds(it).is_some_and(|[fewest, _]| fewest >= rounds))
                .then_some(rounds)
        });
        let least = bounds.min();
        self.assumptions = assumed;
        least
    }
}

/// Emits a count of rounds in which a comparison is sure to hold. Where it overflows, it is too low.
fn count_rounds(b: &Builder, cond: Cond, [first, limit]: [Value; 2], step: i64) -> Value {
    let (holds, alu) =
        (b.folded(Op::Compare(cond, true), &[first, limit]), |op, left: Value, right: u64| {
            b.folded_alu(op, left, right)
        });
    let distance = |limit| {
        if step > 0 {
            b.folded_alu(AluOp::Sub, limit, first)
        } else {
            b.folded_alu(AluOp::Sub, first, limit)
        }
    };
    let (size, sign) = (step.unsigned_abs(), u64::from(cond.is_signed()) << 63);
    let count = match (cond.unsigned(), step.signum()) {
        (_, 0) => b.constant(MOST_ROUNDS),
        (Cond::Ne, _) => return alu(AluOp::Div, distance(limit), size),
        (Cond::Lt, 1) | (Cond::Gt, -1) => {
            alu(AluOp::Div, alu(AluOp::Add, distance(limit), size - 1), size)
        }
        (Cond::Le, 1) | (Cond::Ge, -1) => {
            alu(AluOp::Div, alu(AluOp::Add, distance(limit), size), size)
        }
        // It moves away from the limit, and so holds until it wraps round.
        _ => alu(AluOp::Div, distance(b.constant(if step > 0 { !sign } else { sign })), size),
    };
    b.folded(Op::Select, &[holds, count, b.constant(0)])
}

/// How many bits a mask keeps, if they are the low ones.
pub(crate) fn low_bits(kept: u64) -> Option<u32> {
    Some(kept.trailing_ones()).filter(|&bits| bits > 0 && bits == kept.count_ones())
}

/// What `find` says of every argument, if it says the same.
fn agreed<T: PartialEq>(
    args: Vec<(super::EdgeId, Value)>,
    mut find: impl FnMut(Value) -> Option<T>,
) -> Option<T> {
    let first = find(args.first()?.1)?;
    args[1..].iter().all(|&(_, arg)| find(arg).as_ref() == Some(&first)).then_some(first)
}
