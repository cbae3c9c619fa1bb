//! An eBPF assembler with labels.
//!
//! ```
//! use xdplane_abi::asm::{Assembler, Imm};
//! use xdplane_abi::opcode::jump::JEQ;
//!
//! let mut asm = Assembler::default();
//! let done = asm.label();
//! asm.load(4, 0, 1, 16); // r0 = ctx->rx_queue_index
//! asm.branch(JEQ, 0, Imm(0), done);
//! asm.mov(0, Imm(2));
//! asm.bind(done);
//! asm.exit();
//! let bytes: Vec<_> = asm.finish().into_iter().map(|insn| insn.to_bytes()).collect();
//! assert_eq!(bytes[..2], [[0x61, 0x10, 16, 0, 0, 0, 0, 0], [0x15, 0, 1, 0, 0, 0, 0, 0]]);
//! ```

pub use Operand::{Imm, Reg};

use crate::Helper;
use crate::opcode::{FROM_REGISTER, Insn, alu, atomic, class, mode, pseudo, size};

/// The second operand of an instruction.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    /// A register, by number.
    Reg(u8),
    /// A constant.
    Imm(i32),
}

/// The target of a jump or call. It may be used before it is [bound](Assembler::bind).
#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

/// Builds a sequence of instructions. Access sizes are in bytes: 1, 2, 4 or 8.
#[derive(Debug, Default)]
pub struct Assembler {
    insns: Vec<Insn>,
    labels: Vec<Option<usize>>,
    /// The position of each instruction that refers to a label.
    references: Vec<(usize, Label)>,
}

/// The instructions that `write` adds to a new assembler.
pub fn assemble(write: impl FnOnce(&mut Assembler)) -> Vec<Insn> {
    let mut asm = Assembler::default();
    write(&mut asm);
    asm.finish()
}

impl Assembler {
    /// The index that the next instruction will have.
    pub fn position(&self) -> usize {
        self.insns.len()
    }

    /// Adds an instruction as it is.
    pub fn push(&mut self, insn: Insn) {
        self.insns.push(insn);
    }

    /// Adds an instruction, field by field.
    pub fn raw(&mut self, code: u8, dst: u8, src: u8, off: i16, imm: i32) {
        self.push(Insn { code, dst, src, off, imm });
    }

    /// Adds an arithmetic or jump instruction, with `FROM_REGISTER` set to suit `operand`.
    pub fn with_operand(&mut self, code: u8, dst: u8, operand: Operand, off: i16) {
        match operand {
            Reg(src) => self.raw(code | FROM_REGISTER, dst, src, off, 0),
            Imm(imm) => self.raw(code, dst, 0, off, imm),
        }
    }

    /// `dst op= operand`, where `op` is one of [`alu`].
    pub fn alu(&mut self, op: u8, dst: u8, operand: Operand) {
        self.with_operand(class::ALU64 | op, dst, operand, 0);
    }

    /// As [`alu`](Self::alu), on the low 32 bits.
    pub fn alu32(&mut self, op: u8, dst: u8, operand: Operand) {
        self.with_operand(class::ALU32 | op, dst, operand, 0);
    }

    /// `dst = operand`
    pub fn mov(&mut self, dst: u8, operand: Operand) {
        self.alu(alu::MOV, dst, operand);
    }

    /// `dst = base + off`
    pub fn address(&mut self, dst: u8, base: u8, off: i16) {
        self.mov(dst, Reg(base));
        self.alu(alu::ADD, dst, Imm(off.into()));
    }

    /// `dst = number`, as an `lddw`.
    pub fn load_constant(&mut self, dst: u8, number: u64) {
        self.load_pseudo(dst, 0, number as u32, (number >> 32) as u32);
    }

    /// An `lddw` of a map, or of an offset into its value, as the [`pseudo`] `kind` says.
    pub fn load_pseudo(&mut self, dst: u8, kind: u8, map: u32, offset: u32) {
        self.raw(Insn::LDDW, dst, kind, 0, map as i32);
        self.raw(0, 0, 0, 0, offset as i32);
    }

