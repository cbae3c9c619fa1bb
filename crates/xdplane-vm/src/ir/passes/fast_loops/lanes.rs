//! Works out a loop's values for many rounds at once, with a round in each lane of a vector.
//!
//! A lane has only the low bits of its value. That is enough for most arithmetic, but a comparison or
//! a shift down needs operands that are known to fit. Both sides of every branch are worked out, and a
//! mask says which rounds take each.

use super::Body;
use super::masks::{Mask, Vectors};
use crate::ir::induction::{Induction, Linear};
use crate::ir::{
    Address, Block, EdgeId, FastMap, Inst, Memory, Op, Order, Space, Terminator, VECTOR_BYTES,
    Value, VectorOp,
};
use crate::isa::{AluOp, Cond, mask, sign_extend};

pub(super) struct Lanes<'a, 'b> {
    pub induction: &'b mut Induction<'a>,
    body: &'b Body,
    pub v: Vectors<'a>,
    /// The first lane's round, times the size of a lane.
    position: Value,
    values: FastMap<Value, Value>,
    tests: FastMap<Value, Mask>,
    blocks: FastMap<Block, Mask>,
    /// Where each load starts in the loop's first round.
    pub loads: Vec<(Space, Linear)>,
}

impl<'a, 'b> Lanes<'a, 'b> {
    pub(super) fn new(
        induction: &'b mut Induction<'a>,
        body: &'b Body,
        v: Vectors<'a>,
        position: Value,
    ) -> Self {
        let (values, tests, blocks, loads) = Default::default();
        Self { induction, body, v, position, values, tests, blocks, loads }
    }

    /// `None` for a value that cannot be worked out in lanes.
    pub(super) fn value(&mut self, value: Value) -> Option<Value> {
        if let Some(&vector) = self.values.get(&value) {
            return Some(vector);
        }
        let (v, Inst { op, args, .. }) = (self.v, self.v.b.inst(value));
        let vector = match op {
            _ if self.induction.is_invariant(value) => v.splat(value),
            Op::Parameter if self.induction.home(value) == Some(self.induction.header) => {
                self.counter(value)?
            }
            Op::Parameter => {
                let mut ways = self.induction.merged(value)?;
                ways.retain(|&((from, _), _)| !self.is_cold(from));
                let last = self.value(ways.pop()?.1)?;
                ways.into_iter().try_fold(last, |rest, (edge, arg)| {
                    Some(v.blend(self.edge(edge)?, self.value(arg)?, rest))
                })?
            }
            Op::Load(memory) => self.load(args[0], memory)?,
            Op::Compare(..) => v.keep(self.test(value)?, v.splat(1)),
            Op::Select => v.blend(self.test(args[0])?, self.value(args[1])?, self.value(args[2])?),
            Op::Alu(op, wide) => {
                let result = self.arithmetic(op, wide, &args)?;
                if wide || v.size < 8 { result } else { v.with(VectorOp::And, result, mask(32)) }
            }
            _ => return None,
        };
        self.values.insert(value, vector);
        Some(vector)
    }

    fn counter(&mut self, parameter: Value) -> Option<Value> {
        let (v, b) = (self.v, self.v.b);
        let linear = self
            .induction
            .linear(parameter, v.bits())
            .filter(|it| it.step > 0 && it.step.count_ones() == 1)?;
        let (round, shift) = (b.shr(self.position, v.size.ilog2()), linear.step.ilog2());
        let first = v.splat(b.add(self.induction.first(linear), b.shl(round, shift)));
        Some(v.emit(VectorOp::Add, &[first, v.shift(v.emit(VectorOp::Indices, &[]), shift, true)]))
    }

    /// Where an access is for the first lane, and in the loop's first round.
    pub(super) fn address(&mut self, base: Value, memory: Memory) -> Option<(Address, Linear)> {
        let is_plain = memory.order == Order::Plain
            && matches!(memory.space, Space::Packet | Space::Value | Space::Stack);
        let linear = self
            .induction
            .linear(base, 32)
            .filter(|it| is_plain && it.step == i64::from(self.v.size))?;
        let offset = linear.offset.wrapping_add(memory.offset.into()) as i32;
        let near = if offset.unsigned_abs() < 1 << 12 { offset } else { 0 };
        let first = self.induction.first(Linear { offset: (offset - near).into(), ..linear });
        Some((
            (self.v.b.alu(AluOp::Add, false, first, self.position), near),
            Linear { offset: offset.into(), ..linear },
        ))
    }

