//! From instruction words to [`Op`]s, refusing whatever is malformed.

use std::ops::Range;

use xdplane_object::{Insn, LinkedProgram};

use super::macros::{self, Macro};
use super::{AluOp, AtomicOp, Code, Cond, FRAME_POINTER, Op, Operand, Pc, Place, Reg, Test, place};
use crate::machine::pointer;
use crate::{Environment, LoadError, helpers};

mod class {
    pub(super) const LD: u8 = 0;
    pub(super) const LDX: u8 = 1;
    pub(super) const ST: u8 = 2;
    pub(super) const STX: u8 = 3;
    pub(super) const ALU32: u8 = 4;
    pub(super) const JMP: u8 = 5;
    pub(super) const ALU64: u8 = 7;
}

mod mode {
    pub(super) const ABSOLUTE: u8 = 0x20;
    pub(super) const INDIRECT: u8 = 0x40;
    pub(super) const MEMORY: u8 = 0x60;
    pub(super) const SIGNED: u8 = 0x80;
    pub(super) const ATOMIC: u8 = 0xc0;
}

const WIDE_LOAD: u8 = 0x18;
const FROM_REGISTER: u8 = 0x08;

type Decoded = Result<Op, String>;

impl Code {
    pub(crate) fn decode(
        source: LinkedProgram,
        environment: &Environment,
    ) -> Result<Self, LoadError> {
        let functions: Vec<_> = source.functions.iter().map(|f| f.start..f.start + f.len).collect();
        let mut decoder = Decoder { source: &source, environment, unsupported: Vec::new() };
        let mut ops = vec![Op::Nop; source.insns.len()];
        let invalid = |(pc, problem)| LoadError::Invalid { place: place(&source, pc), problem };
        if functions.is_empty() {
            return Err(invalid((0, "the program has no instructions".into())));
        }
        for function in &functions {
            decoder.function(function.clone(), &mut ops).map_err(invalid)?;
        }
        let unsupported = decoder.unsupported;
        let mut code = Self {
            ops,
            origins: Vec::new(),
            has_open_loops: false,
            functions,
            unsupported,
            source,
        };
        code.lower();
        Ok(code)
    }
}

struct Decoder<'a> {
    source: &'a LinkedProgram,
    environment: &'a Environment,
    unsupported: Vec<String>,
}

