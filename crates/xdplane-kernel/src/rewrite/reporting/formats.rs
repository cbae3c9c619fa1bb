//! Finds the format of each `bpf_printk`, be it in constant data or built on the stack.
//!
//! Constants are propagated until nothing changes. Whatever writes a buffer through a pointer is
//! taken to write the byte that it points to, which is enough to make a format there unknown.

use std::collections::BTreeMap;

use xdplane_abi::Helper;
use xdplane_abi::helper::Effect;
use xdplane_abi::opcode::alu::{ADD, MOV};
use xdplane_abi::opcode::{
    FRAME_POINTER, FROM_REGISTER, OPERATION_MASK, atomic, class, mode, size,
};
use xdplane_object::{Insn, LinkedProgram, MapSpec, pseudo};

/// The format of a call, with its final zero, by the call's position.
pub type Formats = BTreeMap<usize, Vec<u8>>;

#[derive(Clone, Copy, PartialEq, Default)]
enum Value {
    #[default]
    Unknown,
    Number(u64),
    Stack(i64),
    /// Somewhere in the buffer that starts there.
    Within(i64),
    Data(usize, i64),
}

#[derive(Clone, PartialEq, Default)]
struct State {
    registers: [Value; 16],
    stack: BTreeMap<i64, u8>,
}

pub fn is_print(insn: &Insn) -> bool {
    Helper::called_by(*insn).is_some_and(|helper| helper.effect == Some(Effect::Print))
}

pub fn find(program: &LinkedProgram, maps: &[MapSpec]) -> Formats {
    let mut start = State::default();
    start.registers[FRAME_POINTER as usize] = Value::Stack(0);
    let prints = |function: &&xdplane_object::Function| {
        program.insns.iter().skip(function.start).take(function.len).any(is_print)
    };
    let starts = program.functions.iter().filter(prints).map(|it| (it.start, start.clone()));
    let mut states: BTreeMap<usize, State> = starts.collect();
    let mut pending: std::collections::BTreeSet<_> = states.keys().copied().collect();
    while let Some(at) = pending.pop_first() {
        let mut state = states[&at].clone();
        for next in state.step(&program.insns, at, maps).into_iter().flatten() {
            let met = states.get(&next).map_or_else(|| state.clone(), |old| old.meet(&state));
            if states.get(&next) != Some(&met) {
                states.insert(next, met);
                pending.insert(next);
            }
        }
    }
    let calls = states.iter().filter(|(at, _)| program.insns.get(**at).is_some_and(is_print));
    calls.filter_map(|(&at, state)| Some((at, state.text(state.registers[1], maps)?))).collect()
}

/// How many arguments a format takes.
pub fn arguments(format: &[u8]) -> usize {
    String::from_utf8_lossy(format).replace("%%", "").matches('%').count()
}

impl State {
    /// Applies an instruction, and gives those that may follow it in its function.
    fn step(&mut self, insns: &[Insn], at: usize, maps: &[MapSpec]) -> [Option<usize>; 2] {
        let Some(&insn) = insns.get(at) else { return [None; 2] };
        let (dst, src) = (self.registers[insn.dst as usize], self.registers[insn.src as usize]);
        let target = |distance: i32| (at + 1).checked_add_signed(distance as isize);
        let result = match (insn.code, insn.class()) {
            (Insn::EXIT, _) => return [None; 2],
            (Insn::JUMP, _) => return [target(insn.off.into()), None],
            (Insn::LONG_JUMP, _) => return [target(insn.imm), None],
            (Insn::CALL, _) => {
                self.call(insn);
                return [Some(at + 1), None];
            }
            (_, class::JMP | class::JMP32) => return [Some(at + 1), target(insn.off.into())],
            (Insn::LDDW, _) => {
                let high = insns.get(at + 1).map_or(0, |second| second.imm);
                self.registers[insn.dst as usize] = wide(insn, high);
                return [Some(at + 2), None];
            }
            (code, class::STX)
                if (code & mode::MASK, insn.imm) == (mode::ATOMIC, atomic::LOAD_ACQUIRE) =>
            {
                Value::Unknown
            }
            (_, class::ST | class::STX) => {
                self.store(insn, dst, src);
                return [Some(at + 1), None];
            }
            (_, class::LDX) => self.load(insn, src, maps).map_or(Value::Unknown, Value::Number),
            _ => compute(insn, dst, src),
        };
        self.registers[insn.dst as usize] = result;
        [Some(at + 1), None]
    }

