//! Just enough of an eBPF assembler.

pub(super) const ADD: u8 = 0x00;
pub(super) const MUL: u8 = 0x20;
pub(super) const OR: u8 = 0x40;
pub(super) const LEFT: u8 = 0x60;
pub(super) const RIGHT: u8 = 0x70;
pub(super) const AND: u8 = 0x50;
pub(super) const XOR: u8 = 0xa0;
pub(super) const MOV: u8 = 0xb0;

pub(super) const EQ: u8 = 0x10;
pub(super) const GT: u8 = 0x20;
pub(super) const GE: u8 = 0x30;
pub(super) const NE: u8 = 0x50;
pub(super) const LT: u8 = 0xa0;
pub(super) const LE: u8 = 0xb0;

#[derive(Clone, Copy)]
pub(super) struct Label(usize);

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Reg(u8),
    Imm(i32),
}

#[derive(Default)]
pub(super) struct Assembler {
    insns: Vec<[u8; 8]>,
    labels: Vec<usize>,
    /// An instruction, its target, and whether the distance goes in the immediate.
    references: Vec<(usize, Label, bool)>,
}

pub(super) fn size_bits(size: i16) -> u8 {
    [0x10, 0x08, 0x00, 0x18][size.ilog2() as usize]
}

impl Assembler {
    pub(super) fn len(&self) -> usize {
        self.insns.len()
    }

    pub(super) fn raw(&mut self, code: u8, dst: u8, src: u8, offset: i16, imm: i32) {
        let ([o0, o1], [i0, i1, i2, i3]) = (offset.to_le_bytes(), imm.to_le_bytes());
        self.insns.push([code, src << 4 | dst, o0, o1, i0, i1, i2, i3]);
    }

    pub(super) fn with_operand(&mut self, code: u8, dst: u8, operand: Operand, offset: i16) {
        match operand {
            Operand::Reg(src) => self.raw(code | 0x08, dst, src, offset, 0),
            Operand::Imm(imm) => self.raw(code, dst, 0, offset, imm),
        }
    }

    pub(super) fn alu(&mut self, op: u8, dst: u8, operand: Operand) {
        self.with_operand(op | 0x07, dst, operand, 0);
    }

    /// `dst = base + offset`
    pub(super) fn point(&mut self, dst: u8, base: u8, offset: i16) {
        self.alu(MOV, dst, Operand::Reg(base));
        self.alu(ADD, dst, Operand::Imm(offset.into()));
    }

    /// `kind` is 0 for a number, 5 for a map, 6 for a map and an offset into its value.
    pub(super) fn wide(&mut self, dst: u8, kind: u8, number: u64) {
        self.raw(0x18, dst, kind, 0, number as i32);
        self.raw(0, 0, 0, 0, (number >> 32) as i32);
    }

    pub(super) fn load(&mut self, size: i16, dst: u8, base: u8, offset: i16) {
        self.raw(0x61 | size_bits(size), dst, base, offset, 0);
    }

    pub(super) fn store(&mut self, size: i16, base: u8, offset: i16, value: Operand) {
        match value {
            Operand::Reg(src) => self.raw(0x63 | size_bits(size), base, src, offset, 0),
            Operand::Imm(imm) => self.raw(0x62 | size_bits(size), base, 0, offset, imm),
        }
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub(super) fn place(&mut self, label: Label) {
        self.labels[label.0] = self.len();
    }

    pub(super) fn branch(&mut self, cond: u8, wide: bool, left: u8, right: Operand, to: Label) {
        self.references.push((self.len(), to, false));
        self.with_operand(cond | if wide { 0x05 } else { 0x06 }, left, right, 0);
    }

    pub(super) fn jump(&mut self, to: Label, long: bool) {
        self.references.push((self.len(), to, long));
        self.raw(if long { 0x06 } else { 0x05 }, 0, 0, 0, 0);
    }

    pub(super) fn call(&mut self, function: Label) {
        self.references.push((self.len(), function, true));
        self.raw(0x85, 0, 1, 0, 0);
    }

    pub(super) fn helper(&mut self, id: i32) {
        self.raw(0x85, 0, 0, 0, id);
    }

    pub(super) fn exit(&mut self) {
        self.raw(0x95, 0, 0, 0, 0);
    }

    pub(super) fn finish(mut self) -> Vec<[u8; 8]> {
        for (at, label, in_immediate) in self.references {
            let distance = (self.labels[label.0] as i32 - at as i32 - 1).to_le_bytes();
            match in_immediate {
                true => self.insns[at][4..].copy_from_slice(&distance),
                false => self.insns[at][2..4].copy_from_slice(&distance[..2]),
            }
        }
        self.insns
    }
}
