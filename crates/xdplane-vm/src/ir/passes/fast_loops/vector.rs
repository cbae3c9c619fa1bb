//! A fast loop that makes as many rounds at once as a vector has lanes.
//!
//! It takes loops that walk through memory an element at a time, and whose rounds depend on each other
//! only through counters and reductions: sums, copies, comparisons and searches. If some round of a
//! vector would leave the loop or take a cold path, the original loop takes over before that round.

use super::Body;
use super::lanes::Lanes;
use super::masks::{Mask, Vectors};
use super::reductions::{MOST_ROUNDS, Reduction};
use crate::ir::induction::{Induction, Linear};
use crate::ir::{Block, Effects, Inst, Memory, Op, Space, VECTOR_BYTES, Value, VectorOp};
use crate::isa::{AluOp, Cond};
use crate::runtime::Resources;

struct Vectoriser<'a, 'b> {
    induction: &'b mut Induction<'a>,
    body: &'b Body,
    v: Vectors<'a>,
    has_exclusive_access: bool,
    /// Those that are not guards, each with its block.
    checks: Vec<(Block, Value)>,
    stores: Vec<(Block, Inst, Memory)>,
    reductions: Vec<Reduction>,
    /// Goes to the original loop. Takes a position and the totals.
    hand_over: Block,
    /// Where a load and a store start that may be near each other.
    neighbours: Vec<[Linear; 2]>,
}

/// Returns `None`, with the loop as it was, if it cannot be done.
///
/// A *position* is a count of rounds times the size of a lane, and so an offset from each first address.
pub(super) fn add_loop(
    induction: &mut Induction<'_>,
    body: &Body,
    resources: &Resources,
) -> Option<()> {
    let mut this = resources
        .code_generator
        .has_vectors()
        .then(|| Vectoriser::new(induction, body, resources))??;
    let (b, v, hand_over) = (this.v.b, this.v, this.hand_over);
    let [start, top, tail] = [(); 3].map(|()| b.block());
    let with =
        |block: Block, position, totals: &[Value]| block.with(&[&[position], totals].concat());
    b.enter(start);
    let (end, zeroes) = (b.parameter(start), vec![v.splat(0); this.reductions.len()]);
    let whole = b.and(end, !u64::from(VECTOR_BYTES - 1));
    b.branch(whole, with(top, b.constant(0), &zeroes), with(tail, b.constant(0), &zeroes));

    let (position, totals) = this.enter(top);
    let totals = this.rounds([position, position], Mask::ALL, &totals)?;
    let next = b.add(position, VECTOR_BYTES);
    b.branch(b.compare(Cond::Lt, next, whole), with(top, next, &totals), with(tail, next, &totals));

    // The rest fills part of a vector. A load may reach past the end, but a store goes back instead.
    let (position, totals) = this.enter(tail);
    b.guard(b.compare(Cond::Lt, position, end), with(hand_over, position, &totals));
    let first = if this.stores.is_empty() { position } else { b.sub(end, VECTOR_BYTES) };
    let lanes_before = |position| v.first(b.shr(b.sub(position, first), v.size.ilog2()));
    let active =
        if this.stores.is_empty() { lanes_before(end) } else { lanes_before(position).is(false) };
    let totals = this.rounds([first, position], active, &totals)?;
    b.jump(with(hand_over, end, &totals));

    let (position, totals) = this.enter(hand_over);
    let (round, mut reductions) =
        (b.shr(position, v.size.ilog2()), this.reductions.iter().zip(totals));
    let args = this.induction.parameters().into_iter().map(|(parameter, first, _)| {
        this.induction
            .in_round(parameter, round)
            .or_else(|| reductions.next().map(|(it, totals)| it.result(v, first, totals, round)))
    });
    b.jump(this.induction.header.with(&args.collect::<Option<Vec<_>>>()?));
    this.start_with(start);
    Some(())
}

impl<'a, 'b> Vectoriser<'a, 'b> {
    fn new(
        induction: &'b mut Induction<'a>,
        body: &'b Body,
        resources: &Resources,
    ) -> Option<Self> {
        let (b, mut size, mut written, mut checks, mut stores) =
            (induction.b, None, Effects::NONE, Vec::new(), Vec::new());
        for &block in induction.blocks().iter().filter(|&&block| !b.inspect(|it| it[block].is_cold))
        {
            for value in b.inspect(|it| it[block].insts.clone()) {
                let inst = b.inst(value);
                match inst.op {
                    // A vector's loads all come before its stores.
                    Op::Load(memory) | Op::Store(memory)
                        if !written.overlaps(Effects::of_space(memory.space)) =>
                    {
                        size = size.or(induction.linear(inst.args[0], 32).map(|it| it.step));
                        written |= inst.op.effects();
                        stores.extend(inst.op.has_effect().then_some((block, inst, memory)));
                    }
                    Op::Require => checks.extend(
                        (!body.passed_checks.contains(&value)).then_some((block, inst.args[0])),
                    ),
                    _ => (inst.op.is_pure()).then_some(())?,
                }
            }
        }
        let v = Vectors { b, size: size.filter(|it| [1, 2, 4, 8].contains(it))? as u32 };
        let carried = induction.parameters().into_iter().filter(|it| !induction.is_counter(it.0));
        let reductions = carried
            .map(|(parameter, _, next)| Reduction::of(induction, parameter, next))
            .collect::<Option<_>>()?;
        let has_exclusive_access = resources.has_exclusive_access();
        Some(Self {
            induction,
            body,
            v,
            has_exclusive_access,
            checks,
            stores,
            reductions,
            hand_over: b.block(),
            neighbours: Vec::new(),
        })
    }

