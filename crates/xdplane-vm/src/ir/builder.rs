//! Appends instructions to a function, and rewrites those that it has.

use std::cell::{Cell, RefCell};

use super::{
    Block, Edge, Exit, Field, Form, Function, Input, Inst, Memory, Op, Order, Site, Space,
};
use super::{Terminator, Value, Var};
use crate::isa::{AluOp, Cond, mask};

/// A base address and an offset.
pub(crate) type Address = (Value, i32);

/// A value, or a number that stands for a constant.
pub(crate) trait Operand: Copy {
    fn value(self, b: &Builder) -> Value;
}

impl Operand for Value {
    fn value(self, _: &Builder) -> Value {
        self
    }
}

macro_rules! constants {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            fn value(self, b: &Builder) -> Value {
                b.function.borrow_mut().constant(self as u64)
            }
        }
    )*};
}

constants!(i32, i64, u32, u64);

/// Its methods take `&self`, so that they nest: `b.add(b.mul(index, 8), table)`.
pub(crate) struct Builder {
    function: RefCell<Function>,
    /// The block that instructions are appended to.
    block: Cell<Block>,
    /// The site that they get.
    pub site: Cell<Site>,
}

/// What becomes of an instruction. Anything that was appended meanwhile comes before it.
pub(crate) enum Rewrite {
    Keep,
    /// For an instruction whose result nothing uses.
    Remove,
    /// It is removed, and its users get this value.
    With(Value),
}

impl Function {
    /// Lets `work` append to any of its blocks.
    pub(crate) fn build<T>(&mut self, work: impl FnOnce(&Builder) -> T) -> T {
        let b = Builder::of(std::mem::take(self));
        let result = work(&b);
        *self = b.finish();
        result
    }

    /// Shows each instruction that `is_wanted` to `visit`, definitions before uses. `visit` may append
    /// instructions and blocks; the rest of the block goes wherever it leaves the builder.
    pub(crate) fn rewrite(
        &mut self,
        is_wanted: impl Fn(&Self, &Inst) -> bool,
        mut visit: impl FnMut(&Builder, &Inst) -> Rewrite,
    ) {
        let (order, mut replacements, mut insts) = (self.order(), self.per_value(None), Vec::new());
        let mut b = Builder::of(std::mem::take(self));
        for block in order {
            // Until an instruction is wanted, the block stays as it is.
            let mut exit = None;
            insts.clone_from(&b.function.get_mut()[block].insts);
            b.enter(block);
            for (index, &value) in insts.iter().enumerate() {
                let function = b.function.get_mut();
                if function[value].args.iter().any(|&arg| replacements[arg].is_some()) {
                    function[value]
                        .args
                        .iter_mut()
                        .for_each(|arg| *arg = replacements[*arg].unwrap_or(*arg));
                    function[value].bits =
                        function.possible_bits(&function[value].op, &function[value].args);
                }
                let mut rewrite = Rewrite::Keep;
                if is_wanted(function, &function[value]) {
                    exit.get_or_insert_with(|| {
                        function[block].insts.truncate(index);
                        std::mem::take(&mut function[block].exit)
                    });
                    let inst = function[value].clone();
                    b.site.set(inst.site);
                    rewrite = visit(&b, &inst);
                }
                match rewrite {
                    Rewrite::Keep if exit.is_some() => {
                        b.function.get_mut()[b.block.get()].insts.push(value)
                    }
                    Rewrite::Keep | Rewrite::Remove => {}
                    Rewrite::With(other) => replacements[value] = Some(other),
                }
            }
            exit.into_iter().for_each(|exit| b.end(exit));
            let exit = &mut b.function.get_mut()[b.block.get()].exit;
            exit.uses_mut().for_each(|arg| *arg = replacements[*arg].unwrap_or(*arg));
        }
        *self = b.finish();
    }
}

macro_rules! arithmetic {
    ($($name:ident = $op:ident),*) => {$(
        pub(crate) fn $name(&self, left: impl Operand, right: impl Operand) -> Value {
            self.alu(AluOp::$op, true, left, right)
        }
    )*};
}

