//! Which values are live where, and how far it is to their next use.
//!
//! A distance counts instructions. Leaving a loop or entering a cold block adds a great many, so the
//! value whose next use is farthest is the one that is cheapest to keep in memory.

use std::ops::Range;

use super::code::{Block, Code, Exit, Label};
use super::opcodes::Opcode;
use super::operands::{Reg, RegSet};

pub(super) const NEVER: u32 = u32::MAX;
pub(super) const BEYOND_LOOP: u32 = 10_000;
pub(super) const COLD: u32 = 1_000_000;
const FARTHEST: u32 = 1 << 30;

pub(super) struct Liveness {
    /// For each block, the values that are live at its start, its own parameters included.
    pub live_in: Vec<Vec<(Reg, u32)>>,
    /// For each value, the positions in the order of blocks beyond which it is not live.
    pub spans: Vec<Range<u32>>,
    /// For each loop, the most general registers that it could use at once.
    pub pressures: Vec<u32>,
}

/// The next use of each live value, in instructions from the start of a block.
pub(super) struct NextUses {
    positions: Vec<u32>,
    /// Those that have been set.
    touched: Vec<Reg>,
}

impl NextUses {
    pub(super) fn new(code: &Code) -> Self {
        Self { positions: vec![NEVER; code.values.len()], touched: Vec::new() }
    }

    pub(super) fn get(&self, value: Reg) -> u32 {
        self.positions[value.index()]
    }

    /// Returns what it was.
    pub(super) fn set(&mut self, value: Reg, position: u32) -> u32 {
        let old = std::mem::replace(&mut self.positions[value.index()], position);
        if old == NEVER && position != NEVER {
            self.touched.push(value);
        }
        old
    }

    /// Leaves none live.
    fn take(&mut self) -> impl Iterator<Item = (Reg, u32)> {
        let taken = self
            .touched
            .drain(..)
            .map(|it| (it, std::mem::replace(&mut self.positions[it.index()], NEVER)));
        taken.filter(|&(_, position)| position != NEVER)
    }

    /// Starts afresh from the end of a block.
    pub(super) fn start_at_end(&mut self, code: &Code, live_in: &[Vec<(Reg, u32)>], block: &Block) {
        self.take().for_each(drop);
        for &to in block.exit.targets() {
            let target = &code.blocks[to];
            let detour = match () {
                () if target.is_cold && !block.is_cold => COLD,
                () if target.depth < block.depth => BEYOND_LOOP,
                // The rarer way counts as longer.
                () => (8.0 * (block.frequency / target.frequency - 1.0)).clamp(0.0, 200.0) as u32,
            };
            for &(value, distance) in &live_in[to] {
                let value = match (&block.exit, target.parameters.binary_search(&value)) {
                    (Exit::Jump(_, args), Ok(index)) => args[index].virtual_reg(),
                    _ => Some(value),
                };
                let position = (block.insts.len() as u32 + detour + distance).min(FARTHEST);
                value.inspect(|&value| _ = self.set(value, position.min(self.get(value))));
            }
        }
    }

    /// Walks back to the start of a block. `visit` is given each result and then each operand of each
    /// instruction, with its next use after that instruction and whether it is a result.
    pub(super) fn walk_back(&mut self, block: &Block, mut visit: impl FnMut(u32, Reg, u32, bool)) {
        for (position, inst) in block.insts.iter().enumerate().rev() {
            let position = position as u32;
            inst.defs().for_each(|it| visit(position, it, self.set(it, NEVER), true));
            inst.for_each_use(|it| visit(position, it, self.set(it, position), false));
        }
    }
}

impl Liveness {
    pub(super) fn of(code: &Code) -> Self {
        let (mut live_in, mut next) = (vec![Vec::new(); code.blocks.len()], NextUses::new(code));
        let mut is_read = vec![false; code.blocks.len()];
        loop {
            // Another round is needed if a set has grown after a jump to its block was looked at.
            let mut is_stale = false;
            is_read.fill(false);
            for &label in code.order.iter().rev() {
                let block = &code.blocks[label];
                next.start_at_end(code, &live_in, block);
                block.exit.targets().iter().for_each(|&to| is_read[to] = true);
                next.walk_back(block, |_, _, _, _| {});
                let known = live_in[label].len();
                live_in[label].clear();
                live_in[label].extend(next.take());
                is_stale |= is_read[label] && live_in[label].len() != known;
            }
            if !is_stale {
                break;
            }
        }
        let spans = vec![Range { start: NEVER, end: 0 }; code.values.len()];
        let mut liveness = Self { live_in, spans, pressures: vec![0; code.outer_loops.len()] };
        let mut start = 0;
        for &label in &code.order {
            liveness.measure(code, label, start, &mut next);
            start += code.blocks[label].insts.len() as u32 + 1;
        }
        for (inner, outer) in code.outer_loops.iter().enumerate() {
            outer.inspect(|&outer| {
                liveness.pressures[outer] = liveness.pressures[outer].max(liveness.pressures[inner])
            });
        }
        liveness
    }

    /// Adds a block, which is at `start`, to the spans and the pressures.
    fn measure(&mut self, code: &Code, label: Label, start: u32, next: &mut NextUses) {
        let (block, spans) = (&code.blocks[label], &mut self.spans);
        let mut cover = |value: Reg, position: u32| {
            let span = &mut spans[value.index()];
            *span = span.start.min(start + position)..span.end.max(start + position + 1);
        };
        let end = block.insts.len() as u32;
        next.start_at_end(code, &self.live_in, block);
        next.touched.iter().for_each(|&value| cover(value, end));
        block.parameters.iter().for_each(|&value| cover(value, 0));
        if let Exit::Jump(to, _) = block.exit {
            code.blocks[to].parameters.iter().for_each(|&value| cover(value, end));
        }
        let takes_register = |value: Reg, next_use: u32| match code.values[value.index()] {
            data if data.is_vector => false,
            data => next_use < if data.home.is_some() { BEYOND_LOOP } else { NEVER },
        };
        let mut live =
            next.touched.iter().filter(|&&it| takes_register(it, next.get(it))).count() as u32;
        let mut most = live;
        next.walk_back(block, |position, value, next_use, is_result| {
            cover(value, position);
            live -= u32::from(takes_register(value, next_use)).min(live);
            live += u32::from(!is_result && takes_register(value, 0));
            most = most.max(live);
        });
        if let Some(index) = block.in_loop.filter(|_| !block.is_cold) {
            let calls = block.insts.iter().any(|inst| inst.opcode.is(Opcode::CALL));
            let lost = if calls { RegSet::CALLER_SAVED.minus(RegSet::VECTORS).len() } else { 0 };
            self.pressures[index] = self.pressures[index].max(most + lost);
        }
    }
}