impl Decoder<'_> {
    fn function(&mut self, range: Range<Pc>, ops: &mut [Op]) -> Result<(), (Pc, String)> {
        if range.is_empty() || range.end > ops.len() {
            return Err((range.start, "a function has no instructions".into()));
        }
        let mut pc = range.start;
        while pc < range.end {
            ops[pc] = self.op(pc).map_err(|problem| (pc, problem))?;
            pc += if self.source.insns[pc].code == WIDE_LOAD { 2 } else { 1 };
        }
        let lands_well = |target| range.contains(&target) && !matches!(ops[target], Op::Nop);
        if let Some(pc) = range.clone().find(|&pc| !ops[pc].target().is_none_or(lands_well)) {
            return Err((pc, "a jump lands on no instruction of its function".into()));
        }
        match ops[range.end - 1] {
            Op::Exit | Op::Jump { .. } => Ok(()),
            _ => Err((range.end - 1, "the function ends without an exit".into())),
        }
    }

    fn op(&mut self, pc: Pc) -> Decoded {
        let insn = self.source.insns[pc];
        if insn.dst > FRAME_POINTER || insn.src > FRAME_POINTER {
            return Err(format!("there is no register r{}", insn.dst.max(insn.src)));
        }
        match insn.code & 7 {
            class::LD if insn.code == WIDE_LOAD => self.wide_load(pc, insn),
            class::LD if matches!(insn.code & 0xe0, mode::ABSOLUTE | mode::INDIRECT) => Ok(self.lack(
                0,
                "the legacy packet loads (load_byte, load_half, load_word), which Linux does not \
                 give XDP or cgroup_skb programs either; read from ctx->data",
            )),
            class::LD => Err(unknown(insn)),
            class::LDX => load(insn),
            class::ST | class::STX => store(insn),
            class::ALU32 | class::ALU64 => alu(insn),
            _ => self.jump(pc, insn).map(|op| self.unless_denied(op)),
        }
    }

    fn unless_denied(&mut self, op: Op) -> Op {
        let is_filter = self.source.kind.sees_skb();
        match op {
            Op::Helper(helper) if helpers::is_denied(helper, is_filter) => {
                let only = if is_filter { "XDP" } else { "cgroup_skb" };
                self.lack(
                    0,
                    format!(
                        "the helper {}, which xdplane gives only to {only} programs",
                        helper.name
                    ),
                )
            }
            op => op,
        }
    }

    fn lack(&mut self, dst: Reg, reason: impl Into<String>) -> Op {
        self.unsupported.push(reason.into());
        Op::Unsupported { dst, reason: self.unsupported.len() - 1 }
    }

    fn wide_load(&mut self, pc: Pc, insn: Insn) -> Decoded {
        let second = self.source.insns.get(pc + 1).filter(|second| second.code == 0);
        let high = second.ok_or("a 64-bit load has no second half")?.imm as u32;
        let (dst, low) = (writable(insn.dst)?, insn.imm as u32);
        match insn.src {
            0 => Ok(constant(dst, u64::from(high) << 32 | u64::from(low))),
            3 => Ok(self.extern_address(dst, low)?),
            4 => Ok(constant(dst, pointer::function(self.function_at(after(pc, insn.imm))?))),
            5 => self.map(dst, low, None),
            6 => self.map(dst, low, Some(high)),
            _ => Err(unknown(insn)),
        }
    }

    fn map(&mut self, dst: Reg, map: u32, offset: Option<u32>) -> Decoded {
        let entry = self.environment.map_or_reason(map).ok_or("there is no such map")?;
        match (entry, offset) {
            (Err(reason), _) => Ok(self.lack(dst, reason)),
            (Ok(_), None) => Ok(Op::MapHandle { dst, map }),
            (Ok(_), Some(offset)) if self.environment.globals(map).is_some() => {
                Ok(Op::Global { dst, map, offset })
            }
            (Ok(found), Some(_)) => Err(format!("{} holds no globals", found.definition().name)),
        }
    }

    fn extern_address(&mut self, dst: Reg, index: u32) -> Decoded {
        let symbol = self.source.kfuncs.get(index as usize).ok_or("there is no such extern")?;
        let exists = kfunc(&symbol.name).is_some();
        if exists || symbol.weak {
            // Programs take the address only to ask whether the symbol exists.
            return Ok(constant(dst, exists.into()));
        }
        Ok(self.lack(dst, format!("the kernel symbol {}, which xdplane lacks", symbol.name)))
    }

    fn jump(&mut self, pc: Pc, insn: Insn) -> Decoded {
        let wide = insn.code & 7 == class::JMP;
        let after = |distance| after(pc, distance);
        let cond = match (insn.code & 0xf8, wide) {
            (0x00, true) => return Ok(Op::Jump { target: after(insn.off.into()) }),
            (0x00, false) => return Ok(Op::Jump { target: after(insn.imm) }),
            (0x80, true) => return self.call(pc, insn, after(insn.imm)),
            (0x88, true) => {
                return Ok(self.lack(0, "a call through a pointer, which Linux refuses too"));
            }
            (0x90, true) => return Ok(Op::Exit),
            (0xe0, true) if insn.src == 0 => {
                return Ok(Op::Macro(Macro::MayGoto { target: after(insn.off.into()) }));
            }
            (code, _) => condition(code >> 4).ok_or_else(|| unknown(insn))?,
        };
        let test = Test { cond, wide, left: insn.dst, right: operand(insn) };
        Ok(Op::Branch { test, target: after(insn.off.into()) })
    }

    fn call(&mut self, pc: Pc, insn: Insn, target: Pc) -> Decoded {
        let source = self.source;
        // A wide load is poisoned in both of its halves.
        let first_half = || source.poison_at(pc.checked_sub(1).filter(|_| insn == Insn::POISON)?);
        if let Some(poisoned) = source.poison_at(pc).or_else(first_half) {
            return Ok(self.lack(0, &poisoned.reason));
        }
        match insn.src {
            0 => Ok(helper(insn.imm as u32).unwrap_or_else(|| {
                self.lack(0, format!("{}, which xdplane lacks", helpers::describe(insn.imm)))
            })),
            1 => Ok(Op::Call { function: self.function_at(target)? }),
            2 => {
                let name =
                    &source.kfuncs.get(insn.imm as usize).ok_or("there is no such kfunc")?.name;
                Ok(kfunc(name).unwrap_or_else(|| {
                    self.lack(0, format!("the kernel function {name}, which xdplane lacks"))
                }))
            }
            _ => Err(unknown(insn)),
        }
    }

    fn function_at(&self, start: Pc) -> Result<usize, String> {
        let found = self.source.functions.binary_search_by_key(&start, |function| function.start);
        found.map_err(|_| "a call lands on the start of no function".into())
    }
}

fn after(pc: Pc, distance: i32) -> Pc {
    (pc + 1).wrapping_add_signed(distance as isize)
}

fn helper(number: u32) -> Option<Op> {
    let as_macro = macros::HELPERS.iter().find(|(known, _)| *known == number);
    as_macro
        .map(|&(_, kind)| Op::Macro(kind))
        .or_else(|| helpers::by_number(number).map(Op::Helper))
}

fn kfunc(name: &str) -> Option<Op> {
    let as_macro = macros::KFUNCS.iter().find(|(known, _)| *known == name);
    as_macro.map(|&(_, kind)| Op::Macro(kind)).or_else(|| helpers::kfunc(name).map(Op::Helper))
}

