//! Runs classic BPF on bytes.

use xdplane_abi::opcode::{alu, jump};

use crate::classic::{Field, Op, Register, SCRATCH_WORDS, Value};
use crate::loops::Step;

#[derive(Default)]
struct Machine {
    a: u32,
    x: u32,
    scratch: [u32; SCRATCH_WORDS],
    length: u32,
}

/// `None` if the program reads past the end of `packet` or divides by zero.
pub(crate) fn run(steps: &[Step], packet: &[u8], length: u32) -> Option<bool> {
    let (mut machine, mut next) = (Machine { length, ..Machine::default() }, 0);
    loop {
        next += 1;
        match steps[next - 1].op {
            Op::Set(Register::A, value) => machine.a = machine.get(value),
            Op::Set(Register::X, value) => machine.x = machine.get(value),
            Op::Load(field) => machine.a = machine.load(packet, field)?,
            Op::HeaderLength(field) => machine.x = 4 * (machine.load(packet, field)? & 0xf),
            Op::Store(register, slot) => {
                machine.scratch[slot] = machine.get(Value::Register(register));
            }
            Op::Arithmetic(operation, value) => {
                machine.a = calculate(operation, machine.a, machine.get(value))?;
            }
            Op::Jump(target) => next = target,
            Op::Branch(test, value, [yes, no]) => {
                next = if holds(test, machine.a, machine.get(value)) { yes } else { no };
            }
            Op::Return(matches) => return Some(matches),
        }
    }
}

impl Machine {
    fn get(&self, value: Value) -> u32 {
        match value {
            Value::Constant(constant) => constant,
            Value::Register(Register::A) => self.a,
            Value::Register(Register::X) => self.x,
            Value::Scratch(slot) => self.scratch[slot],
            Value::Length => self.length,
        }
    }

    fn load(&self, packet: &[u8], Field { offset, size, is_indexed }: Field) -> Option<u32> {
        let start = offset.checked_add(if is_indexed { self.x } else { 0 })?;
        let rest = packet.get(start as usize..)?;
        match size {
            1 => rest.first().copied().map(u32::from),
            2 => rest.first_chunk().copied().map(u16::from_be_bytes).map(u32::from),
            _ => rest.first_chunk().copied().map(u32::from_be_bytes),
        }
    }
}

fn calculate(operation: u8, left: u32, right: u32) -> Option<u32> {
    Some(match operation {
        alu::ADD => left.wrapping_add(right),
        alu::SUB => left.wrapping_sub(right),
        alu::MUL => left.wrapping_mul(right),
        alu::DIV => left.checked_div(right)?,
        alu::MOD => left.checked_rem(right)?,
        alu::OR => left | right,
        alu::AND => left & right,
        alu::XOR => left ^ right,
        alu::LSH => left.unbounded_shl(right),
        alu::RSH => left.unbounded_shr(right),
        _ => left.wrapping_neg(),
    })
}

fn holds(test: u8, left: u32, right: u32) -> bool {
    match test {
        jump::JEQ => left == right,
        jump::JGT => left > right,
        jump::JGE => left >= right,
        _ => left & right != 0,
    }
}
