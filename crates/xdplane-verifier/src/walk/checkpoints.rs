//! Ends a path where an earlier state covers it, and finds loops that never end.
//!
//! A checkpoint is a copy of a state at a junction. It is *open* until every path from it has
//! ended, so the open ones are those on the way to the current instruction. A closed one has been
//! shown to be safe. An open one may end a path too if the loop between them is ended at run time.
//! The checkpoints inside that loop then wait for it: their marks are not final until it closes.
//!
//! Checkpoints are made and dropped about as often as in Linux, so that the number of verified
//! instructions, on which Linux has a limit, comes out about the same.

use std::collections::HashMap;

use rustc_hash::FxBuildHasher;

use super::Walker;
use crate::code::{Code, Op, Operand, Point};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Comparer, Role, State, Strictness, Value};

/// The jumps and the instructions between two checkpoints, at least: usually, and within a loop.
const SPACING: (u32, u32) = (2, 8);
const LOOP_SPACING: (u32, u32) = (20, 100);
/// How many comparisons may fail for each one that succeeds: usually, and at the start of a round.
const PATIENCE: u32 = 3;
const ROUND_PATIENCE: u32 = 64;
/// Where widening is allowed, paths are merged at a junction that has had so many checkpoints.
const CROWDED: u32 = 64;

#[derive(Debug)]
pub(super) struct Checkpoints {
    all: Vec<Checkpoint>,
    /// Indices into `all`, outermost first.
    open: Vec<usize>,
    sites: Vec<Site>,
    /// A site by its instruction and a hash of the calls that lead to it.
    site_indices: HashMap<(usize, u64), usize, FxBuildHasher>,
    comparer: Comparer,
    /// The counts of jumps and instructions at the last checkpoint.
    last: (u32, u32),
    made: u32,
    /// How often each instruction was jumped back to.
    pub(super) rounds: Vec<u32>,
}

#[derive(Debug)]
struct Checkpoint {
    /// It is dropped once it has failed too often.
    state: Option<Box<State>>,
    site: usize,
    is_open: bool,
    /// The outermost checkpoint that ended a path from this one while it was open.
    waits_for: Option<usize>,
    /// The open checkpoint before it at the same site.
    previous: Option<usize>,
    /// The rounds of the loop so far.
    round: u32,
    hits: u32,
    misses: u32,
}

/// A junction, as it is reached by one chain of calls.
#[derive(Debug, Default)]
struct Site {
    /// The checkpoints that still have their states, oldest first.
    kept: Vec<usize>,
    innermost_open: Option<usize>,
    made: u32,
    /// The bounds that widening moves by.
    steps: Vec<i64>,
}

impl Checkpoints {
    pub(super) fn new(code: &Code) -> Checkpoints {
        let mut comparer = Comparer::default();
        comparer.reads_unwritten = code.rules.has(Rule::UnwrittenStack);
        let (all, open, sites, site_indices) = Default::default();
        let rounds = vec![0; code.ops.len()];
        Checkpoints { all, open, sites, site_indices, comparer, last: (0, 0), made: 0, rounds }
    }

