//! The hash function: small enough to generate inline, and seeded so that traffic cannot be
//! crafted to collide.

use std::hash::{BuildHasher, RandomState};

use xdplane_abi::map_type::MAX_KEY_SIZE;

/// A table's secret: a word for each word of a key. With `fold(a, b)` as the two halves of the
/// 128-bit product, xored:
///
/// ```text
/// mixed[i] = key[i] ^ seeds[i], where a key of odd length ends with a word of 0
/// hash = fold(fold(mixed[0], mixed[1]) ^ fold(mixed[2], mixed[3]) ^ ..., FINISH)
/// ```
///
/// No product but the last waits for another, so a long key takes hardly longer than a short one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Seeds(pub [[u64; 2]; MAX_KEY_SIZE as usize / 16]);

impl Seeds {
    /// The last multiplier. Without that step, some seeds crowd consecutive keys into few buckets.
    pub const FINISH: u64 = 0x9e37_79b9_7f4a_7c15;

    pub(super) fn random() -> Self {
        // Loom must be able to repeat an execution.
        if cfg!(loom) {
            return Self([[0, Self::FINISH]; _]);
        }
        let random = RandomState::new();
        Self(std::array::from_fn(|pair| [0, 1].map(|half| random.hash_one((pair, half)))))
    }

    #[inline]
    pub(super) fn hash(&self, mut words: impl Iterator<Item = u64>) -> u64 {
        let products = self.0.iter().map_while(|[first, second]| {
            Some(fold(words.next()? ^ first, words.next().unwrap_or(0) ^ second))
        });
        fold(products.fold(0, |sum, product| sum ^ product), Self::FINISH)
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
            for shift in [0, 24, 32, 48] {
                let bucket = |key: u64| seeds.hash([key << shift].into_iter()) % 4096;
                let used = (0..512).map(bucket).collect::<HashSet<_>>().len();
                assert!(used > 440, "seed {seed}, shift {shift}: {used} buckets for 512 keys");
            }
        }
    }
}
