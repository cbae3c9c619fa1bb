//! Reads the text form of the IR, for the tests of passes. It panics at anything that it does not
//! know, and it knows only what those tests need as input.

use std::collections::HashMap;
use std::fmt::Debug;
use std::rc::Rc;

use xdplane_abi::helper::{DynptrKind, Helper};

use super::print::{mnemonic, snake_case};
use super::{Block, Builder, Call, Edge, Exit, Fact, Field, Form, Function, Input, Memory, Op};
use super::{Order, Service, Space, StackRange, Terminator, Value, Var};
use crate::isa::{AluOp, AtomicOp, Cond};
use crate::runtime::Shape;

pub(super) fn parse(text: &str, form: Form) -> Function {
    let b = Builder::new(form);
    let mut parser = Parser { b: &b, values: HashMap::new(), blocks: HashMap::new() };
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines().filter_map(|line| line.strip_suffix(':')).for_each(|header| parser.declare(header));
    lines().for_each(|line| parser.line(line));
    b.finish()
}

struct Parser<'a> {
    b: &'a Builder,
    values: HashMap<&'a str, Value>,
    blocks: HashMap<&'a str, Block>,
}

fn tokens(line: &str) -> Vec<&str> {
    line.split([' ', ',', '(', ')', '=']).filter(|token| !token.is_empty()).collect()
}

impl<'a> Parser<'a> {
    fn declare(&mut self, header: &'a str) {
        let (header, block) = match header.strip_suffix(" cold") {
            Some(header) => (header, self.b.cold_block()),
            None if self.blocks.is_empty() => (header, Function::ENTRY),
            None => (header, self.b.block()),
        };
        let tokens = tokens(header);
        self.blocks.insert(tokens[0], block);
        self.values.extend(tokens[1..].iter().map(|&name| (name, self.b.parameter(block))));
    }

    fn line(&mut self, line: &'a str) {
        use Terminator::*;
        let tokens = tokens(line.trim_end_matches(':'));
        if line.ends_with(':') {
            self.b.enter(self.blocks[tokens[0]]);
        } else if let Some(op) = named(tokens[0], [Jump, Branch, Next, Return, Abort]) {
            self.exit(op, &tokens[1..]);
        } else if line.contains(" = ") {
            let value = self.inst(tokens[1], &tokens[2..]);
            self.values.insert(tokens[0], value);
        } else {
            self.inst(tokens[0], &tokens[1..]);
        }
    }

    fn exit(&self, op: Terminator, operands: &[&str]) {
        let mut exit = Exit::new(op, &[]);
        for operand in operands {
            match (self.blocks.get(operand), exit.edges.last_mut()) {
                (Some(&block), _) => exit.edges.push(Edge::from(block)),
                (None, Some(edge)) => edge.args.push(self.value(operand)),
                (None, None) => exit.args.push(self.value(operand)),
            }
        }
        self.b.end(exit);
    }

    fn inst(&self, name: &str, operands: &[&str]) -> Value {
        let parts: Vec<_> = name.split('.').collect();
        let mut operands = operands.to_vec();
        let with_slot = [Op::StackLoad, Op::StackStore, Op::StackClear, Op::Spill, Op::Reload];
        let mut with_slot = with_slot.into_iter().chain([Op::Expose, Op::Key] as [fn(_) -> _; 2]);
        let any_slot = slot("frame0[0..0]");
        let op = match parts[0] {
            "get" => Op::Get(variable(operands.remove(0))),
            "set" => Op::Set(variable(operands.remove(0))),
            "call" => call(operands.remove(0), &parts[1..], &mut operands),
            _ if let Some(op) = with_slot.find(|op| mnemonic(&op(any_slot)) == name) => {
                op(slot(operands.remove(0)))
            }
            _ if parts.len() > 2 => {
                let (base, offset) = match operands[0].rfind(['+', '-']) {
                    Some(sign @ 1..) => operands[0].split_at(sign),
                    _ => (operands[0], "0"),
                };
                operands[0] = base;
                access(&parts, offset.parse().unwrap())
            }
            _ => plain_ops().find(|op| mnemonic(op) == name).expect(name),
        };
        self.b.emit(op, &operands.iter().map(|it| self.value(it)).collect::<Vec<_>>())
    }

    fn value(&self, text: &str) -> Value {
        if let Some(name) = text.strip_prefix('@') {
            self.b.host_address(name.into(), 0)
        } else if let Some(digits) = text.strip_prefix("0x") {
            self.b.constant(u64::from_str_radix(digits, 16).unwrap())
        } else {
            text.parse::<i64>().map_or_else(|_| self.values[text], |it| self.b.constant(it))
        }
    }
}

