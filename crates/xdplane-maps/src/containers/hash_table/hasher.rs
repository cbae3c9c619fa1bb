//! The hash function: small enough to generate inline, and seeded so that traffic cannot be
//! crafted to collide.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use xdplane_abi::map_type::MAX_KEY_SIZE;

/// The process's secret: a word for each word of a key. With `fold(a, b)` as the two halves of the
/// 128-bit product, xored:
///
/// ```text
/// mixed[i] = key[i] ^ seeds[i], where a key of odd length ends with a word of 0
/// hash = (fold(mixed[0], mixed[1]) ^ fold(mixed[2], mixed[3]) ^ ...) * FINISH
/// ```
///
/// The hash's highest bits choose the bucket. No product but the last waits for another, so a long
/// key takes hardly longer than a short one. All tables have the same seeds, so that generated code
/// has them as constants, and hashes a key once for several maps.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Seeds(pub [[u64; 2]; MAX_KEY_SIZE as usize / 16]);

impl Seeds {
    /// The last multiplier. Without that step, some seeds crowd consecutive keys into few buckets.
    pub const FINISH: u64 = 0x9e37_79b9_7f4a_7c15;

    /// The seeds of every table, which are chosen at random when the first needs them.
    pub fn get() -> &'static Self {
        static SEEDS: LazyLock<Seeds> = LazyLock::new(|| {
            let random = RandomState::new();
            let seeds = |pair| [0, 1].map(|half| random.hash_one((pair, half)));
            // A model must behave the same in every run.
            Seeds(if cfg!(loom) { [[0, Seeds::FINISH]; _] } else { std::array::from_fn(seeds) })
        });
        &SEEDS
    }

    #[inline]
    pub(super) fn hash(&self, mut words: impl Iterator<Item = u64>) -> u64 {
        let products = self.0.iter().map_while(|[first, second]| {
            Some(fold(words.next()? ^ first, words.next().unwrap_or(0) ^ second))
        });
        products.fold(0, |sum, product| sum ^ product).wrapping_mul(Self::FINISH)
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
            let seeds = Seeds([[fold(seed, Seeds::FINISH), fold(!seed, Seeds::FINISH)]; _]);
            for shift in [0, 8, 24, 32, 48, 55] {
                let bucket = |key: u64| seeds.hash([key << shift].into_iter()) >> (64 - 12);
                let used = (0..512).map(bucket).collect::<HashSet<_>>().len();
                assert!(used > 440, "seed {seed}, shift {shift}: {used} buckets for 512 keys");
            }
        }
    }
}
