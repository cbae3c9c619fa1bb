//! Functions, their blocks and their instructions.

use std::ops::{Index, IndexMut};
use std::rc::Rc;

use smallvec::SmallVec;

use super::{EdgeId, FastMap, Op, Terminator, VECTOR_BYTES, VectorOp};
use crate::isa::{AluOp, Pc};

/// An instruction, and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block(u32);

pub(crate) type Args = SmallVec<[Value; 4]>;

/// The two ways into a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// Called from Rust, with the batch loop around it.
    #[default]
    Batch,
    /// Reached by a tail call, for one packet. `program` is its id.
    Target { program: u32 },
}

/// The eBPF instruction that an instruction comes from, and how many calls are under way there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Site {
    pub pc: u32,
    pub depth: u8,
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub op: Op,
    pub args: Args,
    pub site: Site,
    /// The bits that may be set in the result.
    pub bits: u64,
    /// The greatest that it can be, which after a sum may be less than all those bits.
    pub highest: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub parameters: Vec<Value>,
    pub insts: Vec<Value>,
    pub exit: Exit,
    /// It seldom runs, and is placed after the other blocks.
    pub is_cold: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Exit {
    pub op: Terminator,
    pub args: Args,
    pub edges: SmallVec<[Edge; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub to: Block,
    /// One for each parameter of that block.
    pub args: Args,
}

/// Blocks and instructions are never deleted. Those that the entry does not lead to do not count.
#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    pub form: Form,
    /// The size of [`Input::Shadow`](super::Input::Shadow).
    pub shadow_bytes: u32,
    /// Whether some stack bytes stay in memory, which makes the stack's address a common operand.
    pub has_stack_in_memory: bool,
    /// Whether parameters have been added or replaced since the values' bits were worked out.
    pub(super) has_new_parameters: bool,
    blocks: Vec<BlockData>,
    insts: Vec<Inst>,
    constants: FastMap<u64, Value>,
    host_addresses: FastMap<Rc<(String, usize)>, Value>,
}

impl Function {
    /// No edge leads here.
    pub(crate) const ENTRY: Block = Block(0);

