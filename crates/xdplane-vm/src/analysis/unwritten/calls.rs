//! What helpers take from the stack, and what they write there.

use xdplane_abi::MapType;

use super::flow::{Flow, cell};
use super::{Cell, Mask, Node};
use crate::analysis::access::HelperAccess;
use crate::analysis::bytewise::register;
use crate::analysis::{Access, Analysis, Range, State};
use crate::graph::BlockId;
use crate::helpers::{Arg, Helper, Name, errno};
use crate::isa::{AluOp, Op, Operand, Pc, Place, REGISTERS, Reg, SAVED, Touch};
use crate::machine::leftover::Sink;

/// Of the helpers that fill a buffer, only this one leaves it as it was when it fails.
const LOAD_BYTES: Name = Name::Numbered(189);
const STORE_BYTES: Name = Name::Numbered(190);
/// Perf and ring-buffer output, and printing.
const EVENTS: [Name; 4] =
    [Name::Numbered(25), Name::Numbered(130), Name::Numbered(6), Name::Numbered(177)];
/// Each number that these take matters: tail calls, redirects, and moves of the packet's ends.
const STEERING: [u32; 6] = [12, 23, 44, 51, 54, 65];
/// A spare place in the shadow, which keeps a length while a helper runs.
const LENGTH: Reg = REGISTERS as Reg;

/// How many bytes of a buffer count.
struct Length {
    number: Mask,
    range: Range,
}

impl Flow<'_> {
    pub(super) fn call(&mut self, helper: &Helper, state: &State) {
        let environment = self.analysis.environment;
        let is_bloom = state.map_may_be(MapType::BLOOM_FILTER, helper, environment);
        let is_event = EVENTS.contains(&helper.name);
        let steers = STEERING.iter().any(|&number| helper.name == Name::Numbered(number));
        for (reg, &arg) in (1..).zip(helper.args) {
            let shadow = self.shadow(state, Operand::Reg(reg)).low(32);
            match arg {
                Arg::Number if steers => self.check(Sink::Argument, vec![shadow]),
                Arg::MaybeText if self.is_printed(state, reg) => {
                    self.check(Sink::Printed, vec![shadow]);
                }
                _ => {}
            }
        }
        let mut loaded = None;
        for access in state.helper_accesses(helper) {
            let HelperAccess { reg, size, .. } = access;
            let arg = helper.args[usize::from(reg) - 1];
            let sink = match arg {
                Arg::Key => Sink::Key,
                Arg::Value | Arg::ValueOut if is_bloom => Sink::Key,
                Arg::Value => Sink::Value,
                Arg::Bytes | Arg::BytesWithPointers if is_event => Sink::Event,
                Arg::Bytes if helper.name == STORE_BYTES => Sink::Packet,
                Arg::BytesOut if helper.name == LOAD_BYTES => {
                    loaded = Some(access);
                    continue;
                }
                _ => {
                    if access.touch != Touch::Read {
                        self.assume_written(state, &access.access);
                    }
                    continue;
                }
            };
            let length = match arg {
                Arg::Bytes | Arg::BytesWithPointers => Length::in_register(state, reg + 1),
                // The map is not known, nor the size of its keys.
                _ if size == u32::MAX => continue,
                Arg::Key if state.map_may_be(MapType::LPM_TRIE, helper, environment) => {
                    self.prefix(state, size)
                }
                _ => Length::exactly(size),
            };
            let word = |place: Place| self.load(state, place) & length.covers(place);
            self.check(sink, words(state, reg, length.range).map(word).collect());
        }
        self.clear(0..SAVED.start, 0);
        if let Some(access) = loaded {
            self.write_on_success(state, &access);
        }
    }

    /// Whether clang has given `bpf_trace_printk` this argument. If not, the register is stale.
    fn is_printed(&self, state: &State, reg: Reg) -> bool {
        let environment = self.analysis.environment;
        let format = Place { base: 1, offset: 0, size: 1 };
        let len = state.reg(2).constant().unwrap_or(0).min(512) as i16;
        let letter = |offset| loaded(state, Place { offset, ..format }, environment).constant();
        let text: Vec<_> = (0..len).map_while(letter).map(|letter| letter as u8).collect();
        let conversions = String::from_utf8_lossy(&text).replace("%%", "").matches('%').count();
        usize::from(reg) < 3 + conversions
    }

    /// A trie reads its key only as far as the prefix length at its start says.
    fn prefix(&self, state: &State, size: u32) -> Length {
        let place = Place { base: 2, offset: 0, size: 4 };
        if !matches!(state.access(place, Touch::Read), Access::Slot(_)) {
            return Length::exactly(4);
        }
        let bits = loaded(state, place, self.analysis.environment);
        let bytes = |bits: u64| (4 + bits.div_ceil(8)).min(size.into());
        let rounded =
            Mask::number(bits, Node::Stack(place)).combined(AluOp::Add, Mask::constant(39));
        let range = Range::unsigned(bytes(bits.umin), bytes(bits.umax));
        Length { number: rounded.moved(AluOp::Shr, 3), range }
    }

    fn write_on_success(&mut self, state: &State, buffer: &HelperAccess) {
        let first = Place { base: buffer.reg, offset: 0, size: 1 };
        if !matches!(state.access(first, Touch::Write), Access::Slot(_)) {
            return self.assume_written(state, &buffer.access);
        }
        let Length { number, range } = Length::in_register(state, buffer.reg + 1);
        let kept = Cell::fixed(register(LENGTH, 0));
        self.set(kept.clone(), number);
        let length = Length { number: self.read(kept), range };
        self.pc += 1;
        self.after_load = Some(self.pc);
        let result =
            if self.after_success == Some(self.pc) { Range::exactly(0) } else { Range::ANY };
        let succeeded = Mask::number(result, Node::Register(0)).below(Mask::constant(1));
        for place in words(state, buffer.reg, range) {
            let Some(cell) = cell(state, place) else { continue };
            let written = length.covers(place) & succeeded.clone();
            self.set(cell.clone(), self.read(cell) & !written);
        }
    }
}

