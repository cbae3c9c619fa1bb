//! Counts verdicts and bytes within a program's own code.
//!
//! Before Linux 5.10, or 6.0 on arm64, a program that makes tail calls can have no functions, so no
//! wrapper can call it. Instead every program of its object counts at each of its exits. A packet
//! takes exactly one of those, since a tail call does not return.

use xdplane_object::chain::Counts;
use xdplane_object::{Insn, LinkedProgram, Object, pseudo};

use crate::opcodes::*;
use crate::{Result, splice};

const MAP_LOOKUP: i32 = 1;
const GET_BUFF_LEN: i32 = 188;

/// At a program's start and at its exits these registers are free, as is the stack.
const SAVED: u8 = 6;
const OFFSET: u8 = 7;
const AMOUNT: u8 = 8;

/// Does nothing unless the object [counts inline](Object::counts_inline).
pub fn insert(
    object: &Object,
    index: usize,
    frags: bool,
    program: &mut LinkedProgram,
) -> Result<()> {
    let (Some(counters), true) = (object.counters(), object.counts_inline()) else { return Ok(()) };
    let member = &object.members[0];
    let word_of_verdict = [
        registers(MOVE_32, SAVED, 0),
        registers(MOVE, OFFSET, SAVED),
        branch(IF_AT_MOST, OFFSET, Counts::UNKNOWN as i32, 1),
        immediate(MOVE_IMMEDIATE, OFFSET, Counts::UNKNOWN as i32),
        immediate(SHIFT_LEFT_IMMEDIATE, OFFSET, 3),
        immediate(MOVE_IMMEDIATE, AMOUNT, 1),
    ];
    let [totals, own] = [Counts::TOTALS, member.slot].map(|key| add(counters, key));
    let leave = [registers(MOVE, 0, SAVED), immediate(EXIT, 0, 0)];
    let exit = [&word_of_verdict[..], &totals, &own, &leave].concat();
    let end = program.functions.first().map_or(0, |main| main.len);
    splice::replace(program, |at, insn| (insn.code == EXIT && at < end).then(|| exit.clone()))?;
    if index == member.program {
        let word = immediate(MOVE_IMMEDIATE, OFFSET, 8 * Counts::BYTES as i32);
        let (save, resume) = ([registers(MOVE, SAVED, 1), word], [registers(MOVE, 1, SAVED)]);
        splice::prepend(program, &[&save[..], &length(frags), &totals, &resume].concat());
    }
    Ok(())
}

/// Puts the packet's length into `AMOUNT`. The context is in r1.
fn length(frags: bool) -> Vec<Insn> {
    match frags {
        true => vec![call(GET_BUFF_LEN), registers(MOVE, AMOUNT, 0)],
        false => vec![
            Insn { off: 4, ..registers(LOAD_32, AMOUNT, 1) },
            registers(LOAD_32, 2, 1),
            registers(SUBTRACT, AMOUNT, 2),
        ],
    }
}

/// Adds `AMOUNT` to the word at `OFFSET` of a key's counts.
fn add(counters: usize, key: u32) -> Vec<Insn> {
    let look_up = [
        Insn { off: -4, ..immediate(STORE_IMMEDIATE_32, FRAME, key as i32) },
        registers(MOVE, 2, FRAME),
        immediate(ADD_IMMEDIATE, 2, -4),
        call(MAP_LOOKUP),
        branch(IF_EQUAL, 0, 0, 4),
        registers(ADD, 0, OFFSET),
        registers(LOAD, 1, 0),
        registers(ADD, 1, AMOUNT),
        registers(STORE, 0, 1),
    ];
    [&load_map(1, pseudo::LOAD_MAP, counters, 0)[..], &look_up].concat()
}
