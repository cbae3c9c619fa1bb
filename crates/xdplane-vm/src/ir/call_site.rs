//! What the passes that replace calls of helpers share.

use std::rc::Rc;

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::Map;

use super::{Block, Builder, Call, Fact, Field, Function, Inst, Op, Rewrite, Space, Value};
use crate::isa::Cond;
use crate::runtime::Resources;

/// The most bytes of a helper's argument that are kept in registers.
pub(super) const MOST_BYTES_IN_REGISTERS: u32 = 64;

/// A call that a pass may replace. Arguments are counted from zero.
#[derive(Clone, Copy)]
pub(super) struct CallSite<'a> {
    pub b: &'a Builder,
    pub call: &'a Call,
    pub args: &'a [Value],
}

impl Function {
    /// Replaces each call for which `replace` emits code and returns its result.
    pub(super) fn replace_calls(&mut self, mut replace: impl FnMut(CallSite<'_>) -> Option<Value>) {
        let is_wanted =
            |_: &Self, inst: &Inst| matches!(&inst.op, Op::Call(call) if !call.is_final);
        self.rewrite(is_wanted, |b, inst| match &inst.op {
            Op::Call(call) => {
                replace(CallSite { b, call, args: &inst.args }).map_or(Rewrite::Keep, Rewrite::With)
            }
            _ => Rewrite::Keep,
        });
    }
}

impl CallSite<'_> {
    pub(super) fn is(self, intrinsic: Intrinsic) -> bool {
        self.call.helper.intrinsic == Some(intrinsic)
    }

    /// The map argument and its index, if it is certain and the helper may use it.
    pub(super) fn map(self, resources: &Resources) -> Option<(u32, &Map)> {
        let helper = self.call.helper;
        let Fact::Map(index) = self.call.facts[usize::from(helper.map_register()?) - 1] else {
            return None;
        };
        let map = resources.map(index)?;
        map.allows(helper.map_operation?).then_some((index, map))
    }

    pub(super) fn constant(self, arg: usize) -> Option<u64> {
        self.b.as_constant(self.args[arg])
    }

    /// The size of the buffer at `arg`, if the next argument gives a small constant.
    pub(super) fn buffer_size(self, arg: usize) -> Option<u32> {
        u32::try_from(self.constant(arg + 1)?).ok().filter(|&size| size <= MOST_BYTES_IN_REGISTERS)
    }

    /// Whether the `size` bytes at `arg` need no check, and are few enough for registers.
    pub(super) fn can_load(self, arg: usize, size: u32) -> bool {
        size <= MOST_BYTES_IN_REGISTERS && self.is_valid(arg)
    }

    /// Whether the bytes at `arg` need no check.
    pub(super) fn is_valid(self, arg: usize) -> bool {
        matches!(self.call.facts[arg], Fact::Stack(_) | Fact::ValidPacket | Fact::ValidValue)
    }

    /// Loads `size` bytes at `arg`, after the first `skip`, as zero-padded words. It checks nothing.
    pub(super) fn load_words(self, arg: usize, skip: u32, size: u32) -> Vec<Value> {
        let space = match self.call.facts[arg] {
            Fact::Stack(slot) => {
                let words = slot.part(skip, size).words();
                return words.map(|word| self.b.emit(Op::StackLoad(word), &[])).collect();
            }
            Fact::ValidPacket | Fact::Packet => Space::Packet,
            Fact::ValidValue | Fact::Value => Space::Value,
            _ => Space::Arena,
        };
        self.b.load_words(space, (self.args[arg], skip as i32), size)
    }

    /// Calls the helper after all.
    pub(super) fn call_helper(self) -> Value {
        self.b.emit(Op::Call(Rc::new(Call { is_final: true, ..self.call.clone() })), self.args)
    }

    /// What the buffer at `arg` is in, if it needs no check or one that [`Self::check_buffer`] makes.
    pub(super) fn buffer_space(self, arg: usize) -> Option<Space> {
        match self.call.facts[arg] {
            Fact::Stack(_) => Some(Space::Stack),
            Fact::ValidPacket | Fact::Packet => Some(Space::Packet),
            Fact::ValidValue => Some(Space::Value),
            _ => None,
        }
    }

    /// Continues if all of such a buffer can be accessed. The next argument has its length.
    pub(super) fn check_buffer(self, arg: usize, otherwise: Block) {
        if self.call.facts[arg] == Fact::Packet {
            let (b, pointer) = (self.b, self.args[arg]);
            b.guard(b.compare(Cond::SignedGe, pointer, b.data_meta()), otherwise);
            let end = b.add(pointer, b.truncate(self.args[arg + 1], 32));
            b.guard(b.compare(Cond::Le, end, b.read(Field::End)), otherwise);
        }
    }

    /// Makes such a buffer ready for loads and stores through its pointer.
    pub(super) fn open_buffer(self, arg: usize) -> Space {
        self.call.facts[arg].stack().inspect(|&slot| _ = self.b.emit(Op::Spill(slot), &[]));
        self.buffer_space(arg).unwrap_or(Space::Arena)
    }

    /// Emits the `usual` case, which returns its result. It is given a block that calls the helper
    /// instead, so the helper alone defines every other case.
    pub(super) fn with_fast_result(self, usual: impl FnOnce(Block) -> Value) -> Value {
        let (b, unusual, done) = (self.b, self.b.cold_block(), self.b.block());
        b.jump(done.with(&[usual(unusual)]));
        b.enter(unusual);
        b.jump(done.with(&[self.call_helper()]));
        b.enter(done);
        b.parameter(done)
    }

    /// The same, for a usual case whose result is zero.
    pub(super) fn with_fast_path(self, usual: impl FnOnce(Block)) -> Value {
        self.with_fast_result(|unusual| {
            usual(unusual);
            self.b.constant(0)
        })
    }
}
