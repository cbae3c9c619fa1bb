//! The shape of the code: its functions, where paths meet, and which registers are still needed.

use xdplane_object::btf::{Btf, Kind, Linkage, TypeId};

use super::{Code, Function, Op, Operand, Reg, Signature};
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::tables::{Callback, Effect, Returns};

/// What is known of one instruction before any path is followed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// The index of its function.
    pub function: u32,
    /// The registers that may be read before they are written, as a set of bits.
    pub live: u16,
    /// Paths are compared here.
    pub is_junction: bool,
    /// It starts a round of a loop that the kernel ends at run time.
    pub is_round: bool,
    /// The last instruction that jumps back to it.
    pub loop_end: Option<u32>,
}

impl Code<'_> {
    pub(super) fn find_functions(&mut self) -> Step {
        let mut starts = vec![0];
        for (pc, &op) in self.ops.iter().enumerate() {
            if let Op::Call { to } | Op::Function { to, .. } = op {
                if matches!(self.ops.get(to), None | Some(Op::Continued)) {
                    return Err(malformed(pc, "this names a function outside the program"));
                }
                starts.push(to);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let mut described: Vec<_> = self.program.functions.iter().collect();
        described.sort_by_key(|function| function.start);
        let ends = starts.iter().skip(1).copied().chain([self.ops.len()]);
        for (index, (&start, end)) in (0..).zip(starts.iter().zip(ends)) {
            let described =
                described.binary_search_by_key(&start, |it| it.start).ok().map(|at| described[at]);
            let typed = self.program.btf.zip(described.and_then(|function| function.type_id));
            let global = typed.filter(|(btf, id)| {
                start > 0
                    && matches!(btf.get(*id).kind, Kind::Function { linkage: Linkage::Global, .. })
            });
            if index > 0
                && let Some(pc) = (start..end).find(|&pc| self.ops[pc].can_end_function())
                && !typed.is_some_and(returns_integer)
                && !(typed.is_some() && self.rules.has(Rule::TailCallers))
            {
                let message = "a function that makes a tail call or a load of classic BPF must be declared to return an integer";
                return Err(Finding::new(
                    pc,
                    "function",
                    message,
                    "make it return `int` and compile with -g, or inline it",
                ));
            }
            self.functions.push(Function {
                name: described.map_or_else(|| format!("function {index}"), |it| it.name.clone()),
                insns: start..end,
                global: global
                    .map(|(btf, id)| Signature::read(btf, id, start, self.hook, self.rules)),
                moves_packet: false,
            });
            self.points[start..end].iter_mut().for_each(|point| point.function = index);
        }
        Ok(())
    }

    /// Checks that control stays within each function and can reach all of it.
    pub(super) fn check_flow(&mut self) -> Step {
        let (mut seen, mut pending) = (vec![false; self.ops.len()], vec![0]);
        while let Some(pc) = pending.pop() {
            if std::mem::replace(&mut seen[pc], true) {
                continue;
            }
            let (op, own) = (self.ops[pc], self.function_at(pc).insns.clone());
            for next in op.successors(pc) {
                if !own.contains(&next) || matches!(self.ops[next], Op::Continued) {
                    return Err(malformed(
                        pc,
                        match op.target() == Some(next) {
                            true => "this jumps to no instruction of its function",
                            false => "the function can run past its last instruction",
                        },
                    ));
                }
                pending.push(next);
            }
            if let Op::Call { to } | Op::Function { to, .. } = op {
                pending.push(to);
            }
            self.mark_junctions(pc);
        }
        let is_lost = |&pc: &usize| !seen[pc] && !matches!(self.ops[pc], Op::Continued);
        match (0..self.ops.len()).find(is_lost) {
            Some(pc) => Err(malformed(pc, "no path reaches this instruction")),
            None => Ok(()),
        }
    }

    fn mark_junctions(&mut self, pc: usize) {
        let op = self.ops[pc];
        let is_round = match op {
            Op::Kernel(function) => {
                matches!(function.returns, Returns::Item(_))
                    || matches!(function.effect, Effect::Calls(callback) if callback != Callback::Timer)
            }
            _ => matches!(op, Op::MayGoto { .. }),
        };
        self.points[pc].is_round = is_round;
        self.points[pc].is_junction |=
            is_round || matches!(op, Op::Branch { .. } | Op::Call { .. });
        if let Op::Kernel(_) | Op::CallPointer(_) | Op::Call { .. } | Op::Function { .. } = op {
            self.points[pc + op.slots()].is_junction = true;
        }
        if let Op::Call { to } | Op::Function { to, .. } = op {
            self.points[to].is_junction = true;
        }
        if let Some(to) = op.target() {
            let point = &mut self.points[to];
            point.is_junction = true;
            point.loop_end = point.loop_end.max((to <= pc).then_some(pc as u32));
        }
    }

    /// For each instruction, those that can come just before it by a step that `is_possible`.
    pub(super) fn predecessors(
        &self,
        is_possible: impl Fn(usize, usize) -> bool,
    ) -> Vec<Vec<usize>> {
        let mut before = vec![Vec::new(); self.ops.len()];
        for (pc, op) in self.ops.iter().enumerate() {
            op.successors(pc)
                .filter(|&next| is_possible(pc, next))
                .for_each(|next| before[next].push(pc));
        }
        before
    }

    /// Works backwards until no instruction learns anything new from those that follow it.
    pub(super) fn find_live_registers(&mut self) {
        let before = self.predecessors(|_, _| true);
        let mut pending: Vec<_> = (0..self.ops.len()).collect();
        while let Some(pc) = pending.pop() {
            let (reads, writes) = registers(self.ops[pc]);
            let after =
                self.ops[pc].successors(pc).fold(0, |live, next| live | self.points[next].live);
            let live = after & !writes | reads;
            if std::mem::replace(&mut self.points[pc].live, live) != live {
                pending.extend(&before[pc]);
            }
        }
    }

    /// For each instruction, whether steps that are possible lead from it to a return.
    pub fn can_return(&self, is_possible: impl Fn(usize, usize) -> bool) -> Vec<bool> {
        let (before, mut can) = (self.predecessors(is_possible), vec![false; self.ops.len()]);
        let mut pending: Vec<_> =
            (0..self.ops.len()).filter(|&pc| matches!(self.ops[pc], Op::Exit)).collect();
        while let Some(pc) = pending.pop() {
            if !std::mem::replace(&mut can[pc], true) {
                pending.extend(&before[pc]);
            }
        }
        can
    }

    /// Finds the functions that can move the packet, themselves or through others.
    pub(super) fn find_packet_movers(&mut self) {
        let (mut callers, mut pending) = (vec![Vec::new(); self.functions.len()], Vec::new());
        for (op, point) in self.ops.iter().zip(&self.points) {
            match *op {
                Op::Call { to } | Op::Function { to, .. } => {
                    callers[self.points[to].function as usize].push(point.function as usize);
                }
                Op::Kernel(function) => {
                    let moves = [Effect::MovesPacket, Effect::TailCall, Effect::WritesDynptr];
                    pending.extend(
                        moves.contains(&function.effect).then_some(point.function as usize),
                    );
                }
                _ => {}
            }
        }
        while let Some(index) = pending.pop() {
            self.functions[index].moves_packet = true;
            pending.append(&mut callers[index]);
        }
    }
}

fn returns_integer((btf, id): (&Btf, TypeId)) -> bool {
    let Kind::Function { prototype, .. } = btf.get(id).kind else { return false };
    matches!(*btf.kind_of(prototype), Kind::Prototype { returns, .. } if matches!(btf.kind_of(returns), Kind::Int { .. } | Kind::Enum { .. }))
}

pub(super) fn malformed(pc: usize, message: &str) -> Box<Finding> {
    let help = "look for undefined behaviour or inline assembly here; a compiler makes no such code otherwise";
    Finding::new(pc, "instruction", message, help)
}

/// The registers that an operation reads, and those that it writes.
fn registers(op: Op) -> (u16, u16) {
    const SCRATCH: u16 = 0x3f;
    let of = |reg: Reg| 1u16 << reg;
    let maybe = |reg: Option<Reg>| reg.map_or(0, of);
    let operand = |src| if let Operand::Reg(reg) = src { of(reg) } else { 0 };
    match op {
        Op::Arithmetic { dst, src, .. } => (of(dst) | operand(src), 0),
        Op::Move { dst, src, .. } => (operand(src), of(dst)),
        Op::SignExtend { dst, src, .. } => (of(src), of(dst)),
        Op::Negate { dst, .. } | Op::Swap { dst, .. } => (of(dst), 0),
        Op::Load { dst, place, .. } => (of(place.base), of(dst)),
        Op::Store { place, src, .. } => (of(place.base) | operand(src), 0),
        Op::Atomic { place, src, fetch, .. } => (of(place.base) | of(src) | maybe(fetch), 0),
        Op::LoadPacket { index } => (of(6) | maybe(index), SCRATCH),
        Op::Constant { dst, .. }
        | Op::Map { dst, .. }
        | Op::Function { dst, .. }
        | Op::Symbol { dst, .. } => (0, of(dst)),
        Op::Branch { left, right, .. } => (of(left) | operand(right), 0),
        Op::Kernel(function) => ((2 << function.args.len()) - 2, SCRATCH),
        Op::Call { .. } | Op::Helper(_) | Op::Kfunc(_) => (SCRATCH & !1, SCRATCH),
        Op::CallPointer(reg) => (SCRATCH & !1 | of(reg), SCRATCH),
        Op::Exit => (of(0), 0),
        Op::Jump { .. } | Op::MayGoto { .. } | Op::Continued | Op::ArenaCast => (0, 0),
    }
}
