//! What helpers take from the stack, and what they write there.

use xdplane_abi::Errno;
use xdplane_abi::Helper;
use xdplane_abi::MapType;
use xdplane_abi::helper::{Arg, Effect, PacketEffect};
use xdplane_abi::map_type::Class;

use super::flow::{Flow, cell};
use super::{Cell, Mask, Node};
use crate::analysis::access::HelperAccess;
use crate::analysis::bytewise::register;
use crate::analysis::{Access, Analysis, Range, State};
use crate::cfg::BlockId;
use crate::isa::{AccessKind, AluOp, MemOperand, Op, Operand, Pc, REGISTERS, Reg, SAVED};
use crate::runtime::Resources;
use crate::runtime::unwritten::Sink;

/// A spare place in the shadow, which keeps a length while a helper runs.
const LENGTH: Reg = REGISTERS as Reg;

/// How many bytes of a buffer count.
struct Length {
    number: Mask,
    range: Range,
}

impl Flow<'_> {
    pub(super) fn call(&mut self, helper: &Helper, state: &State) {
        let resources = self.analysis.resources;
        let is_set = state.map_may_be(|it| it.class() == Class::Set, helper, resources);
        let is_event = matches!(helper.effect, Some(Effect::Output | Effect::Print));
        for (reg, &arg) in (1..).zip(helper.args) {
            let shadow = self.shadow(state, Operand::Reg(reg)).low(32);
            match arg {
                Arg::Number if helper.steers_packet() => self.check(Sink::Argument, vec![shadow]),
                Arg::FormatArg if self.is_printed(state, reg) => {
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
                Arg::Value | Arg::ValueOut if is_set => Sink::Key,
                Arg::Value => Sink::Value,
                Arg::Bytes | Arg::BytesWithPointers if is_event => Sink::Event,
                Arg::Bytes if helper.args[0].is_dynptr() && !state.has_packet_dynptr(helper) => {
                    Sink::Store
                }
                Arg::Bytes if helper.packet >= PacketEffect::Writes => Sink::Packet,
                Arg::BytesOut if helper.keeps_buffer_on_failure => {
                    loaded = Some(access);
                    continue;
                }
                _ => {
                    if access.kind != AccessKind::Read {
                        self.assume_written(state, &access.access);
                    }
                    continue;
                }
            };
            let length = match arg {
                Arg::Bytes | Arg::BytesWithPointers => Length::in_register(state, reg + 1),
                // The map is not known, nor the size of its keys.
                _ if size == u32::MAX => continue,
                Arg::Key if state.map_may_be(MapType::has_prefix_keys, helper, resources) => {
                    self.prefix(state, size)
                }
                _ => Length::exactly(size),
            };
            let word = |place: MemOperand| self.load(state, place) & length.covers(place);
            self.check(sink, words(state, reg, length.range).map(word).collect());
        }
        self.clear(0..SAVED.start, 0);
        if let Some(access) = loaded {
            self.write_on_success(state, &access);
        }
    }

    /// Whether clang has given `bpf_trace_printk` this argument. If not, the register is stale.
    fn is_printed(&self, state: &State, reg: Reg) -> bool {
        let resources = self.analysis.resources;
        let format = MemOperand { base: 1, offset: 0, size: 1 };
        let len = state.reg(2).constant().unwrap_or(0).min(512) as i16;
        let letter = |offset| loaded(state, MemOperand { offset, ..format }, resources).constant();
        let text: Vec<_> = (0..len).map_while(letter).map(|letter| letter as u8).collect();
        let conversions = String::from_utf8_lossy(&text).replace("%%", "").matches('%').count();
        usize::from(reg) < 3 + conversions
    }

    /// A trie reads its key only as far as the prefix length at its start says.
    fn prefix(&self, state: &State, size: u32) -> Length {
        let place = MemOperand { base: 2, offset: 0, size: 4 };
        if !matches!(state.access(place, AccessKind::Read), Access::Slot(_)) {
            return Length::exactly(4);
        }
        let bits = loaded(state, place, self.analysis.resources);
        let bytes = |bits: u64| (4 + bits.div_ceil(8)).min(size.into());
        let rounded =
            Mask::number(bits, Node::Stack(place)).combined(AluOp::Add, Mask::constant(39));
        let range = Range::unsigned(bytes(bits.umin), bytes(bits.umax));
        Length { number: rounded.moved(AluOp::Shr, 3), range }
    }

    fn write_on_success(&mut self, state: &State, buffer: &HelperAccess) {
        let first = MemOperand { base: buffer.reg, offset: 0, size: 1 };
        if !matches!(state.access(first, AccessKind::Write), Access::Slot(_)) {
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

    fn covers(&self, word: MemOperand) -> Mask {
        self.number.covers(self.range, word.offset as u64)
    }
}

/// The words of a buffer, as far as it can be on the stack.
fn words(state: &State, base: Reg, length: Range) -> impl Iterator<Item = MemOperand> + use<> {
    let most = length.umax as u32;
    let size = match state.access(MemOperand { base, offset: 0, size: most }, AccessKind::Read) {
        Access::Slot(within) | Access::Stack { within, .. } => most.min(within.bytes.len() as u32),
        _ => 0,
    };
    (0..size).step_by(8).map(move |at| MemOperand {
        base,
        offset: at as i16,
        size: (size - at).min(8),
    })
}

fn loaded(state: &State, from: MemOperand, resources: &Resources) -> Range {
    let mut state = state.clone();
    state.step(Op::Load { dst: 0, from, signed: false, ordered: false }, resources);
    state.reg(0).range()
}

impl Analysis<'_> {
    /// The blocks that can follow this one if the helper before `next` fails.
    pub(super) fn after_failure(&self, id: BlockId, next: Pc) -> Vec<BlockId> {
        let body = self.graph.blocks[id].body.clone();
        let mut followers = Vec::new();
        for error in [Errno::EFAULT, Errno::EINVAL, Errno::E2BIG].map(Errno::negated) {
            let Some(mut state) = self.entry(id).cloned() else { break };
            let fail = Op::Alu { op: AluOp::Mov, wide: true, dst: 0, src: Operand::Imm(error) };
            let [before, after] = [body.start..next, next..body.end].map(|it| &self.code.ops[it]);
            for &op in before.iter().chain([&fail]).chain(after) {
                state.step(op, self.resources);
            }
            followers.extend(self.followers(id, state));
        }
        followers
    }
}