/// Functions and blocks.
impl Builder {
    /// Starts a function, in its entry block.
    pub(crate) fn new(form: Form) -> Self {
        let mut function = Function::default();
        function.form = form;
        function.add_block();
        Self::of(function)
    }

    fn of(function: Function) -> Self {
        Self { function: function.into(), block: Function::ENTRY.into(), site: Cell::default() }
    }

    pub(crate) fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// Reads the function as it is so far.
    pub(crate) fn inspect<T>(&self, read: impl FnOnce(&Function) -> T) -> T {
        read(&self.function.borrow())
    }

    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Function) -> T) -> T {
        change(&mut self.function.borrow_mut())
    }

    pub(crate) fn inst(&self, value: Value) -> Inst {
        self.function.borrow()[value].clone()
    }

    /// The bits that may be set in a value.
    pub(crate) fn bits(&self, value: Value) -> u64 {
        self.function.borrow()[value].bits
    }

    /// Appends to another block for a while.
    pub(crate) fn within<T>(&self, block: Block, work: impl FnOnce() -> T) -> T {
        let before = self.block.replace(block);
        let result = work();
        self.block.set(before);
        result
    }

    pub(crate) fn block(&self) -> Block {
        self.function.borrow_mut().add_block()
    }

    pub(crate) fn cold_block(&self) -> Block {
        let block = self.block();
        self.function.borrow_mut()[block].is_cold = true;
        block
    }

    pub(crate) fn parameter(&self, block: Block) -> Value {
        self.function.borrow_mut().add_parameter(block)
    }

    /// Appends to `block` from now on.
    pub(crate) fn enter(&self, block: Block) {
        self.block.set(block);
    }

    pub(crate) fn end(&self, exit: Exit) {
        self.function.borrow_mut()[self.block.get()].exit = exit;
    }

    pub(crate) fn jump(&self, to: impl Into<Edge>) {
        self.end(Exit::jump(to.into()));
    }

    pub(crate) fn branch(&self, holds: Value, then: impl Into<Edge>, otherwise: impl Into<Edge>) {
        let edges = [then.into(), otherwise.into()].into();
        self.end(Exit { edges, ..Exit::new(Terminator::Branch, &[holds]) });
    }

    /// Continues if `holds` is not zero.
    pub(crate) fn guard(&self, holds: Value, otherwise: impl Into<Edge>) {
        let next = self.block();
        self.branch(holds, next, otherwise);
        self.enter(next);
    }

    /// Runs `rare`, out of line, if `holds` is not zero.
    pub(crate) fn rarely(&self, holds: Value, rare: impl FnOnce()) {
        let (cold, done) = (self.cold_block(), self.block());
        self.branch(holds, cold, done);
        self.enter(cold);
        rare();
        self.jump(done);
        self.enter(done);
    }
}

/// Values.
impl Builder {
    pub(crate) fn emit(&self, op: Op, args: &[Value]) -> Value {
        let function = &mut *self.function.borrow_mut();
        let value = function.add_inst(op, args, self.site.get());
        function[self.block.get()].insts.push(value);
        value
    }