impl Length {
    fn exactly(size: u32) -> Self {
        Self { number: Mask::constant(size.into()), range: Range::exactly(size.into()) }
    }

    fn in_register(state: &State, reg: Reg) -> Self {
        let number = Mask::value(state, Operand::Reg(reg)).low(32);
        Self { number, range: state.reg(reg).range().truncate(32) }
    }

    fn covers(&self, word: Place) -> Mask {
        self.number.covers(self.range, word.offset as u64)
    }
}

/// The words of a buffer, as far as it can be on the stack.
fn words(state: &State, base: Reg, length: Range) -> impl Iterator<Item = Place> + use<> {
    let most = length.umax as u32;
    let size = match state.access(Place { base, offset: 0, size: most }, Touch::Read) {
        Access::Slot(within) | Access::Stack { within, .. } => most.min(within.bytes.len() as u32),
        _ => 0,
    };
    (0..size).step_by(8).map(move |at| Place { base, offset: at as i16, size: (size - at).min(8) })
}

fn loaded(state: &State, from: Place, environment: &crate::Environment) -> Range {
    let mut state = state.clone();
    state.step(Op::Load { dst: 0, from, signed: false }, environment);
    state.reg(0).range()
}

impl Analysis<'_> {
    /// The blocks that can follow this one if the helper before `next` fails.
    pub(super) fn after_failure(&self, id: BlockId, next: Pc) -> Vec<BlockId> {
        let body = self.graph.blocks[id].body.clone();
        let mut followers = Vec::new();
        for error in [errno::FAULT, errno::INVALID] {
            let Some(mut state) = self.entry(id).cloned() else { break };
            let fail = Op::Alu { op: AluOp::Mov, wide: true, dst: 0, src: Operand::Imm(error) };
            let [before, after] = [body.start..next, next..body.end].map(|it| &self.code.ops[it]);
            for &op in before.iter().chain([&fail]).chain(after) {
                state.step(op, self.environment);
            }
            followers.extend(self.followers(id, state));
        }
        followers
    }
}
