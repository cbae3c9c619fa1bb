//! Chooses instructions for the IR.
//!
//! Every instruction of the IR is emitted where it stands. A user may still look through its operand
//! and absorb it, as an address absorbs a sum or a comparison absorbs a load. Whatever is left
//! without a user is removed afterwards.

mod addresses;
mod arithmetic;
mod calls;
mod conditions;
mod entry;
mod memory;
mod vectors;

use super::code::{self, Code, Exit, Fixed, Inst, Label, Operand, Source, ValueData};
use super::encode::Immediate;
use super::opcodes::{self, Condition, Opcode};
use super::operands::{Address, POOL, Reg};
use crate::ir::{
    Block, Edge, Effects, FastMap, Flow, Frequencies, Function, Loops, Op, Order, Table,
    Terminator, Value,
};
use entry::Entry;

struct Selector<'a> {
    function: &'a Function,
    code: Code,
    /// The host address of the arena.
    arena: usize,
    entry: Entry,
    /// The block that instructions are appended to.
    label: Label,
    labels: Table<Block, Label>,
    regs: Table<Value, Option<Reg>>,
    /// The same, before the batch loop, for values that hold throughout it.
    hoisted: Table<Value, Option<Reg>>,
    /// How often each value is used, and how often only to test it.
    uses: Table<Value, u32>,
    tests: Table<Value, u32>,
    /// All that the function may change.
    effects: Effects,
    /// Counts accesses to memory. A load may be made later, unless a barrier has come since.
    clock: u32,
    barrier: u32,
    loaded_at: Table<Value, u32>,
    pool_offsets: FastMap<Vec<u8>, i32>,
}

pub(super) fn select(function: &Function, arena: usize) -> Code {
    let flow = Flow::of(function);
    let loops = Loops::of(function, &flow);
    let frequencies = Frequencies::of(function, &flow, &loops);
    let mut code =
        Code { outer_loops: loops.all.iter().map(|it| it.outer).collect(), ..Code::default() };
    code.values.resize(Reg::FIRST_VIRTUAL.index(), ValueData::default());
    let mut selector = Selector {
        function,
        code,
        arena,
        entry: Entry::default(),
        label: 0,
        labels: function.per_block(0),
        regs: function.per_value(None),
        hoisted: function.per_value(None),
        uses: function.use_counts(&flow.order),
        tests: function.per_value(0),
        effects: Effects::NONE,
        clock: 0,
        barrier: 0,
        loaded_at: function.per_value(0),
        pool_offsets: FastMap::default(),
    };
    for &block in &flow.order {
        let (frequency, is_cold) = (frequencies.of_block(block), function[block].is_cold);
        let (in_loop, depth) = (loops.innermost(block), loops.depth(block));
        selector.declare(
            block,
            code::Block { frequency, is_cold, in_loop, depth, ..Default::default() },
        );
    }
    selector.start();
    for &block in &flow.order {
        selector.block(block, &flow, &frequencies);
    }
    selector.finish();
    selector.code
}