    pub(super) fn count(&self) -> u32 {
        self.made
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    fn site_of(&mut self, state: &State) -> usize {
        let mix = |hash: u64, call: usize| {
            (hash ^ call as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let calls = state.frames.iter().fold(1, |hash, frame| mix(hash, frame.call));
        *self.site_indices.entry((state.pc, calls)).or_insert_with(|| {
            self.sites.push(Site::default());
            self.sites.len() - 1
        })
    }

    /// The open checkpoint that must close before this one's marks are final.
    fn awaited(&self, mut index: usize) -> Option<usize> {
        while !self.all[index].is_open {
            index = self.all[index].waits_for?;
        }
        Some(index)
    }

    /// Makes the innermost open checkpoint wait for an outer one.
    fn wait_for(&mut self, awaited: usize) {
        if let Some(&innermost) = self.open.last().filter(|&&innermost| innermost != awaited) {
            let waits_for = &mut self.all[innermost].waits_for;
            *waits_for = Some(waits_for.map_or(awaited, |other| other.min(awaited)));
        }
    }
}

impl Walker<'_> {
    /// Closes all but the first `open` checkpoints.
    pub(super) fn close_checkpoints(&mut self, open: usize) {
        let checkpoints = &mut self.checkpoints;
        while checkpoints.open.len() > open
            && let Some(index) = checkpoints.open.pop()
        {
            let checkpoint = &mut checkpoints.all[index];
            checkpoint.is_open = false;
            checkpoints.sites[checkpoint.site].innermost_open = checkpoint.previous;
            if let Some(awaited) = checkpoint.waits_for {
                checkpoints.wait_for(awaited);
            }
        }
    }

    pub(super) fn forget_checkpoints(&mut self) {
        let checkpoints = &mut self.checkpoints;
        (checkpoints.all, checkpoints.open, checkpoints.sites, checkpoints.site_indices) =
            Default::default();
        self.kept = 0;
    }

    /// Whether the path can end at this junction. If not, it may leave a checkpoint.
    pub(super) fn is_covered(&mut self) -> Step<bool> {
        let point = self.code.points[self.state.pc];
        self.checkpoints.rounds[self.state.pc] +=
            u32::from(self.state.jumped_back || point.is_round);
        self.forget_dead_registers();
        let site = self.checkpoints.site_of(&self.state);
        let round = self.generalise(site, point);
        let is_forced =
            point.is_round || point.loop_end.is_some() && self.strategy.widens_after.is_some();
        let (jumps, insns) =
            (self.jumps - self.checkpoints.last.0, self.insns - self.checkpoints.last.1);
        let mut is_due = is_forced || jumps >= SPACING.0 && insns >= SPACING.1;
        for position in (0..self.checkpoints.sites[site].kept.len()).rev() {
            let index = self.checkpoints.sites[site].kept[position];
            if self.is_covered_by(index, point)? {
                return Ok(true);
            }
            let checkpoint = &mut self.checkpoints.all[index];
            is_due &= is_forced
                || !checkpoint.is_open
                || jumps >= LOOP_SPACING.0
                || insns >= LOOP_SPACING.1;
            checkpoint.misses += u32::from(is_due);
            let patience = if is_forced && checkpoint.is_open { ROUND_PATIENCE } else { PATIENCE };
            if checkpoint.misses > patience.saturating_mul(checkpoint.hits + 1) {
                self.kept -= checkpoint.state.take().map_or(0, |state| state.weight());
                self.checkpoints.sites[site].kept.remove(position);
            }
        }
        if is_due {
            self.add_checkpoint(site, round)?;
        }
        Ok(false)
    }

    fn is_covered_by(&mut self, index: usize, point: Point) -> Step<bool> {
        let awaited = self.checkpoints.awaited(index);
        let Checkpoints { all, comparer, .. } = &mut self.checkpoints;
        let (checkpoint, state) = (&mut all[index], &self.state);
        let Some(old) = checkpoint.state.as_deref() else { return Ok(false) };
        self.work += old.frames.len() + old.frame().stack.len() / 8;
        let mut covers = |old, new, strictness| {
            comparer.covers(old, new, strictness, &self.origins, &self.links)
        };
        let strictness = if awaited.is_some() { Strictness::All } else { Strictness::Marked };
        if !covers(old, state, strictness) {
            return Ok(false);
        }
        let has_progressed = old.progress != state.progress;
        if checkpoint.is_open
            && !(point.is_round && has_progressed)
            && !self.rules.has(Rule::Merging)
        {
            let is_stuck = !has_progressed && covers(state, old, strictness);
            return if is_stuck { Err(self.endless_loop(self.state.pc)) } else { Ok(false) };
        }
        old.stand_in_for(state, &mut self.origins, awaited.is_none());
        checkpoint.hits += 1;
        if let Some(awaited) = awaited {
            self.checkpoints.wait_for(awaited);
        }
        Ok(true)
    }

    fn add_checkpoint(&mut self, site: usize, round: u32) -> Step {
        self.keep(self.state.weight())?;
        self.state.renew(&mut self.origins);
        let checkpoints = &mut self.checkpoints;
        let (index, state) = (checkpoints.all.len(), Some(Box::new(self.state.clone())));
        let previous = checkpoints.sites[site].innermost_open.replace(index);
        checkpoints.all.push(Checkpoint {
            state,
            site,
            is_open: true,
            waits_for: None,
            previous,
            round,
            hits: 0,
            misses: 0,
        });
        checkpoints.open.push(index);
        checkpoints.sites[site].kept.push(index);
        checkpoints.sites[site].made += 1;
        checkpoints.made += 1;
        checkpoints.last = (self.jumps, self.insns);
        Ok(())
    }

    fn forget_dead_registers(&mut self) {
        let mut pc = self.state.pc;
        for frame in self.state.frames.iter_mut().rev() {
            let live = self.code.points[pc].live;
            for (reg, value) in frame.regs[..10].iter_mut().enumerate() {
                if live >> reg & 1 == 0 && !matches!(value.kind, crate::state::Kind::Unset) {
                    *value = Value::UNSET;
                }
            }
            // A callback returns to the call of its helper.
            pc = frame.call + usize::from(frame.role == Role::Called);
        }
    }

    /// Forgets what the strategy allows, and gives the round of the loop that starts here.
    fn generalise(&mut self, site: usize, point: Point) -> u32 {
        let Checkpoints { all, sites, comparer, .. } = &mut self.checkpoints;
        let (state, site) = (&mut self.state, &mut sites[site]);
        let last_round =
            site.innermost_open.map(|index| &all[index]).filter(|last| match &last.state {
                Some(old) => state.jumped_back || point.is_round && old.progress != state.progress,
                None => false,
            });
        let round = last_round.map_or(0, |last| last.round + 1);
        let last_round = last_round.and_then(|last| last.state.as_deref());
        if let Some(old) = last_round.filter(|_| point.is_round && self.strategy.forgets_changes) {
            self.has_generalised |= state.forget_changes(old, &self.origins);
        }
        let Some(rounds) = self.strategy.widens_after else { return round };
        let old = last_round.filter(|_| round > rounds).or_else(|| {
            let others =
                site.kept.iter().rev().map(|&index| &all[index]).filter(|_| site.made > CROWDED);
            let mut closed =
                others.filter(|other| !other.is_open).filter_map(|other| other.state.as_deref());
            closed.find(|old| {
                comparer.covers(old, state, Strictness::Shape, &self.origins, &self.links)
            })
        });
        if let Some(old) = old {
            if site.steps.is_empty() {
                site.steps = steps(self.code, state.pc);
            }
            self.work += state.weight();
            state.widen(old, &site.steps, &mut self.last_id);
            self.has_generalised = true;
        }
        round
    }
}

/// The likely bounds of the numbers at `pc`: what the code from there on compares with, and the
/// limits of some common sizes.
fn steps(code: &Code, pc: usize) -> Vec<i64> {
    const MAX_OPS: usize = 1000;
    const MAX_CONSTANTS: usize = 24;
    let end = code.points[pc].loop_end.map_or(code.ops.len(), |end| end as usize + 1);
    let constants = code.ops[pc..end].iter().take(MAX_OPS).filter_map(|op| match *op {
        Op::Branch { right: Operand::Constant(number), .. }
        | Op::Move { src: Operand::Constant(number), .. } => {
            Some(number as i64).filter(|&number| number > 1)
        }
        _ => None,
    });
    let mut steps = vec![
        i32::MIN.into(),
        -1,
        0,
        1,
        0xff,
        0xfff,
        0x7fff,
        0xffff,
        i32::MAX.into(),
        u32::MAX.into(),
    ];
    steps.extend(constants.take(MAX_CONSTANTS).flat_map(|number| [number - 1, number, number + 1]));
    steps.sort_unstable();
    steps.dedup();
    steps
}
