//! Numbers of which one is the sum of the other two, as in `if (offset + length > size)`.

use super::{Link, Origin};
use crate::number::{Operator, Range};

/// The most sums that a state remembers.
pub const MAX_SUMS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Sum {
    /// Two numbers, and then their sum. One that is a constant has no link.
    pub links: [Link; 3],
    pub ranges: [Range; 3],
    pub origin: Origin,
}

impl Sum {
    pub fn is_of(&self, a: Link, b: Link) -> bool {
        a.is_some() && b.is_some() && (self.links[..2] == [a, b] || self.links[..2] == [b, a])
    }

    pub fn covers(&self, other: &Sum) -> bool {
        self.links == other.links
            && self.ranges.iter().zip(&other.ranges).all(|(own, other)| own.covers(other))
    }

    /// Lets each range narrow the other two, unless they contradict each other.
    pub fn settle(&mut self) -> Option<()> {
        let ([a, b, sum], add, sub) =
            (&mut self.ranges, Operator::Add.whole(), Operator::Sub.whole());
        *sum = sum.meet(&add.apply(a, b))?;
        *a = a.meet(&sub.apply(sum, b))?;
        *b = b.meet(&sub.apply(sum, a))?;
        Some(())
    }
}
