//! From instruction words to [`Op`]s, refusing whatever is malformed.

use std::ops::Range;
use std::sync::Arc;

use xdplane_abi::helper::Variant;
use xdplane_abi::opcode::{
    FROM_REGISTER, Insn, OPERATION_MASK, alu, atomic, class, jump, mode, pseudo, size,
};
use xdplane_abi::{Helper, helper, program_type};
use xdplane_arena::Addr;
use xdplane_maps::{Inline, Map};
use xdplane_object::{LinkedProgram, ProgramKind};

use super::macros::Macro;
use super::{AluOp, AtomicOp, Code, Cond, FRAME_POINTER, MemOperand, Op, Operand, Pc, Reg, Test};
use crate::error::LoadError;
use crate::pointer;

/// A map, or why it could not be made. That reason refuses only a program that can reach the map.
pub type MapOrReason = Result<Arc<Map>, String>;

/// Where a map's globals start, if it can hold any.
pub(crate) fn globals_of(map: &Map) -> Option<Addr> {
    match map.inline()? {
        Inline::Array(slab) if !map.definition().kind.is_per_cpu() => Some(slab.start),
        _ => None,
    }
}

type Decoded = Result<Op, String>;

impl Code {
    /// `maps` finds a map by its index.
    pub(crate) fn decode<'a>(
        source: LinkedProgram,
        maps: impl Fn(u32) -> Option<&'a MapOrReason>,
    ) -> Result<Self, LoadError> {
        let functions: Vec<_> = source.functions.iter().map(|f| f.start..f.start + f.len).collect();
        let mut decoder = Decoder { source: &source, maps: &maps, unsupported: Vec::new() };
        let mut ops = vec![Op::Nop; source.insns.len()];
        let invalid = |(pc, problem)| LoadError::Invalid { place: source.place(pc), problem };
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
            entry: 0,
            unsupported,
            source,
        };
        code.lower();
        Ok(code)
    }
}

struct Decoder<'a, 'b> {
    source: &'a LinkedProgram,
    maps: &'a dyn Fn(u32) -> Option<&'b MapOrReason>,
    unsupported: Vec<String>,
}

impl Decoder<'_, '_> {
    fn function(&mut self, range: Range<Pc>, ops: &mut [Op]) -> Result<(), (Pc, String)> {
        if range.is_empty() || range.end > ops.len() {
            return Err((range.start, "a function has no instructions".into()));
        }
        let mut pc = range.start;
        while pc < range.end {
            ops[pc] = self.op(pc).map_err(|problem| (pc, problem))?;
            pc += if self.source.insns[pc].code == Insn::LDDW { 2 } else { 1 };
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
        match insn.class() {
            class::LD if insn.code == Insn::LDDW => self.wide_load(pc, insn),
            class::LD if matches!(insn.code & mode::MASK, mode::ABS | mode::IND) => {
                self.legacy_load(insn)
            }
            class::LD => Err(unknown(insn)),
            class::LDX => load(insn),
            class::ST | class::STX => store(insn),
            class::ALU32 | class::ALU64 => arithmetic(insn),
            _ => self.jump(pc, insn),
        }
    }

    fn legacy_load(&mut self, insn: Insn) -> Decoded {
        let (size, index) =
            (size::bytes(insn.code), (insn.code & mode::MASK == mode::IND).then_some(insn.src));
        match self.source.kind.program_type().may_call(&helper::LEGACY_LOAD) {
            _ if size == 8 => Err(unknown(insn)),
            true => Ok(Op::Macro(Macro::LegacyLoad { index, offset: insn.imm, size })),
            false => Ok(self.lack(
                0,
                "the legacy packet loads (load_byte, load_half, load_word), which Linux does not \
                 give XDP or cgroup_skb programs either; read from ctx->data",
            )),
        }
    }

    /// A call of a helper, unless the program's type may not use it.
    fn helper(&mut self, helper: &'static Helper) -> Op {
        let own = self.source.kind.program_type();
        if own.may_call(helper) {
            let helper = own.version_of(helper);
            let takes_fragments = matches!(self.source.kind, ProgramKind::Xdp { frags: true, .. });
            return match (helper.expansion, helper.variant) {
                (Some(expansion), _) => Op::Macro(Macro::Helper(expansion)),
                (_, Some(Variant::WithFragments(variant))) if takes_fragments => {
                    Op::Helper(variant)
                }
                (_, Some(Variant::OnSkb(on_skb))) if own.may_call(on_skb) => {
                    Op::Macro(Macro::DynptrWrite { helper, on_skb })
                }
                _ => Op::Helper(helper),
            };
        }
        let allowed = program_type::ALL.iter().filter(|it| it.may_call(helper));
        let only = allowed.map(|it| it.name).collect::<Vec<_>>().join(" and ");
        self.lack(0, format!("the helper {helper}, which xdplane gives only to {only} programs"))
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
            pseudo::LOAD_EXTERN => Ok(self.extern_address(dst, low)?),
            pseudo::LOAD_FUNCTION => {
                Ok(constant(dst, pointer::function(self.function_at(after(pc, insn.imm))?)))
            }
            pseudo::LOAD_MAP => self.map(dst, low, None),
            pseudo::LOAD_MAP_VALUE => self.map(dst, low, Some(high)),
            _ => Err(unknown(insn)),
        }
    }

