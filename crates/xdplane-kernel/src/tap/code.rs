//! The two steps of a tap's programs: save a packet that matches, and send the saved copy on.
//!
//! Between them the copy lies in the CPU's *stash*, already laid out as its record.

use xdplane_abi::asm::{Assembler, Imm, Label, Reg, assemble};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{MOV, SUB};
use xdplane_abi::opcode::jump::{JEQ, JLE, JNE};
use xdplane_abi::opcode::pseudo::{LOAD_MAP_FD, LOAD_MAP_FD_VALUE};
use xdplane_abi::program_type::layout::{sk_buff, xdp_md};
use xdplane_abi::{Insn, helper};
use xdplane_cbpf::Context;
use xdplane_object::chain::load_packet_len;

use super::Tap;
use crate::rewrite::increment;
use crate::{Error, Map, Result};

/// Offsets in a stash. The record is all from [`START`](record::START) on.
pub mod record {
    /// How many more packets sampling is to skip.
    pub const SKIP: i16 = 0;
    /// How many bytes have been saved, or 0 if there is no copy.
    pub const SAVED: i16 = 4;
    pub const START: i16 = 8;
    pub const TIME: i16 = 8;
    pub const LEN: i16 = 16;
    pub const CODE: i16 = 20;
    pub const DECIDER: i16 = 24;
    pub const QUEUE: i16 = 28;
    pub const CPU: i16 = 32;
    pub const SOURCE: i16 = 36;
    /// In network order, or 0 if Linux has taken no tag out.
    pub const VLAN_PROTOCOL: i16 = 40;
    pub const VLAN_TCI: i16 = 44;
    pub const DATA: i16 = 48;
}

/// The registers that hold the context and the address of the stash.
pub const CONTEXT: u8 = 6;
pub const STASH: u8 = 7;

/// Where the context is kept while an expression has the registers and the stack above this.
const SAVED_CONTEXT: i16 = -168;
/// Stack from here down is for the caller.
pub const OWN_STACK: i16 = SAVED_CONTEXT;

const NO_WAKE_UP: i32 = 1;

/// A program that is being written. Its context is in [`CONTEXT`].
pub struct Code<'a> {
    pub asm: Assembler,
    /// Ends the program.
    pub end: Label,
    tap: &'a Tap,
    stash: &'a Map,
}

impl<'a> Code<'a> {
    pub fn new(tap: &'a Tap, stash: &'a Map) -> Self {
        let mut asm = Assembler::default();
        asm.mov(CONTEXT, Reg(1));
        Self { end: asm.label(), asm, tap, stash }
    }

    pub fn finish(mut self) -> Vec<Insn> {
        self.asm.bind(self.end);
        self.asm.mov(0, Imm(0));
        self.asm.exit();
        self.asm.finish()
    }

    /// Ends the program unless `left cond right`. An expression may put the end out of the reach
    /// of a jump.
    pub fn require(&mut self, cond: u8, left: u8, right: i32) {
        self.asm.unless(cond, left, Imm(right), |asm| {
            asm.mov(0, Imm(0));
            asm.exit();
        });
    }

    /// Ends the program unless the packet matches. The expression gets r1 as its context. It is
    /// inlined, because a return can cost more than the whole test.
    pub fn require_match(&mut self, context: Context<'_>) -> Result<()> {
        let Some(expression) = &self.tap.options.expression else { return Ok(()) };
        let translation = expression.translate(context);
        let insns = translation.map_err(|why| Error::Unsupported(why.to_string()))?.insns;
        self.asm.store(8, FRAME_POINTER, SAVED_CONTEXT, Reg(CONTEXT));
        // An exit without a match can end the whole program, unless that leaves the rest of it
        // unreachable, which Linux refuses.
        let no_match = assemble(|asm| asm.mov(0, Imm(0)));
        let fails = |at: usize| insns[..at].ends_with(&no_match);
        let can_match = (0..insns.len()).any(|at| insns[at].code == Insn::EXIT && !fails(at));
        for (at, &insn) in insns.iter().enumerate() {
            let goes_on = insn.code == Insn::EXIT && !(can_match && fails(at));
            let jump = Insn { code: Insn::JUMP, off: (insns.len() - at - 1) as i16, ..insn };
            self.asm.push(if goes_on { jump } else { insn });
        }
        self.require(JNE, 0, 0);
        self.asm.load(8, CONTEXT, FRAME_POINTER, SAVED_CONTEXT);
        Ok(())
    }

    /// Points [`STASH`] at this CPU's.
    pub fn find_stash(&mut self) {
        self.asm.call_helper(&helper::GET_SMP_PROCESSOR_ID);
        self.asm.store(4, FRAME_POINTER, -4, Reg(0));
        self.look_up(self.stash);
        self.asm.mov(STASH, Reg(0));
        self.asm.load(4, 1, FRAME_POINTER, -4);
        self.asm.store(4, STASH, record::CPU, Reg(1));
    }