    pub(crate) fn constant(&self, number: impl Operand) -> Value {
        number.value(self)
    }

    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        self.function.borrow().as_constant(value)
    }

    pub(crate) fn host_address(&self, name: String, address: usize) -> Value {
        self.function.borrow_mut().host_address(name, address)
    }

    pub(crate) fn input(&self, input: Input) -> Value {
        match (input, self.inspect(|function| function.form)) {
            (Input::StackBeneath | Input::TailCalls, Form::Batch) => self.constant(0),
            (Input::ProgramId, Form::Target { program }) => self.constant(program),
            _ => self.emit(Op::Input(input), &[]),
        }
    }

    pub(crate) fn get(&self, var: Var) -> Value {
        self.emit(Op::Get(var), &[])
    }

    pub(crate) fn set(&self, var: Var, value: impl Operand) {
        self.emit(Op::Set(var), &[value.value(self)]);
    }

    /// What an eBPF instruction leaves in its destination.
    pub(crate) fn alu(&self, op: AluOp, wide: bool, dst: impl Operand, src: impl Operand) -> Value {
        use AluOp::*;
        let (dst, src, width) = (dst.value(self), src.value(self), if wide { 64 } else { 32 });
        match op {
            Mov => self.truncate(src, width),
            Neg => self.alu(Sub, wide, 0, dst),
            Truncate(bits) => self.truncate(dst, bits.into()),
            SignExtend(_) => self.emit(Op::Alu(op, wide), &[src]),
            Swap(_) => self.emit(Op::Alu(op, wide), &[dst]),
            Add | Shl | Shr if wide && self.as_constant(src) == Some(0) => dst,
            _ => self.emit(Op::Alu(op, wide), &[dst, src]),
        }
    }

    arithmetic!(
        add = Add,
        sub = Sub,
        mul = Mul,
        and = And,
        or = Or,
        xor = Xor,
        shl = Shl,
        shr = Shr
    );

    /// The low `bits` bits.
    pub(crate) fn truncate(&self, value: Value, bits: u32) -> Value {
        if bits == 64 { value } else { self.and(value, mask(bits)) }
    }

    pub(crate) fn sign_extend(&self, value: Value, bits: u32) -> Value {
        self.alu(AluOp::SignExtend(bits as u8), true, value, value)
    }

    pub(crate) fn compare(&self, cond: Cond, left: impl Operand, right: impl Operand) -> Value {
        self.emit(Op::Compare(cond, true), &[left.value(self), right.value(self)])
    }

    pub(crate) fn select(&self, holds: Value, then: impl Operand, or: impl Operand) -> Value {
        self.emit(Op::Select, &[holds, then.value(self), or.value(self)])
    }

    pub(crate) fn min(&self, left: Value, right: impl Operand) -> Value {
        self.emit(Op::Min, &[left, right.value(self)])
    }

    pub(crate) fn max(&self, left: Value, right: impl Operand) -> Value {
        self.emit(Op::Max, &[left, right.value(self)])
    }

    pub(crate) fn value_pointer(&self, addr: impl Operand) -> Value {
        self.emit(Op::ValuePointer, &[addr.value(self)])
    }
}

/// Memory.
impl Builder {
    pub(crate) fn read(&self, field: Field) -> Value {
        let cpu = (!field.is_of_frame()).then(|| self.input(Input::Cpu));
        self.emit(Op::Read(field), cpu.as_slice())
    }

    /// Writes a field of the frame.
    pub(crate) fn write(&self, field: Field, value: Value) {
        self.emit(Op::Write(field), &[value]);
    }

    /// Loads 1 to 8 bytes, or a vector.
    pub(crate) fn load(&self, space: Space, (base, offset): Address, size: u32) -> Value {
        let first = 1 << size.ilog2();
        let memory = Memory { space, order: Order::Plain, size: first, offset };
        let low = self.emit(Op::Load(memory), &[base]);
        if first == size {
            return low;
        }
        let high = self.load(space, (base, offset + first as i32), size - first);
        self.or(low, self.shl(high, 8 * first))
    }

    /// Stores the low 1 to 8 bytes, or a vector.
    pub(crate) fn store(&self, space: Space, (base, offset): Address, size: u32, value: Value) {
        let first = 1 << size.ilog2();
        let memory = Memory { space, order: Order::Plain, size: first, offset };
        self.emit(Op::Store(memory), &[base, value]);
        if first < size {
            let high = self.shr(value, 8 * first);
            self.store(space, (base, offset + first as i32), size - first, high);
        }
    }

    /// Loads `size` bytes as zero-padded words.
    pub(crate) fn load_words(&self, space: Space, (base, start): Address, size: u32) -> Vec<Value> {
        let word = |at: u32| self.load(space, (base, start + at as i32), (size - at).min(8));
        (0..size).step_by(8).map(word).collect()
    }

    pub(crate) fn store_words(&self, space: Space, base: Value, size: u32, words: &[Value]) {
        for (at, &word) in (0..size).step_by(8).zip(words) {
            self.store(space, (base, at as i32), (size - at).min(8), word);
        }
    }

    /// Loads a word outside the arena that other threads write.
    pub(crate) fn load_shared(&self, order: Order, (base, offset): Address) -> Value {
        self.emit(Op::Load(Memory { space: Space::Host, order, size: 8, offset }), &[base])
    }
}
