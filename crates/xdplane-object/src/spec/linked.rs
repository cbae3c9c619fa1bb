//! A program with everything that it calls, ready for the engine or the kernel.

use std::sync::Arc;

use crate::btf::TypeId;
use crate::{Insn, ProgramKind};

/// One program and the functions that it can reach, with every relocation applied.
/// [`pseudo`](crate::pseudo) gives the encodings of maps, functions and externs.
#[derive(Clone, Debug, Default)]
pub struct LinkedProgram {
    /// The program's name.
    pub name: String,
    /// Its type.
    pub kind: ProgramKind,
    /// The code; it starts at index 0.
    pub insns: Vec<Insn>,
    /// The functions in the order of their code. The first is the program itself.
    pub functions: Vec<Function>,
    /// Source lines, sorted by instruction. Empty without `-g`.
    pub lines: Vec<Line>,
    /// The kernel functions and variables that the code names.
    pub kfuncs: Vec<Kfunc>,
    /// The instructions that could not be relocated, sorted by instruction.
    pub poisoned: Vec<Poisoned>,
}

/// A function of a linked program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// The index of its first instruction.
    pub start: usize,
    /// Its length in instruction slots.
    pub len: usize,
    /// It is not `static`, so Linux verifies it apart from its callers.
    pub global: bool,
    /// Its BTF function, where the object has function information.
    pub type_id: Option<TypeId>,
}

/// The source of the instructions from `insn` up to the next entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The index of the first instruction.
    pub insn: usize,
    /// The source file, as the compiler named it.
    pub file: Arc<str>,
    /// The line, from 1. It is 0 for code that the compiler could not place.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The text of the line; empty if the compiler could not read the file.
    pub text: Arc<str>,
    /// The offset of `file` among the BTF strings.
    pub file_offset: u32,
    /// The offset of `text` among the BTF strings.
    pub text_offset: u32,
}

/// A function or variable that the object expects of the kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kfunc {
    /// Its name, without a `___flavour` suffix.
    pub name: String,
    /// It is declared `__weak`: where it is missing, its address is zero.
    pub weak: bool,
}

/// An instruction that could not be relocated and became [`Insn::POISON`].
/// It is an error only if the program can reach it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Poisoned {
    /// The instruction's index. Both slots of an `lddw` are replaced; this is the first.
    pub insn: usize,
    /// What was missing, and what to do about it.
    pub reason: String,
}

impl LinkedProgram {
    /// The source line of an instruction: the nearest placed entry at or before it in its function.
    pub fn line_at(&self, insn: usize) -> Option<&Line> {
        let start = self.function_at(insn)?.start;
        let before = &self.lines[..self.lines.partition_point(|line| line.insn <= insn)];
        before.iter().rev().take_while(|line| line.insn >= start).find(|line| line.line != 0)
    }

    /// `file.c:LINE`, or failing that the function and the instruction.
    pub fn place(&self, insn: usize) -> String {
        if let Some(line) = self.line_at(insn) {
            let name = line.file.rsplit('/').next().unwrap_or_default();
            return format!("{name}:{}", line.line);
        }
        match self.function_at(insn) {
            Some(function) => format!("{}, instruction {}", function.name, insn - function.start),
            None => format!("instruction {insn}"),
        }
    }

    /// The function that holds an instruction.
    pub fn function_at(&self, insn: usize) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.start <= insn);
        self.functions[..after].last().filter(|function| insn - function.start < function.len)
    }

    /// Why an instruction was replaced by [`Insn::POISON`], if it was.
    pub fn poison_at(&self, insn: usize) -> Option<&Poisoned> {
        let index = self.poisoned.binary_search_by_key(&insn, |poisoned| poisoned.insn).ok()?;
        Some(&self.poisoned[index])
    }
}
