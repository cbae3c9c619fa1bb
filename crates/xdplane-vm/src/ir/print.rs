//! The text form of the IR. Blocks and values are numbered in the order that they are printed.

use std::fmt::{self, Debug, Display, Write};

use xdplane_maps::Seeds;

use super::{Block, Terminator, Value, Var};
use super::{Call, Edge, Fact, Function, Inst, Memory, Op, Order, Site, StackRange, Symbol, Table};
use crate::isa::AtomicOp;

impl Function {
    /// `place` names the source of an instruction. It is shown wherever it changes.
    pub(crate) fn text(&self, place: impl Fn(Site) -> String) -> String {
        let order = self.order();
        let mut names =
            Names { function: self, values: self.per_value(0), blocks: self.per_block(0) };
        let mut count = 0;
        for (number, &block) in (0..).zip(&order) {
            names.blocks[block] = number;
            let results = self[block].insts.iter().filter(|&&value| self[value].op.has_result());
            for &value in self[block].parameters.iter().chain(results) {
                (names.values[value], count) = (count, count + 1);
            }
        }
        let (mut text, mut shown) = (String::new(), String::new());
        for block in order {
            let data = &self[block];
            let cold = if data.is_cold { " cold" } else { "" };
            let _ = writeln!(text, "{}{cold}:", names.edge(&block.with(&data.parameters)));
            for &value in &data.insts {
                let (line, source) = (names.inst(value), place(self[value].site));
                let _ = match source == shown {
                    true => writeln!(text, "    {line}"),
                    false => writeln!(text, "    {line:59} ; {source}"),
                };
                shown = source;
            }
            let args = data.exit.args.iter().map(|&arg| names.value(arg));
            let edges = data.exit.edges.iter().map(|edge| names.edge(edge));
            let (name, first) = match data.exit.op {
                Terminator::TailJump(symbol) => ("tail_jump".into(), symbol),
                op => (snake_case(op), None),
            };
            let operands = first.iter().map(Symbol::to_string).chain(args).chain(edges);
            let _ = writeln!(text, "    {}", statement(name, operands));
        }
        text
    }
}

struct Names<'a> {
    function: &'a Function,
    values: Table<Value, u32>,
    blocks: Table<Block, u32>,
}

impl Names<'_> {
    fn value(&self, value: Value) -> String {
        match &self.function[value].op {
            &Op::Constant(number) if (number as i64).unsigned_abs() < 4096 => {
                (number as i64).to_string()
            }
            // The seeds of the hash differ from run to run.
            Op::Constant(number) => {
                let nth = Seeds::get().0.as_flattened().iter().position(|seed| seed == number);
                nth.map_or_else(|| format!("{number:#x}"), |nth| format!("seed{nth}"))
            }
            Op::HostAddress(named) => format!("@{}", named.0),
            _ => format!("v{}", self.values[value]),
        }
    }

    fn edge(&self, Edge { to, args }: &Edge) -> String {
        let args: Vec<_> = args.iter().map(|&arg| self.value(arg)).collect();
        let args = if args.is_empty() { String::new() } else { format!("({})", args.join(", ")) };
        format!("block{}{args}", self.blocks[*to])
    }

    fn inst(&self, value: Value) -> String {
        let Inst { op, args, .. } = &self.function[value];
        let mut args: Vec<_> = args.iter().map(|&arg| self.value(arg)).collect();
        if let Some(Memory { offset, .. }) = op.memory().filter(|it| it.offset != 0) {
            let _ = write!(args[0], "{offset:+}");
        }
        let first = match op {
            Op::Get(var) | Op::Set(var) => Some(var.to_string()),
            Op::Symbol(symbol) | Op::TailCall(Some(symbol)) => Some(symbol.to_string()),
            Op::Call(call) => {
                let known = args.iter_mut().zip(&call.facts).filter(|it| *it.1 != Fact::Unknown);
                known.for_each(|(arg, fact)| _ = write!(arg, ":{fact}"));
                Some(call.helper.name.into())
            }
            _ => op.slot().map(|slot| slot.to_string()),
        };
        let text = statement(mnemonic(op), first.into_iter().chain(args));
        if op.has_result() { format!("{} = {text}", self.value(value)) } else { text }
    }
}

