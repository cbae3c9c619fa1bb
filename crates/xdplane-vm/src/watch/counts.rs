//! How often each source line and each branch runs.
//!
//! A compiler scatters a line's instructions among others, and copies them. So in one run a line
//! counts as often as its busiest instruction: once for straight code, and once a round in a loop.

use std::collections::HashMap;

use xdplane_object::Line;

use super::{Snapshot, own_line};
use crate::environment::Environment;
use crate::isa::{Code, Op, Pc};

/// How many instructions are searched for the line that a branch leads to.
const LOOK_AHEAD: usize = 64;

/// One worker's counts, for all of an environment's programs.
#[derive(Debug, Default)]
pub struct Counts {
    /// By program id; empty until it runs.
    programs: Vec<ProgramCounts>,
    run: u64,
}

/// How often a line ran.
#[derive(Clone, Copy, Debug)]
pub struct LineCount<'a> {
    /// The line.
    pub line: &'a Line,
    /// How often.
    pub runs: u64,
}

/// How often a conditional jump went each way.
#[derive(Clone, Copy, Debug)]
pub struct BranchCount<'a> {
    /// Its line.
    pub line: &'a Line,
    /// Its function and its place there, which are the same in every program that has it.
    pub identity: (&'a str, usize),
    /// Falling through, then jumping: how often, and the next other line that way.
    pub sides: [(u64, Option<&'a Line>); 2],
}

#[derive(Debug, Default)]
struct ProgramCounts {
    instructions: Vec<Counter>,
    /// Each with its first instruction.
    lines: Vec<(Pc, InRun, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    line: Option<usize>,
    in_run: InRun,
    sides: [u64; 2],
}

/// A count that starts again with each run.
#[derive(Clone, Copy, Debug, Default)]
struct InRun {
    run: u64,
    count: u64,
}

impl InRun {
    fn get(&mut self, run: u64) -> &mut u64 {
        if self.run != run {
            *self = Self { run, count: 0 };
        }
        &mut self.count
    }
}

impl ProgramCounts {
    fn new(code: &Code) -> Self {
        let (mut lines, mut indices) = (Vec::new(), HashMap::new());
        let counter = |pc| {
            let line = own_line(code, pc).filter(|_| code.is_own(pc)).map(|line| {
                *indices.entry((&line.file, line.line)).or_insert_with(|| {
                    lines.push((pc, InRun::default(), 0));
                    lines.len() - 1
                })
            });
            Counter { line, ..Counter::default() }
        };
        Self { instructions: (0..code.ops.len()).map(counter).collect(), lines }
    }
}

impl Counts {
    pub(super) fn start_run(&mut self) {
        self.run += 1;
    }

    pub(super) fn see(&mut self, snapshot: &Snapshot<'_>) {
        let id = snapshot.program as usize;
        if self.programs.len() <= id {
            self.programs.resize_with(id + 1, ProgramCounts::default);
        }
        let table = &mut self.programs[id];
        if table.instructions.is_empty() {
            *table = ProgramCounts::new(snapshot.code);
        }
        let counter = &mut table.instructions[snapshot.pc];
        if let Some((_, is_taken)) = snapshot.branch() {
            counter.sides[usize::from(is_taken)] += 1;
        }
        let Some(line) = counter.line else { return };
        let (count, (_, busiest, runs)) = (counter.in_run.get(self.run), &mut table.lines[line]);
        *count += 1;
        if *count > *busiest.get(self.run) {
            *busiest.get(self.run) = *count;
            *runs += 1;
        }
    }

    /// Every line and branch of a program, whether it ran or not.
    pub fn of<'a>(
        &self,
        environment: &'a Environment,
        program: u32,
    ) -> (Vec<LineCount<'a>>, Vec<BranchCount<'a>>) {
        let Some(loaded) = environment.program(program) else { return Default::default() };
        let (code, blank) = (&loaded.code, ProgramCounts::new(&loaded.code));
        let table = self.programs.get(program as usize);
        let table = table.filter(|table| !table.instructions.is_empty()).unwrap_or(&blank);
        let lines = table.lines.iter();
        let lines =
            lines.filter_map(|&(pc, _, runs)| Some(LineCount { line: code.line(pc)?, runs }));
        let branches = table.instructions.iter().enumerate();
        (lines.collect(), branches.filter_map(|(pc, counter)| branch(code, pc, counter)).collect())
    }
}

fn branch<'a>(code: &'a Code, pc: Pc, counter: &Counter) -> Option<BranchCount<'a>> {
    let Op::Branch { target, .. } = code.ops[pc] else { return None };
    let line = code.line(pc).filter(|_| code.is_own(pc) && !code.is_may_goto(pc))?;
    let function = code.source.function_at(code.index(pc))?;
    let [falls, jumps] = counter.sides;
    Some(BranchCount {
        line,
        identity: (&function.name, code.index(pc) - function.start),
        sides: [(falls, next_line(code, pc + 1, line)), (jumps, next_line(code, target, line))],
    })
}

/// The first line other than `from` that is sure to run after `start`.
fn next_line<'a>(code: &'a Code, start: Pc, from: &Line) -> Option<&'a Line> {
    let way = std::iter::successors(Some(start), |&pc| match code.ops[pc] {
        Op::Jump { target } => Some(target),
        Op::Branch { .. } | Op::Exit => None,
        _ => Some(pc + 1),
    });
    let mut lines = way.take(LOOK_AHEAD).filter_map(|pc| own_line(code, pc));
    lines.find(|line| (line.line, &line.file) != (from.line, &from.file))
}
