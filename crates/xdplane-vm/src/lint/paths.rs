//! Follows a program's paths one by one, depth first.
//!
//! A path ends early where a finished one has been in a state that covers its own. If it meets
//! its own state again, or goes round too often, nothing shows that its loop ends.

use std::collections::{BTreeMap, VecDeque};

use super::history::{self, History};
use super::registers::{self, Set};
use super::{Lint, Linter};
use crate::analysis::{Analysis, State, Value};
use crate::cfg::{BlockId, Exit};
use crate::isa::{Op, Pc, Test};

/// Instructions on one path, and branches that wait on it. Mainline Linux stops at the same numbers.
const LONGEST_PATH: usize = 1_000_000;
const MOST_PENDING: usize = 8192;
/// Instructions on all paths together.
const BUDGET: usize = 3 * LONGEST_PATH;
/// What a comparison of two states takes from the budget.
const COST_OF_COMPARING: usize = 4;
/// States remembered for each block.
const REMEMBERED: usize = 12;

#[derive(Clone)]
struct Path {
    block: BlockId,
    state: State,
    history: History,
    length: usize,
    /// How much of the explorer's trail is its own.
    trail: usize,
    /// The latest jump that went round a loop.
    latch: Option<Pc>,
}

struct Visit {
    serial: usize,
    state: State,
    history: History,
}

struct Explorer<'a> {
    analysis: &'a Analysis<'a>,
    live: Vec<Set>,
    /// `None` for a block that only one edge leads to.
    visits: Vec<Option<VecDeque<Visit>>>,
    /// The serial numbers of the visits on the present path, rising.
    trail: Vec<usize>,
    pending: Vec<Path>,
    spent: usize,
    found: BTreeMap<Pc, Lint>,
}

/// Returns the lints by instruction, and whether every path was followed.
pub(super) fn explore(analysis: &Analysis<'_>) -> (BTreeMap<Pc, Lint>, bool) {
    let graph = analysis.graph;
    let mut edges = vec![0; graph.blocks.len()];
    edges[0] = 1;
    graph.order.iter().flat_map(|&id| graph.successors(id)).for_each(|to| edges[to] += 1);
    let (state, history) = (State::at_start(analysis.code.program_type()), History::at_start());
    let mut explorer = Explorer {
        analysis,
        live: registers::live(analysis),
        visits: edges.into_iter().map(|edges: u32| (edges > 1).then(VecDeque::new)).collect(),
        trail: Vec::new(),
        pending: vec![Path { block: 0, state, history, length: 0, trail: 0, latch: None }],
        spent: 0,
        found: BTreeMap::new(),
    };
    while explorer.spent < BUDGET
        && let Some(mut path) = explorer.pending.pop()
    {
        explorer.trail.truncate(path.trail);
        if explorer.enter(&mut path) {
            explorer.follow(path);
        }
    }
    (explorer.found, explorer.pending.is_empty())
}

