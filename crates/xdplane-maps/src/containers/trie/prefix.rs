//! Prefixes: as a key gives them, and as the trie stores them. Bit 0 is the top bit of byte 0.

use std::sync::atomic::Ordering::{Acquire, Release};

use xdplane_arena::sync::AtomicU64;
use xdplane_arena::{Words, prefetch};

use crate::CreateError;

/// The first `len` bits of `data`. The rest, the host bits, are kept but never compared.
#[derive(Clone, Copy)]
pub(crate) struct Prefix<'a> {
    pub len: u32,
    pub data: &'a [u8],
}

impl<'a> Prefix<'a> {
    /// `None` if the key claims more bits than it has.
    #[inline]
    pub(crate) fn parse(key: &'a [u8]) -> Option<Self> {
        let (&len, data) = key.split_first_chunk()?;
        let len = u32::from_le_bytes(len);
        (len as usize <= data.len() * 8).then_some(Self { len, data })
    }

    /// The `width` bits from `start`, which lie within two bytes. Bits past the end are zero.
    #[inline]
    pub(crate) fn bits(self, start: u32, width: u32) -> usize {
        let byte = |index: u32| self.data.get(index as usize).copied().unwrap_or(0);
        let pair = u16::from_be_bytes([byte(start / 8), byte(start / 8 + 1)]);
        usize::from(pair << (start % 8) >> (16 - width))
    }

    #[inline]
    fn words(self) -> impl Iterator<Item = u64> {
        self.data.chunks(8).map(|bytes| match (bytes.first_chunk(), bytes) {
            (Some(&word), _) => u64::from_be_bytes(word),
            (None, &[a, b, c, d]) => u64::from(u32::from_be_bytes([a, b, c, d])) << 32,
            _ => (1..).zip(bytes).map(|(nth, &byte)| u64::from(byte) << (64 - 8 * nth)).sum(),
        })
    }
}

/// Stored prefixes, numbered from 1.
#[derive(Debug)]
pub(crate) struct PrefixArray {
    pub words: Words,
    words_each: usize,
}

impl PrefixArray {
    pub(crate) fn new(count: u32, data_size: u32) -> Result<Self, CreateError> {
        let words_each = 1 + data_size.div_ceil(8) as usize;
        Ok(Self { words: Words::new((u64::from(count) + 1) * words_each as u64)?, words_each })
    }

    pub(crate) fn grow_to(&self, count: u32) {
        self.words.grow_to(count as usize * self.words_each);
    }

    #[inline]
    pub(crate) fn get(&self, number: u32) -> StoredPrefix<'_> {
        StoredPrefix(&self.words[number as usize * self.words_each..][..self.words_each])
    }
}

/// A word with the length, `LIVE` and the link to a shorter entry; then the data, big-endian.
#[derive(Clone, Copy)]
pub(crate) struct StoredPrefix<'a>(&'a [AtomicU64]);

const LIVE: u64 = 1 << 16;

impl StoredPrefix<'_> {
    #[inline]
    pub(crate) fn prefetch(self) {
        prefetch(&self.0[0]);
        prefetch(&self.0[self.0.len() - 1]);
    }

    #[inline]
    pub(crate) fn len(self) -> u32 {
        (self.0[0].load(Acquire) as u16).into()
    }

    /// The longest entry in the same node that contains this one, or 0.
    #[inline]
    pub(crate) fn shorter(self) -> u32 {
        (self.0[0].load(Acquire) >> 32) as u32
    }

    pub(crate) fn is_live(self) -> bool {
        self.0[0].load(Acquire) & LIVE != 0
    }

    /// How many leading bits equal those of `prefix`, up to the shorter one's length.
    #[inline]
    pub(crate) fn common(self, prefix: Prefix<'_>) -> u32 {
        let limit = self.len().min(prefix.len);
        for (start, (stored, word)) in (0..).step_by(64).zip(self.0[1..].iter().zip(prefix.words()))
        {
            let difference = stored.load(Acquire) ^ word;
            if difference != 0 {
                return limit.min(start + difference.leading_zeros());
            }
        }
        limit
    }

    /// Whether a lookup of `prefix` matches this record.
    #[inline]
    pub(crate) fn contains(self, prefix: Prefix<'_>) -> bool {
        self.common(prefix) == self.len()
    }

    /// Copies the data to `data`, which has the trie's data size.
    pub(crate) fn load(self, data: &mut [u8]) -> Prefix<'_> {
        for (bytes, word) in data.chunks_mut(8).zip(&self.0[1..]) {
            bytes.copy_from_slice(&word.load(Acquire).to_be_bytes()[..bytes.len()]);
        }
        Prefix { len: self.len(), data }
    }

    pub(crate) fn store(self, prefix: Prefix<'_>) {
        self.0[1..].iter().zip(prefix.words()).for_each(|(to, word)| to.store(word, Release));
        self.0[0].store(LIVE | u64::from(prefix.len), Release);
    }

    pub(crate) fn set_shorter(self, entry: u32) {
        let rest = self.0[0].load(Acquire) as u32;
        self.0[0].store(u64::from(entry) << 32 | u64::from(rest), Release);
    }

    pub(crate) fn clear(self) {
        self.0[0].store(0, Release);
    }
}
