//! Carries what is learnt of one number to those that are related to it.

use super::Walker;
use crate::code::Reg;
use crate::number::{Binary, LOW_HALF, Operator, Range};
use crate::state::{Link, MAX_SUMS, Mark, Origin, Sum, Value};

impl Walker<'_> {
    /// Narrows the range of a register, and of all that is related to it, unless that shows the
    /// path to be impossible. `by` is the origin of what it was compared with.
    pub(super) fn narrow(&mut self, reg: Reg, range: &Range, by: Origin) -> bool {
        let value = self.state.reg_mut(reg);
        if range.covers(&value.range) {
            return true;
        }
        value.range = value.range.meet(range).unwrap_or(*range);
        value.origin = self.origins.both(value.origin, by);
        let Value { link, range, origin, .. } = *value;
        let Some(known) = link.is_some().then(|| self.links.trace_back(link, &range)).flatten()
        else {
            return true;
        };
        self.narrow_linked(&known, origin)
            && (0..self.state.sums.len()).all(|index| self.narrow_sum(index, &known, origin))
    }

    /// Narrows each value that has the same root as the numbers that are `known`.
    fn narrow_linked(&mut self, known: &[(Link, Range)], origin: Origin) -> bool {
        for other in self.state.values_mut().filter(|other| other.link.root == known[0].0.root) {
            let narrowed =
                self.links.trace_forward(other.link, known).and_then(|it| it.meet(&other.range));
            if narrowed == Some(other.range) {
                continue;
            }
            other.origin = self.origins.both(other.origin, origin);
            // Nothing marks a pointer's offset when it is used, because it always matters.
            if narrowed.is_none() || !other.is_number() {
                self.origins.mark(other.origin, Mark::Precise);
            }
            let Some(narrowed) = narrowed else { return false };
            other.range = narrowed;
        }
        true
    }

    fn narrow_sum(&mut self, index: usize, known: &[(Link, Range)], origin: Origin) -> bool {
        let (old, root) = (self.state.sums[index], known[0].0.root);
        let mut sum = old;
        for (&link, range) in
            sum.links.iter().zip(&mut sum.ranges).filter(|(link, _)| link.root == root)
        {
            *range = self
                .links
                .trace_forward(link, known)
                .and_then(|it| it.meet(range))
                .unwrap_or(*range);
        }
        if sum.ranges == old.ranges || sum.settle().is_none() {
            return true;
        }
        sum.origin = self.origins.both(sum.origin, origin);
        self.state.sums[index] = sum;
        let mut changed = (0..3)
            .filter(|&part| sum.links[part].is_some() && sum.ranges[part] != old.ranges[part]);
        changed.all(|part| {
            let known = self.links.trace_back(sum.links[part], &sum.ranges[part]);
            known.is_none_or(|known| self.narrow_linked(&known, sum.origin))
        })
    }

    /// What is remembered of the sum of two numbers or offsets, which the verdict then depends on.
    pub(super) fn known_sum(&mut self, a: &Value, b: &Value) -> Option<Range> {
        let sum = self.state.sums.iter().find(|sum| sum.is_of(a.link, b.link))?;
        let (plain, origins) =
            (Operator::Add.whole().apply(&a.range, &b.range), [sum.origin, a.origin, b.origin]);
        let known = plain.meet(&sum.ranges[2]).filter(|known| *known != plain)?;
        origins.into_iter().for_each(|origin| self.origins.mark(origin, Mark::Precise));
        Some(known)
    }

    /// Remembers that `result` is the sum or the difference of two small numbers.
    pub(super) fn remember_sum(
        &mut self,
        op: Binary,
        left: &Value,
        right: &Value,
        result: &mut Value,
    ) {
        let whole = op.operator.whole().apply(&left.range, &right.range);
        if op.narrow && whole.whole.umax > LOW_HALF {
            return;
        }
        if op.operator == Operator::Add
            && let Some(known) = self.known_sum(left, right)
        {
            result.range = result.range.meet(&known).unwrap_or(result.range);
        }
        result.link = Link::new(self.new_id());
        let parts = if op.operator == Operator::Add {
            [left, right, &*result]
        } else {
            [right, &*result, left]
        };
        let sum = Sum {
            links: parts.map(|part| part.link),
            ranges: parts.map(|part| part.range),
            origin: result.origin,
        };
        self.state.sums.truncate(MAX_SUMS - 1);
        self.state.sums.insert(0, sum);
    }
}
