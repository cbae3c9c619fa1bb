//! An array of numbers that may each be absent, outside the arena.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use xdplane_arena::Words;
use xdplane_arena::sync::AtomicU32;

use crate::CreateError;

const PRESENT: u64 = 1 << 32;

/// A number and its presence share a word, so every change is one atomic swap.
#[derive(Debug)]
pub(crate) struct Sparse {
    words: Words,
    capacity: u32,
    /// No index from this one on was ever set, so a walk need not touch those pages.
    end: AtomicU32,
}

impl Sparse {
    pub(crate) fn new(capacity: u32) -> Result<Self, CreateError> {
        Ok(Self { words: Words::new(capacity.into())?, capacity, end: AtomicU32::new(0) })
    }

    /// The host address of a word for each index, which is zero where it is absent.
    pub(crate) fn address(&self) -> usize {
        self.words.as_ptr().expose_provenance()
    }

    /// The index that `key` names, present or not, if it is in range.
    #[inline]
    pub(crate) fn index(&self, key: &[u8]) -> Option<u32> {
        index(key, self.capacity)
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<u32> {
        number(self.words[index as usize].load(Acquire))
    }

    /// Sets or clears an index, and returns what it held.
    pub(crate) fn replace(&self, index: u32, new: Option<u32>) -> Option<u32> {
        self.end.fetch_max(index + 1, Relaxed);
        let word = new.map_or(0, |new| PRESENT | u64::from(new));
        number(self.words[index as usize].swap(word, AcqRel))
    }

    pub(crate) fn len(&self) -> u32 {
        self.present_from(0).count() as u32
    }

    /// The first present index at or after `start`, also written to `key`.
    pub(crate) fn next_entry(&self, start: u32, key: &mut [u8]) -> Option<u32> {
        self.present_from(start).next().inspect(|index| key.copy_from_slice(&index.to_le_bytes()))
    }

    fn present_from(&self, start: u32) -> impl Iterator<Item = u32> {
        (start..self.end.load(Relaxed)).filter(|&index| self.get(index).is_some())
    }
}

#[inline]
fn number(word: u64) -> Option<u32> {
    (word & PRESENT != 0).then_some(word as u32)
}

/// The key of an array-like map as an index, if it is below `len`.
#[inline]
pub(crate) fn index(key: &[u8], len: u32) -> Option<u32> {
    Some(u32::from_le_bytes(*key.first_chunk()?)).filter(|&index| index < len)
}
