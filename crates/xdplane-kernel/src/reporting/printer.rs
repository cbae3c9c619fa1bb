//! The functions that stand in for `bpf_trace_printk` and `bpf_trace_vprintk`.
//!
//! Both take a constant format in r1. They have `bpf_snprintf` fill this CPU's line, send that to
//! the ring, and return what the real helper would.

use xdplane_object::Insn;
use xdplane_object::pseudo::{LOAD_MAP, LOAD_MAP_VALUE};

use super::{LINE_BYTES, RING_OUTPUT};
use crate::opcodes::*;

const MAP_LOOKUP: i32 = 1;
const FORMAT_INTO: i32 = 165;

const FORMAT: u8 = 6;
const ARGUMENTS: u8 = 7;
const LEN: u8 = 8;
const LINE: u8 = 9;

/// The indices of the maps that printing uses.
#[derive(Clone, Copy)]
pub struct Maps {
    pub lost: usize,
    pub ring: usize,
    pub line: usize,
}

/// For three arguments in r3 to r5.
pub fn with_registers(maps: Maps) -> Vec<Insn> {
    const FIRST: i16 = -32;
    let spill = |at: u8| Insn { off: FIRST + 8 * i16::from(at), ..registers(STORE, FRAME, 3 + at) };
    let array = [
        registers(MOVE, 3, FRAME),
        immediate(ADD_IMMEDIATE, 3, FIRST.into()),
        immediate(MOVE_IMMEDIATE, 4, 24),
    ];
    [&[0, 1, 2].map(spill)[..], &array, &with_array(maps)].concat()
}

/// For an array of arguments in r3, whose bytes r4 counts.
pub fn with_array(maps: Maps) -> Vec<Insn> {
    let find_line = [
        &[registers(MOVE, FORMAT, 1), registers(MOVE, ARGUMENTS, 3), registers(MOVE, LEN, 4)][..],
        &[Insn { off: -8, ..immediate(STORE_IMMEDIATE, FRAME, 0) }],
        &load_map(1, LOAD_MAP, maps.line, 0),
        &[registers(MOVE, 2, FRAME), immediate(ADD_IMMEDIATE, 2, -8), call(MAP_LOOKUP)],
    ];
    let format = [
        registers(MOVE, LINE, 0),
        registers(MOVE, 1, LINE),
        immediate(MOVE_IMMEDIATE, 2, LINE_BYTES as i32),
        registers(MOVE, 3, FORMAT),
        registers(MOVE, 4, ARGUMENTS),
        registers(MOVE, 5, LEN),
        call(FORMAT_INTO),
    ];
    let send = send(maps);
    let unless_failed = branch(IF_SIGNED_BELOW, 0, 1, send.len());
    let unless_missing = branch(IF_EQUAL, 0, 0, format.len() + 1 + send.len());
    let exit = immediate(EXIT, 0, 0);
    [&find_line.concat()[..], &[unless_missing], &format, &[unless_failed], &send, &[exit]].concat()
}

/// r0 counts the text and its final zero. It ends up counting only the text.
fn send(maps: Maps) -> Vec<Insn> {
    let longest = LINE_BYTES as i32 - 1;
    let count = increment(LOAD_MAP_VALUE, maps.lost);
    [
        &[immediate(ADD_IMMEDIATE, 0, -1), registers(MOVE, LEN, 0), registers(MOVE, 3, 0)][..],
        &[branch(IF_AT_MOST, 3, longest, 1), immediate(MOVE_IMMEDIATE, 3, longest)],
        &load_map(1, LOAD_MAP, maps.ring, 0),
        &[registers(MOVE, 2, LINE), immediate(MOVE_IMMEDIATE, 4, 0), call(RING_OUTPUT)],
        &[branch(IF_EQUAL, 0, 0, count.len())],
        &count,
        &[registers(MOVE, 0, LEN)],
    ]
    .concat()
}
