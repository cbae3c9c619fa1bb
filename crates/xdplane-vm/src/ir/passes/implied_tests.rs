//! Decides each test and check that follows from those on the way to it.
//!
//! It keeps bounds on each value, and on the difference between two. Having passed `p + 46 <= end`, a
//! program needs no check of `p + 44 <= end`, however it has come by `p` the second time.

use super::Context;
use crate::ir::{Block, Exit, FastMap, Flow, Function, Op, Table, Terminator, Value};
use crate::isa::{AluOp, Cond, sign_extend};

/// The least and the greatest that a value can be, as a signed number.
type Bounds = [i128; 2];
const ANY: Bounds = [i64::MIN as i128, i64::MAX as i128];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Outcome(Cond, bool, Value, Value),
    /// The most by which the first exceeds the second.
    Difference(Value, Value),
}

enum Undo {
    Bounds(Value, Bounds),
    Fact(Subject, Option<i128>),
}

struct Facts {
    zero: Value,
    bounds: Table<Value, Option<Bounds>>,
    facts: FastMap<Subject, i128>,
    log: Vec<Undo>,
}

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.refresh_bits();
    let (flow, [zero, one]) = (Flow::of(function), [0, 1].map(|it| function.constant(it)));
    let mut facts = Facts {
        zero,
        bounds: function.per_value(None),
        facts: FastMap::default(),
        log: Vec::new(),
    };
    let (mut scopes, mut decided): (Vec<(Block, usize)>, _) = (Vec::new(), Vec::new());
    for block in flow.preorder() {
        while let Some((_, len)) = scopes.pop_if(|it| !flow.dominates(it.0, block)) {
            facts.forget(len);
        }
        scopes.push((block, facts.log.len()));
        if let [(from, index)] = flow.predecessors[block][..]
            && function[from].exit.op == Terminator::Branch
        {
            facts.learn(function, function[from].exit.args[0], index == 0);
        }
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.retain(|&value| {
            let test = function[value].args.first().copied().unwrap_or(zero);
            match function[value].op {
                Op::Require if facts.decide(function, test) == Some(true) => return false,
                Op::Require => facts.learn(function, test, true),
                Op::Select if let Some(holds) = facts.decide(function, test) => {
                    function[value].args[0] = if holds { one } else { zero }
                }
                _ => facts.define(function, value),
            }
            true
        });
        function[block].insts = insts;
        if function[block].exit.op == Terminator::Branch {
            decided.extend(
                facts.decide(function, function[block].exit.args[0]).map(|holds| (block, holds)),
            );
        }
    }
    for (block, holds) in decided {
        function[block].exit = Exit::jump(function.edge((block, (!holds).into())).clone());
    }
}

impl Facts {
    fn forget(&mut self, len: usize) {
        for undo in self.log.drain(len..).rev() {
            match undo {
                Undo::Bounds(value, bounds) => self.bounds[value] = Some(bounds),
                Undo::Fact(subject, Some(old)) => _ = self.facts.insert(subject, old),
                Undo::Fact(subject, None) => _ = self.facts.remove(&subject),
            }
        }
    }

    fn own_bounds(&self, function: &Function, value: Value) -> Bounds {
        self.bounds[value]
            .unwrap_or(i64::try_from(function[value].bits).map_or(ANY, |most| [0, most.into()]))
    }

    /// Another value and a constant, whose sum is this value.
    fn split(&self, function: &Function, value: Value) -> (Value, i128) {
        let (root, offset) = match function.as_constant(value) {
            Some(number) => (self.zero, number),
            None => function.with_constant(value, AluOp::Add).unwrap_or((value, 0)),
        };
        (root, (offset as i64).into())
    }

    /// `None` if that sum can overflow.
    fn exact_bounds(&self, function: &Function, value: Value) -> Option<Bounds> {
        let (root, offset) = self.split(function, value);
        within(self.own_bounds(function, root).map(|it| it + offset), ANY)
    }

    fn define(&mut self, function: &Function, value: Value) {
        let (&Op::Alu(op @ (AluOp::Add | AluOp::Sub), wide), &[left, right]) =
            (&function[value].op, &function[value].args[..])
        else {
            return;
        };
        let step =
            function.as_constant(right).filter(|_| !wide).map(|it| [sign_extend(it, 32).into(); 2]);
        if let (Some(a), Some(b)) =
            (self.exact_bounds(function, left), step.or(self.exact_bounds(function, right)))
        {
            let result = if op == AluOp::Add {
                [a[0] + b[0], a[1] + b[1]]
            } else {
                [a[0] - b[1], a[1] - b[0]]
            };
            self.bounds[value] = within(result, if wide { ANY } else { [0, u32::MAX.into()] });
        }
    }

    /// A test, as a comparison.
    fn comparison(&self, function: &Function, test: Value) -> (Cond, bool, Value, Value) {
        match (&function[test].op, &function[test].args[..]) {
            (&Op::Compare(cond, wide), &[left, right]) => (cond, wide, left, right),
            _ => (Cond::Ne, true, test, self.zero),
        }
    }

