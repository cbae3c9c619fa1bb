//! Inlines the usual case of the helpers that make a dynptr of the packet, or use a known one.
//!
//! The dynptr's fields become variables like the rest of the stack. So a slice of the packet comes
//! down to a bounds check and an addition, and the seal is left out unless a call needs it.

use std::ops::Range;

use xdplane_abi::Errno;
use xdplane_abi::helper::{DynptrKind, Intrinsic, PacketEffect, Returns};

use super::Context;
use super::inline_packet_helpers::for_each_piece;
use crate::ir::{
    Block, Builder, CallSite, Fact, Field, Function, Input, Op, Space, StackRange, VECTOR_BYTES,
    Value,
};
use crate::isa::Cond;
use crate::limits::STACK_SIZE;
use crate::pointer;
use crate::pointer::dynptr::{KIND, SEAL, SIZE, START};
use crate::runtime::dynptr::{KEY_FACTOR, MAX_SIZE, ORIGIN};
use crate::runtime::helpers::packet::MAX_COPY_OFFSET;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let widest = if context.resources.code_generator.has_vectors() { VECTOR_BYTES } else { 8 };
    function.replace_calls(|site @ CallSite { b, call, .. }| {
        let known = |arg| Dynptr::given(site, arg);
        match call.helper.intrinsic? {
            Intrinsic::DynptrFromPacket => from_packet(site),
            Intrinsic::DynptrSlice => slice(site, known(0)?),
            Intrinsic::DynptrData => {
                slice(site, known(0).filter(|it| it.kind != DynptrKind::Packet)?)
            }
            Intrinsic::DynptrRead => transfer(site, known(2)?, [3, 0], widest),
            Intrinsic::DynptrWrite => transfer(site, known(0)?, [1, 2], widest),
            Intrinsic::DynptrAdjust => Some(adjust(site, known(0)?)),
            Intrinsic::DynptrClone => clone(site, known(0)?),
            Intrinsic::DynptrSize => {
                known(0).map(|it| b.select(it.start(), it.size(), Errno::EINVAL.negated()))
            }
            Intrinsic::DynptrIsNull => known(0).map(|it| b.compare(Cond::Eq, it.start(), 0)),
            _ => None,
        }
    });
}

#[derive(Clone, Copy)]
struct Dynptr<'a> {
    b: &'a Builder,
    slot: StackRange,
    kind: DynptrKind,
}

impl<'a> Dynptr<'a> {
    /// The metadata is rarely used, and is left to the helpers.
    fn given(CallSite { b, call, .. }: CallSite<'a>, arg: usize) -> Option<Self> {
        let Fact::Dynptr(slot, kind) = call.facts[arg] else { return None };
        (kind != DynptrKind::Metadata).then_some(Self { b, slot, kind })
    }

    fn field(self, bytes: Range<u32>) -> StackRange {
        self.slot.part(bytes.start, bytes.len() as u32)
    }

    fn start(self) -> Value {
        self.b.emit(Op::StackLoad(self.field(START)), &[])
    }

    fn size(self) -> Value {
        self.b.emit(Op::StackLoad(self.field(SIZE)), &[])
    }

    /// As `Machine::put_dynptr`.
    fn put(self, start: Value, size: Value) {
        let Self { b, slot, kind } = self;
        let (size, key) = (b.truncate(size, 24), b.read(Field::DynptrKey));
        let addr =
            b.add(b.input(Input::Stack), u32::from(slot.depth) * STACK_SIZE + slot.bytes().start);
        let fields = b.or(b.or(size, (kind as u64) << 24), b.shl(addr, 32));
        let factors = [b.xor(start, key), b.xor(fields, b.mul(key, KEY_FACTOR))];
        let seal = b.shr(b.emit(Op::FoldedMultiply, &factors), 32);
        for (bytes, value) in
            [(START, start), (SIZE, size), (KIND, b.constant(kind as u64)), (SEAL, seal)]
        {
            b.emit(Op::StackStore(self.field(bytes)), &[value]);
        }
    }

    fn space(self) -> Space {
        if self.kind == DynptrKind::Packet { Space::Packet } else { Space::Value }
    }

    /// Continues with a pointer to `len` bytes at `offset`, unless the dynptr is null or too short.
    fn find(self, offset: Value, len: Value, otherwise: Block) -> Value {
        let (b, start) = (self.b, self.start());
        b.guard(start, otherwise);
        b.guard(b.compare(Cond::Le, offset, MAX_SIZE), otherwise);
        b.guard(b.compare(Cond::Le, len, MAX_SIZE), otherwise);
        b.guard(b.compare(Cond::Le, b.add(offset, len), self.size()), otherwise);
        match self.kind {
            DynptrKind::Packet => b.add(b.read(Field::Data), self.in_packet(offset)),
            _ => b.add(start, offset),
        }
    }

    fn in_packet(self, offset: Value) -> Value {
        self.b.add(self.b.truncate(self.start(), 32), offset)
    }

    /// Continues if the bytes that have been found are not in a fragment, nor past XDP's limit.
    fn check_reach(self, pointer: Value, offset: Value, len: Value, otherwise: Block) {
        let b = self.b;
        if self.kind == DynptrKind::Packet {
            b.guard(b.compare(Cond::Le, self.in_packet(offset), MAX_COPY_OFFSET), otherwise);
            b.guard(b.compare(Cond::Le, len, MAX_COPY_OFFSET), otherwise);
            b.guard(b.compare(Cond::Le, b.add(pointer, len), b.read(Field::End)), otherwise);
        }
    }
}

