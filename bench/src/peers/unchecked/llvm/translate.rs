//! Translates adapted bytecode to LLVM's IR, an instruction at a time.
//!
//! Each register is a variable, which LLVM's first passes turn into SSA form. Nothing is checked,
//! and loops are not counted. A lookup in an array is inline, as in the kernel, and any other
//! helper is a call.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use anyhow::{Result, bail, ensure};
use xdplane_abi::Insn;
use xdplane_abi::opcode::alu::{
    ADD, AND, ARSH, DIV, END, LSH, MOD, MOV, MUL, NEG, OR, RSH, SUB, XOR,
};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JLE, JLT, JNE, JSET, JSGE, JSGT, JSLE, JSLT};
use xdplane_abi::opcode::{FRAME_POINTER, FROM_REGISTER, OPERATION_MASK, class, mode, size};

use crate::peers::unchecked::dataflow::target;
use crate::peers::unchecked::helpers::{self, ArrayLayout, Handle, LOOKUP};

pub const FUNCTION: &str = "program";
const STACK: i64 = 512;

/// What an earlier instruction of the same block put in a register.
#[derive(Clone, Copy)]
enum Known {
    /// The address of this byte of the stack. LLVM keeps the stack in registers only as long as no
    /// such address is used as a number.
    Stack(i64),
    Array(ArrayLayout),
}

struct Translator<'a> {
    maps: &'a [Handle],
    text: String,
    values: usize,
    known: [Option<Known>; 11],
}

/// Returns a module with one function, from a context's address to a verdict.
pub fn translate(insns: &[Insn], maps: &[Handle]) -> Result<String> {
    let text = format!("define i64 @{FUNCTION}(i64 %context) nounwind {{\n");
    let mut translator = Translator { maps, text, values: 0, known: [None; 11] };
    translator.prologue();
    let targets: BTreeSet<_> =
        insns.iter().zip(0..).filter_map(|(it, pc)| target(it, pc)).collect();
    let mut rest = insns.iter().copied().enumerate();
    while let Some((pc, insn)) = rest.next() {
        if targets.contains(&pc) {
            translator.emit(format_args!("br label %at{pc}\nat{pc}:"));
            translator.known[..FRAME_POINTER.into()].fill(None);
        }
        match insn.class() {
            class::LD => translator.constant(insn, rest.next().unwrap_or_default().1)?,
            class::LDX => translator.load(insn)?,
            class::ST | class::STX => translator.store(insn)?,
            class::ALU32 | class::ALU64 => translator.arithmetic(insn)?,
            _ => translator.jump(insn, pc)?,
        }
    }
    Ok(translator.text + "unreachable\n}\n")
}

