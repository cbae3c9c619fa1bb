//! Lets paths advance together, and merges those that meet.
//!
//! The waiting state that is earliest in the code's [`Order`] always goes next, so all paths into
//! an instruction arrive before any leaves it. A state that goes round a loop waits at the loop's
//! end, so all paths finish one round before any starts the next.

use std::collections::BTreeMap;

use super::Walker;
use crate::code::{Code, Op, Operand, Order};
use crate::outcome::Step;
use crate::state::{OTHER_SHAPE, State, Strictness};

/// How much is merged.
#[derive(Clone, Copy, Debug)]
pub struct Merging {
    /// How many states of one shape may wait apart at one place.
    pub apart: usize,
    /// How many rounds of a loop are followed before ranges are widened.
    pub rounds: u32,
}

/// How many shapes may wait apart at one place.
const SHAPES: usize = 8;

/// The places in the [`Order`] of each running function.
type Key = Vec<u32>;

#[derive(Debug, Default)]
pub(super) struct Queue {
    order: Order,
    waiting: BTreeMap<Key, Vec<State>>,
    loops: BTreeMap<Key, Loop>,
}

#[derive(Debug, Default)]
struct Loop {
    rounds: u32,
    /// The states that have started the latest rounds, newest last.
    started: Vec<State>,
}

impl Queue {
    pub(super) fn new(code: &Code) -> Queue {
        Queue { order: Order::of(code), ..Queue::default() }
    }

    fn has_gone_round(&self, state: &State) -> bool {
        state.from.is_some_and(|from| self.order.places[from] >= self.order.places[state.pc])
    }

    fn key(&self, state: &State, has_gone_round: bool) -> Key {
        let (place, end) = (self.order.places[state.pc], self.order.ends[state.pc]);
        let calls = state.frames[1..].iter().map(|frame| self.order.places[frame.call]);
        // Of two loops with the same end, the inner one goes first.
        if has_gone_round {
            calls.chain([end, u32::MAX - place]).collect()
        } else {
            calls.chain([place]).collect()
        }
    }
}

impl Walker<'_> {
    /// Whether the path has to wait for others at this junction. If so, it has been queued.
    pub(super) fn must_wait(&mut self, merging: Merging) -> Step<bool> {
        let (queue, state) = (&mut self.queue, &self.state);
        if !queue.has_gone_round(state) {
            let key = queue.key(state, false);
            if let Some(left) = state.from.and_then(|_| queue.loops.remove(&key)) {
                self.kept -= left.started.iter().map(State::weight).sum::<usize>();
            }
            if queue.waiting.first_key_value().is_none_or(|(first, _)| key < *first) {
                return Ok(false);
            }
        }
        self.enqueue(self.state.clone(), merging)?;
        Ok(true)
    }

    pub(super) fn enqueue(&mut self, mut state: State, merging: Merging) -> Step {
        state.forget_dead_registers(self.code);
        self.keep(state.weight())?;
        let key = self.queue.key(&state, self.queue.has_gone_round(&state));
        let others = self.queue.waiting.entry(key).or_default();
        self.work += others.len() * (state.weight() + self.comparer.effort());
        let mut covers = |old: &State, new: &State| {
            self.comparer.covers(old, new, Strictness::All, &self.origins, &self.links)
        };
        if others.iter().any(|other| covers(other, &state)) {
            self.kept -= state.weight();
            return Ok(());
        }
        let distances: Vec<_> = others
            .iter()
            .enumerate()
            .filter_map(|(index, other)| Some((state.distance(other)?, index)))
            .collect();
        let alike = distances.iter().filter(|(distance, _)| *distance < OTHER_SHAPE).count();
        let is_crowded = alike >= merging.apart || distances.len() >= SHAPES * merging.apart;
        if let Some(&(_, nearest)) = distances.iter().min().filter(|_| is_crowded) {
            let other = others.swap_remove(nearest);
            self.kept -= other.weight();
            if !covers(&state, &other) {
                state.merge(&other, None, &mut self.last_id);
            }
        }
        others.push(state);
        Ok(())
    }

    /// The state that goes next.
    pub(super) fn dequeue(&mut self, merging: Merging) -> Step<Option<State>> {
        while let Some((key, mut states)) = self.queue.waiting.pop_first() {
            let Some(state) = states.pop() else { continue };
            if self.queue.has_gone_round(&state) {
                states.push(state);
                self.start_round(states, merging)?;
                continue;
            } else if !states.is_empty() {
                self.queue.waiting.insert(key, states);
            }
            self.kept -= state.weight();
            return Ok(Some(state));
        }
        (self.kept, self.queue.loops) = (0, BTreeMap::new());
        Ok(None)
    }

    /// Sends the states that have finished a round into the next, unless an earlier one covers them.
    fn start_round(&mut self, states: Vec<State>, merging: Merging) -> Step {
        let (key, pc) = (self.queue.key(&states[0], false), states[0].pc);
        let mut own = self.queue.loops.remove(&key).unwrap_or_default();
        own.rounds += 1;
        self.rounds[pc] += 1;
        for mut state in states {
            self.work += own.started.len() * state.weight();
            let mut covers = |old: &State| {
                self.comparer.covers(old, &state, Strictness::All, &self.origins, &self.links)
            };
            if own.started.iter().rev().any(&mut covers) {
                self.kept -= state.weight();
                continue;
            }
            if own.rounds > merging.rounds {
                let candidates = own
                    .started
                    .iter()
                    .rev()
                    .filter_map(|old| Some((state.distance(old)? / OTHER_SHAPE, old)));
                if let Some((_, old)) = candidates.min_by_key(|(distance, _)| *distance) {
                    state.merge(old, Some(&steps(self.code, pc)), &mut self.last_id);
                    self.has_widened = true;
                }
            }
            // Rounds that are followed exactly rarely repeat any but the last few.
            if own.started.len()
                >= if own.rounds > merging.rounds { SHAPES * merging.apart } else { 2 }
            {
                self.kept -= own.started.remove(0).weight();
            }
            state.from = None;
            own.started.push(state.clone());
            self.enqueue(state, merging)?;
        }
        self.queue.loops.insert(key, own);
        Ok(())
    }
}

/// The likely bounds of the numbers in the loop at `pc`: what it compares with, and the limits of
/// some common sizes.
fn steps(code: &Code, pc: usize) -> Vec<i64> {
    const MAX_OPS: usize = 200;
    const MAX_CONSTANTS: usize = 8;
    let end = code.points[pc].loop_end.map_or(code.ops.len(), |end| end as usize + 1);
    let constants =
        code.ops[pc.saturating_sub(4)..end].iter().take(MAX_OPS).filter_map(|op| match *op {
            Op::Branch { right: Operand::Constant(number), .. }
            | Op::Move { src: Operand::Constant(number), .. } => {
                Some(number as i64).filter(|&number| number > 1)
            }
            _ => None,
        });
    let mut steps = vec![i32::MIN.into(), -1, 0, 0xff, 0x7fff, i32::MAX.into(), u32::MAX.into()];
    steps.extend(constants.take(MAX_CONSTANTS).flat_map(|number| [number - 1, number, number + 1]));
    steps.sort_unstable();
    steps.dedup();
    steps
}
