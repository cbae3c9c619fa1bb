//! The instructions of classic BPF. Its operations have the same numbers as eBPF's.

use std::fmt;

use serde::{Deserialize, Serialize};
use xdplane_abi::opcode::{FROM_REGISTER, OPERATION_MASK, alu, class, jump, size};

/// The words of scratch memory.
pub(crate) const SCRATCH_WORDS: usize = 16;

/// One instruction, as in C's `struct bpf_insn` and in the output of `tcpdump -dd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Instruction {
    /// The opcode.
    pub code: u16,
    /// How many instructions to skip if a test is true.
    pub jt: u8,
    /// The same if it is false.
    pub jf: u8,
    /// The constant operand.
    pub k: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Register {
    A,
    X,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Constant(u32),
    Register(Register),
    Scratch(usize),
    /// The packet's length on the wire.
    Length,
}

/// A big-endian number in the packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub offset: u32,
    pub size: u32,
    /// Whether X is added to the offset. The sum does not wrap.
    pub is_indexed: bool,
}

/// A decoded instruction. Jumps hold the index of their target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Set(Register, Value),
    Load(Field),
    /// Puts the length of the IPv4 header that starts at this byte into X.
    HeaderLength(Field),
    Store(Register, usize),
    /// One of [`alu`], on A and a constant or X.
    Arithmetic(u8, Value),
    Jump(usize),
    /// One of [`jump`], on A and a constant or X, with the targets for true and for false.
    Branch(u8, Value, [usize; 2]),
    /// Whether the packet matches.
    Return(bool),
}

impl Instruction {
    /// `None` if libpcap never makes such an instruction. `at` is its index.
    pub(crate) fn decode(self, at: usize) -> Option<Op> {
        let (code, k) = (u8::try_from(self.code).ok()?, self.k);
        let slot = Some(k as usize).filter(|&slot| slot < SCRATCH_WORDS);
        let field = |is_indexed| Field { offset: k, size: size::bytes(code), is_indexed };
        let register = [Register::A, Register::X][usize::from(code & 1)];
        let has_x = code & FROM_REGISTER != 0;
        let operand = if has_x { Value::Register(Register::X) } else { Value::Constant(k) };
        Some(match code {
            0x00 | 0x01 => Op::Set(register, Value::Constant(k)),
            0x60 | 0x61 => Op::Set(register, Value::Scratch(slot?)),
            0x80 | 0x81 => Op::Set(register, Value::Length),
            0x07 => Op::Set(Register::X, Value::Register(Register::A)),
            0x87 => Op::Set(Register::A, Value::Register(Register::X)),
            0x20 | 0x28 | 0x30 => Op::Load(field(false)),
            0x40 | 0x48 | 0x50 => Op::Load(field(true)),
            0xb1 => Op::HeaderLength(field(false)),
            0x02 | 0x03 => Op::Store(register, slot?),
            0x06 => Op::Return(k != 0),
            // `protochain` jumps backwards.
            0x05 => Op::Jump((at + 1).checked_add_signed(k as i32 as isize)?),
            _ => match (code & class::MASK, code & OPERATION_MASK) {
                (class::ALU32, alu::DIV | alu::MOD) if !has_x && k == 0 => return None,
                (class::ALU32, alu::LSH | alu::RSH) if !has_x && k > 31 => return None,
                (class::ALU32, operation @ ..=alu::XOR) => Op::Arithmetic(operation, operand),
                (class::JMP, test @ jump::JEQ..=jump::JSET) => {
                    let targets = [self.jt, self.jf].map(|skip| at + 1 + usize::from(skip));
                    Op::Branch(test, operand, targets)
                }
                _ => return None,
            },
        })
    }
}

impl Op {
    /// The instructions that can follow it, if its index is `at`.
    pub fn successors(self, at: usize) -> impl Iterator<Item = usize> {
        let next = match self {
            Self::Return(_) => [None, None],
            Self::Jump(target) => [Some(target), None],
            Self::Branch(_, _, targets) => targets.map(Some),
            _ => [Some(at + 1), None],
        };
        next.into_iter().flatten()
    }
}

/// As pseudocode, with the jumps' targets counted from 1 like lines.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ARITHMETIC: [&str; 11] = ["+", "-", "*", "/", "|", "&", "<<", ">>", "", "%", "^"];
        const TESTS: [&str; 5] = ["", "==", ">", ">=", "&"];
        match *self {
            Self::Set(register, value) => write!(f, "{register:?} = {value}"),
            Self::Load(field) => write!(f, "A = {field}"),
            Self::HeaderLength(field) => write!(f, "X = 4 * ({field} & 0xf)"),
            Self::Store(register, slot) => write!(f, "M[{slot}] = {register:?}"),
            Self::Arithmetic(alu::NEG, _) => f.write_str("A = -A"),
            Self::Arithmetic(operation, value) => {
                write!(f, "A {}= {value}", ARITHMETIC[usize::from(operation >> 4)])
            }
            Self::Jump(target) => write!(f, "goto {}", target + 1),
            Self::Branch(test, value, targets) => {
                let (test, [yes, no]) = (TESTS[usize::from(test >> 4)], targets.map(|it| it + 1));
                write!(f, "if A {test} {value} goto {yes} else {no}")
            }
            Self::Return(matches) => f.write_str(if matches { "match" } else { "no match" }),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(small @ ..0x800) => write!(f, "{small}"),
            Self::Constant(large) => write!(f, "{large:#x}"),
            Self::Register(register) => write!(f, "{register:?}"),
            Self::Scratch(slot) => write!(f, "M[{slot}]"),
            Self::Length => f.write_str("len"),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = if self.is_indexed { "X + " } else { "" };
        write!(f, "ether[{index}{}:{}]", self.offset, self.size)
    }
}
