//! Inlines the checksum helpers. A long sum becomes a plain loop, which `fast_loops` then puts on vectors.

use xdplane_abi::helper::{Intrinsic, checksum_flag as flag};

use super::Context;
use super::inline_packet_helpers::linear_part;
use crate::ir::{Builder, CallSite, Fact, Function, Op, Space, Value};
use crate::isa::{AluOp, Cond, mask};

/// Which of the helper's arguments they are.
const FROM: usize = 0;
const TO: usize = 2;
const SEED: usize = 4;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.replace_calls(|site| {
        if site.is(Intrinsic::L3CsumReplace) || site.is(Intrinsic::L4CsumReplace) {
            return replace(site, site.is(Intrinsic::L4CsumReplace));
        }
        let is_usable = |arg| site.constant(arg + 1) == Some(0) || site.buffer_space(arg).is_some();
        (site.is(Intrinsic::CsumDiff) && is_usable(FROM) && is_usable(TO)).then(|| {
            site.with_fast_result(|unusual| {
                [FROM, TO]
                    .into_iter()
                    .filter(|&arg| site.constant(arg + 1) != Some(0))
                    .for_each(|arg| site.check_buffer(arg, unusual));
                difference(site)
            })
        })
    });
}

/// Updates a checksum in the packet, if the flags are known.
fn replace(site @ CallSite { b, args, call }: CallSite<'_>, is_transport: bool) -> Option<Value> {
    let is_valid =
        |&flags: &u64| flag::are_valid(flags, is_transport) && call.facts[0] == Fact::Context;
    let flags = site.constant(4).filter(is_valid)?;
    let ((field, sum), [from, to]) = (flag::masks(flags, is_transport)?, [args[2], args[3]]);
    Some(site.with_fast_path(|unusual| {
        b.guard(b.compare(Cond::NoOverlap, args[1], 1), unusual);
        if flags & flag::SIZE == 0 {
            b.guard(b.compare(Cond::Eq, from, 0), unusual);
        }
        let at = (linear_part(site, b.constant(2), unusual), 0);
        let old = b.load(Space::Packet, at, 2);
        let total = b.add(b.add(b.xor(b.and(from, field), sum), b.and(to, field)), b.xor(old, sum));
        let mut new = b.xor(fold(b, fold(b, total, 32), 16), 0xffff);
        if flags & flag::ZERO_IS_NONE != 0 {
            new = b.select(new, new, 0xffff);
            if flags & flag::ENFORCE == 0 {
                new = b.select(old, new, 0);
            }
        }
        b.store(Space::Packet, at, 2, new);
    }))
}

/// In the same steps as the helper, since they decide between ones' complement's two zeroes.
fn difference(site @ CallSite { b, args, .. }: CallSite<'_>) -> Value {
    let (seed, not) = (b.truncate(args[SEED], 32), |sum| b.xor(sum, mask(32)));
    let [has_from, has_to] =
        [FROM, TO].map(|arg| b.folded_alu(AluOp::And, args[arg + 1], mask(32)));
    let added = sum(site, TO, seed);
    if b.as_constant(has_from) == Some(0) {
        return fold(b, added, 16);
    }
    let removed = not(sum(site, FROM, b.select(has_to, 0, not(seed))));
    let both = fold(b, b.add(added, removed), 32);
    fold(b, b.select(has_from, b.select(has_to, both, removed), added), 16)
}

fn sum(site @ CallSite { b, args, call }: CallSite<'_>, arg: usize, seed: Value) -> Value {
    // Headers are written in fields of up to 4 bytes, and a wider load would wait for those stores.
    if let Some(size) = site.buffer_size(arg) {
        let parts = (0..size).step_by(4).map(|at| site.load_words(arg, at, (size - at).min(4))[0]);
        return fold(b, parts.fold(seed, |sum, part| b.add(sum, part)), 32);
    }
    let (space, len, rest) = (site.open_buffer(arg), b.truncate(args[arg + 1], 32), b.block());
    let (whole, word) = (b.and(len, !3), |at| b.load(space, (b.add(args[arg], at), 0), 4));
    let add_word = |at, sum| {
        b.guard(b.compare(Cond::Lt, at, whole), rest.with(&[sum]));
        b.add(sum, word(at))
    };
    if let Fact::AtMost(most @ ..=64) = call.facts[arg + 1] {
        b.jump(
            rest.with(&[(0..u32::from(most & !3))
                .step_by(4)
                .fold(seed, |sum, at| add_word(b.constant(at), sum))]),
        );
    } else {
        let top = b.block();
        b.jump(top.with(&[b.constant(0), seed]));
        b.enter(top);
        let [at, sum] = [(); 2].map(|()| b.parameter(top));
        let sum = add_word(at, sum);
        b.jump(top.with(&[b.add(at, 4), sum]));
    }
    b.enter(rest);
    // Reading past the end does no harm, and those bytes are masked off.
    let (sum, done) = (b.parameter(rest), b.block());
    b.guard(b.and(len, 3), done.with(&[sum]));
    b.jump(
        done.with(&[b.add(sum, b.and(word(whole), b.sub(b.shl(1, b.shl(b.and(len, 3), 3)), 1)))]),
    );
    b.enter(done);
    fold(b, b.parameter(done), 32)
}

/// Adds the two halves of a sum of twice `bits` bits, and the carry from that. Adding the sum to itself
/// with its halves exchanged leaves just this in the upper half.
fn fold(b: &Builder, sum: Value, bits: u8) -> Value {
    let wide = bits == 32;
    b.shr(b.alu(AluOp::Add, wide, sum, b.emit(Op::RotateLeft(bits, wide), &[sum])), u32::from(bits))
}
