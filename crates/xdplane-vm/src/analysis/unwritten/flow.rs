//! What each instruction does to the shadow.

use std::ops::Range as Bytes;

use super::alu::{self, Tracked};
use super::mask::Index;
use super::{Cell, Mask, Node, Step};
use crate::analysis::bytewise::{Fact, Facts, frame, on_stack, register};
use crate::analysis::{Access, Analysis, Pointer, Region, State, Value};
use crate::cfg::{BlockId, Exit};
use crate::isa::{AccessKind, AluOp, MemOperand, Op, Operand, Pc, Reg, SAVED};
use crate::runtime::unwritten::Sink;

/// The bits of one byte of the shadow that some path sets, and those that every path does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Bits {
    may: u8,
    must: u8,
}

impl Fact for Bits {
    fn join(&self, other: &Self) -> Self {
        Self { may: self.may | other.may, must: self.must & other.must }
    }
}

/// One pass through one block.
pub(super) struct Flow<'a> {
    pub analysis: &'a Analysis<'a>,
    wanted: fn(Sink) -> bool,
    facts: Facts<Bits>,
    /// The instruction that new steps precede.
    pub pc: Pc,
    steps: Vec<(Pc, Step)>,
    /// The instruction after the last helper that writes only if it succeeds.
    pub after_load: Option<Pc>,
    /// The same, for one that is taken to succeed.
    pub after_success: Option<Pc>,
}

/// Each block's steps, if any of them is a check.
pub(super) fn steps(
    analysis: &Analysis<'_>,
    wanted: fn(Sink) -> bool,
) -> Option<Vec<Vec<(Pc, Step)>>> {
    // No block could start the shadow. Compilers never loop back to the first instruction.
    if analysis.graph.is_loop_head(0) {
        return None;
    }
    let through = |id, facts| through(analysis, wanted, id, facts);
    let mut has_checks = false;
    let entries = analysis.solve(Facts::new(analysis.flat_size()), |id, facts| {
        let (steps, edges) = through(id, facts);
        has_checks |= steps.iter().any(|(_, step)| matches!(step, Step::Check(..)));
        edges
    });
    let mut blocks = vec![Vec::new(); analysis.graph.blocks.len()];
    for (id, facts) in entries.filter(|_| has_checks)? {
        blocks[id] = through(id, facts).0;
    }
    blocks.iter().flatten().any(|(_, step)| matches!(step, Step::Check(..))).then_some(blocks)
}

type Edges = Vec<(BlockId, Facts<Bits>)>;

/// A block's steps, and the facts on each edge out of it.
fn through(
    analysis: &Analysis<'_>,
    wanted: fn(Sink) -> bool,
    id: BlockId,
    entry: Facts<Bits>,
) -> (Vec<(Pc, Step)>, Edges) {
    let start = |after_success| {
        let (facts, pc) = (entry.clone(), analysis.graph.blocks[id].body.start);
        Flow { analysis, wanted, facts, pc, steps: Vec::new(), after_load: None, after_success }
    };
    let mut flow = start(None);
    let Some(state) = flow.block(id) else { return Default::default() };
    let mut edges: Edges =
        analysis.followers(id, state).map(|to| (to, flow.facts.clone())).collect();
    // The buffer is written on an edge that a failure cannot take.
    if let Some(pc) = flow.after_load {
        let (mut success, failed) = (start(Some(pc)), analysis.after_failure(id, pc));
        success.block(id);
        for (_, facts) in edges.iter_mut().filter(|(to, _)| !failed.contains(to)) {
            *facts = success.facts.clone();
        }
    }
    (flow.steps, edges)
}

