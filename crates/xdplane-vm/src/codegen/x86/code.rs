//! A function as instructions of x86-64 on virtual registers, still in SSA form.

use super::encode::Immediate;
use super::opcodes::{Condition, Opcode};
use super::operands::{Address, Reg, RegSet};
use crate::ir::Symbol;

/// An index into [`Code::blocks`].
pub(super) type Label = usize;

#[derive(Debug, Default)]
pub(super) struct Code {
    pub blocks: Vec<Block>,
    /// Each block comes after those that lead to it, except round a loop.
    pub order: Vec<Label>,
    /// By the index of a register.
    pub values: Vec<ValueData>,
    /// For each loop, the one around it, which comes later.
    pub outer_loops: Vec<Option<usize>>,
    /// Constants. Each is aligned to its size.
    pub pool: Vec<u8>,
    /// The bytes of the host's stack that are taken, from the stack pointer up.
    pub stack_bytes: u32,
    /// Whether it must preserve what the C convention says.
    pub is_called_from_rust: bool,
    pub has_vectors: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ValueData {
    pub is_vector: bool,
    /// Memory that always holds the value, and its size. Such a value is never spilled.
    pub home: Option<(Address, u32)>,
}

#[derive(Debug, Default)]
pub(super) struct Block {
    pub parameters: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    /// How often it runs for each packet, by a guess.
    pub frequency: f32,
    pub is_cold: bool,
    /// The innermost loop that it is in, and how many it is in.
    pub in_loop: Option<usize>,
    pub depth: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Exit {
    /// With an argument for each parameter.
    Jump(Label, Vec<Source>),
    /// Goes to the first if the condition holds. Nothing else leads to either.
    Branch(Condition, [Label; 2]),
    #[default]
    Return,
    /// Returns by going to a symbol, or else to the address in r9.
    TailJump(Option<Symbol>),
}

impl Block {
    /// An empty block that runs as often, and in the same loop.
    pub(super) fn sibling(&self) -> Self {
        let Self { frequency, is_cold, in_loop, depth, .. } = *self;
        Self { frequency, is_cold, in_loop, depth, ..Self::default() }
    }
}

impl Exit {
    pub(super) fn targets(&self) -> &[Label] {
        match self {
            Self::Jump(to, _) => std::slice::from_ref(to),
            Self::Branch(_, targets) => targets,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Reg(Reg),
    Constant(u64),
}

impl Source {
    pub(super) fn virtual_reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) if reg.is_virtual() => Some(reg),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    None,
    /// A part of the opcode.
    Digit(u8),
    /// Read from a register.
    Use(Reg),
    /// Read from a register or from memory, wherever it is.
    Any(Reg),
    Memory(Address),
    Def(Reg),
    /// One register, which holds the first value before the instruction and the second after it.
    Update(Reg, Reg),
}

#[derive(Debug)]
pub(super) struct Inst {
    pub opcode: Opcode,
    /// In the order of the encoding's fields: the register, VEX's second register, and the one that
    /// can be in memory.
    pub operands: [Operand; 3],
    pub immediate: Immediate,
    pub fixed: Option<Box<Fixed>>,
    /// It is needed only if this value is: it sets the flags for the value, or fills its home.
    pub serves: Option<Reg>,
}

/// Operands that must be in certain registers.
#[derive(Debug, Default)]
pub(super) struct Fixed {
    pub inputs: Vec<(Source, Reg)>,
    pub outputs: Vec<(Reg, Reg)>,
    pub clobbered: RegSet,
}

impl Inst {
    /// Visits the virtual registers that it reads.
    #[inline]
    pub(super) fn for_each_use(&self, mut visit: impl FnMut(Reg)) {
        let mut visit = |reg: Reg| reg.is_virtual().then(|| visit(reg));
        for operand in &self.operands {
            match *operand {
                Operand::Use(reg) | Operand::Any(reg) | Operand::Update(reg, _) => _ = visit(reg),
                Operand::Memory(Address { base, index, .. }) => {
                    _ = (base.map(&mut visit), index.map(|it| visit(it.0)))
                }
                _ => {}
            }
        }
        if let Some(fixed) = &self.fixed {
            fixed
                .inputs
                .iter()
                .filter_map(|(source, _)| source.virtual_reg())
                .for_each(|reg| _ = visit(reg));
        }
    }

    pub(super) fn defs(&self) -> impl Iterator<Item = Reg> {
        let named = self.operands.into_iter().filter_map(|operand| match operand {
            Operand::Def(reg) | Operand::Update(_, reg) => Some(reg),
            _ => None,
        });
        named.chain(self.fixed.iter().flat_map(|fixed| &fixed.outputs).map(|&(value, _)| value))
    }
}

impl Code {
    /// Removes the instructions whose results are not used, because their users have absorbed them.
    pub(super) fn remove_dead_instructions(&mut self) {
        let mut is_used = vec![false; self.values.len()];
        // Only through a parameter is a value used before it is defined in this order.
        for &label in self.order.iter().rev() {
            let Block { insts, exit, .. } = &mut self.blocks[label];
            if let Exit::Jump(_, args) = exit {
                args.iter()
                    .filter_map(|it| it.virtual_reg())
                    .for_each(|it| is_used[it.index()] = true);
            }
            insts.reverse();
            insts.retain(|inst| {
                let results = || inst.defs().chain(inst.serves);
                let is_needed = inst.opcode.is(Opcode::LOCK | Opcode::CALL)
                    || results().next().is_none()
                    || results().any(|it| is_used[it.index()]);
                if is_needed {
                    inst.for_each_use(|it| is_used[it.index()] = true);
                }
                is_needed
            });
            insts.reverse();
        }
    }
}