fn unknown(insn: Insn) -> String {
    let bytes = insn.to_bytes().map(|byte| format!("{byte:02x}")).join(" ");
    format!("the bytes {bytes} are no eBPF instruction")
}

fn constant(dst: Reg, number: u64) -> Op {
    Op::Alu { op: AluOp::Mov, wide: true, dst, src: Operand::Imm(number) }
}

fn writable(reg: Reg) -> Result<Reg, String> {
    if reg == FRAME_POINTER { Err("r10, the frame pointer, is read-only".into()) } else { Ok(reg) }
}

fn immediate(insn: Insn) -> Operand {
    Operand::Imm(i64::from(insn.imm) as u64)
}

fn operand(insn: Insn) -> Operand {
    if insn.code & FROM_REGISTER == 0 { immediate(insn) } else { Operand::Reg(insn.src) }
}

fn memory(insn: Insn, base: Reg) -> Place {
    Place { base, offset: insn.off, size: [4, 2, 1, 8][usize::from(insn.code >> 3 & 3)] }
}

fn load(insn: Insn) -> Decoded {
    let (dst, from) = (writable(insn.dst)?, memory(insn, insn.src));
    match insn.code & 0xe0 {
        mode::MEMORY => Ok(Op::Load { dst, from, signed: false }),
        mode::SIGNED if from.size < 8 => Ok(Op::Load { dst, from, signed: true }),
        _ => Err(unknown(insn)),
    }
}

fn store(insn: Insn) -> Decoded {
    let to = memory(insn, insn.dst);
    match (insn.code & 0xe0, insn.code & 7) {
        (mode::MEMORY, class::ST) => Ok(Op::Store { to, src: immediate(insn) }),
        (mode::MEMORY, _) => Ok(Op::Store { to, src: Operand::Reg(insn.src) }),
        (mode::ATOMIC, class::STX) if to.size >= 4 => atomic(insn, to),
        _ => Err(unknown(insn)),
    }
}

fn atomic(insn: Insn, at: Place) -> Decoded {
    let modify = |op| AtomicOp::Modify { op, fetch: insn.imm & 1 != 0 };
    let op = match insn.imm {
        0x00 | 0x01 => modify(AluOp::Add),
        0x40 | 0x41 => modify(AluOp::Or),
        0x50 | 0x51 => modify(AluOp::And),
        0xa0 | 0xa1 => modify(AluOp::Xor),
        0xe1 => modify(AluOp::Mov),
        0xf1 => AtomicOp::CompareExchange,
        _ => return Err(unknown(insn)),
    };
    op.result(insn.src).map(writable).transpose()?;
    Ok(Op::Atomic { op, at, src: insn.src })
}

fn alu(insn: Insn) -> Decoded {
    let wide = insn.code & 7 == class::ALU64;
    let from_register = insn.code & FROM_REGISTER != 0;
    let dst = writable(insn.dst)?;
    let op = match (insn.code >> 4, insn.off) {
        (0x0, 0) => AluOp::Add,
        (0x1, 0) => AluOp::Sub,
        (0x2, 0) => AluOp::Mul,
        (0x3, 0) => AluOp::Div,
        (0x3, 1) => AluOp::SignedDiv,
        (0x4, 0) => AluOp::Or,
        (0x5, 0) => AluOp::And,
        (0x6, 0) => AluOp::Shl,
        (0x7, 0) => AluOp::Shr,
        (0x8, 0) if !from_register => AluOp::Neg,
        (0x9, 0) => AluOp::Mod,
        (0x9, 1) => AluOp::SignedMod,
        (0xa, 0) => AluOp::Xor,
        (0xb, 0) => AluOp::Mov,
        (0xb, 8 | 16) if from_register => AluOp::SignExtend(insn.off as u8),
        (0xb, 32) if from_register && wide => AluOp::SignExtend(32),
        (0xc, 0) => AluOp::SignedShr,
        (0xd, 0) if matches!(insn.imm, 16 | 32 | 64) && !(wide && from_register) => {
            // In the 32-bit class the source bit asks for big-endian; hosts are little-endian.
            let op = if wide || from_register { AluOp::Swap } else { AluOp::Truncate };
            return Ok(Op::Alu { op: op(insn.imm as u8), wide: true, dst, src: Operand::Imm(0) });
        }
        _ => return Err(unknown(insn)),
    };
    Ok(Op::Alu { op, wide, dst, src: operand(insn) })
}

fn condition(code: u8) -> Option<Cond> {
    Some(match code {
        0x1 => Cond::Eq,
        0x2 => Cond::Gt,
        0x3 => Cond::Ge,
        0x4 => Cond::Overlap,
        0x5 => Cond::Ne,
        0x6 => Cond::SignedGt,
        0x7 => Cond::SignedGe,
        0xa => Cond::Lt,
        0xb => Cond::Le,
        0xc => Cond::SignedLt,
        0xd => Cond::SignedLe,
        _ => return None,
    })
}
