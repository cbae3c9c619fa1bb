//! Conditional jumps, and what each side learns from them.

use super::pointers::MAX_OFFSET;
use super::{Flow, Walker};
use crate::code::{Managed, Op, Operand, Reg};
use crate::number::{Comparison, Condition, Operator, Range};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Kind, Mark, Origin, Structure, Value};

/// With so many branches waiting, the one that leaves a loop is followed first.
const MANY_PENDING: usize = 1000;

/// What holds on one side of a branch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fact {
    Nothing,
    /// The ranges of the two operands.
    Ranges([Range; 2]),
    /// Whether the pointers with this id are NULL.
    Null {
        id: u32,
        is_null: bool,
    },
    /// The packet pointer in this register is in this order to the end.
    Packet {
        reg: Reg,
        condition: Condition,
    },
}

/// What a branch has compared on all paths so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Never,
    Constants(u64, u64),
    Varying,
}

impl Walker<'_> {
    /// Where loops are bounded at run time, each still needs a way out that constants do not shut.
    pub(super) fn check_loops_can_end(&self) -> Step {
        let rounds = &self.rounds;
        if rounds.iter().all(|&rounds| rounds == 0) {
            return Ok(());
        }
        let can_return =
            self.code.can_return(|pc, next| match (self.code.ops[pc], self.branches[pc]) {
                (Op::Branch { test, to, .. }, Seen::Constants(a, b)) => {
                    next == if test.holds(a, b) { to } else { pc + 1 }
                }
                _ => true,
            });
        (0..rounds.len())
            .find(|&pc| rounds[pc] > 0 && !can_return[pc])
            .map_or(Ok(()), |pc| Err(self.endless_loop(pc)))
    }

    pub(super) fn branch(
        &mut self,
        test: Comparison,
        left: Reg,
        right: Operand,
        to: usize,
    ) -> Step<Flow> {
        let (a, b, next) = (self.read(left)?, self.operand(right)?, self.state.pc + 1);
        let mut sides = [(next, test.negated()), (to, test)].map(|(to, test)| {
            let fact = match a.is_number() && b.is_number() {
                true => self.compare_numbers(test, &a, &b, right == Operand::Reg(left)),
                false => self.compare_pointers(test, (left, &a), (right, &b)),
            };
            fact.map(|fact| (to, fact))
        });
        let constants = a.constant().zip(b.constant());
        let seen = &mut self.branches[next - 1];
        *seen = match constants.map(|(a, b)| Seen::Constants(a, b)) {
            Some(now) if *seen == Seen::Never || *seen == now => now,
            _ => Seen::Varying,
        };
        if self.pending.len() > MANY_PENDING && to > next && self.rules.has(Rule::Merging) {
            sides.reverse();
        }
        let [Some((first, fact)), Some((second, other_fact))] = sides else {
            for value in [&a, &b].into_iter().filter(|value| value.is_number()) {
                self.origins.mark(value.origin, Mark::Precise);
            }
            let Some((to, _)) = sides[0].or(sides[1]) else { return Ok(Flow::Ended) };
            self.state.jump(to);
            return Ok(Flow::Jumped);
        };
        let before = self.state.clone();
        let is_possible = self.learn(&other_fact, left, right);
        let mut other = std::mem::replace(&mut self.state, before);
        if is_possible {
            other.jump(second);
            self.defer(other)?;
        }
        if !self.learn(&fact, left, right) {
            return Ok(Flow::Ended);
        }
        self.state.jump(first);
        Ok(Flow::Jumped)
    }

    /// What follows if a comparison holds, unless it cannot.
    fn compare_numbers(
        &self,
        test: Comparison,
        a: &Value,
        b: &Value,
        is_same: bool,
    ) -> Option<Fact> {
        let is_about_bits = matches!(test.condition, Condition::Overlap | Condition::Disjoint);
        if (is_same || a.link.is_some() && a.link == b.link)
            && !is_about_bits
            && self.rules.has(Rule::Relations)
        {
            return test.holds(0, 0).then_some(Fact::Nothing);
        }
        let (ranges, before) = (test.assume(&a.range, &b.range), [a.range, b.range]);
        let is_constant = |range: &Range| {
            if test.narrow { range.low.constant().is_some() } else { range.constant().is_some() }
        };
        let is_recent = match ranges {
            Some(ranges) if ranges == before => return Some(Fact::Nothing),
            Some(_) => test.condition == Condition::Unequal,
            None => !before.iter().any(is_constant),
        };
        if is_recent && !self.rules.has(Rule::RangeComparisons) {
            return Some(Fact::Nothing);
        }
        let [left, right] = ranges?;
        match [left.aligned(), right.aligned()] {
            aligned if aligned != [Some(left), Some(right)] && self.rules.has(Rule::Relations) => {
                Some(Fact::Ranges([aligned[0]?, aligned[1]?]))
            }
            _ => Some(Fact::Ranges([left, right])),
        }
    }

    /// The same where at least one operand is a pointer.
    fn compare_pointers(
        &mut self,
        test: Comparison,
        (left, a): (Reg, &Value),
        (right, b): (Operand, &Value),
    ) -> Option<Fact> {
        let condition = test.condition;
        if test.narrow {
            return Some(Fact::Nothing);
        } else if a.is_end_for(b)
            && let Operand::Reg(reg) = right
        {
            return self.compare_with_end(reg, b, condition.mirrored());
        } else if b.is_end_for(a) {
            return self.compare_with_end(left, a, condition);
        } else if let Some(offsets) = self.comparable_offsets(a, b) {
            return compare_offsets(condition, offsets, [a.offset, b.offset]);
        } else if !matches!(condition, Condition::Equal | Condition::Unequal) {
            return Some(Fact::Nothing);
        }
        let is_equal = condition == Condition::Equal;
        let (pointer, other) = if a.is_number() || b.nullable { (b, a) } else { (a, b) };
        if other.constant() == Some(0) && self.is_never_null(pointer) {
            return (!is_equal).then_some(Fact::Nothing);
        }
        let is_immediate = matches!(right, Operand::Constant(_));
        Some(match pointer.nullable {
            true if other.constant() == Some(0)
                && (is_immediate || self.rules.has(Rule::NullInRegister)) =>
            {
                self.depend_on(other);
                Fact::Null { id: pointer.id, is_null: is_equal }
            }
            true if is_equal
                && self.is_never_null(other)
                && self.rules.has(Rule::EqualPointers) =>
            {
                Fact::Null { id: pointer.id, is_null: false }
            }
            _ => Fact::Nothing,
        })
    }

    fn is_never_null(&self, value: &Value) -> bool {
        !value.nullable
            && value.range.whole.smax < MAX_OFFSET
            && match value.kind {
                Kind::MapValue(_)
                | Kind::MapKey(_)
                | Kind::Socket(_)
                | Kind::Structure(Structure::Symbol) => true,
                Kind::Map(_) | Kind::Memory(_) | Kind::Structure(Structure::Named(_)) => {
                    self.rules.has(Rule::MoreNonNull)
                }
                _ => false,
            }
    }

    /// The offsets of two pointers into the same memory, if this version compares those.
    fn comparable_offsets(&self, a: &Value, b: &Value) -> Option<[Range; 2]> {
        let is_memory = matches!(a.kind, Kind::Stack(_) | Kind::MapValue(_) | Kind::Memory(_));
        let is_same = is_memory && (a.kind, a.id) == (b.kind, b.id) && !a.nullable && !b.nullable;
        let is_near = |value: &Value| {
            value.range.whole.smax < MAX_OFFSET && value.range.whole.smin > -MAX_OFFSET
        };
        (is_same && is_near(a) && is_near(b) && self.rules.has(Rule::Relations))
            .then(|| [a.whole_offset(), b.whole_offset()])
    }

    /// Adds a fact to the state, unless they contradict each other.
    fn learn(&mut self, fact: &Fact, left: Reg, right: Operand) -> bool {
        match *fact {
            Fact::Nothing => {}
            Fact::Null { id, is_null } => self.learn_null(id, is_null),
            Fact::Packet { reg, condition } => self.learn_of_packet(reg, condition),
            Fact::Ranges([first, second]) => {
                let Operand::Reg(right) = right else {
                    return self.narrow(left, &first, Origin::NONE);
                };
                let origins = [left, right].map(|reg| self.state.reg(reg).origin);
                return self.narrow(left, &first, origins[1])
                    && self.narrow(right, &second, origins[0]);
            }
        }
        true
    }

    fn learn_null(&mut self, id: u32, is_null: bool) {
        let (code, rules) = (self.code, self.rules);
        for value in self.state.values_mut().filter(|value| value.nullable && value.id == id) {
            let has_lock = matches!(value.kind, Kind::MapValue(map) if code.map(map).offset_of(Managed::Lock).is_some());
            if is_null {
                *value = Value { origin: value.origin, ..Value::exactly(0) };
            } else if has_lock || rules.has(Rule::Relations) {
                value.nullable = false;
            } else {
                (value.nullable, value.id) = (false, 0);
            }
        }
        if is_null {
            self.state.held.retain(|held| held.id != id);
        }
    }
}

/// What follows for the variable offsets of two pointers, given the whole and the fixed ones.
fn compare_offsets(condition: Condition, [a, b]: [Range; 2], fixed: [i64; 2]) -> Option<Fact> {
    // An offset may be negative, but an address near a valid one cannot wrap round.
    let condition = match condition {
        Condition::Less { signed: false, or_equal } => Condition::Less { signed: true, or_equal },
        Condition::Greater { signed: false, or_equal } => {
            Condition::Greater { signed: true, or_equal }
        }
        Condition::Equal | Condition::Unequal => condition,
        _ => return Some(Fact::Nothing),
    };
    let whole = Comparison { condition, narrow: false }.assume(&a, &b)?;
    Some(Fact::Ranges([0, 1].map(|side| {
        Operator::Sub.whole().apply(&whole[side], &Range::exactly(fixed[side] as u64))
    })))
}
