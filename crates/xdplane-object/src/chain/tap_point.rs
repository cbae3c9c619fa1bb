//! The code by which a wrapper calls its [taps](super::taps). In C it would be:
//!
//! ```c
//! for (seat in early) select(seat);                    /* only if members may change packets */
//! verdict = members(ctx);
//! for (seat in wanted[verdict] & ~early) select(seat);
//! for (seat in wanted[verdict] & note->selected) emit(seat);
//! ```
//!
//! Without taps that is one test of a word, or two. With Linux's mitigations a function's return
//! can take longer than all the rest, so the function that calls a tap also does the counting that
//! is due at that place, and the first tap adds no return.

use xdplane_abi::asm::{Imm, Label, Reg};
use xdplane_abi::helper;
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, AND, LSH, OR, RSH, XOR};
use xdplane_abi::opcode::jump::{JEQ, JNE};

use super::Counts;
use super::code::{CONTEXT, FunctionCode, VERDICT};
use super::taps::{PointKind, SEATS, Step, note, switches};
use crate::parse::code::Address;

/// The registers that hold the deciding member's id, and a word with a byte for each seat.
pub(super) const DECIDER: u8 = 8;
const CHOSEN: u8 = 9;
/// The arguments of the functions that count.
const FIELD: u8 = 2;
const AMOUNT: u8 = 3;

/// One hook's tap point.
#[derive(Clone, Copy)]
pub(super) struct TapPoint {
    pub kind: PointKind,
    /// The index of the first of its maps.
    pub maps: usize,
    pub changes_packets: bool,
    /// The wrapper's function that only counts, and the one from [`caller`](Self::caller).
    pub add: Address,
    pub call: Address,
}

impl TapPoint {
    /// `call(context, field, amount, key)`, which adds to the totals and runs a seat's program.
    pub fn caller(maps: usize, counters: usize) -> FunctionCode {
        let (mut code, context, key) = (FunctionCode::default(), 8, 9);
        code.asm.mov(context, Reg(1));
        code.asm.mov(key, Reg(4));
        code.asm.store(4, FRAME_POINTER, -4, Imm(Counts::TOTALS as i32));
        code.add_to_counters(counters);
        for (step, seat) in (0..SEATS).flat_map(|seat| Step::BOTH.map(|step| (step, seat))) {
            // Only a constant key makes a direct jump.
            let (constant, other) = (Imm(step.key(seat) as i32), code.asm.label());
            code.asm.branch(JNE, key, constant, other);
            code.asm.mov(1, Reg(context));
            code.load_map(2, maps);
            code.asm.mov(3, constant);
            code.asm.call_helper(&helper::TAIL_CALL);
            code.load_value(1, maps + 1, switches::MISSED + 8 * seat);
            code.asm.mov(2, Imm(1));
            code.asm.atomic(ADD.into(), 8, 1, 0, 2);
            code.exit_with(Imm(0));
            code.asm.bind(other);
        }
        code.exit_with(Imm(0));
        code
    }

    /// Before the members. It also adds r3 to the field r2 of the totals.
    pub fn enter(&self, code: &mut FunctionCode) {
        let (plain, done) = (code.asm.label(), code.asm.label());
        if self.changes_packets {
            self.load_early(code, CHOSEN);
            code.asm.branch(JEQ, CHOSEN, Imm(0), plain);
            self.call_chosen(code, Step::Select, done);
        }
        code.asm.bind(plain);
        code.add_to_totals(self.add);
        code.asm.bind(done);
    }

    /// After the members. It also adds r3 to the field r2 of the totals, which is the verdict's.
    pub fn leave(&self, code: &mut FunctionCode) {
        let [plain, only_early, selected, done] = [(); 4].map(|()| code.asm.label());
        self.load_wanted(code, CHOSEN);
        if self.changes_packets {
            self.load_early(code, 4);
            code.asm.mov(5, Reg(CHOSEN));
            code.asm.alu(OR, 5, Reg(4));
            code.asm.branch(JEQ, 5, Imm(0), plain);
            code.asm.alu(XOR, 4, Imm(-1));
            code.asm.alu(AND, CHOSEN, Reg(4));
            code.asm.branch(JEQ, CHOSEN, Imm(0), only_early);
        } else {
            code.asm.branch(JEQ, CHOSEN, Imm(0), plain);
        }
        self.call_chosen(code, Step::Select, selected);
        if self.changes_packets {
            code.asm.bind(only_early);
            code.add_to_totals(self.add);
        }
        code.asm.bind(selected);
        self.emit_selected(code, done);
        code.asm.bind(plain);
        code.add_to_totals(self.add);
        code.asm.bind(done);
    }

    fn emit_selected(&self, code: &mut FunctionCode, done: Label) {
        code.load_map(1, self.maps + 2);
        code.load_value(2, self.maps + 1, switches::ZERO);
        code.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        code.asm.branch(JEQ, 0, Imm(0), done);
        self.kind.find_note(&mut code.asm, CONTEXT);
        code.asm.load(8, CHOSEN, 0, note::SELECTED);
        code.asm.branch(JEQ, CHOSEN, Imm(0), done);
        code.asm.store(8, 0, note::SELECTED, Imm(0));
        code.asm.store(4, 0, note::CODE, Reg(VERDICT));
        code.asm.store(4, 0, note::DECIDER, Reg(DECIDER));
        code.verdict_field(self.kind.hook);
        self.load_wanted(code, 4);
        code.asm.alu(AND, CHOSEN, Reg(4));
        code.asm.mov(AMOUNT, Imm(0));
        self.call_chosen(code, Step::Emit, done);
    }

    /// Calls each chosen seat, of which the first does the counting, and goes on at `then`.
    fn call_chosen(&self, code: &mut FunctionCode, step: Step, then: Label) {
        for seat in 0..SEATS {
            let next = code.asm.label();
            code.asm.mov(1, Reg(CHOSEN));
            code.asm.alu(AND, 1, Imm(1));
            code.asm.branch(JEQ, 1, Imm(0), next);
            code.asm.mov(1, Reg(CONTEXT));
            code.asm.mov(4, Imm(step.key(seat) as i32));
            code.call(self.call);
            code.asm.mov(FIELD, Imm(0));
            code.asm.mov(AMOUNT, Imm(0));
            code.asm.bind(next);
            code.asm.alu(RSH, CHOSEN, Imm(8));
            code.asm.branch(JEQ, CHOSEN, Imm(0), then);
        }
        code.asm.jump(then);
    }

    fn load_early(&self, code: &mut FunctionCode, dst: u8) {
        code.load_value(1, self.maps + 1, switches::EARLY);
        code.asm.load(8, dst, 1, 0);
    }

    /// The seats that want the verdict whose field is in r2.
    fn load_wanted(&self, code: &mut FunctionCode, dst: u8) {
        code.load_value(1, self.maps + 1, switches::WANTED);
        code.asm.mov(dst, Reg(FIELD));
        code.asm.alu(LSH, dst, Imm(3));
        code.asm.alu(ADD, 1, Reg(dst));
        code.asm.load(8, dst, 1, 0);
    }
}
