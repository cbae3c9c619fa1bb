//! Random numbers whose sequence is part of the generator's contract.
//!
//! This is SplitMix64. A crate would be free to change its sequence, and with it the traffic.

pub(super) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn u32(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((word ^ word >> 31) >> 32) as u32
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        ((u64::from(self.u32()) * u64::from(limit)) >> 32) as u32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u32 + 1) as usize);
        }
    }

    /// `count` items in random order, each kind as near to its weight's share as a count can be.
    /// Some weight must be above zero.
    pub fn weighted_shuffle<T: Copy>(&mut self, count: u32, weights: &[(T, u32)]) -> Vec<T> {
        let total: u64 = weights.iter().map(|&(_, weight)| u64::from(weight)).sum();
        let (mut items, mut dealt_weight) = (Vec::new(), 0);
        for &(item, weight) in weights {
            dealt_weight += u64::from(weight);
            items.resize(((dealt_weight * u64::from(count) + total / 2) / total) as usize, item);
        }
        self.shuffle(&mut items);
        items
    }
}