fn statement(mnemonic: String, operands: impl Iterator<Item = String>) -> String {
    format!("{mnemonic} {}", operands.collect::<Vec<_>>().join(", ")).trim_end().into()
}

pub(super) fn mnemonic(op: &Op) -> String {
    let width = |wide: bool| if wide { "" } else { ".32" };
    let debug = format!("{op:?}");
    let name = snake_case(format_args!("{}", debug.split('(').next().unwrap_or_default()));
    match op {
        Op::Alu(op, wide) => snake_case(op) + width(*wide),
        Op::Compare(cond, wide) => snake_case(cond) + width(*wide),
        Op::RotateLeft(by, wide) => format!("{name}{by}{}", width(*wide)),
        Op::Vector(op, lane) => format!("{name}_{}.{lane}", snake_case(op)),
        Op::Input(input) => format!("{name}.{}", snake_case(input)),
        Op::Read(field) | Op::Write(field) => format!("{name}.{}", snake_case(field)),
        Op::Load(memory) | Op::Store(memory) | Op::Zero(memory) => format!("{name}.{memory}"),
        Op::Atomic(AtomicOp::Modify { op, .. }, memory) => {
            format!("atomic_{}.{memory}", snake_case(op))
        }
        Op::Atomic(op, memory) => format!("{}.{memory}", snake_case(op)),
        Op::MapCall(operation) => format!("{name}.{}", snake_case(operation)),
        Op::Service(service) => format!("{name}.{}", snake_case(service)),
        Op::Call(call) => call.flags().filter(|it| it.1).fold(name, |name, it| name + "." + it.0),
        _ => name,
    }
}

/// `SignExtend(8)` becomes `sign_extend8`.
pub(super) fn snake_case(item: impl Debug) -> String {
    let mut text = String::new();
    for letter in format!("{item:?}").chars().filter(|letter| letter.is_ascii_alphanumeric()) {
        if letter.is_ascii_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}

impl Call {
    fn flags(&self) -> impl Iterator<Item = (&str, bool)> {
        let names = ["final", "returns_value", "never_null", "accesses_packet"];
        let flags = [self.is_final, self.returns_value, self.never_null, self.accesses_packet];
        names.into_iter().zip(flags)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", snake_case(self.space), self.size)?;
        if self.order == Order::Plain { Ok(()) } else { write!(f, ".{}", snake_case(self.order)) }
    }
}

impl Display for StackRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let depth = if self.depth == 0 { String::new() } else { format!("@{}", self.depth) };
        write!(f, "frame{}{depth}[{:?}]", self.frame, self.bytes())
    }
}

impl Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(reg, 0) => write!(f, "r{reg}"),
            Self::Register(reg, depth) => write!(f, "r{reg}@{depth}"),
            Self::Base(reg, depth) => write!(f, "{}.base", Self::Register(*reg, *depth)),
            Self::Cell(depth, offset) => write!(f, "cell{offset}@{depth}"),
            _ => f.write_str(&snake_case(self)),
        }
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slot(array, index) => write!(f, "map{array}[{index}]"),
            Self::Table(array) => write!(f, "map{array}.table"),
            Self::Choice(array) => write!(f, "map{array}.choice"),
        }
    }
}

impl Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MapOf(shape) => write!(f, "map_of{}x{}", shape.key_size, shape.value_size),
            Self::Stack(slot) => write!(f, "{slot}"),
            Self::Dynptr(slot, kind) => write!(f, "{}_dynptr_{slot}", snake_case(kind)),
            Self::Within(slot) => write!(f, "within_{slot}"),
            _ => f.write_str(&snake_case(self)),
        }
    }
}