impl Selector<'_> {
    fn declare(&mut self, block: Block, mut data: code::Block) {
        let function = self.function;
        for &parameter in &function[block].parameters {
            let reg =
                self.new_value(ValueData { is_vector: function.is_vector(parameter), home: None });
            self.regs[parameter] = Some(reg);
            data.parameters.push(reg);
        }
        for inst in function[block].insts.iter().map(|&it| &function[it]) {
            self.effects |= inst.op.effects();
            if matches!(inst.op, Op::Select | Op::Require) {
                self.tests[inst.args[0]] += 1;
            }
        }
        if function[block].exit.op == Terminator::Branch {
            self.tests[function[block].exit.args[0]] += 1;
        }
        self.labels[block] = self.add_block(data);
    }

    fn block(&mut self, block: Block, flow: &Flow, frequencies: &Frequencies) {
        let function = self.function;
        self.enter(self.labels[block]);
        self.add_barrier();
        function[block].insts.iter().for_each(|&value| self.inst(value));
        let exit = &function[block].exit;
        match exit.op {
            Terminator::Jump => self.jump_along(&exit.edges[0]),
            Terminator::Branch => {
                let ways = [0, 1].map(|index| {
                    let (edge, frequency) =
                        (&exit.edges[index], frequencies.of_edge((block, index as u8)));
                    let to = self.labels[edge.to];
                    if edge.args.is_empty() && flow.predecessors[edge.to].len() == 1 {
                        return to;
                    }
                    let [from, to] = [self.label, to].map(|it| &self.code.blocks[it]);
                    let (outer, is_cold) =
                        (if to.depth < from.depth { to } else { from }, from.is_cold || to.is_cold);
                    self.add_block(code::Block { frequency, is_cold, ..outer.sibling() })
                });
                let condition = self.flags(exit.args[0]);
                self.end(Exit::Branch(condition, ways));
                for (way, edge) in ways.into_iter().zip(&exit.edges) {
                    if way != self.labels[edge.to] {
                        self.enter(way);
                        self.jump_along(edge);
                    }
                }
            }
            Terminator::Next => self.next_packet(),
            Terminator::Abort => self.abort(),
            Terminator::Return => {
                let results = [0, 1].map(|index| self.source(exit.args[index]));
                self.return_from_target(results);
            }
            Terminator::TailJump(symbol) => self.tail_jump(symbol, &exit.args),
        }
    }

    fn inst(&mut self, value: Value) {
        let inst = &self.function[value];
        self.regs[value] = match inst.op {
            Op::Compare(..) if self.tests[value] == self.uses[value] => None,
            Op::Input(input) => Some(self.input_value(value, input)),
            Op::Read(_) | Op::Load(_) => Some(self.load(value)),
            Op::Write(_) | Op::Store(_) => self.store(inst),
            Op::Zero(memory) => self.zero(memory, inst.args[0]),
            Op::Atomic(op, memory) => self.atomic(value, op, memory),
            Op::Require => self.require(inst),
            Op::Call(_) => Some(self.call_helper(inst)),
            Op::MapCall(operation) => Some(self.call_map(operation, &inst.args)),
            Op::Service(service) => Some(self.call_service(service, inst)),
            Op::Symbol(symbol) => Some(self.address_of(symbol)),
            Op::TailCall(symbol) => Some(self.tail_call(symbol, &inst.args)),
            // `tail_call` makes the two results one after the other.
            Op::TailCallCount => Some(Reg(self.reg(inst.args[0]).0 + 1)),
            Op::Vector(op, lane) => Some(self.vector(op, lane.into(), &inst.args)),
            _ => Some(self.hoist(value).unwrap_or_else(|| self.arithmetic(value))),
        };
        if inst.op.has_effect() || inst.op.memory().is_some_and(|it| it.order != Order::Plain) {
            self.add_barrier();
        } else if matches!(inst.op, Op::Read(_) | Op::Load(_)) {
            self.clock += 1;
        }
        self.loaded_at[value] = self.clock;
    }

    fn add_barrier(&mut self) {
        self.clock += 1;
        self.barrier = self.clock;
    }
}

/// Blocks.
impl Selector<'_> {
    fn add_block(&mut self, block: code::Block) -> Label {
        self.code.blocks.push(block);
        self.code.blocks.len() - 1
    }

    /// A block that runs about as often as this one.
    fn following_block(&mut self) -> Label {
        self.add_block(self.code.blocks[self.label].sibling())
    }

    /// A block on the way out of the function.
    fn cold_block(&mut self) -> Label {
        self.add_block(code::Block {
            is_cold: true,
            frequency: f32::MIN_POSITIVE,
            ..Default::default()
        })
    }

    fn enter(&mut self, label: Label) {
        self.label = label;
        self.code.order.push(label);
    }

    fn end(&mut self, exit: Exit) {
        self.code.blocks[self.label].exit = exit;
    }

    fn jump(&mut self, to: Label) {
        self.end(Exit::Jump(to, Vec::new()));
    }

    fn jump_along(&mut self, edge: &Edge) {
        let args = edge.args.iter().map(|&arg| self.source(arg)).collect();
        self.end(Exit::Jump(self.labels[edge.to], args));
    }

    /// Continues if the flags meet the condition. Otherwise the packet ends by way of `failed`.
    fn guard(&mut self, condition: Condition, failed: impl FnOnce(&mut Self)) {
        let ways = [self.following_block(), self.cold_block()];
        self.end(Exit::Branch(condition, ways));
        self.enter(ways[1]);
        failed(self);
        self.enter(ways[0]);
    }
}