fn from_packet(site @ CallSite { b, call, .. }: CallSite<'_>) -> Option<Value> {
    let ([Fact::Context, _, Fact::Stack(slot)], Some(0)) = (&call.facts[..], site.constant(1))
    else {
        return None;
    };
    let size = b.add(b.sub(b.read(Field::End), b.read(Field::Data)), b.read(Field::Fragments));
    Dynptr { b, slot: *slot, kind: DynptrKind::Packet }.put(b.constant(ORIGIN), size);
    Some(b.constant(0))
}

fn slice(site @ CallSite { b, call, args }: CallSite<'_>, dynptr: Dynptr<'_>) -> Option<Value> {
    const BUFFER: usize = 2;
    if site.is(Intrinsic::DynptrSlice)
        && !matches!(call.facts[BUFFER], Fact::Null | Fact::Stack(_) | Fact::ValidValue)
    {
        return None;
    }
    let (offset, len) = (args[1], args[args.len() - 1]);
    let (outside, done) = (b.cold_block(), b.block());
    let pointer = dynptr.find(offset, len, outside);
    if dynptr.kind == DynptrKind::Packet {
        let (unusual, end) = (b.cold_block(), b.add(pointer, len));
        let may_be_copy = matches!(call.helper.returns, Returns::Slice { may_be_copy: true, .. });
        if may_be_copy || call.facts[BUFFER] == Fact::Null {
            dynptr.check_reach(pointer, offset, len, unusual);
            b.within(unusual, || b.jump(done.with(&[site.call_helper()])));
        } else {
            b.guard(b.compare(Cond::Le, end, b.read(Field::End)), unusual);
            b.within(unusual, || {
                let last = b.add(b.read(Field::End), b.read(Field::Fragments));
                let across = b.or(pointer, pointer::into_fragments(0));
                b.jump(done.with(&[b.select(b.compare(Cond::Le, end, last), across, 0)]));
            });
        }
    }
    b.jump(done.with(&[pointer]));
    b.enter(outside);
    b.jump(done.with(&[b.constant(0)]));
    b.enter(done);
    Some(b.parameter(done))
}

/// Reads or writes, given which arguments are the offset and the buffer.
fn transfer(
    site @ CallSite { b, call, args }: CallSite<'_>,
    dynptr: Dynptr<'_>,
    [offset, buffer]: [usize; 2],
    widest: u32,
) -> Option<Value> {
    let (is_read, space) = (call.helper.packet == PacketEffect::None, dynptr.space());
    let few = site.buffer_size(buffer).filter(|&size| size > 0 && site.is_valid(buffer));
    let slot = call.facts[buffer].stack();
    // Words can all be loaded before any is stored. Anything longer must not overlap its copy.
    let few = few.filter(|_| !is_read || slot.is_some());
    let is_apart = matches!(
        (call.facts[buffer], space),
        (Fact::Stack(_), _) | (Fact::ValidValue, Space::Packet)
    );
    if site.constant(4) != Some(0) || few.is_none() && !is_apart {
        return None;
    }
    Some(site.with_fast_path(|unusual| {
        let len = b.truncate(args[buffer + 1], 32);
        let start = dynptr.find(args[offset], len, unusual);
        dynptr.check_reach(start, args[offset], len, unusual);
        match (few, slot.filter(|_| is_read)) {
            (Some(size), Some(slot)) => {
                for (word, value) in slot.words().zip(b.load_words(space, (start, 0), size)) {
                    b.emit(Op::StackStore(word), &[value]);
                }
            }
            (Some(size), None) => {
                b.store_words(space, start, size, &site.load_words(buffer, 0, size))
            }
            (None, written) => {
                let [own, other] = [(space, start), (site.open_buffer(buffer), args[buffer])];
                let (from, to) = if is_read { (own, other) } else { (other, own) };
                for_each_piece(b, len, widest, |at, size| {
                    b.store(
                        to.0,
                        (b.add(to.1, at), 0),
                        size,
                        b.load(from.0, (b.add(from.1, at), 0), size),
                    );
                });
                written.inspect(|&slot| _ = b.emit(Op::Reload(slot), &[]));
            }
        }
    }))
}

fn adjust(site @ CallSite { b, args, .. }: CallSite<'_>, dynptr: Dynptr<'_>) -> Value {
    let (first, end) = (args[1], args[2]);
    site.with_fast_path(|unusual| {
        b.guard(dynptr.start(), unusual);
        b.guard(b.compare(Cond::Le, first, end), unusual);
        b.guard(b.compare(Cond::Le, end, dynptr.size()), unusual);
        dynptr.put(b.add(dynptr.start(), first), b.sub(end, first));
    })
}

fn clone(CallSite { b, call, .. }: CallSite<'_>, dynptr: Dynptr<'_>) -> Option<Value> {
    let Fact::Stack(slot) = call.facts[1] else { return None };
    let start = dynptr.start();
    Dynptr { slot, ..dynptr }.put(start, dynptr.size());
    Some(b.select(start, 0, Errno::EINVAL.negated()))
}