    fn map(&mut self, dst: Reg, map: u32, offset: Option<u32>) -> Decoded {
        let entry = (self.maps)(map).ok_or("there is no such map")?;
        match (entry, offset) {
            (Err(reason), _) => Ok(self.lack(dst, reason)),
            (Ok(_), None) => Ok(Op::MapHandle { dst, map }),
            (Ok(found), Some(offset)) if globals_of(found).is_some() => {
                Ok(Op::Global { dst, map, offset })
            }
            (Ok(found), Some(_)) => Err(format!("{} holds no globals", found.definition().name)),
        }
    }

    fn extern_address(&mut self, dst: Reg, index: u32) -> Decoded {
        let symbol = self.source.kfuncs.get(index as usize).ok_or("there is no such extern")?;
        let exists = Helper::kfunc(&symbol.name).is_some();
        if exists || symbol.weak {
            // Programs take the address only to ask whether the symbol exists.
            return Ok(constant(dst, exists.into()));
        }
        Ok(self.lack(dst, format!("the kernel symbol {}, which xdplane lacks", symbol.name)))
    }

    fn jump(&mut self, pc: Pc, insn: Insn) -> Decoded {
        const CALL_REGISTER: u8 = jump::CALL | FROM_REGISTER;
        let wide = insn.class() == class::JMP;
        let after = |distance| after(pc, distance);
        let cond = match (insn.code & !class::MASK, wide) {
            (jump::JA, true) => return Ok(Op::Jump { target: after(insn.off.into()) }),
            (jump::JA, false) => return Ok(Op::Jump { target: after(insn.imm) }),
            (jump::CALL, true) => return self.call(pc, insn, after(insn.imm)),
            (CALL_REGISTER, true) => {
                return Ok(self.lack(0, "a call through a pointer, which Linux refuses too"));
            }
            (jump::EXIT, true) => return Ok(Op::Exit),
            (jump::JCOND, true) if insn.src == 0 => {
                return Ok(Op::Macro(Macro::MayGoto { target: after(insn.off.into()) }));
            }
            (code, _) => condition(code & OPERATION_MASK).ok_or_else(|| unknown(insn))?,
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
            0 => Ok(match (Helper::by_number(insn.imm as u32), insn.imm) {
                (Some(helper), _) => self.helper(helper),
                (None, number) => self.lack(
                    0,
                    match helper::name_of(number as u32) {
                        Some(name) => {
                            format!("the helper {name} (number {number}), which xdplane lacks")
                        }
                        None => format!("an unknown helper, number {number}, which xdplane lacks"),
                    },
                ),
            }),
            pseudo::CALL_LOCAL => Ok(Op::Call { function: self.function_at(target)? }),
            pseudo::CALL_KFUNC => {
                let name =
                    &source.kfuncs.get(insn.imm as usize).ok_or("there is no such kfunc")?.name;
                Ok(match Helper::kfunc(name) {
                    Some(helper) => self.helper(helper),
                    None => {
                        self.lack(0, format!("the kernel function {name}, which xdplane lacks"))
                    }
                })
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

fn memory(insn: Insn, base: Reg) -> MemOperand {
    MemOperand { base, offset: insn.off, size: size::bytes(insn.code) }
}

fn load(insn: Insn) -> Decoded {
    let (dst, from) = (writable(insn.dst)?, memory(insn, insn.src));
    match insn.code & mode::MASK {
        mode::MEM => Ok(Op::Load { dst, from, signed: false, ordered: false }),
        mode::MEMSX if from.size < 8 => Ok(Op::Load { dst, from, signed: true, ordered: false }),
        _ => Err(unknown(insn)),
    }
}

fn store(insn: Insn) -> Decoded {
    let to = memory(insn, insn.dst);
    match (insn.code & mode::MASK, insn.class()) {
        (mode::MEM, class::ST) => Ok(Op::Store { to, src: immediate(insn), ordered: false }),
        (mode::MEM, _) => Ok(Op::Store { to, src: Operand::Reg(insn.src), ordered: false }),
        (mode::ATOMIC, class::STX) if insn.imm == atomic::LOAD_ACQUIRE => {
            let (dst, from) = (writable(insn.dst)?, memory(insn, insn.src));
            Ok(Op::Load { dst, from, signed: false, ordered: true })
        }
        (mode::ATOMIC, class::STX) if insn.imm == atomic::STORE_RELEASE => {
            Ok(Op::Store { to, src: Operand::Reg(insn.src), ordered: true })
        }
        (mode::ATOMIC, class::STX) if to.size >= 4 => atomic_op(insn, to),
        _ => Err(unknown(insn)),
    }
}

fn atomic_op(insn: Insn, at: MemOperand) -> Decoded {
    let modify = |op| AtomicOp::Modify { op, fetch: insn.imm & atomic::FETCH != 0 };
    let op = match (insn.imm, u8::try_from(insn.imm & !atomic::FETCH)) {
        (atomic::XCHG, _) => modify(AluOp::Mov),
        (atomic::CMPXCHG, _) => AtomicOp::CompareExchange,
        (_, Ok(alu::ADD)) => modify(AluOp::Add),
        (_, Ok(alu::OR)) => modify(AluOp::Or),
        (_, Ok(alu::AND)) => modify(AluOp::And),
        (_, Ok(alu::XOR)) => modify(AluOp::Xor),
        _ => return Err(unknown(insn)),
    };
    op.result(insn.src).map(writable).transpose()?;
    Ok(Op::Atomic { op, at, src: insn.src })
}

fn arithmetic(insn: Insn) -> Decoded {
    let wide = insn.class() == class::ALU64;
    let from_register = insn.code & FROM_REGISTER != 0;
    let dst = writable(insn.dst)?;
    let op = match (insn.code & OPERATION_MASK, insn.off) {
        (alu::ADD, 0) => AluOp::Add,
        (alu::SUB, 0) => AluOp::Sub,
        (alu::MUL, 0) => AluOp::Mul,
        (alu::DIV, 0) => AluOp::Div,
        (alu::DIV, 1) => AluOp::SignedDiv,
        (alu::OR, 0) => AluOp::Or,
        (alu::AND, 0) => AluOp::And,
        (alu::LSH, 0) => AluOp::Shl,
        (alu::RSH, 0) => AluOp::Shr,
        (alu::NEG, 0) if !from_register => AluOp::Neg,
        (alu::MOD, 0) => AluOp::Mod,
        (alu::MOD, 1) => AluOp::SignedMod,
        (alu::XOR, 0) => AluOp::Xor,
        (alu::MOV, 0) => AluOp::Mov,
        (alu::MOV, 8 | 16) if from_register => AluOp::SignExtend(insn.off as u8),
        (alu::MOV, 32) if from_register && wide => AluOp::SignExtend(32),
        (alu::ARSH, 0) => AluOp::SignedShr,
        (alu::END, 0) if matches!(insn.imm, 16 | 32 | 64) && !(wide && from_register) => {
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
        jump::JEQ => Cond::Eq,
        jump::JGT => Cond::Gt,
        jump::JGE => Cond::Ge,
        jump::JSET => Cond::Overlap,
        jump::JNE => Cond::Ne,
        jump::JSGT => Cond::SignedGt,
        jump::JSGE => Cond::SignedGe,
        jump::JLT => Cond::Lt,
        jump::JLE => Cond::Le,
        jump::JSLT => Cond::SignedLt,
        jump::JSLE => Cond::SignedLe,
        _ => return None,
    })
}
