//! Instructions as the object has them, and as text in clang's syntax.

use std::fmt;

use xdplane_abi::helper;
use xdplane_abi::opcode::{Insn, class, jump, pseudo};

use super::{AluOp, AtomicOp, Code, Cond, MemOperand, Op, Operand, Pc, Reg};

const MAY_GOTO: u8 = class::JMP | jump::JCOND;

impl Code {
    /// Its index in the linked program.
    pub(crate) fn index(&self, pc: Pc) -> usize {
        self.origins[pc]
    }

    /// Whether it stands for one of the object's instructions. Of those that a macro became, only
    /// the first does.
    pub(crate) fn is_own(&self, pc: Pc) -> bool {
        let added = self.functions.get(self.source.functions.len());
        added.is_none_or(|added| pc < added.start)
            && (pc == 0 || self.origins[pc] != self.origins[pc - 1])
    }

    pub(crate) fn is_may_goto(&self, pc: Pc) -> bool {
        self.source.insns[self.origins[pc]].code == MAY_GOTO
    }

    /// The helper or kernel function that the object calls there.
    pub(crate) fn callee(&self, pc: Pc) -> Option<String> {
        let Insn { code, src, imm, .. } = self.source.insns[self.origins[pc]];
        match (code, src) {
            (Insn::CALL, 0) => helper::name_of(imm as u32),
            (Insn::CALL, pseudo::CALL_KFUNC) => {
                Some(self.source.kfuncs.get(imm as usize)?.name.clone())
            }
            _ => None,
        }
    }

    /// `name` gives the name of a map.
    pub(crate) fn text<'a>(&self, pc: Pc, name: impl Fn(u32) -> &'a str) -> String {
        if let Some(callee) = self.callee(pc) {
            return format!("call {callee}");
        }
        match self.ops[pc] {
            Op::Alu { op, wide, dst, src } => alu(op, wide, dst, src),
            Op::MapHandle { dst, map } => format!("r{dst} = &{}", name(map)),
            Op::Global { dst, map, offset } => format!("r{dst} = &{}[{offset}]", name(map)),
            Op::Load { dst, from, ordered: true, .. } => format!("r{dst} = load_acquire((u{from})"),
            Op::Store { to, src, ordered: true } => {
                format!("store_release((u{to}, {})", Sized(src, true))
            }
            Op::Load { dst, from, signed: false, .. } => format!("r{dst} = *(u{from}"),
            Op::Load { dst, from, signed: true, .. } => format!("r{dst} = *(s{from}"),
            Op::Store { to, src, .. } => format!("*(u{to} = {}", Sized(src, true)),
            Op::Atomic { op, at, src } => atomic(op, at, src),
            Op::Jump { target } => format!("goto {}", self.index(target)),
            Op::Branch { target, .. } if self.is_may_goto(pc) => {
                format!("may_goto {}", self.index(target))
            }
            Op::Branch { test, target } => {
                let [left, right] =
                    [Operand::Reg(test.left), test.right].map(|x| Sized(x, test.wide));
                format!("if {left} {} {right} goto {}", sign(test.cond), self.index(target))
            }
            Op::Call { function } => format!("call {}", self.function_name(function)),
            Op::Helper(helper) => format!("call {}", helper.name),
            Op::Exit => "exit".into(),
            _ => "unsupported".into(),
        }
    }
}

/// An operand, and whether all 64 bits of it count.
struct Sized(Operand, bool);

impl fmt::Display for Sized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(Operand::Reg(reg), wide) => write!(f, "{}{reg}", if wide { 'r' } else { 'w' }),
            Self(Operand::Imm(number), _) if i32::try_from(number as i64).is_ok() => {
                write!(f, "{}", number as i64)
            }
            Self(Operand::Imm(number), _) => write!(f, "{number:#x}"),
        }
    }
}

/// What follows `*(u` or `*(s`.
impl fmt::Display for MemOperand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.offset < 0 { '-' } else { '+' };
        write!(f, "{} *)(r{} {sign} {})", 8 * self.size, self.base, self.offset.unsigned_abs())
    }
}

fn alu(op: AluOp, wide: bool, dst: Reg, src: Operand) -> String {
    let (dst, src) = (Sized(Operand::Reg(dst), wide), Sized(src, wide));
    match op {
        AluOp::Neg => format!("{dst} = -{dst}"),
        AluOp::SignExtend(bits) => format!("{dst} = (s{bits}){src}"),
        AluOp::Truncate(bits) => format!("{dst} = le{bits} {dst}"),
        AluOp::Swap(bits) => format!("{dst} = be{bits} {dst}"),
        _ => format!("{dst} {}= {src}", operator(op)),
    }
}

fn atomic(op: AtomicOp, at: MemOperand, src: Reg) -> String {
    match op {
        AtomicOp::Modify { op, fetch: false } => format!("lock *(u{at} {}= r{src}", operator(op)),
        AtomicOp::Modify { op, .. } => {
            format!("r{src} = fetch, lock *(u{at} {}= r{src}", operator(op))
        }
        AtomicOp::CompareExchange => format!("r0 = cmpxchg((u{at}, r0, r{src})"),
    }
}

fn operator(op: AluOp) -> &'static str {
    match op {
        AluOp::Add => "+",
        AluOp::Sub => "-",
        AluOp::Mul => "*",
        AluOp::Div => "/",
        AluOp::SignedDiv => "s/",
        AluOp::Mod => "%",
        AluOp::SignedMod => "s%",
        AluOp::Or => "|",
        AluOp::And => "&",
        AluOp::Xor => "^",
        AluOp::Shl => "<<",
        AluOp::Shr => ">>",
        AluOp::SignedShr => "s>>",
        _ => "",
    }
}

fn sign(cond: Cond) -> &'static str {
    match cond {
        Cond::Eq => "==",
        Cond::Ne => "!=",
        Cond::Lt => "<",
        Cond::Le => "<=",
        Cond::Gt => ">",
        Cond::Ge => ">=",
        Cond::SignedLt => "s<",
        Cond::SignedLe => "s<=",
        Cond::SignedGt => "s>",
        Cond::SignedGe => "s>=",
        Cond::Overlap => "&",
        Cond::NoOverlap => "!&",
    }
}
