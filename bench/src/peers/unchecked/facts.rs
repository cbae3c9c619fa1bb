//! The little that the adaptations need to know of each register.

use rbpf::ebpf::{
    BPF_ALU, BPF_ALU64, BPF_AND, BPF_END, BPF_JMP, BPF_JMP32, BPF_LD, BPF_LDX, BPF_MOV, BPF_X,
    CALL, EXIT, JA, LD_B_REG, LD_H_REG, LD_W_REG,
};
use xdplane_abi::opcode::OPERATION_MASK;
use xdplane_object::Insn;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    Context,
    /// A number under 2³¹.
    Small,
    /// A number under 2³².
    Word,
    Unknown,
}

type Registers = [Fact; 11];

impl Fact {
    pub fn of_constant(imm: i32) -> Self {
        if imm < 0 { Self::Unknown } else { Self::Small }
    }

    fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Small | Self::Word, Self::Small | Self::Word) => Self::Word,
            _ => Self::Unknown,
        }
    }
}

/// What holds before each instruction that can be reached.
pub fn facts(insns: &[Insn]) -> Vec<Option<Registers>> {
    let mut start = [Fact::Unknown; _];
    start[1] = Fact::Context;
    let (mut known, mut waiting) = (vec![None::<Registers>; insns.len()], vec![(0, start)]);
    while let Some((pc, arriving)) = waiting.pop() {
        let old = known[pc].unwrap_or(arriving);
        let joined = std::array::from_fn(|register| old[register].join(arriving[register]));
        if known[pc].replace(joined) != Some(joined) {
            let registers = after(&insns[pc], joined);
            waiting.extend(successors(&insns[pc], pc).map(|next| (next, registers)));
        }
    }
    known
}

fn after(insn: &Insn, mut registers: Registers) -> Registers {
    let operand = match insn.code & BPF_X {
        0 => Fact::of_constant(insn.imm),
        _ => registers[usize::from(insn.src)],
    };
    registers[usize::from(insn.dst)] = match (insn.class(), insn.code & OPERATION_MASK) {
        _ if insn.code == CALL => {
            registers[..=5].fill(Fact::Unknown);
            Fact::Unknown
        }
        _ if matches!(insn.code, LD_B_REG | LD_H_REG) => Fact::Small,
        _ if insn.code == LD_W_REG && registers[usize::from(insn.src)] != Fact::Context => {
            Fact::Word
        }
        (BPF_ALU, BPF_END) if insn.imm == 16 => Fact::Small,
        (BPF_ALU, BPF_END) => Fact::Unknown,
        (BPF_ALU64, BPF_MOV) if insn.off == 0 => operand,
        (BPF_ALU | BPF_ALU64, BPF_MOV | BPF_AND) if operand == Fact::Small && insn.off == 0 => {
            Fact::Small
        }
        (BPF_ALU, _) => Fact::Word,
        (BPF_LD | BPF_LDX | BPF_ALU64, _) => Fact::Unknown,
        _ => return registers,
    };
    registers
}

pub fn successors(insn: &Insn, pc: usize) -> impl Iterator<Item = usize> + use<> {
    let next = pc + if insn.code == Insn::LDDW { 2 } else { 1 };
    target(insn, pc).into_iter().chain((!matches!(insn.code, JA | EXIT)).then_some(next))
}

pub fn target(insn: &Insn, pc: usize) -> Option<usize> {
    let is_jump = matches!(insn.class(), BPF_JMP | BPF_JMP32);
    let has_target = is_jump && !matches!(insn.code, CALL | EXIT);
    has_target.then(|| (pc + 1).wrapping_add_signed(insn.off.into()))
}
