//! A program, decoded and checked as far as that is possible without following its paths.

mod decode;
mod depth;
mod flow;
mod maps;
mod order;
mod resolve;
mod signature;

use std::ops::Range;

pub use decode::{Op, Operand, Place, Reg};
pub use flow::Point;
pub use maps::{Managed, MapId, MapInfo};
pub use order::Order;
pub use signature::{Param, Signature};
use xdplane_abi::opcode::{FROM_REGISTER, Insn};
use xdplane_object::Line;

use crate::input::Program;
use crate::linux::INSN_LIMIT;
use crate::outcome::{Finding, Step};
use crate::rules::{Rule, Rules};
use crate::tables::Hook;

const MAX_FUNCTIONS: usize = 256;
/// `BPF_F_XDP_HAS_FRAGS`.
const ACCEPTS_FRAGMENTS: u32 = 1 << 5;

#[derive(Debug)]
pub struct Code<'a> {
    pub program: &'a Program<'a>,
    pub rules: &'a Rules,
    pub hook: Hook,
    /// One for each instruction slot. A map's index is a [`MapId`].
    pub ops: Vec<Op>,
    pub points: Vec<Point>,
    pub functions: Vec<Function>,
    maps: Vec<MapInfo<'a>>,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub insns: Range<usize>,
    /// If it is verified apart from its callers, its signature.
    pub global: Option<Step<Signature>>,
    pub moves_packet: bool,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a Program<'a>, rules: &'a Rules) -> Step<Code<'a>> {
        let hook = Hook::of(program.load_type.number);
        let hook = hook.ok_or_else(|| {
            Finding::unknown(0, "the rules for this type of program are not known")
        })?;
        if program.load_type.flags & ACCEPTS_FRAGMENTS != 0 && !rules.has(Rule::Fragments) {
            let message = format!(
                "an xdp.frags program needs Linux {}; this is {}",
                Rule::Fragments.since(),
                rules.linux
            );
            return Err(Finding::new(
                0,
                "context",
                message,
                "put it in SEC(\"xdp\"), or use a newer kernel",
            ));
        }
        let ops = decode_all(program, rules)?;
        let points = vec![Point::default(); ops.len()];
        let mut code =
            Code { program, rules, hook, ops, points, functions: Vec::new(), maps: Vec::new() };
        code.resolve()?;
        code.find_functions()?;
        if code.functions.len() > MAX_FUNCTIONS && rules.linux.insn_limit().is_some() {
            let message = format!("the program has more than {MAX_FUNCTIONS} functions");
            return Err(Finding::new(
                0,
                "complexity",
                message,
                "inline some, or split it with tail calls",
            ));
        }
        code.check_flow()?;
        code.find_live_registers();
        code.find_packet_movers();
        Ok(code)
    }

    pub fn map(&self, id: MapId) -> &MapInfo<'a> {
        &self.maps[id as usize]
    }

    /// The index of the function that has an instruction.
    pub fn index_at(&self, pc: usize) -> usize {
        self.points[pc].function as usize
    }

    pub fn function_at(&self, pc: usize) -> &Function {
        &self.functions[self.index_at(pc)]
    }

    fn line(&self, pc: usize) -> Option<&Line> {
        let (lines, start) = (self.program.lines, self.function_at(pc).insns.start);
        let before = lines[..lines.partition_point(|line| line.insn <= pc)].iter().rev();
        before.take_while(|line| line.insn >= start).find(|line| line.line != 0)
    }

    /// How many more bytes a field has, where a load is the first of several that read it byte by
    /// byte, as clang does in a packed structure.
    pub fn rest_of_field(&self, pc: usize) -> i64 {
        let Op::Load { place: first, .. } = self.ops[pc] else { return 0 };
        let source = |pc| self.line(pc).map(|line| (line.line, line.column));
        let own = (pc..self.function_at(pc).insns.end)
            .take(24)
            .take_while(|&other| source(other) == source(pc));
        let ends = own.filter_map(|other| match self.ops[other] {
            Op::Load { place, .. } if (place.base, place.size) == (first.base, 1) => {
                Some(i64::from(place.offset) - i64::from(first.offset))
            }
            _ => None,
        });
        ends.filter(|rest| (0..8).contains(rest))
            .max()
            .filter(|_| source(pc).is_some_and(|(_, column)| column > 0))
            .unwrap_or(0)
    }

    /// `line 39`, for a message about `from`. The file is named if it is another one.
    pub fn name(&self, pc: usize, from: usize) -> String {
        match (self.line(pc), self.line(from)) {
            (Some(line), Some(own)) if line.file == own.file => format!("line {}", line.line),
            (Some(line), _) => {
                format!("{}:{}", line.file.rsplit('/').next().unwrap_or_default(), line.line)
            }
            (None, _) => format!("instruction {pc}"),
        }
    }
}

fn decode_all(program: &Program, rules: &Rules) -> Step<Vec<Op>> {
    let insns = program.insns;
    if insns.is_empty() || insns.len() > INSN_LIMIT as usize {
        let message =
            format!("the program has {} instructions; Linux takes 1 to {INSN_LIMIT}", insns.len());
        return Err(Finding::new(
            0,
            "complexity",
            message,
            "split a large program with tail calls",
        ));
    }
    let mut ops = Vec::with_capacity(insns.len());
    while let Some(&insn) = insns.get(ops.len()) {
        let pc = ops.len();
        let op = decode::decode(insns, pc).ok_or_else(|| {
            const INDIRECT_JUMP: u8 = Insn::JUMP | FROM_REGISTER;
            match insn.code == INDIRECT_JUMP && rules.has(Rule::IndirectJumps) {
                true => Finding::unknown(pc, "the rules for indirect jumps are not known"),
                false => flow::malformed(
                    pc,
                    &format!("Linux has no such instruction (opcode {:#04x})", insn.code),
                ),
            }
        })?;
        if let Some(rule) = decode::rule_for(insn, op).filter(|&rule| !rules.has(rule)) {
            let (what, help) = match op {
                Op::CallPointer(_) => {
                    ("a call through a pointer", "call each function by its name")
                }
                Op::MayGoto { .. } => ("may_goto", "bound the loop by a constant, or use bpf_loop"),
                _ => ("this instruction", "compile with -mcpu=v3, or use a newer kernel"),
            };
            let message = format!("{what} needs Linux {}; this is {}", rule.since(), rules.linux);
            return Err(Finding::new(pc, "instruction", message, help));
        }
        ops.push(op);
        ops.extend((op.slots() == 2).then_some(Op::Continued));
    }
    Ok(ops)
}
