//! Follows every path through a program.
//!
//! Most files add the rules for one group of instructions to [`Walker`]. Paths are either followed
//! depth first, where `checkpoints` ends those that can show nothing new, or by `merging`.

mod arithmetic;
mod branches;
mod calls;
mod checkpoints;
mod findings;
mod memory;
mod merging;
mod packet;
mod pointers;
mod relations;
mod stack;
mod structures;

use branches::Seen;
use checkpoints::Checkpoints;
use memory::AccessPath;
pub use merging::Merging;
use merging::Queue;

use crate::code::{Code, Op, Operand, Reg};
use crate::outcome::{Finding, Outcome, Step};
use crate::rules::{Rule, Rules};
use crate::state::{
    Comparer, Frame, Kind, Link, Links, Mark, Note, Origins, Role, State, Structure, Value,
};

/// The most branches that Linux lets wait for their turn.
const MAX_PENDING: usize = 8192;
/// The most values that one state may have, that may be kept at once, and that may be copied or
/// searched in all. These bound memory and time for code that is made to be hard, and are far above
/// what a million instructions of real code need.
const MAX_WEIGHT: usize = 2000;
const MAX_KEPT: usize = 4_000_000;
const MAX_WORK: usize = 400_000_000;
const MAX_ORIGINS: usize = 30_000_000;

/// How much a walk may do, and what it may forget to do less.
#[derive(Clone, Copy, Debug)]
pub struct Strategy {
    /// The most instructions to verify.
    pub budget: u32,
    /// Without it, paths are followed one by one.
    pub merging: Option<Merging>,
}

#[derive(Debug)]
pub struct Walk {
    pub outcome: Outcome,
    /// It stopped at a limit, and not at a mistake.
    pub is_exhausted: bool,
    /// It had forgotten something, so the mistake that it found may not be one.
    pub is_doubtful: bool,
    pub has_widened: bool,
}

pub fn walk(code: &Code, strategy: Strategy) -> Walk {
    let program = Frame::new(0, Role::Program, 0, &[Value::new(Kind::Context)]);
    let mut comparer = Comparer::default();
    comparer.reads_unwritten = code.rules.has(Rule::UnwrittenStack);
    let mut walker = Walker {
        code,
        rules: code.rules,
        strategy,
        state: State::new(0, program),
        pending: Vec::new(),
        roots: Vec::new(),
        origins: Origins::default(),
        links: Links::default(),
        checkpoints: Checkpoints::default(),
        queue: strategy.merging.map(|_| Queue::new(code)).unwrap_or_default(),
        comparer,
        rounds: vec![0; code.ops.len()],
        last_id: 0,
        insns: 0,
        jumps: 0,
        kept: 0,
        work: 0,
        stack_used: vec![0; code.functions.len()],
        access_paths: vec![None; code.ops.len()],
        branches: vec![Seen::Never; code.ops.len()],
        is_exhausted: false,
        has_widened: false,
    };
    let depth = walker.walk_all();
    let outcome = Outcome {
        stack_depth: *depth.as_ref().unwrap_or(&0),
        verdict: depth.map(drop).into(),
        verified_insns: walker.insns,
        states: walker.checkpoints.count(),
    };
    Walk {
        outcome,
        is_exhausted: walker.is_exhausted,
        is_doubtful: walker.state.is_general,
        has_widened: walker.has_widened,
    }
}

struct Walker<'a> {
    code: &'a Code<'a>,
    rules: &'a Rules,
    strategy: Strategy,
    state: State,
    /// The branches that wait, each with the number of checkpoints on the way to it.
    pending: Vec<(State, usize)>,
    /// The functions that are verified apart from the program.
    roots: Vec<Frame>,
    origins: Origins,
    links: Links,
    checkpoints: Checkpoints,
    queue: Queue,
    comparer: Comparer,
    /// How often each instruction has started another round of a loop.
    rounds: Vec<u32>,
    last_id: u32,
    insns: u32,
    jumps: u32,
    kept: usize,
    work: usize,
    /// The bytes that each function uses.
    stack_used: Vec<u32>,
    /// How each load and store has reached memory so far.
    access_paths: Vec<Option<AccessPath>>,
    branches: Vec<Seen>,
    is_exhausted: bool,
    has_widened: bool,
}

/// What comes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Next,
    /// The instruction has set the state's `pc`.
    Jumped,
    Ended,
}

