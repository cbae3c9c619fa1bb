//! The kernel's timers follow its real clock, so under a shared clock none may fire. Each call of
//! `bpf_timer_start` gets a delay of decades, and first notes when the timer should have expired.

use xdplane_abi::Helper;
use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::opcode::alu::ADD;
use xdplane_abi::opcode::jump::{JGE, JSET, JSGE};
use xdplane_abi::opcode::pseudo::LOAD_MAP_FD_VALUE;
use xdplane_abi::timer::ABSOLUTE;

use super::{FIRST_EXPIRY, TAI_TIME};

const TIME: u8 = 2;
const FLAGS: u8 = 3;
/// The helper has no argument in these.
const SCRATCH: u8 = 4;
const VALUE: u8 = 5;

/// Far enough ahead as a delay, and as a reading of any clock.
const NEVER: u64 = 1 << 62;

/// `hidden` is the hidden map's descriptor. The time that is noted may be too early, but never too
/// late: an absolute one is taken to count from 1970, and a negative one to have passed.
pub fn hold_back(asm: &mut Assembler, helper: &Helper, hidden: u32) {
    asm.load_pseudo(VALUE, LOAD_MAP_FD_VALUE, hidden, 0);
    asm.load(8, SCRATCH, VALUE, TAI_TIME as i16);
    asm.unless(JSGE, TIME, Imm(0), |asm| asm.mov(TIME, Imm(0)));
    asm.unless(JSET, FLAGS, Imm(ABSOLUTE as i32), |asm| asm.alu(ADD, TIME, Reg(SCRATCH)));
    asm.load(8, SCRATCH, VALUE, FIRST_EXPIRY as i16);
    asm.unless(JGE, TIME, Reg(SCRATCH), |asm| asm.store(8, VALUE, FIRST_EXPIRY as i16, Reg(TIME)));
    asm.load_constant(TIME, NEVER);
    asm.call_helper(helper);
}