impl Flow<'_> {
    /// Returns the state at its end.
    fn block(&mut self, id: BlockId) -> Option<State> {
        let (analysis, block) = (self.analysis, &self.analysis.graph.blocks[id]);
        if id == 0 {
            self.enter(0);
        }
        let visit = |pc, op, state: &State| {
            self.pc = pc;
            self.instruction(op, state);
        };
        let state = analysis.walk(id, visit)?;
        self.pc = block.body.end;
        match block.exit {
            Exit::Branch(test, target) => {
                let [left, right] = [Operand::Reg(test.left), test.right];
                if self.shadow(&state, left).may | self.shadow(&state, right).may != 0 {
                    let [left, right] = [left, right].map(|it| self.tracked(&state, it));
                    let open = alu::outcome(test, left, right);
                    let is_sure = analysis.decides([target, block.next]);
                    self.check(if is_sure { Sink::Decision } else { Sink::Test }, vec![open]);
                }
            }
            Exit::Call(_) => self.enter(state.depth() + 1),
            Exit::Return if state.depth() == 0 => {
                self.check(Sink::Verdict, vec![self.shadow(&state, Operand::Reg(0)).low(32)]);
            }
            Exit::Return => self.clear(1..SAVED.start, 0),
            Exit::FallThrough | Exit::Jump(_) => {}
        }
        Some(state)
    }

    /// In Linux a new frame holds what earlier calls left.
    fn enter(&mut self, depth: usize) {
        self.fill(frame(depth), u8::MAX);
        self.clear(if depth == 0 { 0..SAVED.start } else { 0..1 }, depth);
        self.clear(SAVED, depth);
    }

    fn instruction(&mut self, op: Op, state: &State) {
        let (dst, shadow) = match op {
            Op::Alu { op, wide, dst, src } => {
                let operands = [Operand::Reg(dst), src];
                if operands.iter().all(|&it| self.shadow(state, it).may == 0) {
                    (dst, Mask::ZERO)
                } else {
                    let [left, right] = operands.map(|it| self.tracked(state, it));
                    (dst, alu::result(op, wide, left, right))
                }
            }
            Op::Load { dst, from, signed: false, .. } => (dst, self.load(state, from)),
            Op::Load { dst, from, signed: true, .. } => {
                (dst, self.load(state, from).moved(AluOp::SignExtend(8 * from.size as u8), 0))
            }
            Op::Store { to, src, .. } => return self.store(state, to, self.shadow(state, src)),
            Op::Atomic { op, at, src } => {
                self.store(state, at, self.shadow(state, Operand::Reg(src)));
                let Some(dst) = op.result(src) else { return };
                (dst, Mask::ZERO)
            }
            Op::Helper(helper) => return self.call(helper, state),
            Op::MapHandle { dst, .. } | Op::Global { dst, .. } | Op::Unsupported { dst, .. } => {
                (dst, Mask::ZERO)
            }
            _ => return,
        };
        self.set(Cell::fixed(register(dst, state.depth())), shadow);
    }

    pub(super) fn shadow(&self, state: &State, operand: Operand) -> Mask {
        match operand {
            Operand::Reg(reg) => self.read(Cell::fixed(register(reg, state.depth()))),
            Operand::Imm(_) => Mask::ZERO,
        }
    }

    fn tracked(&self, state: &State, operand: Operand) -> Tracked {
        Tracked { value: Mask::value(state, operand), shadow: self.shadow(state, operand) }
    }

    pub(super) fn load(&self, state: &State, from: MemOperand) -> Mask {
        cell(state, from).map_or(Mask::ZERO, |cell| self.read(cell))
    }

    fn store(&mut self, state: &State, to: MemOperand, shadow: Mask) {
        let shadow = shadow.low(8 * to.size);
        match (cell(state, to), state.reg(to.base)) {
            (Some(cell), _) => self.set(cell, shadow),
            (_, Value::Pointer(Pointer { region: Region::Packet { .. }, .. })) => {
                self.check(Sink::Packet, vec![shadow]);
            }
            (_, Value::Pointer(Pointer { region: Region::Slice(slice), .. })) => {
                let sink = if slice.backing.may_be_packet() { Sink::Packet } else { Sink::Store };
                self.check(sink, vec![shadow]);
                slice.on_stack().inspect(|buffer| self.fill(on_stack(buffer), 0));
            }
            (_, Value::Pointer(Pointer { region: Region::Value { .. }, .. })) => {
                self.check(Sink::Store, vec![shadow]);
            }
            _ => self.assume_written(state, &state.access(to, AccessKind::Write)),
        }
    }

    /// For a write that may have gone anywhere within its bounds.
    pub(super) fn assume_written(&mut self, state: &State, access: &Access) {
        match access {
            _ if let Some(within) = access.on_stack() => self.fill(on_stack(within), 0),
            Access::Unknown { may_be_stack: true } => {
                (0..=state.depth()).for_each(|depth| self.fill(frame(depth), 0));
            }
            _ => {}
        }
    }

    pub(super) fn read(&self, cell: Cell) -> Mask {
        let bytes = cell.within.clone().map(|at| *self.facts.get(at));
        let (mut may, mut must) = (0, 0);
        let mut add = |(byte, bits): (u32, Bits)| {
            may |= u64::from(bits.may) << (8 * byte);
            must |= u64::from(bits.must) << (8 * byte);
        };
        if cell.index.is_none() {
            (0..).zip(bytes).for_each(&mut add);
        } else if let Some(any) = bytes.reduce(|a, b| a.join(&b)) {
            (0..cell.size).for_each(|byte| add((byte, any)));
        }
        Mask::new(may, must, || Node::Shadow(cell))
    }

    pub(super) fn set(&mut self, cell: Cell, mask: Mask) {
        let byte = |at: usize| Bits {
            may: (mask.may >> (8 * at)) as u8,
            must: (mask.must >> (8 * at)) as u8,
        };
        let any = (1..cell.size as usize).fold(byte(0), |any, at| any.join(&byte(at)));
        for (offset, at) in cell.within.clone().enumerate() {
            let bits =
                if cell.index.is_none() { byte(offset) } else { self.facts.get(at).join(&any) };
            self.facts.set(at, bits);
        }
        self.steps.push((self.pc, Step::Set(cell, mask)));
    }

    fn fill(&mut self, bytes: Bytes<usize>, bits: u8) {
        self.facts.fill(bytes.clone(), Bits { may: bits, must: bits });
        self.steps.push((self.pc, Step::Fill(bytes, bits)));
    }

    pub(super) fn clear(&mut self, regs: Bytes<usize>, depth: usize) {
        let [first, last] = [regs.start, regs.end - 1].map(|reg| register(reg as Reg, depth));
        self.fill(first.start..last.end, 0);
    }

    pub(super) fn check(&mut self, sink: Sink, words: Vec<Mask>) {
        if (self.wanted)(sink) && words.iter().any(|word| word.may != 0) {
            self.steps.push((self.pc, Step::Check(sink, words)));
        }
    }
}

/// The shadow of a place, if that is on the stack.
pub(super) fn cell(state: &State, place: MemOperand) -> Option<Cell> {
    match state.access(place, AccessKind::Read) {
        Access::Slot(slot) => Some(Cell::fixed(on_stack(&slot))),
        Access::Stack { within, .. } if within.bytes.len() >= place.size as usize => {
            let offset = i64::from(place.offset) - i64::from(within.bytes.start);
            let index = Some(Index { base: place.base, offset, depth: within.depth });
            Some(Cell { within: on_stack(&within), size: place.size, index })
        }
        _ => None,
    }
}