/// Values and operands.
impl Selector<'_> {
    fn new_value(&mut self, data: ValueData) -> Reg {
        self.code.has_vectors |= data.is_vector;
        self.code.values.push(data);
        Reg(self.code.values.len() as u32 - 1)
    }

    fn new_reg(&mut self) -> Reg {
        self.new_value(ValueData::default())
    }

    /// A value that can be loaded from `address` whenever it is wanted.
    fn at_home(&mut self, address: Address, size: u32) -> Reg {
        let reg = self.new_value(ValueData { is_vector: size > 8, home: Some((address, size)) });
        self.emit(opcodes::NOTHING, [Operand::Def(reg), Operand::None, Operand::None]);
        reg
    }

    fn emit(&mut self, opcode: Opcode, operands: [Operand; 3]) -> &mut Inst {
        let inst = Inst { opcode, operands, immediate: Immediate::None, fixed: None, serves: None };
        self.code.blocks[self.label].insts.push_mut(inst)
    }

    /// An instruction with two operands.
    fn pair(&mut self, opcode: Opcode, reg: Operand, rm: Operand) -> &mut Inst {
        self.emit(opcode, [reg, Operand::None, rm])
    }

    /// An instruction that only writes its first operand.
    fn define(&mut self, opcode: Opcode, rm: Operand) -> Reg {
        let result = self.new_reg();
        self.pair(opcode, Operand::Def(result), rm);
        result
    }

    /// An instruction whose first operand starts as `left`.
    fn update(&mut self, opcode: Opcode, left: Reg, rm: Operand) -> Reg {
        let result = self.new_reg();
        self.pair(opcode, Operand::Update(left, result), rm);
        result
    }

    /// The same for an opcode with a digit, and an immediate of `size` bytes.
    fn update_by(
        &mut self,
        (opcode, digit, size): (Opcode, u8, u8),
        left: Reg,
        number: u64,
    ) -> Reg {
        let result = self.new_reg();
        self.pair(opcode, Operand::Digit(digit), Operand::Update(left, result)).immediate =
            Immediate::Number(number, size);
        result
    }

    /// Says where values are on entry to the function, or must be on leaving it.
    fn fix(&mut self, fixed: Fixed) {
        self.emit(opcodes::NOTHING, [Operand::None; 3]).fixed = Some(fixed.into());
    }

    fn number(&self, value: Value) -> Option<u64> {
        match &self.function[value].op {
            Op::Constant(number) => Some(*number),
            Op::HostAddress(named) => Some(named.1 as u64),
            _ => None,
        }
    }

    /// The value, if an instruction of this width can hold it.
    fn immediate(&self, value: Value, wide: bool) -> Option<i32> {
        let number = self.number(value)?;
        if wide { i32::try_from(number as i64).ok() } else { Some(number as i32) }
    }

    fn source(&mut self, value: Value) -> Source {
        self.number(value).map_or_else(|| Source::Reg(self.reg(value)), Source::Constant)
    }

    fn reg(&mut self, value: Value) -> Reg {
        if let Some(number) = self.number(value) {
            return self.constant(number);
        }
        let regs = if self.label == self.entry.prologue { &self.hoisted } else { &self.regs };
        regs[value].expect("a value is defined before its use")
    }

    fn constant(&mut self, number: u64) -> Reg {
        let (result, wide) = (self.new_reg(), u32::try_from(number).is_err());
        self.pair(opcodes::MOV_IMMEDIATE.wide(wide), Operand::None, Operand::Def(result))
            .immediate = Immediate::Number(number, if wide { 8 } else { 4 });
        result
    }

    /// The low `size` bytes of a value, from wherever they are cheapest.
    fn operand(&mut self, value: Value, size: u32) -> Operand {
        match (self.number(value), self.absorbed_load(value, size)) {
            (Some(number), _) => Operand::Memory(self.in_pool(&number.to_le_bytes())),
            (_, Some(address)) => Operand::Memory(address),
            _ => Operand::Any(self.reg(value)),
        }
    }

    fn in_pool(&mut self, bytes: &[u8]) -> Address {
        let pool = &mut self.code.pool;
        POOL.plus(*self.pool_offsets.entry(bytes.into()).or_insert_with(|| {
            let start = pool.len().next_multiple_of(bytes.len());
            pool.resize(start, 0);
            pool.extend(bytes);
            start as i32
        }))
    }

    /// Whether a value always fits in 32 bits.
    fn is_narrow(&self, value: Value) -> bool {
        self.function[value].bits <= u32::MAX.into()
    }
}

/// The bytes in an operand of an instruction of this width.
fn width(wide: bool) -> u32 {
    if wide { 8 } else { 4 }
}
