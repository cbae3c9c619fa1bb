//! A fast loop that has the original's instructions, without its guards and repeated if they are few.

use super::Body;
use crate::ir::induction::{Induction, Linear, MOST_ROUNDS};
use crate::ir::{Block, Copies, Exit, FastMap, Memory, Value};
use crate::isa::{AluOp, Cond};

/// How far from its pointer an access may be.
const NEAR: i64 = 1 << 12;

/// An address that the fast loop steps along by itself, in 32 bits.
struct Pointer {
    linear: Linear,
    parameter: Value,
}

struct Copier<'a, 'b> {
    induction: &'b mut Induction<'a>,
    body: &'b Body,
    copies: &'b mut Copies,
    top: Block,
    pointers: Vec<Pointer>,
}

pub(super) fn add_loop(induction: &mut Induction<'_>, body: &Body, copies: &mut Copies) {
    // A guard takes about three instructions along.
    let repeats: u32 = match body.size.saturating_sub(3 * body.guards.len()) {
        ..=6 => 4,
        7..=16 => 2,
        _ if body.guards.len() > 1 => 1,
        _ => return,
    };
    let (b, parameters) = (induction.b, induction.parameters());
    let carried: Vec<_> =
        parameters.iter().filter(|it| !induction.is_counter(it.0)).copied().collect();
    let (start, top, done) = (b.block(), b.block(), b.block());
    let (rounds, round) = (b.parameter(start), b.parameter(top));
    let mut values: Vec<_> = carried.iter().map(|_| b.parameter(top)).collect();
    let state = |induction: &Induction<'_>, round, values: &[Value]| {
        let mut values = values.iter().copied();
        parameters
            .iter()
            .filter_map(|it| induction.in_round(it.0, round).or_else(|| values.next()))
            .collect::<Vec<_>>()
    };

    let mut copier = Copier { induction, body, copies, top, pointers: Vec::new() };
    b.enter(top);
    for repeat in 0..repeats {
        let args = state(copier.induction, b.add(round, repeat), &values);
        let copied = copier.copy_round(repeat, args);
        values = carried.iter().map(|(.., next)| *copied.get(next).unwrap_or(next)).collect();
    }
    let (pointers, next_round) = (copier.pointers, b.add(round, repeats));
    let moved = pointers
        .iter()
        .map(|it| b.alu(AluOp::Add, false, it.parameter, it.linear.step * i64::from(repeats)));
    let again = [vec![next_round], values.clone(), moved.collect()].concat();
    b.branch(b.compare(Cond::Lt, next_round, rounds), top.with(&again), done);
    b.enter(done);
    b.jump(induction.header.with(&state(induction, rounds, &values)));

    b.enter(start);
    let firsts = pointers.iter().map(|it| b.truncate(induction.first(it.linear), 32));
    b.jump(top.with(
        &[vec![b.constant(0)], carried.iter().map(|it| it.1).collect(), firsts.collect()].concat(),
    ));
    let rounds = induction.rounds(&body.guards, MOST_ROUNDS);
    b.enter(induction.preheader);
    let (rounds, original) = (
        b.folded_alu(AluOp::And, rounds, !u64::from(repeats - 1)),
        b.inspect(|it| it.edge((induction.preheader, 0)).clone()),
    );
    b.branch(rounds, start.with(&[rounds]), original);
}

impl Copier<'_, '_> {
    /// Appends a round that starts with these arguments, and continues at its end. Returns the copies.
    fn copy_round(&mut self, repeat: u32, args: Vec<Value>) -> FastMap<Value, Value> {
        let (b, header, latch) = (self.induction.b, self.induction.header, self.induction.latch);
        let blocks: FastMap<_, _> =
            self.induction.blocks().iter().map(|&it| (it, b.block())).collect();
        let (mut values, end) = (FastMap::default(), b.block());
        b.jump(blocks[&header].with(&args));
        for &block in self.induction.blocks() {
            let (data, copy) = (b.inspect(|it| it[block].clone()), blocks[&block]);
            b.edit(|it| it[copy].is_cold = data.is_cold);
            b.enter(copy);
            values.extend(data.parameters.iter().map(|&it| (it, b.parameter(copy))));
            for &value in data.insts.iter().filter(|it| !self.body.passed_checks.contains(it)) {
                let mut inst = b.inst(value);
                let stepped =
                    inst.op.memory().and_then(|memory| self.stepped(inst.args[0], memory, repeat));
                inst.args.iter_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
                if let (Some((base, offset)), Some(memory)) = (stepped, inst.op.memory_mut()) {
                    (inst.args[0], memory.offset) = (base, offset);
                }
                b.site.set(inst.site);
                values.insert(value, b.emit(inst.op, &inst.args));
            }
            let defined = data.parameters.iter().chain(&data.insts);
            defined
                .filter_map(|it| values.get_key_value(it))
                .for_each(|(&it, &new)| self.copies.add(it, copy, new));
            let mut exit = match self.body.decided.get(&block) {
                _ if block == latch => Exit::jump(end.into()),
                Some(&taken) => Exit::jump(data.exit.edges[taken].clone()),
                None => data.exit,
            };
            exit.uses_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
            exit.edges
                .iter_mut()
                .for_each(|edge| edge.to = *blocks.get(&edge.to).unwrap_or(&edge.to));
            b.end(exit);
        }
        b.enter(end);
        values
    }

    /// The pointer and the offset for an access whose address moves by a step.
    fn stepped(&mut self, base: Value, memory: Memory, repeat: u32) -> Option<(Value, i32)> {
        let linear = memory.space.is_in_arena().then(|| self.induction.linear(base, 32))??;
        let linear =
            Some(Linear { offset: linear.offset.wrapping_add(memory.offset.into()), ..linear })
                .filter(|it| (1..NEAR).contains(&it.step.abs()))?;
        let ahead = |it: &Pointer| i64::from(linear.offset.wrapping_sub(it.linear.offset) as i32);
        let is_near = |it: &Pointer| {
            (it.linear.base, it.linear.step) == (linear.base, linear.step) && ahead(it).abs() < NEAR
        };
        let index = self.pointers.iter().position(is_near).unwrap_or_else(|| {
            self.pointers.push(Pointer { linear, parameter: self.induction.b.parameter(self.top) });
            self.pointers.len() - 1
        });
        let pointer = &self.pointers[index];
        Some((pointer.parameter, (ahead(pointer) + i64::from(repeat) * linear.step) as i32))
    }
}
