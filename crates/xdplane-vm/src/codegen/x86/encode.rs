//! Turns an instruction with real registers into bytes.

use super::opcodes::{self, Basic, Opcode};
use super::operands::{Address, POOL, RBP, RSP, Reg};
use crate::codegen::Relocation;
use crate::ir::Symbol;

/// The operand that can be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    None,
    Reg(Reg),
    Memory(Address),
}

/// What follows an instruction's other operands.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Immediate {
    #[default]
    None,
    /// With its size in bytes.
    Number(u64, u8),
    /// The distance to a symbol for a call or a jump, and otherwise its address.
    Symbol(Symbol),
}

/// A run of machine code.
#[derive(Debug, Default)]
pub(super) struct Encoder {
    pub bytes: Vec<u8>,
    /// Where each displacement into the pool is, and where its instruction ends.
    pub pool_references: Vec<(usize, usize)>,
    pub relocations: Vec<Relocation>,
}

impl Encoder {
    /// `reg` is a register's number or a digit. `second` is the register that VEX adds, or zero.
    pub(super) fn encode(
        &mut self,
        opcode: Opcode,
        [reg, second]: [u8; 2],
        rm: Place,
        last: Immediate,
    ) {
        let (index, base) = match rm {
            Place::None => (0, 0),
            Place::Reg(reg) => (0, reg.number()),
            Place::Memory(Address { base, index, .. }) => {
                (index.map_or(0, |(reg, _)| reg.number()), base.map_or(0, Reg::number))
            }
        };
        let extensions = (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3;
        if opcode.is(Opcode::VEX) {
            self.vex_prefix(opcode, extensions, second);
        } else {
            // Without a prefix, the numbers 4 to 7 name the second bytes of other registers.
            let names_byte =
                opcode.is(Opcode::BYTE) && (reg >= 4 || matches!(rm, Place::Reg(_)) && base >= 4);
            self.legacy_prefixes(opcode, extensions, names_byte);
        }
        let mut pool_reference = None;
        match rm {
            _ if opcode.is(Opcode::PLUS_REG) => self.bytes.push(opcode.byte + base % 8),
            Place::None => self.bytes.push(opcode.byte),
            Place::Reg(_) => self.bytes.extend([opcode.byte, fields(3, reg, base)]),
            Place::Memory(address) => {
                self.bytes.push(opcode.byte);
                self.address(reg, address);
                pool_reference = (address.base == Some(POOL)).then(|| self.bytes.len() - 4);
            }
        }
        match last {
            Immediate::None => {}
            Immediate::Number(number, size) => {
                self.bytes.extend(&number.to_le_bytes()[..size.into()])
            }
            Immediate::Symbol(symbol) => {
                let (offset, is_branch) = (self.bytes.len(), rm == Place::None);
                self.relocations.push(Relocation { offset, symbol, is_branch });
                self.bytes.resize(offset + if is_branch { 4 } else { 8 }, 0);
            }
        }
        self.pool_references.extend(pool_reference.map(|at| (at, self.bytes.len())));
    }

    fn legacy_prefixes(&mut self, opcode: Opcode, extensions: u8, names_byte: bool) {
        let rex = u8::from(opcode.is(Opcode::WIDE)) << 3 | extensions;
        self.bytes.extend(opcode.is(Opcode::LOCK).then_some(0xf0));
        self.bytes.extend((opcode.prefix != 0).then_some(opcode.prefix));
        self.bytes.extend((rex != 0 || names_byte).then_some(0x40 | rex));
        self.bytes
            .extend([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(opcode.map)]);
    }

    fn vex_prefix(&mut self, opcode: Opcode, extensions: u8, second: u8) {
        let prefix =
            [0, 0x66, 0xf3, 0xf2].into_iter().take_while(|&it| it != opcode.prefix).count();
        let last = (!second & 15) << 3 | u8::from(opcode.is(Opcode::LONG)) << 2 | prefix as u8;
        let wide = u8::from(opcode.is(Opcode::WIDE));
        match (opcode.map, extensions & 3, wide) {
            (1, 0, 0) => self.bytes.extend([0xc5, (!extensions & 4) << 5 | last]),
            _ => self.bytes.extend([0xc4, (!extensions & 7) << 5 | opcode.map, wide << 7 | last]),
        }
    }

    fn address(&mut self, reg: u8, Address { base, index, offset }: Address) {
        // In these fields, rsp stands for "no index" or "an index follows", and rbp for "no base".
        let (rsp, rbp) = (RSP.number(), RBP.number());
        let (number, shift) = index.map_or((rsp, 0), |(reg, shift)| (reg.number(), shift));
        let size = match base {
            Some(POOL) => {
                self.bytes.push(fields(0, reg, rbp));
                4
            }
            None => {
                self.bytes.extend([fields(0, reg, rsp), fields(shift, number, rbp)]);
                4
            }
            Some(base) => {
                let base = base.number() % 8;
                let (mode, size) = match i8::try_from(offset) {
                    Ok(0) if base != rbp => (0, 0),
                    Ok(_) => (1, 1),
                    Err(_) => (2, 4),
                };
                match index.is_some() || base == rsp {
                    true => {
                        self.bytes.extend([fields(mode, reg, rsp), fields(shift, number, base)])
                    }
                    false => self.bytes.push(fields(mode, reg, base)),
                }
                size
            }
        };
        self.bytes.extend(&offset.to_le_bytes()[..size]);
    }

    /// An instruction with no operand but `last`.
    pub(super) fn bare(&mut self, opcode: Opcode, last: Immediate) {
        self.encode(opcode, [0, 0], Place::None, last);
    }

    pub(super) fn single(&mut self, opcode: Opcode, reg: Reg) {
        self.encode(opcode, [0, 0], Place::Reg(reg), Immediate::None);
    }

    pub(super) fn pair(&mut self, opcode: Opcode, reg: Reg, rm: Place) {
        self.encode(opcode, [reg.number(), 0], rm, Immediate::None);
    }

    /// Leaves the flags as they are.
    pub(super) fn constant(&mut self, to: Reg, number: u64) {
        let (opcode, size) = match (u32::try_from(number), i32::try_from(number as i64)) {
            (Ok(_), _) => (opcodes::MOV_IMMEDIATE, 4),
            (_, Ok(_)) => (opcodes::MOV_IMMEDIATE_TO.wide(true), 4),
            _ => (opcodes::MOV_IMMEDIATE.wide(true), 8),
        };
        self.encode(opcode, [0, 0], Place::Reg(to), Immediate::Number(number, size));
    }

    /// On 64 bits.
    pub(super) fn basic(&mut self, op: Basic, rm: Place, number: i32) {
        let (opcode, digit, size) = op.with_immediate(8, number);
        self.encode(opcode, [digit, 0], rm, Immediate::Number(number as u64, size));
    }

    /// As few instructions as do nothing for `bytes` bytes.
    pub(super) fn pad(&mut self, mut bytes: usize) {
        const NOPS: [&[u8]; 9] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0x00],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while bytes > 0 {
            let nop = NOPS[bytes.min(NOPS.len()) - 1];
            self.bytes.extend(nop);
            bytes -= nop.len();
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        let start = self.bytes.len();
        self.bytes.extend(&other.bytes);
        self.pool_references
            .extend(other.pool_references.iter().map(|&(at, end)| (start + at, start + end)));
        let moved = |it: &Relocation| Relocation { offset: start + it.offset, ..*it };
        self.relocations.extend(other.relocations.iter().map(moved));
    }
}

/// A byte of two bits, and then the low three of each register's number.
fn fields(high: u8, middle: u8, low: u8) -> u8 {
    high << 6 | (middle % 8) << 3 | (low % 8)
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};