    fn load(&mut self, base: Value, memory: Memory) -> Option<Value> {
        let (address, linear) = self.address(base, memory)?;
        self.loads.push((memory.space, linear));
        let vector = self.v.b.load(memory.space, address, VECTOR_BYTES);
        Some(if memory.size < self.v.size {
            self.v.with(VectorOp::And, vector, mask(8 * memory.size))
        } else {
            vector
        })
    }

    fn arithmetic(&mut self, op: AluOp, wide: bool, args: &[Value]) -> Option<Value> {
        let (v, width, left) = (self.v, if wide { 64 } else { 32 }, self.value(args[0])?);
        let constant = args.get(1).and_then(|&it| v.b.as_constant(it));
        let op = match op {
            AluOp::Add => VectorOp::Add,
            AluOp::Sub => VectorOp::Sub,
            AluOp::And if constant.is_some_and(|it| !it & mask(v.bits()) == 0) => {
                return Some(left);
            }
            AluOp::And => VectorOp::And,
            AluOp::Or => VectorOp::Or,
            AluOp::Xor => VectorOp::Xor,
            AluOp::Shl => return Some(v.shift(left, constant? as u32 % width, true)),
            AluOp::Shr if self.fits(args[0], width) => {
                return Some(v.shift(left, constant? as u32 % width, false));
            }
            AluOp::SignExtend(bits) if u32::from(bits) >= v.bits() => return Some(left),
            AluOp::Swap(bits) if u32::from(bits) <= v.bits() => {
                let swapped =
                    Vectors { size: u32::from(bits) / 8, ..v }.emit(VectorOp::Swap, &[left]);
                return Some(if u32::from(bits) < v.bits() {
                    v.with(VectorOp::And, swapped, mask(bits.into()))
                } else {
                    swapped
                });
            }
            _ => return None,
        };
        Some(v.emit(op, &[left, self.value(args[1])?]))
    }

    /// Whether a lane has exactly what an operation of this width sees of a value.
    pub(super) fn fits(&self, value: Value, width: u32) -> bool {
        width == self.v.bits() || self.v.b.bits(value) <= mask(width.min(self.v.bits()))
    }

    /// The same, for a lane that is taken to have a sign.
    fn fits_signed(&self, value: Value, width: u32) -> bool {
        let bits = self.v.bits();
        match self.v.b.inst(value).op {
            _ if bits >= width => bits == width,
            Op::Constant(number) => sign_extend(number, width) == sign_extend(number, bits),
            Op::Alu(AluOp::SignExtend(from), wide) => {
                u32::from(from) == bits && (wide || width == 32)
            }
            _ => self.v.b.bits(value) <= mask(bits - 1),
        }
    }

    /// The rounds in which `test` is not zero.
    pub(super) fn test(&mut self, test: Value) -> Option<Mask> {
        if let Some(&lanes) = self.tests.get(&test) {
            return Some(lanes);
        }
        let lanes = match self.v.b.inst(test) {
            Inst { op: Op::Compare(cond, wide), args, .. } => {
                self.compare(cond, if wide { 64 } else { 32 }, args[0], args[1])
            }
            _ => self.compare(Cond::Ne, 64, test, self.v.b.constant(0)),
        };
        self.tests.insert(test, lanes?);
        lanes
    }

    fn compare(&mut self, cond: Cond, width: u32, left: Value, right: Value) -> Option<Mask> {
        let (v, sign) = (self.v, 1 << (self.v.bits() - 1));
        let is_signed = self.fits_signed(left, width) && self.fits_signed(right, width);
        let is_unsigned = (self.fits(left, width) || self.is_range_test(cond, width, left, right))
            && self.fits(right, width);
        if !is_signed && !is_unsigned {
            return self
                .compare_in_parts(width, left, right)
                .filter(|_| matches!(cond, Cond::Eq | Cond::Ne))
                .map(|it| it.is(cond == Cond::Eq));
        }
        let (a, b) = (self.value(left)?, self.value(right)?);
        let greater = |a, b| {
            let has_sign = cond.is_signed() && is_signed;
            let sides =
                [a, b].map(|it| if has_sign { it } else { v.with(VectorOp::Xor, it, sign) });
            Mask::of(v.emit(VectorOp::Greater, &sides))
        };
        Some(match cond.unsigned() {
            // Numbers of the operation's whole width would have a sign that these lanes lack.
            _ if cond.is_signed() && !is_signed && width <= v.bits() => return None,
            Cond::Eq | Cond::Ne => Mask::of(v.emit(VectorOp::Equal, &[a, b])).is(cond == Cond::Eq),
            Cond::Overlap | Cond::NoOverlap => {
                Mask::of(v.with(VectorOp::Equal, v.emit(VectorOp::And, &[a, b]), 0))
                    .is(cond == Cond::NoOverlap)
            }
            order @ (Cond::Gt | Cond::Le) => greater(a, b).is(order == Cond::Gt),
            order => greater(b, a).is(order == Cond::Lt),
        })
    }