impl Explorer<'_> {
    /// Says whether the path has anything new to show.
    fn enter(&mut self, path: &mut Path) -> bool {
        let (analysis, id) = (self.analysis, path.block);
        let is_head = analysis.graph.is_loop_head(id);
        // Linux does not count the rounds of `bpf_loop` and its like either.
        let is_open = is_head && analysis.code.has_open_loops;
        if is_open && let Some(state) = analysis.entry(id) {
            path.state = state.clone();
            let History { lock, unset, moved, sections, .. } = std::mem::take(&mut path.history);
            path.history = History { lock, unset, moved, sections, ..History::default() };
        } else if is_head && (path.length > LONGEST_PATH || self.pending.len() > MOST_PENDING) {
            return !self.endless(path, "nothing bounds the number of this loop's rounds");
        }
        let Some(visits) = &mut self.visits[id] else { return true };
        for reg in registers::GENERAL.filter(|&reg| self.live[id] & registers::of(reg) == 0) {
            path.state.regs[usize::from(reg)] = Value::exactly(0);
            path.history.unset |= registers::of(reg);
        }
        // A join numbers the pointer ids afresh, which makes states comparable.
        let state = path.state.join(&path.state, None);
        for visit in visits.iter().filter(|visit| visit.history.is_like(&path.history)) {
            if self.trail.binary_search(&visit.serial).is_err() {
                self.spent += COST_OF_COMPARING;
                if visit.state.join(&state, None) == visit.state {
                    return false;
                }
            } else if is_head && visit.state == state {
                if !is_open {
                    self.endless(path, "nothing shows that this loop gets nearer its end");
                }
                return false;
            }
        }
        self.spent += COST_OF_COMPARING;
        visits.truncate(REMEMBERED - 1);
        visits.push_front(Visit { serial: self.spent, state, history: path.history.clone() });
        self.trail.push(self.spent);
        true
    }

    /// Reports the loop that the path is in, if it is in one.
    fn endless(&mut self, path: &Path, message: &str) -> bool {
        let Some(latch) = path.latch else { return false };
        let help = "count the rounds up to a small constant, or use bpf_loop";
        let lint = self.analysis.lint(latch, "loop", message, help);
        self.found.entry(latch).or_insert(lint.labelled("goes round again here"));
        true
    }

    /// Runs the path's block, and adds the paths that go on from it.
    fn follow(&mut self, mut path: Path) {
        let Analysis { code, graph, resources, .. } = *self.analysis;
        let block = &graph.blocks[path.block];
        for pc in block.body.clone() {
            let (op, ids) = (code.ops[pc], path.state.last_id);
            let given = history::subject(op, &path.state);
            self.inspect(&mut path, pc);
            path.state.step(op, resources);
            path.state.follow_linux(op, ids);
            path.history.step(pc, op, given, &path.state);
        }
        let end = block.body.end;
        if !matches!(block.exit, Exit::FallThrough) {
            self.inspect(&mut path, end);
            path.history.unset = registers::unset_after(code.ops[end], path.history.unset);
        }
        self.spent += block.body.len() + 1;
        path.length += block.body.len() + 1;
        path.trail = self.trail.len();
        let next: Vec<_> = match block.exit {
            Exit::Branch(test, target) => self.sides(&path, test, target),
            _ => {
                let edges = self.analysis.successors(path.block, path.state.clone()).into_iter();
                edges.map(|(to, state)| self.go(&path, to, state)).collect()
            }
        };
        self.pending.extend(next);
    }

    fn sides(&self, path: &Path, test: Test, target: BlockId) -> Vec<Path> {
        let pc = self.analysis.graph.blocks[path.block].body.end;
        let sides = [
            (target, test.cond),
            (self.analysis.graph.blocks[path.block].next, test.cond.negated()),
        ];
        let sides = sides.into_iter().zip(path.state.branch(test));
        let possible = sides.filter_map(|((to, cond), state)| {
            let mut next = self.go(path, to, state?);
            next.state.min_len = 0;
            next.history.assume(pc, Test { cond, ..test }, &path.state);
            Some(next)
        });
        let mut paths: Vec<_> = possible.collect();
        // The last is followed first. Staying in a loop shows soonest whether it ends.
        paths.sort_by_key(|next| self.analysis.graph.latches[next.block].contains(&path.block));
        paths
    }

    fn go(&self, path: &Path, block: BlockId, state: State) -> Path {
        let graph = self.analysis.graph;
        let from = &graph.blocks[path.block];
        let last = from.body.end - usize::from(matches!(from.exit, Exit::FallThrough));
        let latch = graph.latches[block].contains(&path.block).then_some(last).or(path.latch);
        Path { block, state, history: path.history.clone(), latch, ..*path }
    }

    fn inspect(&mut self, path: &mut Path, pc: Pc) {
        let op = self.analysis.code.ops[pc];
        let linter =
            Linter { analysis: self.analysis, pc, state: &path.state, history: &path.history };
        let lint = match op {
            Op::Exit => linter.exit(),
            _ => linter
                .unset_register(op)
                .or_else(|| linter.unpaired(op))
                .or_else(|| linter.inspect(op)),
        };
        if let Some(lint) = lint {
            path.history.lost_pointer |= matches!(op, Op::Alu { .. }) || lint.code == "unset";
            self.found.entry(lint.at.pc).or_insert(lint);
        }
    }
}