impl Translator<'_> {
    fn prologue(&mut self) {
        (0..=FRAME_POINTER).for_each(|number| self.emit(format_args!("%r{number} = alloca i64")));
        self.emit(format_args!("%stack = alloca [{STACK} x i8], align 16"));
        let top = self.value(format_args!("getelementptr i8, ptr %stack, i64 {STACK}"));
        let top = self.value(format_args!("ptrtoint ptr {top} to i64"));
        self.write(FRAME_POINTER, 64, &top);
        self.known[usize::from(FRAME_POINTER)] = Some(Known::Stack(STACK));
        self.write(1, 64, "%context");
    }

    fn constant(&mut self, low: Insn, high: Insn) -> Result<()> {
        ensure!(low.code == Insn::LDDW && low.src == 0, unsupported(low));
        let number = i64::from(high.imm) << 32 | i64::from(low.imm as u32);
        self.write(low.dst, 64, &number.to_string());
        let map = self.maps.iter().find(|&map| std::ptr::from_ref(map) as i64 == number);
        self.known[usize::from(low.dst)] = map.and_then(Handle::array_layout).map(Known::Array);
        Ok(())
    }

    fn load(&mut self, insn: Insn) -> Result<()> {
        ensure!(insn.code & mode::MASK == mode::MEM, unsupported(insn));
        let (bits, address) = (8 * size::bytes(insn.code), self.address(insn.src, insn.off));
        let loaded = self.value(format_args!("load i{bits}, ptr {address}, align 1"));
        self.write(insn.dst, bits, &loaded);
        Ok(())
    }

    /// There is one thread, so an atomic add is a plain one.
    fn store(&mut self, insn: Insn) -> Result<()> {
        let (bits, address) = (8 * size::bytes(insn.code), self.address(insn.dst, insn.off));
        let mut stored = self.operand(insn, insn.class() == class::STX, bits);
        if insn.code & mode::MASK != mode::MEM {
            ensure!(insn.imm == i32::from(ADD), unsupported(insn));
            let old = self.value(format_args!("load i{bits}, ptr {address}, align 1"));
            stored = self.value(format_args!("add i{bits} {old}, {stored}"));
        }
        self.emit(format_args!("store i{bits} {stored}, ptr {address}, align 1"));
        Ok(())
    }

    fn arithmetic(&mut self, insn: Insn) -> Result<()> {
        let (operation, from_register) =
            (insn.code & OPERATION_MASK, insn.code & FROM_REGISTER != 0);
        let bits = if insn.class() == class::ALU64 { 64 } else { 32 };
        ensure!(insn.off == 0 && (operation, bits) != (END, 64), unsupported(insn));
        if operation == END {
            self.change_byte_order(insn, from_register);
            return Ok(());
        }
        let known = match (operation, bits, from_register, self.known[usize::from(insn.dst)]) {
            (MOV, 64, true, _) => self.known[usize::from(insn.src)],
            (ADD, 64, false, Some(Known::Stack(at))) => {
                Some(Known::Stack(at + i64::from(insn.imm)))
            }
            _ => None,
        };
        let (left, right) = (self.read(insn.dst, bits), self.operand(insn, from_register, bits));
        let result = self.operate(operation, bits, &left, right);
        self.write(insn.dst, bits, &result);
        self.known[usize::from(insn.dst)] = known;
        Ok(())
    }

    fn operate(&mut self, operation: u8, bits: u32, left: &str, mut right: String) -> String {
        let name = match operation {
            MOV => return right,
            NEG => return self.value(format_args!("sub i{bits} 0, {left}")),
            DIV => return self.divide("udiv", bits, left, &right, "0"),
            MOD => return self.divide("urem", bits, left, &right, left),
            ADD => "add",
            SUB => "sub",
            MUL => "mul",
            OR => "or",
            AND => "and",
            XOR => "xor",
            LSH => "shl",
            RSH => "lshr",
            _ => "ashr",
        };
        if matches!(operation, LSH | RSH | ARSH) {
            right = self.value(format_args!("and i{bits} {right}, {}", bits - 1));
        }
        self.value(format_args!("{name} i{bits} {left}, {right}"))
    }

    fn divide(&mut self, name: &str, bits: u32, left: &str, right: &str, by_zero: &str) -> String {
        let is_zero = self.value(format_args!("icmp eq i{bits} {right}, 0"));
        let right = self.value(format_args!("select i1 {is_zero}, i{bits} 1, i{bits} {right}"));
        let result = self.value(format_args!("{name} i{bits} {left}, {right}"));
        self.value(format_args!("select i1 {is_zero}, i{bits} {by_zero}, i{bits} {result}"))
    }

    /// The host is little-endian.
    fn change_byte_order(&mut self, insn: Insn, to_big_endian: bool) {
        let bits = insn.imm as u32;
        let mut number = self.read(insn.dst, bits);
        if to_big_endian {
            number = self.value(format_args!("call i{bits} @llvm.bswap.i{bits}(i{bits} {number})"));
        }
        self.write(insn.dst, bits, &number);
    }

    fn jump(&mut self, insn: Insn, pc: usize) -> Result<()> {
        match (insn.code, target(&insn, pc)) {
            (Insn::CALL, _) => {
                self.call(insn.imm);
                return Ok(());
            }
            (_, None) => {
                let verdict = self.read(0, 64);
                self.emit(format_args!("ret i64 {verdict}"));
            }
            (Insn::JUMP, Some(to)) => self.emit(format_args!("br label %at{to}")),
            (_, Some(to)) => {
                let is_taken = self.condition(insn)?;
                self.emit(format_args!("br i1 {is_taken}, label %at{to}, label %after{pc}"));
            }
        }
        self.emit(format_args!("after{pc}:"));
        Ok(())
    }

    fn condition(&mut self, insn: Insn) -> Result<String> {
        let bits = if insn.class() == class::JMP { 64 } else { 32 };
        let left = self.read(insn.dst, bits);
        let right = self.operand(insn, insn.code & FROM_REGISTER != 0, bits);
        let predicate = match insn.code & OPERATION_MASK {
            JEQ => "eq",
            JNE => "ne",
            JGT => "ugt",
            JGE => "uge",
            JLT => "ult",
            JLE => "ule",
            JSGT => "sgt",
            JSGE => "sge",
            JSLT => "slt",
            JSLE => "sle",
            JSET => {
                let common = self.value(format_args!("and i{bits} {left}, {right}"));
                return Ok(self.value(format_args!("icmp ne i{bits} {common}, 0")));
            }
            _ => bail!(unsupported(insn)),
        };
        Ok(self.value(format_args!("icmp {predicate} i{bits} {left}, {right}")))
    }

    fn call(&mut self, number: i32) {
        let result = match self.known[1] {
            Some(Known::Array(array)) if number == LOOKUP => self.look_up(array),
            _ => {
                let address = helpers::helper(number).for_c as usize;
                let arguments = [1, 2, 3, 4, 5].map(|it| format!("i64 {}", self.read(it, 64)));
                let arguments = arguments.join(", ");
                self.value(format_args!("call i64 inttoptr (i64 {address} to ptr)({arguments})"))
            }
        };
        self.write(0, 64, &result);
        (1..=5).for_each(|register| self.write(register, 64, "undef"));
    }

    fn look_up(&mut self, ArrayLayout { first, stride, entries }: ArrayLayout) -> String {
        let key = self.address(2, 0);
        let index = self.value(format_args!("load i32, ptr {key}, align 1"));
        let index = self.value(format_args!("zext i32 {index} to i64"));
        let offset = self.value(format_args!("mul nuw nsw i64 {index}, {stride}"));
        let found = self.value(format_args!("add nuw nsw i64 {offset}, {first}"));
        let is_inside = self.value(format_args!("icmp ult i64 {index}, {entries}"));
        self.value(format_args!("select i1 {is_inside}, i64 {found}, i64 0"))
    }

    fn address(&mut self, register: u8, offset: i16) -> String {
        let (base, offset) = match self.known[usize::from(register)] {
            Some(Known::Stack(at)) => ("%stack".into(), at + i64::from(offset)),
            _ => {
                let number = self.read(register, 64);
                (self.value(format_args!("inttoptr i64 {number} to ptr")), offset.into())
            }
        };
        self.value(format_args!("getelementptr i8, ptr {base}, i64 {offset}"))
    }

    /// The source register, or else the immediate.
    fn operand(&mut self, insn: Insn, from_register: bool, bits: u32) -> String {
        let unused = 64 - bits;
        match from_register {
            true => self.read(insn.src, bits),
            false => (i64::from(insn.imm) << unused >> unused).to_string(),
        }
    }

    fn read(&mut self, register: u8, bits: u32) -> String {
        let whole = self.value(format_args!("load i64, ptr %r{register}"));
        if bits == 64 { whole } else { self.value(format_args!("trunc i64 {whole} to i{bits}")) }
    }

    fn write(&mut self, register: u8, bits: u32, value: &str) {
        let whole = match bits {
            64 => value.into(),
            _ => self.value(format_args!("zext i{bits} {value} to i64")),
        };
        self.emit(format_args!("store i64 {whole}, ptr %r{register}"));
        self.known[usize::from(register)] = None;
    }

    /// Emits an instruction that has a result, and returns the result's name.
    fn value(&mut self, instruction: impl Display) -> String {
        self.values += 1;
        let name = format!("%v{}", self.values);
        self.emit(format_args!("{name} = {instruction}"));
        name
    }

    fn emit(&mut self, line: impl Display) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }
}

fn unsupported(insn: Insn) -> String {
    format!("its translator lacks the instruction with opcode {:#04x}", insn.code)
}