    /// Whether it is `x - least < count`, for a range that lies within a lane. The difference then
    /// compares the same way wherever it wraps round.
    fn is_range_test(&self, cond: Cond, width: u32, left: Value, right: Value) -> bool {
        let (b, Inst { op, args, .. }) = (self.v.b, self.v.b.inst(left));
        let (Op::Alu(AluOp::Add, wide), Cond::Lt | Cond::Le | Cond::Gt | Cond::Ge) = (op, cond)
        else {
            return false;
        };
        let least = b
            .as_constant(args[1])
            .map(|it| sign_extend(it, if wide { 64 } else { 32 }).wrapping_neg() as u64);
        let end =
            least.zip(b.as_constant(right)).and_then(|(least, count)| least.checked_add(count));
        self.v.size < 4
            && self.fits(args[0], width)
            && end.is_some_and(|end| end <= mask(self.v.bits()))
    }

    /// The rounds in which a load that is wider than a lane gives a constant.
    fn compare_in_parts(&mut self, width: u32, left: Value, right: Value) -> Option<Mask> {
        let (v, Inst { op: Op::Load(memory), args, .. }) = (self.v, self.v.b.inst(left)) else {
            return None;
        };
        let number =
            v.b.as_constant(right)
                .map(|it| it & mask(width))
                .filter(|&it| 8 * memory.size <= width && it <= mask(8 * memory.size))?;
        (0..memory.size).step_by(v.size as usize).try_fold(Mask::ALL, |all, skip| {
            let part = self.load(
                args[0],
                Memory {
                    offset: memory.offset + skip as i32,
                    size: v.size.min(memory.size),
                    ..memory
                },
            )?;
            Some(v.and(all, Mask::of(v.with(VectorOp::Equal, part, number >> (8 * skip)))))
        })
    }

    pub(super) fn is_cold(&self, block: Block) -> bool {
        self.v.b.inspect(|it| it[block].is_cold)
    }

    /// Whether a round that goes to a block is left to the original loop.
    pub(super) fn is_unusual(&self, block: Block) -> bool {
        !self.induction.contains(block) || self.is_cold(block)
    }

    /// The rounds that run a block. This and the next may be wrong for a round that is unusual by then.
    pub(super) fn block(&mut self, block: Block) -> Option<Mask> {
        let flow = self.induction.flow;
        if flow.dominates(block, self.induction.latch) {
            return Some(Mask::ALL);
        } else if let Some(&lanes) = self.blocks.get(&block) {
            return Some(lanes);
        }
        let lanes = flow.predecessors[block]
            .iter()
            .try_fold(Mask::NONE, |all, &edge| Some(self.v.or(all, self.edge(edge)?)))?;
        self.blocks.insert(block, lanes);
        Some(lanes)
    }

    /// The rounds that take an edge.
    pub(super) fn edge(&mut self, (from, index): EdgeId) -> Option<Mask> {
        let (exit, taken) = (self.v.b.inspect(|it| it[from].exit.clone()), usize::from(index));
        match self.body.decided.get(&from) {
            _ if self.is_cold(from) => Some(Mask::NONE),
            Some(&decided) if decided != taken => Some(Mask::NONE),
            None if exit.op == Terminator::Branch
                && (self.is_unusual(exit.edges[taken].to)
                    || !self.is_unusual(exit.edges[1 - taken].to)) =>
            {
                Some(self.v.and(self.block(from)?, self.test(exit.args[0])?.is(taken == 0)))
            }
            _ => self.block(from),
        }
    }
}
