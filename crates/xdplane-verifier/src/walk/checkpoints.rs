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
use crate::code::{Point, Reg};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{State, Strictness, Value};

/// The jumps and the instructions between two checkpoints, at least: usually, and within a loop.
const SPACING: (u32, u32) = (2, 8);
const LOOP_SPACING: (u32, u32) = (20, 100);
/// How many comparisons may fail for each one that succeeds: usually, and at the start of a round.
const PATIENCE: u32 = 3;
const ROUND_PATIENCE: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Checkpoints {
    all: Vec<Checkpoint>,
    /// Indices into `all`, outermost first.
    open: Vec<usize>,
    sites: Vec<Site>,
    /// A site by its instruction and a hash of the calls that lead to it.
    site_indices: HashMap<(usize, u64), usize, FxBuildHasher>,
    /// The counts of jumps and instructions at the last checkpoint.
    last: (u32, u32),
    made: u32,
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
}

/// A checkpoint that new states are compared with.
#[derive(Debug)]
struct Candidate {
    index: usize,
    hits: u32,
    misses: u32,
    /// The register that last kept it from covering a state, once its marks are final. The same one
    /// nearly always does so again, and testing this copy saves fetching the state from memory.
    obstacle: Option<(Reg, Value)>,
}

/// A junction, as it is reached by one chain of calls.
#[derive(Debug, Default)]
struct Site {
    /// The checkpoints that still have their states, oldest first.
    kept: Vec<Candidate>,
    innermost_open: Option<usize>,
}

impl Checkpoints {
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
        let has_gone_back = self.state.from.is_some_and(|from| from >= self.state.pc);
        self.rounds[self.state.pc] += u32::from(has_gone_back || point.is_round);
        self.state.forget_dead_registers(self.code);
        let (site, is_forced) = (self.checkpoints.site_of(&self.state), point.is_round);
        let last_round = self.checkpoints.sites[site].innermost_open.filter(|_| point.is_round);
        let last_round = last_round.and_then(|index| self.checkpoints.all[index].state.as_deref());
        if let Some(old) = last_round.filter(|old| old.progress != self.state.progress) {
            self.state.forget_changes(old, &self.origins);
        }
        let (jumps, insns) =
            (self.jumps - self.checkpoints.last.0, self.insns - self.checkpoints.last.1);
        let mut is_due = is_forced || jumps >= SPACING.0 && insns >= SPACING.1;
        for position in (0..self.checkpoints.sites[site].kept.len()).rev() {
            let Candidate { index, ref obstacle, .. } = self.checkpoints.sites[site].kept[position];
            let is_blocked = obstacle.as_ref().is_some_and(|(reg, old)| {
                !self.comparer.covers_value(old, self.state.reg(*reg), &self.origins)
            });
            if !is_blocked && self.is_covered_by(site, position, point)? {
                return Ok(true);
            }
            let is_open = !is_blocked && self.checkpoints.all[index].is_open;
            let candidate = &mut self.checkpoints.sites[site].kept[position];
            is_due &= is_forced || !is_open || jumps >= LOOP_SPACING.0 || insns >= LOOP_SPACING.1;
            candidate.misses += u32::from(is_due);
            self.work += 1;
            let patience = if is_forced && is_open { ROUND_PATIENCE } else { PATIENCE };
            if candidate.misses > patience.saturating_mul(candidate.hits + 1) {
                self.kept -=
                    self.checkpoints.all[index].state.take().map_or(0, |state| state.weight());
                self.checkpoints.sites[site].kept.remove(position);
            }
        }
        if is_due {
            self.add_checkpoint(site)?;
        }
        Ok(false)
    }

    fn is_covered_by(&mut self, site: usize, position: usize, point: Point) -> Step<bool> {
        let awaited = self.checkpoints.awaited(self.checkpoints.sites[site].kept[position].index);
        let candidate = &mut self.checkpoints.sites[site].kept[position];
        let (checkpoint, state, comparer) =
            (&self.checkpoints.all[candidate.index], &self.state, &mut self.comparer);
        let Some(old) = checkpoint.state.as_deref() else { return Ok(false) };
        self.work += old.weight() / 8 + comparer.effort();
        let mut covers = |old, new, strictness| {
            comparer.covers(old, new, strictness, &self.origins, &self.links)
        };
        let strictness = if awaited.is_some() { Strictness::All } else { Strictness::Marked };
        if !covers(old, state, strictness) {
            if awaited.is_none() {
                candidate.obstacle = comparer.obstacle(old, state, &self.origins);
            }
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
        candidate.hits += 1;
        if let Some(awaited) = awaited {
            self.checkpoints.wait_for(awaited);
        }
        Ok(true)
    }

    fn add_checkpoint(&mut self, site: usize) -> Step {
        self.keep(self.state.weight())?;
        self.state.renew(&mut self.origins);
        let checkpoints = &mut self.checkpoints;
        let (index, state) = (checkpoints.all.len(), Some(Box::new(self.state.clone())));
        let previous = checkpoints.sites[site].innermost_open.replace(index);
        checkpoints.all.push(Checkpoint { state, site, is_open: true, waits_for: None, previous });
        checkpoints.open.push(index);
        checkpoints.sites[site].kept.push(Candidate { index, hits: 0, misses: 0, obstacle: None });
        checkpoints.made += 1;
        checkpoints.last = (self.jumps, self.insns);
        Ok(())
    }
}