    use super::*;

    /// An independent decoder must find the operands that were meant.
    #[test]
    fn every_kind_of_address_decodes_to_itself() {
        let general = |reg: Reg| Register::RAX + reg.0;
        let regs = || (0..16).map(Reg);
        let indices = || regs().filter(|&it| it != RSP).map(|it| Some((it, it.0 as u8 % 4)));
        for base in regs().map(Some).chain([None]) {
            for (nth, index) in (0..).zip(indices().chain([None])) {
                for offset in [0, 1, -128, 128, i32::MIN] {
                    let (mut code, address) = (Encoder::default(), Address { base, index, offset });
                    code.pair(opcodes::MOV.wide(true), Reg(nth), Place::Memory(address));
                    code.pair(opcodes::VMOVDQU, Reg(16 + nth), Place::Memory(address));
                    code.pair(opcodes::MOV_TO.sized(1), Reg(nth), Place::Memory(address));
                    let found: Vec<_> =
                        Decoder::new(64, &code.bytes, DecoderOptions::NONE).into_iter().collect();
                    let names: Vec<_> = found.iter().map(|it| it.mnemonic()).collect();
                    assert_eq!(names, [Mnemonic::Mov, Mnemonic::Vmovdqu, Mnemonic::Mov]);
                    assert_eq!(found[0].op0_register(), general(Reg(nth)));
                    assert_eq!(found[1].op0_register(), Register::YMM0 + nth);
                    assert_eq!(
                        found[2].op1_register(),
                        Register::AL + nth + if nth < 4 { 0 } else { 4 }
                    );
                    for inst in found {
                        assert_eq!(inst.memory_base(), base.map_or(Register::None, general));
                        assert_eq!(
                            inst.memory_index(),
                            index.map_or(Register::None, |it| general(it.0))
                        );
                        assert_eq!(inst.memory_index_scale(), index.map_or(1, |it| 1 << it.1));
                        assert_eq!(inst.memory_displacement64() as i64, i64::from(offset));
                    }
                }
            }
        }
    }
}