fn named<T: Debug>(name: &str, all: impl IntoIterator<Item = T>) -> Option<T> {
    all.into_iter().find(|item| snake_case(item) == name)
}

fn numbers(text: &str) -> Vec<u32> {
    text.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
}

fn plain_ops() -> impl Iterator<Item = Op> {
    use {AluOp::*, Cond::*};
    let arithmetic =
        [Add, Sub, Mul, Div, Mod, Or, And, Xor, Shl, Shr, SignedShr, SignExtend(32), Swap(16)];
    let conditions = [Eq, Ne, Lt, Le, Gt, Ge, SignedLt, SignedLe, SignedGe];
    let sized = [true, false].into_iter().flat_map(move |wide| {
        let compares = conditions.map(|cond| Op::Compare(cond, wide));
        arithmetic.map(|op| Op::Alu(op, wide)).into_iter().chain(compares)
    });
    let fields =
        [Field::Data, Field::End, Field::Verdict, Field::Time, Field::Random, Field::Metadata];
    sized
        .chain(fields.into_iter().flat_map(|field| [Op::Read(field), Op::Write(field)]))
        .chain([Input::Worker, Input::Cpu, Input::Stack, Input::KeyBuffers].map(Op::Input))
        .chain([Service::Resolve, Service::CheckProvenance].map(Op::Service))
        .chain([Op::Select, Op::Min, Op::Max, Op::ValuePointer, Op::Require, Op::SpendFuel])
        .chain([Op::Remember, Op::Recall, Op::IsRecalled])
}

fn access(parts: &[&str], offset: i32) -> Op {
    use Space::*;
    let space = named(parts[1], [Packet, Value, Stack, Context, Arena, Bounds, Keys, Host]);
    let order = parts.get(3).and_then(|name| named(name, [Order::Ordered, Order::Atomic]));
    let (size, order) = (parts[2].parse().unwrap(), order.unwrap_or(Order::Plain));
    let memory = Memory { space: space.unwrap(), order, size, offset };
    match parts[0] {
        "load" => Op::Load(memory),
        "store" => Op::Store(memory),
        "atomic_add" => Op::Atomic(AtomicOp::Modify { op: AluOp::Add, fetch: true }, memory),
        "compare_exchange" => Op::Atomic(AtomicOp::CompareExchange, memory),
        other => panic!("{other}"),
    }
}

fn variable(name: &str) -> Var {
    let all = (0..10).map(|reg| Var::Register(reg, 0)).chain([Var::Fuel, Var::NeedsCleanup]);
    all.into_iter().find(|var| var.to_string() == name).expect(name)
}

fn slot(text: &str) -> StackRange {
    let (frame, depth, start, end) = match numbers(text)[..] {
        [frame, start, end] => (frame, 0, start, end),
        [frame, depth, start, end] => (frame, depth, start, end),
        _ => panic!("{text}"),
    };
    StackRange { frame, depth: depth as u8, start: start as u16, end: end as u16 }
}

/// Takes the facts off the operands.
fn call(name: &str, flags: &[&str], operands: &mut [&str]) -> Op {
    let split = |operand: &mut &str| {
        let (value, known) = operand.split_once(':').unwrap_or((operand, "unknown"));
        *operand = value;
        fact(known)
    };
    Op::Call(Rc::new(Call {
        helper: Helper::callable().find(|helper| helper.name == name).expect(name),
        facts: operands.iter_mut().map(split).collect(),
        returns_value: flags.contains(&"returns_value"),
        never_null: flags.contains(&"never_null"),
        accesses_packet: flags.contains(&"accesses_packet"),
        is_final: flags.contains(&"final"),
    }))
}

fn fact(text: &str) -> Fact {
    use Fact::*;
    match (text.split(|it: char| it.is_ascii_digit()).next(), &numbers(text)[..]) {
        (Some("at_most"), &[most]) => AtMost(most as u8),
        (Some("map"), &[index]) => Map(index),
        (Some("map_of"), &[key_size, value_size]) => {
            MapOf(Shape { key_size, value_size, readable: true, writable: true })
        }
        (Some("frame"), _) => Stack(slot(text)),
        (Some("packet_dynptr_frame"), _) => Dynptr(slot(text), DynptrKind::Packet),
        (Some("memory_dynptr_frame"), _) => Dynptr(slot(text), DynptrKind::Memory),
        (Some("within_frame"), _) => Within(slot(text)),
        _ => named(
            text,
            [Unknown, Null, Context, ValidPacket, ValidValue, ValidOrNull, Packet, Value],
        )
        .expect(text),
    }
}
