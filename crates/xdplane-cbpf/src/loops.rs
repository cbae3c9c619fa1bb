//! Unrolls the loops of `protochain`, so that every jump goes forwards.
//!
//! A crafted packet can keep libpcap's loop going for ever, so there must be a bound in any case.
//! Unlike a counter, unrolling needs nothing of Linux's verifier.

use std::ops::Range;

use crate::Error;
use crate::classic::Op;

/// The most extension headers that `protochain` passes over. A packet with more does not match.
pub const MAX_ROUNDS: usize = 32;

/// An operation, with the index of the instruction that it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub op: Op,
    pub origin: usize,
}

pub(crate) fn unroll(ops: &[Op]) -> Result<Vec<Step>, Error> {
    let parts = split(ops)?;
    // Where the first copy of each instruction goes.
    let (mut places, mut end) = (Vec::new(), 0);
    for (part, copies) in &parts {
        places.extend(end..end + part.len());
        end += part.len() * copies;
    }
    let mut steps = Vec::with_capacity(end);
    for (part, copies) in parts {
        for copy in 0..copies {
            let place = |target: usize, copy: usize| {
                places[target] + if part.contains(&target) { copy * part.len() } else { 0 }
            };
            steps.extend(part.clone().map(|origin| {
                let op = match ops[origin] {
                    Op::Jump(target) if target > origin => Op::Jump(place(target, copy)),
                    Op::Jump(head) if copy + 1 < copies => Op::Jump(place(head, copy + 1)),
                    Op::Jump(_) => Op::Return(false),
                    Op::Branch(test, value, targets) => {
                        Op::Branch(test, value, targets.map(|target| place(target, copy)))
                    }
                    other => other,
                };
                Step { op, origin }
            }));
        }
    }
    Ok(steps)
}

/// Cuts a program into loops and the code between them, each with the copies that it needs. A loop
/// ends with its last backward jump, so no copy falls through into the next.
fn split(ops: &[Op]) -> Result<Vec<(Range<usize>, usize)>, Error> {
    let (mut parts, mut end) = (Vec::<(Range<usize>, usize)>::new(), 0);
    for (at, op) in ops.iter().enumerate() {
        let &Op::Jump(head) = op else { continue };
        match parts.last_mut() {
            _ if head > at => continue,
            Some((latest, _)) if latest.start == head => latest.end = at + 1,
            _ if head < end => return Err(Error::Invalid(at)),
            _ => parts.extend([(end..head, 1), (head..at + 1, MAX_ROUNDS + 1)]),
        }
        end = at + 1;
    }
    parts.push((end..ops.len(), 1));
    Ok(parts)
}