    /// Both sides' bounds, if the comparison orders them as it would whole numbers.
    fn comparable(
        &self,
        function: &Function,
        (cond, wide, left, right): (Cond, bool, Value, Value),
    ) -> Option<[Bounds; 2]> {
        let limits = match (wide, cond.is_signed()) {
            _ if matches!(cond, Cond::Overlap | Cond::NoOverlap) => return None,
            (true, is_signed) if is_signed || matches!(cond, Cond::Eq | Cond::Ne) => ANY,
            (true, _) => [0, ANY[1]],
            (false, true) => [0, i32::MAX.into()],
            (false, false) => [0, u32::MAX.into()],
        };
        let bounds = |value| within(self.exact_bounds(function, value)?, limits);
        Some([bounds(left)?, bounds(right)?])
    }

    fn decide(&self, function: &Function, test: Value) -> Option<bool> {
        let comparison @ (cond, wide, left, right) = self.comparison(function, test);
        if let Some(&holds) = self.facts.get(&Subject::Outcome(cond, wide, left, right)) {
            return Some(holds != 0);
        }
        let [a, b] = self.comparable(function, comparison)?;
        let most = |left, right, by_bounds: i128| {
            let [(left, more), (right, less)] = [left, right].map(|it| self.split(function, it));
            let known = if left == right {
                Some(&0)
            } else {
                self.facts.get(&Subject::Difference(left, right))
            };
            known.map_or(by_bounds, |known| by_bounds.min(known + more - less))
        };
        // The least and the most of `left - right`.
        let (least, most) = (-most(right, left, b[1] - a[0]), most(left, right, a[1] - b[0]));
        let (always, never) = match cond.unsigned() {
            Cond::Lt | Cond::Ge => (most < 0, least >= 0),
            Cond::Le | Cond::Gt => (most <= 0, least > 0),
            _ => (least == 0 && most == 0, least > 0 || most < 0),
        };
        (always || never)
            .then_some(always == matches!(cond.unsigned(), Cond::Lt | Cond::Le | Cond::Eq))
    }

    fn learn(&mut self, function: &Function, test: Value, outcome: bool) {
        let (cond, wide, left, right) = self.comparison(function, test);
        let cond = if outcome { cond } else { cond.negated() };
        self.note(Subject::Outcome(cond, wide, left, right), 1);
        self.note(Subject::Outcome(cond.negated(), wide, left, right), 0);
        match cond.unsigned() {
            Cond::Lt | Cond::Le => self.learn_order(function, (cond, wide, left, right)),
            Cond::Gt | Cond::Ge => self.learn_order(function, (cond.mirrored(), wide, right, left)),
            Cond::Eq => {
                let cond = if wide { Cond::SignedLe } else { Cond::Le };
                self.learn_order(function, (cond, wide, left, right));
                self.learn_order(function, (cond, wide, right, left));
            }
            Cond::Ne if right == self.zero => {
                self.learn_order(function, (Cond::Lt, wide, right, left))
            }
            _ => {}
        }
    }

    /// The comparison holds, and says that `low` is less than `high`, or no greater.
    fn learn_order(
        &mut self,
        function: &Function,
        comparison @ (cond, wide, low, high): (Cond, bool, Value, Value),
    ) {
        let gap = i128::from(cond.unsigned() == Cond::Lt);
        let [a, b] = [low, high].map(|it| self.exact_bounds(function, it).unwrap_or(ANY));
        // Without a sign, whatever is below a number that is not negative is not negative either.
        if wide && (cond.is_signed() || b[0] >= 0)
            || self.comparable(function, comparison).is_some()
        {
            let least = if cond.is_signed() { a[0] } else { a[0].max(0) };
            self.narrow(function, low, [least, a[1].min(b[1] - gap)]);
            self.narrow(function, high, [b[0].max(least + gap), b[1]]);
        }
        if self.comparable(function, comparison).is_some() {
            let [(low, more), (high, less)] = [low, high].map(|it| self.split(function, it));
            let subject = Subject::Difference(low, high);
            self.note(
                subject,
                self.facts.get(&subject).copied().unwrap_or(i128::MAX).min(less - more - gap),
            );
        }
    }

    fn narrow(&mut self, function: &Function, value: Value, bounds: Bounds) {
        let (root, offset) = self.split(function, value);
        let old = self.own_bounds(function, root);
        if let Some([least, most]) =
            within(bounds.map(|it| it - offset), ANY).filter(|_| root != self.zero)
        {
            self.log.push(Undo::Bounds(root, old));
            self.bounds[root] = Some([old[0].max(least), old[1].min(most)]);
        }
    }

    fn note(&mut self, subject: Subject, fact: i128) {
        self.log.push(Undo::Fact(subject, self.facts.insert(subject, fact)));
    }
}

fn within(bounds: Bounds, limits: Bounds) -> Option<Bounds> {
    bounds.iter().all(|it| (limits[0]..=limits[1]).contains(it)).then_some(bounds)
}
