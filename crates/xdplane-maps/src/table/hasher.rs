//! The hash function: small enough to generate inline, and seeded so that traffic cannot be
//! crafted to collide.

use std::hash::{BuildHasher, RandomState};

/// A table's secret. With `fold(a, b)` as the two halves of the 128-bit product, xored:
///
/// ```text
/// state = start
/// for each pair of key words (a, b), the last b being 0 if need be:
///     state = fold(a ^ state, b ^ pair)
/// hash = fold(state, FINISH)
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Seeds {
    /// The first state.
    pub start: u64,
    /// Mixed into the second word of each pair.
    pub pair: u64,
}

impl Seeds {
    /// The last multiplier. Without that step, some seeds crowd consecutive keys into few buckets.
    pub const FINISH: u64 = 0x9e37_79b9_7f4a_7c15;

    pub(super) fn random() -> Self {
        let random = RandomState::new();
        Self { start: random.hash_one(0), pair: random.hash_one(1) }
    }

    #[inline]
    pub(super) fn hash(self, mut words: impl Iterator<Item = u64>) -> u64 {
        let mut state = self.start;
        while let Some(first) = words.next() {
            state = fold(first ^ state, words.next().unwrap_or(0) ^ self.pair);
        }
        fold(state, Self::FINISH)
    }
}

#[inline]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Up to 8 bytes of a key, as a little-endian word.
#[inline]
pub(super) fn key_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn consecutive_keys_spread_under_every_seed() {
        for seed in 1..200_u64 {
            let seeds =
                Seeds { start: fold(seed, Seeds::FINISH), pair: fold(!seed, Seeds::FINISH) };
            for shift in [0, 24, 32, 48] {
                let bucket = |key: u64| seeds.hash([key << shift].into_iter()) % 4096;
                let used = (0..512).map(bucket).collect::<HashSet<_>>().len();
                assert!(used > 440, "seed {seed}, shift {shift}: {used} buckets for 512 keys");
            }
        }
    }
}
