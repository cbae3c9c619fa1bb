//! The reference backend: one instruction at a time, with every access checked and no use of
//! the analysis's proofs.

pub(crate) mod audit;
mod observer;
mod provenance;
mod unwritten;

use std::sync::atomic::{Ordering, fence};

use xdplane_abi::map_type::Operation;
use xdplane_abi::{Errno, Helper};

pub(crate) use observer::{Observer, Snapshot};
use provenance::Bases;
use unwritten::Tracker;

use crate::analysis::unwritten::Tracking;
use crate::cfg::{Block, BlockId, Exit, Graph};
use crate::isa::{
    AccessKind, AtomicOp, Code, Cond, FRAME_POINTER, MemOperand, Op, Operand, Pc, SAVED,
    sign_extend,
};
use crate::limits::{MAX_CALL_DEPTH, MAX_TAIL_CALLS, STACK_SIZE};
use crate::pointer;
use crate::runtime::helpers::{self, Args, Outcome};
use crate::runtime::{CpuState, FaultKind, Frame, Machine, Origin, Resources, check_atomic};

pub(crate) type Registers = [u64; crate::isa::REGISTERS];

/// A program, ready to interpret.
pub(crate) struct Interpreter<'a> {
    pub id: u32,
    pub code: &'a Code,
    pub graph: &'a Graph,
    pub tracking: Option<&'a Tracking>,
    pub fuel: u32,
    pub resources: &'a Resources,
    pub targets: &'a dyn Interpreters,
}

/// Finds the programs that tail calls lead to.
pub(crate) trait Interpreters {
    /// With `finds_leaks`, it also follows the unwritten stack that causes no fault.
    fn interpreter(&self, id: u32, finds_leaks: bool) -> Option<Interpreter<'_>>;
}

/// What a call puts aside.
#[derive(Clone, Copy, Default)]
struct Caller {
    resume: Pc,
    saved: [u64; 4],
    saved_bases: [u64; 4],
}

