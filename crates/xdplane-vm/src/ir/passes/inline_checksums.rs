//! Inlines `bpf_csum_diff` over a few bytes that need no check.

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{Builder, CallSite, Function, Value};
use crate::isa::mask;

/// Which of the helper's arguments they are.
const FROM: usize = 0;
const TO: usize = 2;
const SEED: usize = 4;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.replace_calls(|site| site.is(Intrinsic::CsumDiff).then(|| difference(site))?);
}

/// In the same steps as the helper, since they decide between ones' complement's two zeroes.
fn difference(site @ CallSite { b, .. }: CallSite<'_>) -> Option<Value> {
    let size = |arg| site.buffer_size(arg).filter(|&size| size == 0 || site.can_load(arg, size));
    let (from, to) = (size(FROM)?, size(TO)?);
    let (seed, not) = (b.truncate(site.args[SEED], 32), |sum| b.xor(sum, mask(32)));
    let sum = match (from, to) {
        (0, _) => sum(site, TO, to, seed),
        (_, 0) => not(sum(site, FROM, from, not(seed))),
        _ => {
            let (added, removed) = (sum(site, TO, to, seed), sum(site, FROM, from, b.constant(0)));
            fold(b, b.add(added, not(removed)), 32)
        }
    };
    Some(fold(b, sum, 16))
}

fn sum(site: CallSite<'_>, arg: usize, size: u32, seed: Value) -> Value {
    // Headers are written in fields of up to 4 bytes, and a wider load would wait for those stores.
    let parts = (0..size).step_by(4).map(|at| site.load_words(arg, at, (size - at).min(4))[0]);
    fold(site.b, parts.fold(seed, |sum, part| site.b.add(sum, part)), 32)
}

/// Adds the carries back in, for a sum of up to twice `bits` bits.
fn fold(b: &Builder, sum: Value, bits: u32) -> Value {
    (0..2).fold(sum, |sum, _| b.add(b.truncate(sum, bits), b.shr(sum, bits)))
}
