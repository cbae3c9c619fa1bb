//! From instruction slots to operations, with the checks that need no path.

use xdplane_abi::opcode::{FROM_REGISTER, OPERATION_MASK};
use xdplane_abi::opcode::{Insn, alu, atomic, class, jump, mode, pseudo, size};

use crate::number::{Binary, Comparison, Condition, Operator};
use crate::rules::Rule;
use crate::tables::{Effect, Prototype};

pub type Reg = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(Reg),
    Constant(u64),
}

/// `size` bytes at `base + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub base: Reg,
    pub offset: i16,
    pub size: u32,
}

/// An operation. A `to` is the index of an instruction.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Arithmetic {
        op: Binary,
        dst: Reg,
        src: Operand,
    },
    Move {
        dst: Reg,
        src: Operand,
        narrow: bool,
    },
    SignExtend {
        dst: Reg,
        src: Reg,
        bytes: u32,
        narrow: bool,
    },
    Negate {
        dst: Reg,
        narrow: bool,
    },
    /// Keeps the low bytes, and perhaps reverses them.
    Swap {
        dst: Reg,
        bytes: u32,
        reverses: bool,
    },
    Load {
        dst: Reg,
        place: Place,
        signed: bool,
        ordered: bool,
    },
    Store {
        place: Place,
        src: Operand,
        ordered: bool,
    },
    /// `fetch` gets the old value. A compare-and-exchange also reads it.
    Atomic {
        place: Place,
        src: Reg,
        fetch: Option<Reg>,
        compares: bool,
    },
    /// The loads from a socket buffer that classic BPF has.
    LoadPacket {
        index: Option<Reg>,
    },
    Constant {
        dst: Reg,
        number: u64,
    },
    /// A map, or with an offset a place in its one value.
    Map {
        dst: Reg,
        index: u32,
        offset: Option<u32>,
    },
    Function {
        dst: Reg,
        to: usize,
    },
    /// The address of something in the kernel.
    Symbol {
        dst: Reg,
        index: u32,
    },
    /// The second slot of a 64-bit load.
    Continued,
    Jump {
        to: usize,
    },
    Branch {
        test: Comparison,
        left: Reg,
        right: Operand,
        to: usize,
    },
    MayGoto {
        to: usize,
    },
    Call {
        to: usize,
    },
    CallPointer(Reg),
    /// A helper or a kfunc that the program may call.
    Kernel(&'static Prototype),
    /// A helper or a kfunc that has not been found, which is an error if it is reached.
    Helper(u32),
    Kfunc(u32),
    /// An instruction for the memory of an arena map.
    ArenaCast,
    Exit,
}

impl Op {
    /// The slots that it takes.
    pub fn slots(self) -> usize {
        let is_wide = matches!(
            self,
            Op::Constant { .. } | Op::Map { .. } | Op::Function { .. } | Op::Symbol { .. }
        );
        1 + usize::from(is_wide)
    }

    /// Whether it can make its function return, with a result of its own.
    pub fn can_end_function(self) -> bool {
        matches!(
            self,
            Op::LoadPacket { .. } | Op::Kernel(Prototype { effect: Effect::TailCall, .. })
        )
    }

    /// Where it can jump, within its function.
    pub fn target(self) -> Option<usize> {
        match self {
            Op::Jump { to } | Op::Branch { to, .. } | Op::MayGoto { to } => Some(to),
            _ => None,
        }
    }

    /// The instructions of its function that can follow it, if it is at `pc`.
    pub fn successors(self, pc: usize) -> impl Iterator<Item = usize> {
        let goes_on = !matches!(self, Op::Jump { .. } | Op::Exit | Op::Continued);
        goes_on.then_some(pc + self.slots()).into_iter().chain(self.target())
    }
}