    /// Enters a block that takes a position and the totals.
    fn enter(&self, block: Block) -> (Value, Vec<Value>) {
        let (b, position) = (self.v.b, self.v.b.parameter(block));
        let totals: Vec<_> = self.reductions.iter().map(|_| b.parameter(block)).collect();
        totals.iter().for_each(|&it| {
            b.edit(|function| function[it].op = Op::Vector(VectorOp::Parameter, 1))
        });
        b.enter(block);
        (position, totals)
    }

    /// Makes the `active` rounds of the vector at `first`, which start at `position`. Returns the totals.
    fn rounds(
        &mut self,
        [first, position]: [Value; 2],
        active: Mask,
        totals: &[Value],
    ) -> Option<Vec<Value>> {
        let (b, v) = (self.v.b, self.v);
        let lanes = &mut Lanes::new(self.induction, self.body, v, first);
        let mut unusual = Mask::NONE;
        for &(block, test) in &self.checks {
            unusual = v.or(unusual, v.and(lanes.block(block)?, lanes.test(test)?.is(false)));
        }
        for &block in lanes.induction.blocks() {
            for (index, edge) in (0..).zip(b.inspect(|it| it[block].exit.edges.clone())) {
                if lanes.is_unusual(edge.to) {
                    unusual = v.or(unusual, lanes.edge((block, index))?);
                }
            }
        }
        if unusual != Mask::NONE {
            let (bytes, found, usual) = (v.as_number(v.and(unusual, active)), b.block(), b.block());
            b.branch(bytes, found, usual);
            b.enter(found);
            // Rounds that change nothing need not be made again.
            let changes_nothing = self.stores.is_empty() && self.reductions.is_empty();
            let resumed = if changes_nothing {
                b.add(first, b.emit(Op::TrailingZeros, &[bytes]))
            } else {
                position
            };
            b.jump(self.hand_over.with(&[&[resumed], totals].concat()));
            b.enter(usual);
        }
        let totals = self
            .reductions
            .iter()
            .zip(totals)
            .map(|(it, &totals)| it.accumulate(lanes, active, totals))
            .collect::<Option<_>>()?;

        let mut stores = Vec::new();
        for (block, inst, memory) in &self.stores {
            let (address, linear) =
                lanes.address(inst.args[0], *memory).filter(|_| memory.size == v.size)?;
            stores.push((
                memory.space,
                address,
                linear,
                lanes.block(*block)?,
                lanes.value(inst.args[1])?,
            ));
        }
        for (space, address, linear, mut changed, mut vector) in stores {
            // A round that is made twice stores the same again, unless it reads what has been stored.
            if lanes
                .loads
                .iter()
                .any(|load| self.stores.iter().any(|store| store.2.space == load.0))
            {
                changed = v.and(changed, active);
            }
            if changed != Mask::ALL {
                // Writing the other lanes back could undo another thread's store.
                (space != Space::Value || self.has_exclusive_access).then_some(())?;
                vector = v.blend(changed, vector, b.load(space, address, VECTOR_BYTES));
            }
            b.store(space, address, VECTOR_BYTES, vector);
            self.neighbours
                .extend(lanes.loads.iter().filter(|it| it.0 == space).map(|it| [it.1, linear]));
        }
        Some(totals)
    }

    /// Makes the preheader go to `start`, with the position at which the fast loop ends.
    fn start_with(&mut self, start: Block) {
        let (b, preheader) = (self.v.b, self.induction.preheader);
        let rounds = self.induction.rounds(&self.body.guards, MOST_ROUNDS);
        b.enter(preheader);
        let (end, original) = (
            b.folded_alu(AluOp::Shl, rounds, self.v.size.ilog2()),
            b.inspect(|it| it.edge((preheader, 0)).clone()),
        );
        // A store that is less than a vector ahead of a load feeds a later round of the same vector.
        let gaps: Vec<_> = self
            .neighbours
            .iter()
            .map(|&[load, store]| {
                let bases = b.folded_alu(AluOp::Sub, store.base, load.base);
                b.folded_alu(AluOp::Add, bases, store.offset - load.offset - 1)
            })
            .collect();
        for gap in gaps {
            b.guard(
                b.folded(Op::Compare(Cond::Ge, false), &[gap, b.constant(VECTOR_BYTES - 1)]),
                original.clone(),
            );
        }
        let shortest = if self.stores.is_empty() { 4 * self.v.size } else { VECTOR_BYTES };
        b.branch(b.compare(Cond::Ge, end, shortest), start.with(&[end]), original);
    }
}