impl Walker<'_> {
    /// Verifies the program and the functions that stand alone, and gives the depth of its stack.
    fn walk_all(&mut self) -> Step<u32> {
        self.queue_eager_globals()?;
        self.walk_root()?;
        let mut done = 0;
        while let Some(root) = self.roots.get(done) {
            self.state = State::new(self.code.functions[root.function].insns.start, root.clone());
            // A recursive function stands alone with less than its callers know of its arguments.
            self.state.is_general =
                root.role != Role::Timer && self.code.functions[root.function].global.is_none();
            self.walk_root()?;
            done += 1;
        }
        // All paths are safe. No other strategy would change what is found from here on.
        self.state.is_general = false;
        if self.rules.has(Rule::Merging) {
            self.check_loops_can_end()?;
        }
        let timers = self.roots.iter().filter(|root| root.role == Role::Timer);
        self.code
            .stack_depth(&self.stack_used, &timers.map(|root| root.function).collect::<Vec<_>>())
    }

    fn walk_root(&mut self) -> Step {
        loop {
            self.follow_path()?;
            let next = match self.strategy.merging {
                Some(merging) => self.dequeue(merging)?,
                None => self.backtrack(),
            };
            let Some(state) = next else { return Ok(()) };
            self.state = state;
        }
    }

    /// The latest branch that waits.
    fn backtrack(&mut self) -> Option<State> {
        let Some((state, open)) = self.pending.pop() else {
            self.forget_checkpoints();
            return None;
        };
        self.kept -= state.weight();
        self.close_checkpoints(open);
        Some(state)
    }

    fn follow_path(&mut self) -> Step {
        loop {
            self.insns += 1;
            if self.insns > self.strategy.budget {
                return Err(self.too_complex(format!(
                    "verifying it takes more than {} instructions",
                    findings::grouped(self.strategy.budget)
                )));
            }
            let is_junction = self.code.points[self.state.pc].is_junction;
            if is_junction && self.strategy.merging.is_none() && self.is_covered()? {
                return Ok(());
            }
            let op = self.code.ops[self.state.pc];
            match self.step(op)? {
                Flow::Next => self.state.jump(self.state.pc + op.slots()),
                Flow::Jumped => {}
                Flow::Ended => return Ok(()),
            }
            let merging =
                self.strategy.merging.filter(|_| self.code.points[self.state.pc].is_junction);
            if let Some(merging) = merging
                && self.must_wait(merging)?
            {
                return Ok(());
            }
        }
    }

    fn step(&mut self, op: Op) -> Step<Flow> {
        match op {
            Op::Arithmetic { op, dst, src } => self.arithmetic(op, dst, src)?,
            Op::Move { dst, src, narrow } => self.copy(dst, src, narrow)?,
            Op::SignExtend { dst, src, bytes, narrow } => {
                self.sign_extend(dst, src, bytes, narrow)?
            }
            Op::Negate { dst, narrow } => self.negate(dst, narrow)?,
            Op::Swap { dst, bytes, reverses } => self.swap(dst, bytes, reverses)?,
            Op::Load { dst, place, signed, ordered } => self.load(dst, place, signed, ordered)?,
            Op::Store { place, src, ordered } => self.store(place, src, ordered)?,
            Op::Atomic { place, src, fetch, compares } => {
                self.atomic(place, src, fetch, compares)?
            }
            Op::LoadPacket { index } => self.load_packet(index)?,
            Op::Constant { dst, number } => self.write(dst, Value::exactly(number))?,
            Op::Map { dst, index, offset: None } => {
                self.write(dst, Value::new(Kind::Map(index)))?
            }
            Op::Map { dst, index, offset: Some(offset) } => {
                self.write(
                    dst,
                    Value { offset: offset.into(), ..Value::new(Kind::MapValue(index)) },
                )?;
            }
            Op::Function { dst, to } => self.function_address(dst, to)?,
            Op::Symbol { dst, index } => {
                let nullable = self.code.has_kfunc(self.state.pc, index)?.is_none();
                let id = self.new_id();
                self.write(
                    dst,
                    Value { nullable, id, ..Value::new(Kind::Structure(Structure::Symbol)) },
                )?;
            }
            Op::ArenaCast | Op::Continued => {
                return Err(self.unknown("the rules for arenas are not known"));
            }
            control => {
                // Each of these may search the whole state.
                self.jumps += 1;
                self.work += self.state.weight();
                self.keep(0)?;
                return self.control(control);
            }
        }
        Ok(Flow::Next)
    }

    fn control(&mut self, op: Op) -> Step<Flow> {
        match op {
            Op::Jump { to } => self.state.jump(to),
            Op::Branch { test, left, right, to } => return self.branch(test, left, right, to),
            Op::MayGoto { to } => {
                let mut round = self.state.clone();
                round.progress += 1;
                round.jump(round.pc + 1);
                self.defer(round)?;
                self.state.jump(to);
            }
            Op::Call { to } => return self.call_function(to),
            Op::CallPointer(reg) => return self.call_pointer(reg),
            Op::Kernel(function) => return self.call_kernel(function),
            Op::Helper(number) => return Err(self.code.missing_helper(self.state.pc, number)),
            Op::Kfunc(index) => return Err(self.code.missing_kfunc(self.state.pc, index)),
            _ => return self.exit(),
        }
        Ok(Flow::Jumped)
    }

    /// Keeps a branch for later.
    fn defer(&mut self, state: State) -> Step {
        if let Some(merging) = self.strategy.merging {
            return self.enqueue(state, merging);
        }
        self.keep(state.weight())?;
        self.pending.push((state, self.checkpoints.open_count()));
        if self.pending.len() > MAX_PENDING && !self.rules.has(Rule::Merging) {
            return Err(self.too_complex(format!(
                "one path has more than {} open branches",
                findings::grouped(MAX_PENDING as u32)
            )));
        }
        Ok(())
    }

    /// Accounts for a copy of so many values.
    fn keep(&mut self, weight: usize) -> Step {
        self.kept += weight;
        self.work += weight;
        if weight > MAX_WEIGHT
            || self.kept > MAX_KEPT
            || self.work > MAX_WORK
            || self.origins.count() > MAX_ORIGINS
        {
            self.is_exhausted = true;
            return Err(self.unknown("the program has too many large states to follow them all"));
        }
        Ok(())
    }

    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn read(&mut self, reg: Reg) -> Step<Value> {
        let value = *self.state.reg(reg);
        if let Note::Returned(at) = value.note {
            return Err(findings::returned_stack(at as usize).because(self.state.pc, "used here"));
        } else if matches!(value.kind, Kind::Unset) {
            let message = "a variable or an argument is used before it has a value";
            return Err(self.refuse(
                "unset",
                message,
                "give it one on every path; clang -Wall may name it",
            ));
        }
        self.origins.mark(value.origin, Mark::Read);
        Ok(value)
    }

    /// Reads a register, and gives its number an identity that a copy can share.
    fn share(&mut self, reg: Reg) -> Step<Value> {
        let mut value = self.read(reg)?;
        if value.is_number() && !value.link.is_some() && value.range.constant().is_none() {
            value.link = Link::new(self.new_id());
            self.state.reg_mut(reg).link = value.link;
        }
        Ok(value)
    }

    fn operand(&mut self, operand: Operand) -> Step<Value> {
        match operand {
            Operand::Reg(reg) => self.read(reg),
            Operand::Constant(number) => Ok(Value::exactly(number)),
        }
    }

    fn write(&mut self, reg: Reg, value: Value) -> Step {
        if reg == xdplane_abi::opcode::FRAME_POINTER {
            return Err(self.refuse(
                "instruction",
                "the frame pointer r10 is read-only",
                "change a copy of it",
            ));
        }
        *self.state.reg_mut(reg) = value;
        Ok(())
    }

    /// Notes that the verdict depends on a number's range.
    fn depend_on(&mut self, value: &Value) {
        self.origins.mark(value.origin, Mark::Precise);
    }

    /// Whether a value is the number zero, which the verdict then depends on.
    fn is_null(&mut self, value: &Value) -> bool {
        let is_null = value.constant() == Some(0);
        if is_null {
            self.depend_on(value);
        }
        is_null
    }

    fn refuse(&self, code: &'static str, message: impl Into<String>, help: &str) -> Box<Finding> {
        Finding::new(self.state.pc, code, message, help)
    }

    fn unknown(&self, message: impl Into<String>) -> Box<Finding> {
        Finding::unknown(self.state.pc, message)
    }
}
