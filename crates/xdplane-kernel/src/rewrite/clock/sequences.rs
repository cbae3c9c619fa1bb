//! The instructions that stand in for each helper.
//!
//! Each leaves r0 within the bounds that the verifier assumes of the real helper, so a program
//! that relies on those, say to index by CPU, still passes.

use xdplane_abi::Helper;
use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::helper::{Clock, Returns, Source};
use xdplane_abi::map_type::Operation;
use xdplane_abi::opcode::alu::{ADD, MOV, MUL, RSH, XOR};
use xdplane_abi::opcode::pseudo::LOAD_MAP_FD_VALUE;
use xdplane_object::Insn;

use super::{JIFFIES, RANDOM_STATE, TAI_TIME, TIME};

const RESULT: u8 = 0;
const POINTER: u8 = 1;
const SCRATCH: u8 = 2;

/// What replaces a call, given the hidden map's descriptor. `None` if the call stays.
pub fn replacement(helper: &Helper, map: u32) -> Option<Vec<Insn>> {
    let mut asm = Assembler::default();
    match (helper.reads, helper.returns) {
        (Some(Source::Clock(Clock::Monotonic | Clock::Boot)), _) => read(&mut asm, map, TIME),
        (Some(Source::Clock(Clock::Tai)), _) => read(&mut asm, map, TAI_TIME),
        (Some(Source::Clock(Clock::Jiffies)), _) => read(&mut asm, map, JIFFIES),
        (Some(Source::Random), _) => split_mix(&mut asm, map),
        (Some(Source::Cpu), _) => asm.mov(RESULT, Imm(0)),
        (None | Some(Source::SocketState), Returns::Constant(it)) => {
            asm.mov(RESULT, Imm(it as i32))
        }
        // There is one socket, in the root cgroup, and the id of each is 1.
        (Some(Source::Cgroup | Source::SocketIdentity), _) if helper.map_operation.is_none() => {
            asm.mov(RESULT, Imm(1));
        }
        // The result is 1 if the level is 0, and otherwise 0.
        (Some(Source::AncestorCgroup), _) => {
            asm.alu32(MOV, RESULT, Reg(helper.args.len() as u8));
            asm.alu(ADD, RESULT, Imm(-1));
            asm.alu(RSH, RESULT, Imm(63));
        }
        // The map argument has already been replaced by the address of the map's one value.
        _ if helper.map_operation == Some(Operation::CgroupStorage) => asm.mov(RESULT, Reg(1)),
        _ => return None,
    }
    Some(asm.finish())
}

/// Leaves a word in `RESULT` and its address in `POINTER`.
fn read(asm: &mut Assembler, map: u32, offset: usize) {
    asm.load_pseudo(POINTER, LOAD_MAP_FD_VALUE, map, offset as u32);
    asm.load(8, RESULT, POINTER, 0);
}

fn split_mix(asm: &mut Assembler, map: u32) {
    read(asm, map, RANDOM_STATE);
    with_constant(asm, ADD, 0x9e37_79b9_7f4a_7c15);
    asm.store(8, POINTER, 0, Reg(RESULT));
    xor_shifted(asm, 30);
    with_constant(asm, MUL, 0xbf58_476d_1ce4_e5b9);
    xor_shifted(asm, 27);
    with_constant(asm, MUL, 0x94d0_49bb_1331_11eb);
    xor_shifted(asm, 31);
    asm.alu(RSH, RESULT, Imm(32));
}

fn with_constant(asm: &mut Assembler, operation: u8, constant: u64) {
    asm.load_constant(SCRATCH, constant);
    asm.alu(operation, RESULT, Reg(SCRATCH));
}

fn xor_shifted(asm: &mut Assembler, bits: i32) {
    asm.mov(SCRATCH, Reg(RESULT));
    asm.alu(RSH, SCRATCH, Imm(bits));
    asm.alu(XOR, RESULT, Reg(SCRATCH));
}
