//! Walks a function's blocks, and lowers each instruction.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, Type};
use cranelift_codegen::isa::CallConv;

use super::entry::Entry;
use crate::ir::{Block, Edge, Function, Inst, Op, Table, Terminator, Value};
use crate::isa::mask;

pub(super) struct Lowering<'a> {
    pub function: &'a Function,
    pub cursor: FuncCursor<'a>,
    pub entry: Entry,
    /// Each has 64 bits, except that the result of a comparison has 8.
    values: Table<Value, Option<clif::Value>>,
    blocks: Table<Block, Option<clif::Block>>,
    /// Whether the block that is being lowered is cold.
    is_cold: bool,
}

pub(super) fn lower(function: &Function, output: &mut clif::Function, host: CallConv) {
    let (mut cursor, order) = (FuncCursor::new(output), function.order());
    let (mut values, mut blocks) = (function.per_value(None), function.per_block(None));
    for &block in &order {
        let lowered = *blocks[block].insert(cursor.func.dfg.make_block());
        for &parameter in &function[block].parameters {
            values[parameter] = Some(cursor.func.dfg.append_block_param(lowered, I64));
        }
    }
    let entry = Entry::new(function, &mut cursor, host);
    let mut lowering = Lowering { function, cursor, entry, values, blocks, is_cold: false };
    let (start, _) = lowering.edge(&Function::ENTRY.into());
    lowering.cursor.ins().jump(start, &[]);
    order.into_iter().for_each(|block| lowering.block(block));
    lowering.exits();
}

impl Lowering<'_> {
    fn block(&mut self, block: Block) {
        let (function, (lowered, _)) = (self.function, self.edge(&block.into()));
        self.enter(lowered, function[block].is_cold);
        for &value in &function[block].insts {
            self.values[value] = self.inst(&function[value]);
        }
        let exit = &function[block].exit;
        match exit.op {
            Terminator::Jump => {
                let (to, args) = self.edge(&exit.edges[0]);
                self.cursor.ins().jump(to, &args);
            }
            Terminator::Branch => {
                let holds = self.condition(exit.args[0]);
                let [then, otherwise] = [0, 1].map(|index| self.edge(&exit.edges[index]));
                self.cursor.ins().brif(holds, then.0, &then.1, otherwise.0, &otherwise.1);
            }
            Terminator::Next => _ = self.cursor.ins().jump(self.entry.next_packet, &[]),
            Terminator::Abort => _ = self.cursor.ins().jump(self.entry.abort, &[]),
            Terminator::Return => {
                let results = self.words(&exit.args);
                self.cursor.ins().return_(&results);
            }
            Terminator::TailJump(symbol) => self.tail_jump(symbol, &exit.args),
        }
    }

    fn inst(&mut self, inst @ Inst { op, args, site, .. }: &Inst) -> Option<clif::Value> {
        match *op {
            Op::Input(input) => return Some(self.input(input)),
            Op::Read(field) => return Some(self.read(field, args)),
            Op::Load(memory) => return Some(self.load(memory, args[0])),
            Op::Atomic(op, memory) => return Some(self.atomic(op, memory, args)),
            Op::Call(_) => return Some(self.call_helper(*site, args)),
            Op::MapCall(operation) => return Some(self.call_map(operation, args)),
            Op::Service(service) => return Some(self.call_service(service, *site, args)),
            Op::Symbol(symbol) => return Some(self.address_of(symbol)),
            Op::TailCall(symbol) => return Some(self.tail_call(symbol, args)),
            Op::TailCallCount => return Some(self.tail_call_count(args[0])),
            Op::Write(field) => self.write(field, args),
            Op::Store(memory) => self.store(memory, args),
            Op::Zero(memory) => self.zero(memory, args[0]),
            Op::Require => self.require(*site, args),
            _ => return Some(self.arithmetic(inst)),
        }
        None
    }

    fn edge(&mut self, Edge { to, args }: &Edge) -> (clif::Block, Vec<BlockArg>) {
        let args = self.words(args).into_iter().map(BlockArg::from).collect();
        (self.blocks[*to].expect("every block that can be reached has been made"), args)
    }

    pub(super) fn enter(&mut self, block: clif::Block, is_cold: bool) {
        self.cursor.func.layout.append_block(block);
        if is_cold {
            self.cursor.func.layout.set_cold(block);
        }
        self.cursor.goto_bottom(block);
        self.is_cold = is_cold;
    }

    /// Continues if `holds` is not zero. `otherwise` may fill the block that is taken if it is.
    pub(super) fn guard(
        &mut self,
        holds: clif::Value,
        failed: clif::Block,
        otherwise: impl FnOnce(&mut Self),
    ) {
        let (next, is_cold) = (self.cursor.func.dfg.make_block(), self.is_cold);
        self.cursor.ins().brif(holds, next, &[], failed, &[]);
        otherwise(self);
        self.enter(next, is_cold);
    }

    /// A value in whatever type it has, for a test against zero.
    pub(super) fn condition(&mut self, value: Value) -> clif::Value {
        self.values[value].unwrap_or_else(|| self.word(value))
    }

    pub(super) fn is_boolean(&self, value: Value) -> bool {
        self.values[value].is_some_and(|it| self.cursor.func.dfg.value_type(it) == I8)
    }

    pub(super) fn word(&mut self, value: Value) -> clif::Value {
        self.low_bits(value, 64)
    }

    pub(super) fn words(&mut self, values: &[Value]) -> Vec<clif::Value> {
        values.iter().map(|&value| self.word(value)).collect()
    }

    /// A value in the integer type of 8, 16, 32 or 64 bits.
    pub(super) fn low_bits(&mut self, value: Value, bits: u32) -> clif::Value {
        let number = match &self.function[value].op {
            Op::Constant(number) => *number,
            Op::HostAddress(named) => named.1 as u64,
            _ => {
                return self
                    .resize(self.values[value].expect("a value is defined before its use"), bits);
            }
        };
        self.cursor.ins().iconst(integer(bits), (number & mask(bits)) as i64)
    }

    /// Truncates or zero-extends.
    pub(super) fn resize(&mut self, value: clif::Value, bits: u32) -> clif::Value {
        match self.cursor.func.dfg.value_type(value).bits().cmp(&bits) {
            std::cmp::Ordering::Less => self.cursor.ins().uextend(integer(bits), value),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.cursor.ins().ireduce(integer(bits), value),
        }
    }

    pub(super) fn constant(&mut self, number: u64) -> clif::Value {
        self.cursor.ins().iconst(I64, number as i64)
    }
}

pub(super) fn integer(bits: u32) -> Type {
    Type::int(bits as u16).unwrap_or(I64)
}