/// The operation at `pc`, unless the instruction is invalid. Targets are not checked.
pub fn decode(insns: &[Insn], pc: usize) -> Option<Op> {
    let insn @ Insn { code, dst, src, off, imm } = insns[pc];
    if dst > 10 || src > 10 {
        return None;
    }
    let place = |base| Place { base, offset: off, size: size::bytes(code) };
    let constant = Operand::Constant(i64::from(imm) as u64);
    let is_wide = size::bytes(code) == 8;
    Some(match (insn.class(), code & mode::MASK) {
        (class::ALU32 | class::ALU64, _) => arithmetic(insn)?,
        (class::JMP | class::JMP32, _) => control(insn, pc)?,
        (class::LD, _) if code == Insn::LDDW => wide_load(insn, *insns.get(pc + 1)?, pc)?,
        (class::LD, mode::ABS) if !is_wide && (dst, src, off) == (0, 0, 0) => {
            Op::LoadPacket { index: None }
        }
        (class::LD, mode::IND) if !is_wide && (dst, off) == (0, 0) => {
            Op::LoadPacket { index: Some(src) }
        }
        (class::LDX, mode::MEM) if imm == 0 => {
            Op::Load { dst, place: place(src), signed: false, ordered: false }
        }
        (class::LDX, mode::MEMSX) if imm == 0 && !is_wide => {
            Op::Load { dst, place: place(src), signed: true, ordered: false }
        }
        (class::ST, mode::MEM) if src == 0 => {
            Op::Store { place: place(dst), src: constant, ordered: false }
        }
        (class::STX, mode::MEM) if imm == 0 => {
            Op::Store { place: place(dst), src: Operand::Reg(src), ordered: false }
        }
        (class::STX, mode::ATOMIC) => {
            let is_plain =
                |op| matches!(u8::try_from(op), Ok(alu::ADD | alu::AND | alu::OR | alu::XOR));
            let change = |fetch, compares| Op::Atomic { place: place(dst), src, fetch, compares };
            match imm {
                atomic::LOAD_ACQUIRE => {
                    Op::Load { dst, place: place(src), signed: false, ordered: true }
                }
                atomic::STORE_RELEASE => {
                    Op::Store { place: place(dst), src: Operand::Reg(src), ordered: true }
                }
                _ if size::bytes(code) < 4 => return None,
                atomic::CMPXCHG => change(Some(0), true),
                _ if is_plain(imm) => change(None, false),
                _ if imm == atomic::XCHG || is_plain(imm ^ atomic::FETCH) => {
                    change(Some(src), false)
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// The rule that an instruction needs, if it is a recent one.
pub fn rule_for(insn: Insn, op: Op) -> Option<Rule> {
    match op {
        Op::SignExtend { .. } | Op::Load { signed: true, .. } => Some(Rule::Version4),
        Op::Arithmetic { .. } if insn.off != 0 => Some(Rule::Version4),
        Op::Swap { .. } if insn.class() == class::ALU64 => Some(Rule::Version4),
        Op::Jump { .. } if insn.code == Insn::LONG_JUMP => Some(Rule::Version4),
        Op::CallPointer(_) => Some(Rule::IndirectCalls),
        Op::MayGoto { .. } | Op::ArenaCast => Some(Rule::MayGoto),
        Op::Load { ordered: true, .. } | Op::Store { ordered: true, .. } => {
            Some(Rule::OrderedAccess)
        }
        _ => None,
    }
}

/// The second operand, unless the field that it leaves unused is set.
fn operand(Insn { code, src, imm, .. }: Insn) -> Option<Operand> {
    match code & FROM_REGISTER {
        0 => (src == 0).then_some(Operand::Constant(i64::from(imm) as u64)),
        _ => (imm == 0).then_some(Operand::Reg(src)),
    }
}

fn arithmetic(insn @ Insn { code, dst, src, off, imm }: Insn) -> Option<Op> {
    let (narrow, from_register) = (insn.class() == class::ALU32, code & FROM_REGISTER != 0);
    let operator = match (code & OPERATION_MASK, off) {
        (alu::END, 0) if src == 0 && matches!(imm, 16 | 32 | 64) && (narrow || !from_register) => {
            return Some(Op::Swap {
                dst,
                bytes: imm as u32 / 8,
                reverses: from_register || !narrow,
            });
        }
        (alu::NEG, 0) if !from_register && (src, imm) == (0, 0) => {
            return Some(Op::Negate { dst, narrow });
        }
        (alu::MOV, 0) => return Some(Op::Move { dst, src: operand(insn)?, narrow }),
        (alu::MOV, 1) if from_register && !narrow && matches!(imm, 1 | 0x10000) => {
            return Some(Op::ArenaCast);
        }
        (alu::MOV, 8 | 16 | 32) if from_register && imm == 0 && (off < 32 || !narrow) => {
            return Some(Op::SignExtend { dst, src, bytes: off as u32 / 8, narrow });
        }
        (alu::ADD, 0) => Operator::Add,
        (alu::SUB, 0) => Operator::Sub,
        (alu::MUL, 0) => Operator::Mul,
        (alu::DIV, 0) => Operator::Div,
        (alu::DIV, 1) => Operator::SignedDiv,
        (alu::MOD, 0) => Operator::Rem,
        (alu::MOD, 1) => Operator::SignedRem,
        (alu::AND, 0) => Operator::And,
        (alu::OR, 0) => Operator::Or,
        (alu::XOR, 0) => Operator::Xor,
        (alu::LSH, 0) => Operator::ShiftLeft,
        (alu::RSH, 0) => Operator::ShiftRight,
        (alu::ARSH, 0) => Operator::SignedShiftRight,
        _ => return None,
    };
    Some(Op::Arithmetic { op: Binary { operator, narrow }, dst, src: operand(insn)? })
}

/// The instruction that is `by` slots after the next one. One before the start is far past the end.
fn relative(pc: usize, by: impl Into<i64>) -> usize {
    (pc as i64 + 1 + by.into()) as usize
}

fn control(insn @ Insn { code, dst, src, off, imm }: Insn, pc: usize) -> Option<Op> {
    const CALL_POINTER: u8 = Insn::CALL | FROM_REGISTER;
    const MAY_GOTO: u8 = class::JMP | jump::JCOND;
    let to = relative(pc, off);
    match (code, dst, src, off, imm) {
        (Insn::EXIT, 0, 0, 0, 0) => return Some(Op::Exit),
        (Insn::JUMP, 0, 0, _, 0) => return Some(Op::Jump { to }),
        (Insn::LONG_JUMP, 0, 0, 0, _) => return Some(Op::Jump { to: relative(pc, imm) }),
        (MAY_GOTO, 0, 0, _, 0) => return Some(Op::MayGoto { to }),
        (CALL_POINTER, _, 0, 0, 0) => return Some(Op::CallPointer(dst)),
        (Insn::CALL, 0, 0, 0, _) => return Some(Op::Helper(imm as u32)),
        (Insn::CALL, 0, pseudo::CALL_LOCAL, 0, _) => {
            return Some(Op::Call { to: relative(pc, imm) });
        }
        (Insn::CALL, 0, pseudo::CALL_KFUNC, ..) => return Some(Op::Kfunc(imm as u32)),
        _ => {}
    }
    let operation = code & OPERATION_MASK;
    let signed = matches!(operation, jump::JSGT | jump::JSGE | jump::JSLT | jump::JSLE);
    let or_equal = matches!(operation, jump::JGE | jump::JSGE | jump::JLE | jump::JSLE);
    let condition = match operation {
        jump::JEQ => Condition::Equal,
        jump::JNE => Condition::Unequal,
        jump::JSET => Condition::Overlap,
        jump::JGT | jump::JGE | jump::JSGT | jump::JSGE => Condition::Greater { signed, or_equal },
        jump::JLT | jump::JLE | jump::JSLT | jump::JSLE => Condition::Less { signed, or_equal },
        _ => return None,
    };
    let test = Comparison { condition, narrow: insn.class() == class::JMP32 };
    Some(Op::Branch { test, left: dst, right: operand(insn)?, to })
}

fn wide_load(Insn { dst, src, off, imm, .. }: Insn, second: Insn, pc: usize) -> Option<Op> {
    let (index, high) = (imm as u32, second.imm as u32);
    if off != 0 || second != (Insn { imm: second.imm, ..Insn::default() }) {
        return None;
    }
    Some(match src {
        0 => Op::Constant { dst, number: u64::from(high) << 32 | u64::from(index) },
        pseudo::LOAD_MAP | pseudo::LOAD_MAP_FD if high == 0 => Op::Map { dst, index, offset: None },
        pseudo::LOAD_MAP_VALUE | pseudo::LOAD_MAP_FD_VALUE => {
            Op::Map { dst, index, offset: Some(high) }
        }
        pseudo::LOAD_FUNCTION => Op::Function { dst, to: relative(pc, imm) },
        pseudo::LOAD_EXTERN => Op::Symbol { dst, index },
        _ => return None,
    })
}