    pub(crate) fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block(self.blocks.len() as u32 - 1)
    }

    /// Makes an instruction that is in no block yet.
    pub(crate) fn add_inst(&mut self, op: Op, args: &[Value], site: Site) -> Value {
        let bits = self.possible_bits(&op, args);
        self.insts.push(Inst { op, args: Args::from_slice(args), site, bits, highest: bits });
        Value(self.insts.len() as u32 - 1)
    }

    pub(crate) fn add_parameter(&mut self, block: Block) -> Value {
        let parameter = self.add_inst(Op::Parameter, &[], Site::default());
        self[block].parameters.push(parameter);
        self.has_new_parameters = true;
        parameter
    }

    /// A parameter that is a vector if `model` is.
    pub(crate) fn add_parameter_like(&mut self, block: Block, model: Value) -> Value {
        let parameter = self.add_parameter(block);
        if self.is_vector(model) {
            self[parameter].op = Op::Vector(VectorOp::Parameter, 1);
        }
        parameter
    }

    pub(crate) fn is_vector(&self, value: Value) -> bool {
        match self[value].op {
            Op::Vector(op, _) => !matches!(op, VectorOp::SignBits | VectorOp::Extract(_)),
            Op::Load(memory) => memory.size == VECTOR_BYTES,
            _ => false,
        }
    }

    pub(crate) fn host_address(&mut self, name: String, address: usize) -> Value {
        let named = Rc::new((name, address));
        if let Some(&value) = self.host_addresses.get(&named) {
            return value;
        }
        let value = self.add_inst(Op::HostAddress(Rc::clone(&named)), &[], Site::default());
        self.host_addresses.insert(named, value);
        value
    }

    /// Equal constants are the same value.
    pub(crate) fn constant(&mut self, number: u64) -> Value {
        if let Some(&value) = self.constants.get(&number) {
            return value;
        }
        let value = self.add_inst(Op::Constant(number), &[], Site::default());
        self.constants.insert(number, value);
        value
    }

    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        if let Op::Constant(number) = self[value].op { Some(number) } else { None }
    }

    /// The operands, if `value` is the result of `op` on 64 bits.
    pub(crate) fn operands_of(&self, value: Value, op: AluOp) -> Option<(Value, Value)> {
        match (&self[value].op, &self[value].args[..]) {
            (&Op::Alu(found, true), &[left, right]) if found == op => Some((left, right)),
            _ => None,
        }
    }

    /// The same, if the second operand is a constant.
    pub(crate) fn with_constant(&self, value: Value, op: AluOp) -> Option<(Value, u64)> {
        let (left, right) = self.operands_of(value, op)?;
        Some((left, self.as_constant(right)?))
    }

    /// A table with an entry for each of the present values.
    pub(crate) fn per_value<T: Clone>(&self, initial: T) -> Table<Value, T> {
        Table(vec![initial; self.insts.len()], Default::default())
    }

    pub(crate) fn per_block<T: Clone>(&self, initial: T) -> Table<Block, T> {
        Table(vec![initial; self.blocks.len()], Default::default())
    }

    /// The blocks that can be reached, in reverse postorder: definitions come before their uses.
    pub(crate) fn order(&self) -> Vec<Block> {
        let (mut is_seen, mut order) =
            (self.per_block(false), Vec::with_capacity(self.blocks.len()));
        let mut path = vec![(Self::ENTRY, &self[Self::ENTRY].exit.edges[..])];
        while let Some((block, edges)) = path.last_mut() {
            match edges.split_off_last() {
                Some(edge) if std::mem::replace(&mut is_seen[edge.to], true) => {}
                Some(edge) => path.push((edge.to, &self[edge.to].exit.edges[..])),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// For each block, the edges that lead to it from `order`: a block and an index each.
    pub(crate) fn predecessors(&self, order: &[Block]) -> Table<Block, SmallVec<[EdgeId; 2]>> {
        let mut predecessors = Table::<Block, _>(
            self.blocks.iter().map(|_| SmallVec::new()).collect(),
            Default::default(),
        );
        for &from in order {
            for (index, edge) in (0..).zip(&self[from].exit.edges) {
                predecessors[edge.to].push((from, index));
            }
        }
        predecessors
    }

    pub(crate) fn edge(&self, (from, index): EdgeId) -> &Edge {
        &self[from].exit.edges[usize::from(index)]
    }

    pub(crate) fn edge_mut(&mut self, (from, index): EdgeId) -> &mut Edge {
        &mut self[from].exit.edges[usize::from(index)]
    }

    /// Puts a new block on an edge, which takes over its arguments.
    pub(crate) fn split_edge(&mut self, edge: EdgeId) -> Block {
        let block = self.add_block();
        let old = std::mem::replace(self.edge_mut(edge), block.into());
        self[block].is_cold = self[edge.0].is_cold || self[old.to].is_cold;
        self[block].exit = Exit::jump(old);
        block
    }

    /// The block of each parameter and instruction.
    pub(crate) fn homes(&self, order: &[Block]) -> Table<Value, Option<Block>> {
        let mut homes = self.per_value(None);
        for &block in order {
            self[block]
                .parameters
                .iter()
                .chain(&self[block].insts)
                .for_each(|&it| homes[it] = Some(block));
        }
        homes
    }

    /// Each use of a value by a block's instructions and its exit.
    pub(crate) fn uses_in(&self, block: Block) -> impl Iterator<Item = Value> {
        let args = self[block].insts.iter().flat_map(|&value| &self[value].args);
        args.copied().chain(self[block].exit.uses())
    }

    pub(crate) fn use_counts(&self, order: &[Block]) -> Table<Value, u32> {
        let mut counts = self.per_value(0);
        order.iter().flat_map(|&block| self.uses_in(block)).for_each(|value| counts[value] += 1);
        counts
    }

    /// The instructions that can be reached.
    pub(crate) fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.order().into_iter().flat_map(|block| &self[block].insts).map(|&value| &self[value])
    }

    /// Removes the parameters for which `keep` is false, and their arguments.
    pub(crate) fn retain_parameters(&mut self, order: &[Block], keep: impl Fn(Value) -> bool) {
        for &from in order {
            let mut edges = std::mem::take(&mut self[from].exit.edges);
            for edge in &mut edges {
                let mut parameters = self[edge.to].parameters.iter();
                edge.args.retain(|_| parameters.next().is_some_and(|&it| keep(it)));
            }
            self[from].exit.edges = edges;
        }
        order.iter().for_each(|&block| self[block].parameters.retain(|&it| keep(it)));
    }

    /// Puts `replacement(value)` in place of every use of a value.
    pub(crate) fn replace_uses(&mut self, order: &[Block], replacement: impl Fn(Value) -> Value) {
        self.has_new_parameters = true;
        for &Block(block) in order {
            let BlockData { insts, exit, .. } = &mut self.blocks[block as usize];
            for &Value(inst) in &*insts {
                self.insts[inst as usize].args.iter_mut().for_each(|arg| *arg = replacement(*arg));
            }
            exit.uses_mut().for_each(|arg| *arg = replacement(*arg));
        }
    }
}

impl Exit {
    pub(crate) fn new(op: Terminator, args: &[Value]) -> Self {
        Self { op, args: args.into(), edges: SmallVec::new() }
    }

    pub(crate) fn jump(edge: Edge) -> Self {
        Self { edges: [edge].into_iter().collect(), ..Self::new(Terminator::Jump, &[]) }
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = Value> {
        self.args.iter().chain(self.edges.iter().flat_map(|edge| &edge.args)).copied()
    }

    pub(crate) fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}

impl Block {
    /// An edge to it, with these arguments.
    pub(crate) fn with(self, args: &[Value]) -> Edge {
        Edge { to: self, args: args.into() }
    }
}

impl From<Block> for Edge {
    fn from(block: Block) -> Self {
        block.with(&[])
    }
}

impl Site {
    pub(crate) fn new(pc: Pc, depth: usize) -> Self {
        Self { pc: pc as u32, depth: depth as u8 }
    }
}

/// A `T` for each value or for each block.
pub(crate) struct Table<K, T>(Vec<T>, std::marker::PhantomData<K>);

impl<T> Table<Value, T> {
    /// `None` for a value that is newer than the table.
    pub(crate) fn get(&self, value: Value) -> Option<&T> {
        self.0.get(value.0 as usize)
    }
}

impl<T> Table<Block, T> {
    /// `None` for a block that is newer than the table.
    pub(crate) fn get(&self, block: Block) -> Option<&T> {
        self.0.get(block.0 as usize)
    }
}

macro_rules! index {
    ($([$($generic:ident)?] $owner:ty, $key:ty => $field:tt: $output:ty;)*) => {$(
        impl<$($generic)?> Index<$key> for $owner {
            type Output = $output;

            fn index(&self, key: $key) -> &$output {
                &self.$field[key.0 as usize]
            }
        }

        impl<$($generic)?> IndexMut<$key> for $owner {
            fn index_mut(&mut self, key: $key) -> &mut $output {
                &mut self.$field[key.0 as usize]
            }
        }
    )*};
}

index! {
    [] Function, Value => insts: Inst;
    [] Function, Block => blocks: BlockData;
    [T] Table<Value, T>, Value => 0: T;
    [T] Table<Block, T>, Block => 0: T;
}