    fn call(&mut self, insn: Insn) {
        for register in 0..=5 {
            if let Value::Stack(at) | Value::Within(at) =
                std::mem::take(&mut self.registers[register])
                && !is_print(&insn)
            {
                self.stack.remove(&at);
            }
        }
    }

    fn store(&mut self, insn: Insn, base: Value, source: Value) {
        let is_immediate = insn.class() == class::ST;
        let value = if is_immediate { Value::Number(insn.imm as u64) } else { source };
        match base {
            Value::Stack(start) => {
                for byte in 0..width(insn) {
                    let at = start + i64::from(insn.off) + byte;
                    match value {
                        Value::Number(number) if insn.code & mode::MASK == mode::MEM => {
                            self.stack.insert(at, (number >> (8 * byte)) as u8)
                        }
                        _ => self.stack.remove(&at),
                    };
                }
            }
            Value::Within(start) => drop(self.stack.remove(&start)),
            _ => {}
        }
    }

    fn load(&self, insn: Insn, base: Value, maps: &[MapSpec]) -> Option<u64> {
        let bytes = (0..width(insn)).map(|at| self.byte(base, i64::from(insn.off) + at, maps));
        let number = bytes.rev().try_fold(0, |high, byte| Some(high << 8 | u64::from(byte?)));
        number.filter(|_| insn.code & mode::MASK == mode::MEM)
    }

    fn byte(&self, pointer: Value, offset: i64, maps: &[MapSpec]) -> Option<u8> {
        match pointer {
            Value::Stack(start) => self.stack.get(&(start + offset)).copied(),
            Value::Data(map, start) => {
                let map = maps.get(map).filter(|map| map.read_only)?;
                let at = usize::try_from(start + offset).ok()?;
                let byte = map.data.as_ref()?.get(at).copied().unwrap_or(0);
                (at < map.value_size as usize).then_some(byte)
            }
            _ => None,
        }
    }

    fn text(&self, pointer: Value, maps: &[MapSpec]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.last() != Some(&0) {
            text.push(self.byte(pointer, text.len() as i64, maps)?);
        }
        Some(text)
    }

    fn meet(&self, other: &State) -> State {
        let registers = std::array::from_fn(|at| match (self.registers[at], other.registers[at]) {
            (ours, theirs) if ours == theirs => ours,
            (Value::Stack(a) | Value::Within(a), Value::Stack(b) | Value::Within(b)) if a <= b => {
                Value::Within(a)
            }
            _ => Value::Unknown,
        });
        let mut stack = self.stack.clone();
        stack.retain(|at, byte| other.stack.get(at) == Some(byte));
        State { registers, stack }
    }
}

fn wide(insn: Insn, high: i32) -> Value {
    match insn.src {
        0 => Value::Number((high as u64) << 32 | u64::from(insn.imm as u32)),
        pseudo::LOAD_MAP_VALUE => Value::Data(insn.imm as usize, high.into()),
        _ => Value::Unknown,
    }
}

fn compute(insn: Insn, dst: Value, src: Value) -> Value {
    let number = i64::from(insn.imm);
    let (is_wide, is_immediate) = (insn.class() == class::ALU64, insn.code & FROM_REGISTER == 0);
    let src = if is_immediate { Value::Number(number as u64) } else { src };
    match (insn.code & OPERATION_MASK, dst, src) {
        _ if insn.off != 0 || insn.class() == class::LD => Value::Unknown,
        (MOV, ..) if is_wide => src,
        (MOV, _, Value::Number(low)) => Value::Number((low as u32).into()),
        _ if !is_wide => Value::Unknown,
        (ADD, Value::Stack(at), _) if is_immediate => Value::Stack(at + number),
        (ADD, Value::Data(map, at), _) if is_immediate => Value::Data(map, at + number),
        (ADD, Value::Stack(at) | Value::Within(at), _)
        | (ADD, _, Value::Stack(at) | Value::Within(at)) => Value::Within(at),
        _ => Value::Unknown,
    }
}

fn width(insn: Insn) -> i64 {
    size::bytes(insn.code).into()
}