impl Interpreter<'_> {
    /// Sets each frame's verdict, and adds to `cpu.faults`.
    pub(crate) fn run(
        &self,
        cpu: &mut CpuState,
        frames: &mut [Frame],
        observer: &mut impl Observer,
    ) {
        let (resources, program_type) = (self.resources, self.code.program_type());
        for (index, frame) in (cpu.next_packet()..).zip(frames) {
            cpu.packet = index as u32;
            let origin = Origin { program: self.id, pc: 0 };
            let mut machine = Machine { resources, program_type, cpu, frame, depth: 0, origin };
            frame.verdict = match self.run_packet(&mut machine, observer) {
                Ok(code) => code as u32,
                Err((pc, kind)) => {
                    cpu.record(Origin { pc, ..origin }.fault(index, kind));
                    0
                }
            };
        }
    }

    /// Returns r0, or where the program faulted.
    fn run_packet(
        &self,
        machine: &mut Machine<'_>,
        observer: &mut impl Observer,
    ) -> Result<u64, (Pc, FaultKind)> {
        let mut registers = Registers::default();
        let mut bases = Bases::new();
        let mut callers = [Caller::default(); MAX_CALL_DEPTH];
        let mut fuel = self.fuel;
        let mut pc = self.code.functions[self.code.entry].start;
        let mut tracker = self.tracking.map(|tracking| Tracker::new(tracking, self.graph));
        registers[1] = pointer::CONTEXT;
        observer.start();
        enter(machine, &mut registers, &mut bases.of, 0);
        loop {
            let snapshot =
                Snapshot { program: self.id, code: self.code, pc, registers: &registers, machine };
            observer.before(&snapshot);
            if let Some(tracker) = &mut tracker {
                tracker.before(&snapshot, observer).map_err(|kind| (pc, kind))?;
            }
            let target = match self.code.ops[pc] {
                Op::Jump { target } => target,
                Op::Branch { test, target } => {
                    let left = registers[usize::from(test.left)];
                    if !test.cond.holds(test.wide, left, operand(&registers, test.right)) {
                        pc += 1;
                        continue;
                    }
                    target
                }
                Op::Call { function } => {
                    let [saved, saved_bases] = [&registers, &bases.of]
                        .map(|all| std::array::from_fn(|i| all[SAVED.start + i]));
                    callers[machine.depth] = Caller { resume: pc + 1, saved, saved_bases };
                    enter(machine, &mut registers, &mut bases.of, machine.depth + 1);
                    self.code.functions[function].start
                }
                Op::Exit if machine.depth == 0 => return Ok(registers[0]),
                Op::Exit => {
                    machine.depth -= 1;
                    let Caller { resume, saved, saved_bases } = callers[machine.depth];
                    for (all, saved) in [(&mut registers, saved), (&mut bases.of, saved_bases)] {
                        all[1..SAVED.start].fill(0);
                        all[SAVED].copy_from_slice(&saved);
                        set_frame_pointer(machine, all);
                    }
                    resume
                }
                op => {
                    machine.origin.pc = pc;
                    let operand =
                        bases.check(op, &registers, machine).map_err(|kind| (pc, kind))?;
                    let call = |helper, machine: &mut Machine<'_>, args| {
                        self.call(helper, machine, args, observer)
                    };
                    execute(op, machine, &mut registers, call).map_err(|kind| (pc, kind))?;
                    bases.follow(op, operand, &registers, machine);
                    pc += 1;
                    continue;
                }
            };
            if self.graph.spends_fuel[pc] {
                fuel = fuel.checked_sub(1).ok_or((pc, FaultKind::out_of_fuel(self.fuel)))?;
            }
            pc = target;
        }
    }

    /// A tail call returns its target's verdict, or an error if it is not made.
    fn call<O: Observer>(
        &self,
        helper: &Helper,
        machine: &mut Machine<'_>,
        args: Args,
        observer: &mut O,
    ) -> Outcome {
        if !helper.is_tail_call() {
            return helpers::call(helper, machine, args);
        }
        let [context, map, index, ..] = args;
        machine.context(context)?;
        let id = machine.map(map, Operation::TailCall)?.reference(&(index as u32).to_le_bytes());
        let Machine { cpu, frame, depth, .. } = machine;
        let target = id.and_then(|id| self.targets.interpreter(id, observer.finds_leaks()));
        let Some(target) = target.filter(|_| cpu.tail_calls < MAX_TAIL_CALLS) else {
            return Ok(Errno::ENOENT.negated());
        };
        let (faults, frames) = (cpu.faults.len(), *depth as u32 + 1);
        cpu.tail_calls += 1;
        cpu.set_next_packet(cpu.packet as usize);
        cpu.frames_beneath += frames;
        match std::slice::from_mut(*frame) {
            frame if O::FOLLOWS_TAIL_CALLS => target.run(cpu, frame, observer),
            frame => target.run(cpu, frame, &mut ()),
        }
        cpu.frames_beneath -= frames;
        if cpu.faults.len() > faults { Err(FaultKind::RECORDED) } else { Ok(frame.verdict.into()) }
    }
}

/// Whatever a function has not been given starts at zero, so that every run is the same.
fn enter(
    machine: &mut Machine<'_>,
    registers: &mut Registers,
    bases: &mut Registers,
    depth: usize,
) {
    machine.depth = depth;
    machine.arena().zero(machine.cpu.stack_frame(depth), STACK_SIZE);
    for all in [registers, bases] {
        all[0] = 0;
        all[SAVED].fill(0);
        set_frame_pointer(machine, all);
    }
}

fn set_frame_pointer(machine: &Machine<'_>, registers: &mut Registers) {
    let start = pointer::to_start_of(machine.cpu.stack_frame(machine.depth));
    registers[usize::from(FRAME_POINTER)] = start + u64::from(STACK_SIZE);
}

