//! Inlines the usual case of the helpers that move the packet's ends or copy its bytes.

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{CallSite, Fact, Field, Function, Op, Space, Value};
use crate::isa::Cond;
use crate::runtime::helpers::packet::{ETHERNET_HEADER, MAX_COPY_OFFSET};

/// Which argument of the helpers that copy bytes it is.
const BUFFER: usize = 2;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.replace_calls(|site| match site.call.helper.intrinsic? {
        _ if site.call.facts.first() != Some(&Fact::Context) => None,
        Intrinsic::AdjustHead => Some(adjust_head(site)),
        Intrinsic::AdjustMeta => Some(adjust_metadata(site)),
        Intrinsic::AdjustTail => Some(shorten(site)),
        Intrinsic::BuffLen => {
            let b = site.b;
            Some(b.add(b.sub(b.read(Field::End), b.read(Field::Data)), b.read(Field::Fragments)))
        }
        Intrinsic::LoadBytes => load_bytes(site),
        Intrinsic::StoreBytes => store_bytes(site),
        _ => None,
    });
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

fn shorten(site @ CallSite { b, .. }: CallSite<'_>) -> Value {
    let end = b.read(Field::End);
    let new = moved(site, end);
    site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::Eq, b.read(Field::Fragments), 0), unusual);
        b.guard(b.compare(Cond::SignedLe, new, end), unusual);
        b.guard(
            b.compare(Cond::SignedGe, new, b.add(b.read(Field::Data), ETHERNET_HEADER)),
            unusual,
        );
        b.write(Field::End, new);
    })
}

/// Runs `copy` with a pointer to the offset in the second argument, if `size` bytes from there are
/// in the packet's first buffer.
fn in_linear_part(
    site @ CallSite { b, .. }: CallSite<'_>,
    size: u32,
    copy: impl FnOnce(Value),
) -> Value {
    let offset = b.truncate(site.args[1], 32);
    let start = b.add(b.read(Field::Data), offset);
    site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::Le, offset, MAX_COPY_OFFSET), unusual);
        b.guard(b.compare(Cond::Le, b.add(start, size), b.read(Field::End)), unusual);
        copy(start);
    })
}

fn load_bytes(site @ CallSite { b, .. }: CallSite<'_>) -> Option<Value> {
    let size = site.buffer_size(BUFFER).filter(|&size| size > 0)?;
    let Fact::Stack(slot) = site.call.facts[BUFFER] else { return None };
    Some(in_linear_part(site, size, |start| {
        for (word, value) in slot.words().zip(b.load_words(Space::Packet, (start, 0), size)) {
            b.emit(Op::StackStore(word), &[value]);
        }
    }))
}

fn store_bytes(site: CallSite<'_>) -> Option<Value> {
    let size = site.buffer_size(BUFFER).filter(|&size| size > 0 && site.can_load(BUFFER, size))?;
    let words = site.load_words(BUFFER, 0, size);
    Some(in_linear_part(site, size, |start| site.b.store_words(Space::Packet, start, size, &words)))
}
