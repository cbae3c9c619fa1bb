//! `bpf_csum_diff`.

use xdplane_abi::helper;

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions = &[(&helper::CSUM_DIFF, difference)];

/// Ones' complement has two zeroes. The order of these steps decides which one comes out, and
/// gives Linux's. Since 6.13 Linux folds the result to 16 bits.
fn difference(machine: &mut Machine<'_>, [from, from_len, to, to_len, seed]: Args) -> Outcome {
    let (from_len, to_len, seed) = (from_len as u32, to_len as u32, seed as u32);
    let result = match (from_len, to_len) {
        (0, _) => sum(machine, to, to_len, seed)?,
        (_, 0) => !sum(machine, from, from_len, !seed)?,
        _ => {
            let (added, removed) =
                (sum(machine, to, to_len, seed)?, sum(machine, from, from_len, 0)?);
            fold(u64::from(added) + u64::from(!removed), 32) as u32
        }
    };
    Ok(fold(result.into(), 16))
}

fn sum(machine: &Machine<'_>, pointer: u64, len: u32, seed: u32) -> Result<u32, FaultKind> {
    let (start, arena) = (machine.memory(pointer, len, AccessKind::Read)?, machine.arena());
    let whole = len - len % 4;
    let words = (0..whole).step_by(4).map(|at| arena.load(start + at, 4));
    let rest = (whole..len).map(|at| arena.load(start + at, 1) << (8 * (at - whole)));
    Ok(fold(words.chain(rest).sum::<u64>() + u64::from(seed), 32) as u32)
}

/// Adds the carries back in until the sum fits in `bits`.
pub(super) fn fold(mut sum: u64, bits: u32) -> u64 {
    while sum >> bits != 0 {
        sum = (sum >> bits) + (sum & ((1 << bits) - 1));
    }
    sum
}
