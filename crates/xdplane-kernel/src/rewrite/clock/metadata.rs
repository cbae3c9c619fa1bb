//! A test run has no driver, so the functions that ask one read the hidden map instead.

use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::helper;
use xdplane_abi::opcode::jump::JNE;
use xdplane_abi::opcode::pseudo::LOAD_MAP_FD_VALUE;

use super::{RX_HASH, RX_VLAN_TAG, TAI_TIME};
use crate::Errno;
use crate::rewrite::metadata::Function;

/// No function has an argument in these.
const SCRATCH: u8 = 4;
const VALUE: u8 = 5;

/// The words of an answer: what the function returns, and then the two numbers that it stores.
pub fn words(numbers: Option<[u64; 2]>) -> [u64; 3] {
    numbers.map_or([Errno::ENODATA.negated(), 0, 0], |[first, second]| [0, first, second])
}

/// `hidden` is the hidden map's descriptor.
pub fn answer(asm: &mut Assembler, (function, sizes): Function, hidden: u32) {
    asm.load_pseudo(VALUE, LOAD_MAP_FD_VALUE, hidden, 0);
    let copy = |asm: &mut Assembler, from: usize| {
        for ((pointer, &size), word) in (2..).zip(sizes).zip((from..).step_by(8)) {
            asm.load(8, SCRATCH, VALUE, word as i16);
            asm.store(size, pointer, 0, Reg(SCRATCH));
        }
    };
    if *function == helper::XDP_METADATA_RX_TIMESTAMP {
        copy(asm, TAI_TIME);
        return asm.mov(0, Imm(0));
    }
    let start = if *function == helper::XDP_METADATA_RX_HASH { RX_HASH } else { RX_VLAN_TAG };
    asm.load(8, 0, VALUE, start as i16);
    asm.unless(JNE, 0, Imm(0), |asm| copy(asm, start + 8));
}