/// Where a run goes from the end of a block. `callers` are the blocks whose calls are under way.
fn next_block(
    graph: &Graph,
    id: BlockId,
    callers: &mut Vec<BlockId>,
    registers: &Registers,
) -> BlockId {
    let Block { exit, next, .. } = graph.blocks[id];
    match exit {
        Exit::FallThrough => next,
        Exit::Jump(target) => target,
        Exit::Branch(test, target) => {
            let (left, right) = (registers[usize::from(test.left)], operand(registers, test.right));
            if test.cond.holds(test.wide, left, right) { target } else { next }
        }
        Exit::Call(callee) => {
            callers.push(id);
            graph.instances[callee].entry
        }
        Exit::Return => callers.pop().map_or(0, |caller| graph.blocks[caller].next),
    }
}

fn operand(registers: &Registers, operand: Operand) -> u64 {
    match operand {
        Operand::Reg(reg) => registers[usize::from(reg)],
        Operand::Imm(number) => number,
    }
}

/// Runs an instruction that does not jump.
#[inline]
fn execute(
    op: Op,
    machine: &mut Machine<'_>,
    registers: &mut Registers,
    call: impl FnOnce(&'static Helper, &mut Machine<'_>, Args) -> Outcome,
) -> Result<(), FaultKind> {
    let arena = machine.arena();
    let resolve = |place: MemOperand, kind| {
        let pointer = registers[usize::from(place.base)].wrapping_add_signed(place.offset.into());
        let addr = machine.resolve(pointer, place.size, kind)?;
        if op.is_ordered() { check_atomic(pointer, place.size).map(|()| addr) } else { Ok(addr) }
    };
    let (dst, result) = match op {
        Op::Alu { op, wide, dst, src } => {
            (dst, op.apply(wide, registers[usize::from(dst)], operand(registers, src)))
        }
        Op::MapHandle { dst, map } => (dst, pointer::map_handle(map)),
        Op::Global { dst, map, offset } => {
            let start = machine.resources.globals(map).map_or(0, |(_, start)| start);
            (dst, pointer::to_start_of(start).wrapping_add(offset.into()))
        }
        Op::Load { dst, from, signed, ordered } => {
            let number = arena.load(resolve(from, AccessKind::Read)?, from.size);
            if ordered {
                fence(Ordering::Acquire);
            }
            (dst, if signed { sign_extend(number, 8 * from.size) as u64 } else { number })
        }
        Op::Store { to, src, ordered } => {
            if ordered {
                fence(Ordering::Release);
            }
            arena.store(resolve(to, AccessKind::Write)?, to.size, operand(registers, src));
            return Ok(());
        }
        Op::Atomic { op, at, src } => {
            let (given, wide) = (registers[usize::from(src)], at.size == 8);
            let old = arena.update(resolve(at, AccessKind::Atomic)?, at.size, |old| match op {
                AtomicOp::Modify { op, .. } => op.apply(wide, old, given),
                AtomicOp::CompareExchange if Cond::Eq.holds(wide, old, registers[0]) => given,
                AtomicOp::CompareExchange => old,
            });
            let Some(dst) = op.result(src) else { return Ok(()) };
            (dst, old)
        }
        Op::Helper(helper) => {
            let result = call(helper, machine, std::array::from_fn(|i| registers[i + 1]))?;
            registers[1..SAVED.start].fill(0);
            (0, result)
        }
        // The loader let this through as unreachable, which only a forged pointer can undo.
        Op::Unsupported { .. } => return Err(FaultKind::forged(AccessKind::Read, 0)),
        Op::Nop
        | Op::Macro(_)
        | Op::Jump { .. }
        | Op::Branch { .. }
        | Op::Call { .. }
        | Op::Exit => return Ok(()),
    };
    registers[usize::from(dst)] = result;
    Ok(())
}
