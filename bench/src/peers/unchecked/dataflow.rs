//! A small dataflow analysis, which finds what the adaptations need to know of each register.

use xdplane_abi::Insn;
use xdplane_abi::opcode::alu::{AND, END, MOV};
use xdplane_abi::opcode::class::{ALU32, ALU64, JMP, JMP32, LD, LDX};
use xdplane_abi::opcode::{FROM_REGISTER, OPERATION_MASK, mode, size};

/// The opcode of a load of this many bytes.
pub const fn load(bytes: u32) -> u8 {
    LDX | mode::MEM | size::bits(bytes)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Context,
    /// A number under 2³¹.
    Small,
    /// A number under 2³².
    Word,
    Unknown,
}

type Registers = [Known; 11];

impl Known {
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
pub fn analyse(insns: &[Insn]) -> Vec<Option<Registers>> {
    let mut start = [Known::Unknown; _];
    start[1] = Known::Context;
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
    let operand = match insn.code & FROM_REGISTER {
        0 => Known::of_constant(insn.imm),
        _ => registers[usize::from(insn.src)],
    };
    registers[usize::from(insn.dst)] = match (insn.class(), insn.code & OPERATION_MASK) {
        _ if insn.code == Insn::CALL => {
            registers[..=5].fill(Known::Unknown);
            Known::Unknown
        }
        _ if [load(1), load(2)].contains(&insn.code) => Known::Small,
        _ if insn.code == load(4) && registers[usize::from(insn.src)] != Known::Context => {
            Known::Word
        }
        (ALU32, END) if insn.imm == 16 => Known::Small,
        (ALU32, END) => Known::Unknown,
        (ALU64, MOV) if insn.off == 0 => operand,
        (ALU32 | ALU64, MOV | AND) if operand == Known::Small && insn.off == 0 => Known::Small,
        (ALU32, _) => Known::Word,
        (LD | LDX | ALU64, _) => Known::Unknown,
        _ => return registers,
    };
    registers
}

pub fn successors(insn: &Insn, pc: usize) -> impl Iterator<Item = usize> + use<> {
    let next = pc + if insn.code == Insn::LDDW { 2 } else { 1 };
    target(insn, pc)
        .into_iter()
        .chain((!matches!(insn.code, Insn::JUMP | Insn::EXIT)).then_some(next))
}

pub fn target(insn: &Insn, pc: usize) -> Option<usize> {
    let is_jump = matches!(insn.class(), JMP | JMP32);
    let has_target = is_jump && !matches!(insn.code, Insn::CALL | Insn::EXIT);
    has_target.then(|| (pc + 1).wrapping_add_signed(insn.off.into()))
}
