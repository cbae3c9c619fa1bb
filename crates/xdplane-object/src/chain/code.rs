//! The pieces of code that a wrapper's functions are made of.

use xdplane_abi::asm::{Assembler, Imm, Label, Operand, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, LSH, SUB};
use xdplane_abi::opcode::jump::{JEQ, JLE, JNE};
use xdplane_abi::opcode::pseudo::CALL_LOCAL;
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_abi::verdict::{tc, xdp};
use xdplane_abi::{Hook, Insn, helper};

use super::{Counts, Member};
use crate::parse::code::{Address, Reference};

/// The registers that a segment keeps over calls.
pub(super) const CONTEXT: u8 = 6;
pub(super) const VERDICT: u8 = 7;

/// A generated function, with the relocations that the linker will apply to it.
#[derive(Default)]
pub(super) struct FunctionCode {
    pub asm: Assembler,
    pub references: Vec<(usize, Reference)>,
}

impl FunctionCode {
    pub fn load_map(&mut self, dst: u8, map: usize) {
        self.references.push((self.asm.position(), Reference::Map(map)));
        self.asm.load_constant(dst, 0);
    }

    /// Loads the address of an offset in an array's first value.
    pub fn load_value(&mut self, dst: u8, map: usize, offset: usize) {
        let place = Reference::Data { map, offset: offset as u32 };
        self.references.push((self.asm.position(), place));
        self.asm.load_constant(dst, 0);
    }

    pub fn call(&mut self, function: Address) {
        self.references.push((self.asm.position(), Reference::Function(function)));
        self.asm.raw(Insn::CALL, 0, CALL_LOCAL, 0, 0);
    }

    pub fn exit_with(&mut self, result: Operand) {
        self.asm.mov(0, result);
        self.asm.exit();
    }

    pub fn end_if_allowed(&mut self, key: u32, end: Label, add: Address) {
        let unmatched = self.asm.label();
        self.asm.branch(JNE, VERDICT, Imm(Member::ALLOW as i32), unmatched);
        self.asm.mov(VERDICT, Imm(xdp::PASS as i32));
        self.count_verdict(Hook::Xdp, key, add);
        self.asm.mov(2, Imm(Counts::BYTES as i32));
        self.count_one(key, add);
        self.asm.jump(end);
        self.asm.bind(unmatched);
    }

    /// Adds r3 to the field r2 of the counts whose key is at the top of the stack. It clobbers r6
    /// and r7.
    pub fn add_to_counters(&mut self, counters: usize) {
        let (field, amount) = (6, 7);
        self.asm.mov(field, Reg(2));
        self.asm.mov(amount, Reg(3));
        self.load_map(1, counters);
        self.asm.address(2, FRAME_POINTER, -4);
        self.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        self.asm.unless(JEQ, 0, Imm(0), |asm| {
            asm.alu(LSH, field, Imm(3));
            asm.alu(ADD, 0, Reg(field));
            asm.load(8, 1, 0, 0);
            asm.alu(ADD, 1, Reg(amount));
            asm.store(8, 0, 0, Reg(1));
        });
    }

    /// Adds r3, unless it is zero, to the field r2 of the totals.
    pub fn add_to_totals(&mut self, add: Address) {
        let counted = self.asm.label();
        self.asm.branch(JEQ, 3, Imm(0), counted);
        self.asm.mov(1, Imm(Counts::TOTALS as i32));
        self.call(add);
        self.asm.bind(counted);
    }

    /// Puts the field of the counts for the verdict into r2.
    pub fn verdict_field(&mut self, hook: Hook) {
        load_verdict_field(&mut self.asm, 2, VERDICT, hook);
    }

    pub fn count_verdict(&mut self, hook: Hook, key: u32, add: Address) {
        self.verdict_field(hook);
        self.count_one(key, add);
    }

    /// The word to count in is in r2.
    fn count_one(&mut self, key: u32, add: Address) {
        self.asm.mov(1, Imm(key as i32));
        self.asm.mov(3, Imm(1));
        self.call(add);
    }
}

/// Puts the length of the packet whose context is in r1 into `dst`, and clobbers r0 to r5.
pub fn load_packet_len(asm: &mut Assembler, dst: u8, frags: bool) {
    if frags {
        asm.call_helper(&helper::XDP_GET_BUFF_LEN);
        asm.mov(dst, Reg(0));
    } else {
        asm.load(4, dst, 1, xdp_md::DATA_END as i16);
        asm.load(4, 2, 1, xdp_md::DATA as i16);
        asm.alu(SUB, dst, Reg(2));
    }
}

/// Puts into `dst` the field of the [`Counts`] for the return code in the low half of `code`, whose
/// high half is zero.
pub fn load_verdict_field(asm: &mut Assembler, dst: u8, code: u8, hook: Hook) {
    if hook.is_tc() {
        asm.mov(dst, Imm(tc::action(tc::OK) as i32));
        for known in [tc::SHOT, tc::STOLEN, tc::TRAP, tc::REDIRECT] {
            asm.unless(JNE, code, Imm(known), |asm| asm.mov(dst, Imm(tc::action(known) as i32)));
        }
    } else {
        let unknown = Imm(Counts::UNKNOWN as i32);
        asm.mov(dst, Reg(code));
        asm.unless(JLE, dst, unknown, |asm| asm.mov(dst, unknown));
    }
}
