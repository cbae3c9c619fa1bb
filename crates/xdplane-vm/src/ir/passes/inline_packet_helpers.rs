//! Inlines the usual case of the helpers that move the packet's ends or copy its bytes.

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{
    Block, Builder, CallSite, Fact, Field, Function, Op, Space, VECTOR_BYTES, Value, VectorOp,
};
use crate::isa::{AluOp, Cond};
use crate::runtime::helpers::packet::{ETHERNET_HEADER, MAX_COPY_OFFSET};

/// Which argument of the helpers that copy bytes it is.
const BUFFER: usize = 2;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let widest = widest_access(context);
    function.replace_calls(|site| match site.call.helper.intrinsic? {
        _ if site.call.facts.first() != Some(&Fact::Context) => None,
        Intrinsic::AdjustHead => Some(adjust_head(site)),
        Intrinsic::AdjustMeta => Some(adjust_metadata(site)),
        Intrinsic::AdjustTail => Some(adjust_tail(site, widest)),
        Intrinsic::BuffLen => {
            let b = site.b;
            Some(b.add(b.sub(b.read(Field::End), b.read(Field::Data)), b.read(Field::Fragments)))
        }
        Intrinsic::LoadBytes => load_words(site).or_else(|| copy_bytes(site, true, widest)),
        Intrinsic::StoreBytes => store_words(site).or_else(|| copy_bytes(site, false, widest)),
        // The one flag that is left changes nothing without checksum offload.
        Intrinsic::SkbStoreBytes if site.constant(4)? <= 1 => {
            store_words(site).or_else(|| copy_bytes(site, false, widest))
        }
        Intrinsic::PullData => Some(pull_data(site)),
        Intrinsic::LegacyLoad => legacy_load(site),
        _ => None,
    });
}

fn pull_data(site @ CallSite { b, args, .. }: CallSite<'_>) -> Value {
    let end = b.add(b.read(Field::Data), b.truncate(args[1], 32));
    site.with_fast_path(|unusual| b.guard(b.compare(Cond::Le, end, b.read(Field::End)), unusual))
}

fn legacy_load(site @ CallSite { b, .. }: CallSite<'_>) -> Option<Value> {
    let size = site.constant(2)? as u32;
    Some(site.with_fast_result(|unusual| {
        let number = b.load(Space::Packet, (linear_part(site, b.constant(size), unusual), 0), size);
        if size == 1 { number } else { b.alu(AluOp::Swap(8 * size as u8), true, number, 0) }
    }))
}

/// `addr` plus the `int` in the second argument.
fn moved(site: CallSite<'_>, addr: Value) -> Value {
    site.b.add(addr, site.b.sign_extend(site.args[1], 32))
}

fn adjust_head(site @ CallSite { b, .. }: CallSite<'_>) -> Value {
    let new = moved(site, b.read(Field::Data));
    site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::Eq, b.read(Field::Metadata), 0), unusual);
        b.guard(b.compare(Cond::SignedGe, new, b.read(Field::Head)), unusual);
        b.guard(
            b.compare(Cond::SignedLe, b.add(new, ETHERNET_HEADER), b.read(Field::End)),
            unusual,
        );
        b.write(Field::Data, new);
    })
}

fn adjust_metadata(site @ CallSite { b, .. }: CallSite<'_>) -> Value {
    /// The bits that a length may have: it is a multiple of 4, and below 256.
    const LENGTHS: u64 = 0xfc;
    let data = b.read(Field::Data);
    let new = moved(site, b.sub(data, b.read(Field::Metadata)));
    let len = b.sub(data, new);
    site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::NoOverlap, len, !LENGTHS), unusual);
        b.guard(b.compare(Cond::SignedGe, new, b.read(Field::Head)), unusual);
        b.write(Field::Metadata, len);
    })
}

fn adjust_tail(site @ CallSite { b, .. }: CallSite<'_>, widest: u32) -> Value {
    let end = b.read(Field::End);
    let new = moved(site, end);
    site.with_fast_path(|unusual| {
        let (grows, done) = (b.block(), b.block());
        b.guard(b.compare(Cond::Eq, b.read(Field::Fragments), 0), unusual);
        b.guard(
            b.compare(Cond::SignedGe, new, b.add(b.read(Field::Data), ETHERNET_HEADER)),
            unusual,
        );
        b.branch(b.compare(Cond::SignedLe, new, end), done, grows);
        b.enter(grows);
        b.guard(b.compare(Cond::Le, new, b.add(b.read(Field::Head), b.read(Field::Room))), unusual);
        // The helper knows what becomes of bytes that a capture has not saved.
        b.guard(b.compare(Cond::Eq, b.read(Field::FirstTruncated), u32::MAX), unusual);
        zero(b, end, b.sub(new, end), widest);
        b.jump(done);
        b.enter(done);
        b.write(Field::End, new);
    })
}

