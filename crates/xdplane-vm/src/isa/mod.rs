//! The instruction set of RFC 9669, decoded.

mod arithmetic;
mod decode;
mod lower;
mod macros;
mod text;
pub(crate) mod usage;

use std::ops::Range;

use xdplane_abi::{Helper, ProgramType, opcode};
use xdplane_object::{Line, LinkedProgram};

pub(crate) use arithmetic::{AluOp, Cond, mask, sign_extend};
pub use decode::MapOrReason;
pub(crate) use decode::globals_of;

/// An index into [`Code::ops`].
pub(crate) type Pc = usize;

/// A register's number.
pub(crate) type Reg = u8;

/// The read-only register that points just past the top of the stack.
pub(crate) const FRAME_POINTER: Reg = opcode::FRAME_POINTER;

/// A register that programs cannot name, which counts their passes of `may_goto`.
pub(crate) const MAY_GOTO_COUNT: Reg = 11;

pub(crate) const REGISTERS: usize = 12;

/// The registers that a call leaves as they were.
pub(crate) const SAVED: Range<usize> = 6..10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operand {
    Reg(Reg),
    /// Already sign-extended.
    Imm(u64),
}

/// `size` bytes at a register plus an offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemOperand {
    pub base: Reg,
    pub offset: i16,
    pub size: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub cond: Cond,
    /// All 64 bits, rather than the low 32.
    pub wide: bool,
    pub left: Reg,
    pub right: Operand,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AtomicOp {
    /// An exchange is a `Mov` that fetches.
    Modify {
        op: AluOp,
        fetch: bool,
    },
    CompareExchange,
}

impl AtomicOp {
    /// The register that gets the old value.
    pub(crate) fn result(self, src: Reg) -> Option<Reg> {
        match self {
            Self::Modify { fetch, .. } => fetch.then_some(src),
            Self::CompareExchange => Some(0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// The second half of a wide instruction. Gone once the code is lowered.
    Nop,
    /// Gone once the code is lowered.
    Macro(macros::Macro),
    Alu {
        op: AluOp,
        wide: bool,
        dst: Reg,
        src: Operand,
    },
    MapHandle {
        dst: Reg,
        map: u32,
    },
    /// The address of a global: an offset into the only value of an array.
    Global {
        dst: Reg,
        map: u32,
        offset: u32,
    },
    Load {
        dst: Reg,
        from: MemOperand,
        signed: bool,
        /// It is a load-acquire.
        ordered: bool,
    },
    Store {
        to: MemOperand,
        src: Operand,
        /// It is a store-release.
        ordered: bool,
    },
    Atomic {
        op: AtomicOp,
        at: MemOperand,
        src: Reg,
    },
    Jump {
        target: Pc,
    },
    Branch {
        test: Test,
        target: Pc,
    },
    Helper(&'static Helper),
    Call {
        function: usize,
    },
    Exit,
    /// Refuses the program if it can be reached. Indexes [`Code::unsupported`].
    Unsupported {
        dst: Reg,
        reason: usize,
    },
}

/// What an instruction does to the memory at its [`MemOperand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessKind {
    Read,
    Write,
    Atomic,
}

impl AccessKind {
    /// How many bytes of a map value with these bounds may be accessed in this way.
    pub(crate) fn allowed(self, readable: u32, writable: u32) -> u32 {
        match self {
            Self::Read => readable,
            Self::Write => writable,
            Self::Atomic => readable.min(writable),
        }
    }
}

impl Op {
    pub(crate) fn memory(self) -> Option<(MemOperand, AccessKind)> {
        match self {
            Self::Load { from, .. } => Some((from, AccessKind::Read)),
            Self::Store { to, .. } => Some((to, AccessKind::Write)),
            Self::Atomic { at, .. } => Some((at, AccessKind::Atomic)),
            _ => None,
        }
    }

    pub(crate) fn is_ordered(self) -> bool {
        matches!(self, Self::Load { ordered: true, .. } | Self::Store { ordered: true, .. })
    }

    pub(crate) fn target(self) -> Option<Pc> {
        match self {
            Self::Jump { target }
            | Self::Branch { target, .. }
            | Self::Macro(macros::Macro::MayGoto { target }) => Some(target),
            _ => None,
        }
    }

    fn retarget(&mut self, to: Pc) {
        if let Self::Jump { target } | Self::Branch { target, .. } = self {
            *target = to;
        }
    }
}

/// A decoded program. Every jump stays inside its function, and no function runs off its end.
#[derive(Debug)]
pub(crate) struct Code {
    pub ops: Vec<Op>,
    /// For each of them, the instruction of `source` that it came from.
    pub origins: Vec<usize>,
    /// See `limits::OPEN_LOOP_FACTOR`.
    pub has_open_loops: bool,
    pub functions: Vec<Range<Pc>>,
    /// The function that a run starts in. It is the first, unless this is a timer's callback.
    pub entry: usize,
    pub unsupported: Vec<String>,
    pub source: LinkedProgram,
}

impl Code {
    pub(crate) fn program_type(&self) -> &'static ProgramType {
        self.source.kind.program_type()
    }

    pub(crate) fn place(&self, pc: Pc) -> String {
        self.source.place(self.origins[pc])
    }

    pub(crate) fn line(&self, pc: Pc) -> Option<&Line> {
        self.source.line_at(*self.origins.get(pc)?)
    }

    pub(crate) fn source_function(&self, pc: Pc) -> Option<&xdplane_object::Function> {
        self.source.function_at(*self.origins.get(pc)?)
    }

    pub(crate) fn function_name(&self, function: usize) -> &str {
        let origin = self.origins[self.functions[function].start];
        self.source.function_at(origin).map_or("", |function| &function.name)
    }
}