    /// `dst = *(base + off)`
    pub fn load(&mut self, bytes: u32, dst: u8, base: u8, off: i16) {
        self.raw(class::LDX | mode::MEM | size::bits(bytes), dst, base, off, 0);
    }

    /// `*(base + off) = value`
    pub fn store(&mut self, bytes: u32, base: u8, off: i16, value: Operand) {
        let access = mode::MEM | size::bits(bytes);
        match value {
            Reg(src) => self.raw(class::STX | access, base, src, off, 0),
            Imm(imm) => self.raw(class::ST | access, base, 0, off, imm),
        }
    }

    /// An [atomic] operation on `*(base + off)`.
    pub fn atomic(&mut self, op: i32, bytes: u32, base: u8, off: i16, src: u8) {
        self.raw(class::STX | mode::ATOMIC | size::bits(bytes), base, src, off, op);
    }

    /// As [`load`](Self::load), and no later access comes before it.
    pub fn load_acquire(&mut self, bytes: u32, dst: u8, base: u8, off: i16) {
        let code = class::STX | mode::ATOMIC | size::bits(bytes);
        self.raw(code, dst, base, off, atomic::LOAD_ACQUIRE);
    }

    /// As [`store`](Self::store) of a register, and no earlier access comes after it.
    pub fn store_release(&mut self, bytes: u32, base: u8, off: i16, src: u8) {
        self.atomic(atomic::STORE_RELEASE, bytes, base, off, src);
    }

    /// A new, unbound label.
    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    /// Makes `label` refer to the next instruction.
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.position());
    }

    /// `if left cond right goto to`, where `cond` is one of [`jump`](crate::opcode::jump).
    pub fn branch(&mut self, cond: u8, left: u8, right: Operand, to: Label) {
        self.refer(to).with_operand(class::JMP | cond, left, right, 0);
    }

    /// As [`branch`](Self::branch), on the low 32 bits.
    pub fn branch32(&mut self, cond: u8, left: u8, right: Operand, to: Label) {
        self.refer(to).with_operand(class::JMP32 | cond, left, right, 0);
    }

    /// Adds what `write` adds, behind a branch that skips it if `left cond right`.
    pub fn unless(&mut self, cond: u8, left: u8, right: Operand, write: impl FnOnce(&mut Self)) {
        let after = self.label();
        self.branch(cond, left, right, after);
        write(self);
        self.bind(after);
    }

    /// `goto to`
    pub fn jump(&mut self, to: Label) {
        self.refer(to).raw(Insn::JUMP, 0, 0, 0, 0);
    }

    /// `gotol to`, which has a 32-bit distance.
    pub fn long_jump(&mut self, to: Label) {
        self.refer(to).raw(Insn::LONG_JUMP, 0, 0, 0, 0);
    }

    /// Calls the local function that starts at a label.
    pub fn call(&mut self, function: Label) {
        self.refer(function).raw(Insn::CALL, 0, pseudo::CALL_LOCAL, 0, 0);
    }

    /// Calls a helper.
    ///
    /// # Panics
    /// If it is a kernel function, which has no number.
    pub fn call_helper(&mut self, helper: &Helper) {
        self.raw(Insn::CALL, 0, 0, 0, helper.number.expect("a kernel function") as i32);
    }

    /// Returns from the function.
    pub fn exit(&mut self) {
        self.raw(Insn::EXIT, 0, 0, 0, 0);
    }

    fn refer(&mut self, label: Label) -> &mut Self {
        self.references.push((self.position(), label));
        self
    }

    /// Resolves the labels and returns the instructions.
    ///
    /// # Panics
    /// If a label that is used was never bound, or is out of a 16-bit jump's reach.
    pub fn finish(mut self) -> Vec<Insn> {
        for (at, Label(label)) in self.references {
            let distance = self.labels[label].expect("an unbound label") as i32 - at as i32 - 1;
            let insn = &mut self.insns[at];
            match insn.code {
                Insn::CALL | Insn::LONG_JUMP => insn.imm = distance,
                _ => insn.off = distance.try_into().expect("a jump that is too long"),
            }
        }
        self.insns
    }
}