pub(super) fn widest_access(context: Context<'_>) -> u32 {
    if context.resources.code_generator.has_vectors() { VECTOR_BYTES } else { 8 }
}

/// Clears some bytes of the packet.
pub(super) fn zero(b: &Builder, start: Value, len: Value, widest: u32) {
    for_each_piece(b, len, widest, |at, size| {
        let zero = b.constant(0);
        let zero = if size > 8 { b.emit(Op::Vector(VectorOp::Splat, 1), &[zero]) } else { zero };
        b.store(Space::Packet, (b.add(start, at), 0), size, zero);
    });
}

/// Covers `len` bytes with pieces, and gives `access` the offset and the size of each. The last piece
/// may overlap the one before.
pub(super) fn for_each_piece(b: &Builder, len: Value, widest: u32, access: impl Fn(Value, u32)) {
    let done = b.block();
    for size in [VECTOR_BYTES, 16, 8, 4, 2, 1].into_iter().filter(|&size| size <= widest) {
        let (shorter, last) = (b.block(), b.sub(len, size));
        let piece = |at: Value| match size {
            16 => [0, 8].into_iter().for_each(|half| access(b.add(at, half), 8)),
            _ => access(at, size),
        };
        b.guard(b.compare(Cond::Ge, len, size), shorter);
        if size == widest {
            let [top, rest] = [(); 2].map(|()| b.block());
            let at = b.parameter(top);
            b.jump(top.with(&[b.constant(0)]));
            b.enter(top);
            piece(at);
            let next = b.add(at, size);
            b.branch(b.compare(Cond::Lt, next, last), top.with(&[next]), rest);
            b.enter(rest);
        } else if size > 1 {
            piece(b.constant(0));
        }
        piece(last);
        b.jump(done);
        b.enter(shorter);
    }
    b.jump(done);
    b.enter(done);
}

/// Continues if `size` bytes at the offset in the second argument are in the packet's first buffer,
/// and returns a pointer to them.
pub(super) fn linear_part(
    CallSite { b, args, .. }: CallSite<'_>,
    size: Value,
    otherwise: Block,
) -> Value {
    let offset = b.truncate(args[1], 32);
    let start = b.add(b.read(Field::Data), offset);
    b.guard(b.compare(Cond::Le, offset, MAX_COPY_OFFSET), otherwise);
    b.guard(b.compare(Cond::Le, size, MAX_COPY_OFFSET), otherwise);
    b.guard(b.compare(Cond::Le, b.add(start, size), b.read(Field::End)), otherwise);
    start
}

/// Runs `copy` with such a pointer.
fn in_linear_part(site: CallSite<'_>, size: Value, copy: impl FnOnce(Value)) -> Value {
    site.with_fast_path(|unusual| copy(linear_part(site, size, unusual)))
}

fn load_words(site @ CallSite { b, .. }: CallSite<'_>) -> Option<Value> {
    let size = site.buffer_size(BUFFER).filter(|&size| size > 0)?;
    let Fact::Stack(slot) = site.call.facts[BUFFER] else { return None };
    Some(in_linear_part(site, b.constant(size), |start| {
        for (word, value) in slot.words().zip(b.load_words(Space::Packet, (start, 0), size)) {
            b.emit(Op::StackStore(word), &[value]);
        }
    }))
}

fn store_words(site: CallSite<'_>) -> Option<Value> {
    let size = site.buffer_size(BUFFER).filter(|&size| size > 0 && site.can_load(BUFFER, size))?;
    let words = site.load_words(BUFFER, 0, size);
    Some(in_linear_part(site, site.b.constant(size), |start| {
        site.b.store_words(Space::Packet, start, size, &words)
    }))
}

/// Copies any number of bytes, to or from a buffer that is not in the packet.
fn copy_bytes(
    site @ CallSite { b, args, call }: CallSite<'_>,
    is_load: bool,
    widest: u32,
) -> Option<Value> {
    site.buffer_space(BUFFER).filter(|&space| space != Space::Packet)?;
    let len = b.truncate(args[BUFFER + 1], 32);
    Some(in_linear_part(site, len, |start| {
        let [packet, buffer] = [(Space::Packet, start), (site.open_buffer(BUFFER), args[BUFFER])];
        let (from, to) = if is_load { (packet, buffer) } else { (buffer, packet) };
        for_each_piece(b, len, widest, |at, size| {
            b.store(to.0, (b.add(to.1, at), 0), size, b.load(from.0, (b.add(from.1, at), 0), size));
        });
        call.facts[BUFFER]
            .stack()
            .filter(|_| is_load)
            .inspect(|&slot| _ = b.emit(Op::Reload(slot), &[]));
    }))
}