    /// Puts into r0 the value whose key is at the top of the stack.
    pub fn look_up(&mut self, map: &Map) {
        self.asm.load_pseudo(1, LOAD_MAP_FD, map.raw().fd().number(), 0);
        self.asm.address(2, FRAME_POINTER, -4);
        self.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        self.require(JNE, 0, 0);
    }

    /// Saves a matching packet of an XDP or tc program, or of a socket filter.
    pub fn select(&mut self, context: Context<'_>, ifindex: Option<u32>) -> Result<()> {
        let field = |asm: &mut Assembler, offset: u32| asm.load(4, 1, CONTEXT, offset as i16);
        let frags = if let Context::Xdp { frags } = context { Some(frags) } else { None };
        if let Some(ifindex) = ifindex {
            field(&mut self.asm, frags.map_or(sk_buff::IFINDEX, |_| xdp_md::INGRESS_IFINDEX));
            self.require(JEQ, 1, ifindex as i32);
        }
        self.asm.mov(1, Reg(CONTEXT));
        self.require_match(context)?;
        self.find_stash();
        let keep = |asm: &mut Assembler, from: u32, to: i16| {
            field(asm, from);
            asm.store(4, STASH, to, Reg(1));
        };
        if let Some(frags) = frags {
            keep(&mut self.asm, xdp_md::RX_QUEUE_INDEX, record::QUEUE);
            self.asm.mov(1, Reg(CONTEXT));
            load_packet_len(&mut self.asm, 4, frags);
            self.asm.alu32(MOV, 4, Reg(4));
        } else {
            keep(&mut self.asm, sk_buff::VLAN_TCI, record::VLAN_TCI);
            field(&mut self.asm, sk_buff::VLAN_PRESENT);
            self.asm.unless(JEQ, 1, Imm(0), |asm| field(asm, sk_buff::VLAN_PROTO));
            self.asm.store(4, STASH, record::VLAN_PROTOCOL, Reg(1));
            self.asm.load(4, 4, CONTEXT, sk_buff::LEN as i16);
        }
        self.asm.store(4, STASH, record::LEN, Reg(4));
        self.save(4, |asm| {
            asm.mov(1, Reg(CONTEXT));
            asm.mov(2, Imm(0));
            asm.address(3, STASH, record::DATA);
            asm.call_helper(frags.map_or(&helper::SKB_LOAD_BYTES, |_| &helper::XDP_LOAD_BYTES));
        });
        Ok(())
    }

    /// Cuts the length in a register to the snap length, and lets `copy` call the helper that
    /// copies so many bytes into the stash.
    pub fn save(&mut self, len: u8, copy: impl FnOnce(&mut Assembler)) {
        let (snap_len, lost) = (Imm(self.tap.options.snap_len as i32), self.lost());
        self.asm.unless(JLE, len, snap_len, |asm| asm.mov(len, snap_len));
        self.asm.store(4, STASH, record::SAVED, Reg(len));
        self.asm.branch(JLE, len, Imm(0), self.end);
        copy(&mut self.asm);
        self.asm.unless(JEQ, 0, Imm(0), |asm| {
            asm.store(4, STASH, record::SAVED, Imm(0));
            increment(asm, LOAD_MAP_FD_VALUE, lost, 0);
        });
    }

    /// Takes the copy out of the stash, if there is one, and puts its length into r8.
    pub fn take_saved(&mut self) {
        self.asm.load(4, 8, STASH, record::SAVED);
        self.asm.store(4, STASH, record::SAVED, Imm(0));
        self.asm.branch(JEQ, 8, Imm(0), self.end);
        self.require(JLE, 8, self.tap.options.snap_len as i32);
    }

    /// Sends what has been [taken](Self::take_saved), unless sampling skips it.
    pub fn emit(&mut self, source: u32) {
        let (lost, end, sample) = (self.lost(), self.end, self.tap.options.sample);
        let asm = &mut self.asm;
        if sample > 1 {
            asm.load(4, 1, STASH, record::SKIP);
            asm.unless(JEQ, 1, Imm(0), |asm| {
                asm.alu(SUB, 1, Imm(1));
                asm.store(4, STASH, record::SKIP, Reg(1));
                asm.jump(end);
            });
            asm.store(4, STASH, record::SKIP, Imm((sample - 1) as i32));
        }
        asm.store(4, STASH, record::SOURCE, Imm(source as i32));
        asm.call_helper(&helper::KTIME_GET_NS);
        asm.store(8, STASH, record::TIME, Reg(0));
        asm.load_pseudo(1, LOAD_MAP_FD, self.tap.ring.raw().fd().number(), 0);
        asm.address(2, STASH, record::START);
        asm.address(3, 8, record::DATA - record::START);
        asm.mov(4, Imm(NO_WAKE_UP));
        asm.call_helper(&helper::RINGBUF_OUTPUT);
        asm.unless(JEQ, 0, Imm(0), |asm| increment(asm, LOAD_MAP_FD_VALUE, lost, 0));
    }

    fn lost(&self) -> u32 {
        self.tap.lost.raw().fd().number()
    }
}
