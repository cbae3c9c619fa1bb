//! `bloom_filter`.
//!
//! The size and the hashes are Linux's, and the seed is always zero. So replay is deterministic,
//! and under `BPF_F_ZERO_SEED` even the false positives are the kernel's. Bits are only ever set,
//! each atomically, so workers need no lock.

mod lookup3;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::sync::AtomicU64;
use xdplane_arena::{Addr, Arena, Words};

use crate::store::Store;
use crate::{CreateError, Definition, Source};

const DEFAULT_HASHES: u32 = 5;
/// Values up to this size are hashed without an allocation.
const SMALL_VALUE: usize = 11 * lookup3::BLOCK;

#[derive(Debug)]
pub(crate) struct Bloom {
    arena: Arc<Arena>,
    words: Words,
    bit_mask: u32,
    hashes: u32,
    value_size: usize,
}

/// `entries * hashes / ln 2`, with Linux's rounding, as a power of two from 64 to 2^32.
fn bit_count(entries: u32, hashes: u32) -> u64 {
    let ideal = u64::from(entries) * u64::from(hashes) / 5 * 7;
    ideal.next_power_of_two().clamp(64, 1 << 32)
}

impl Bloom {
    pub(crate) fn new(arena: &Arc<Arena>, definition: &Definition) -> Result<Self, CreateError> {
        let hashes = if definition.extra == 0 { DEFAULT_HASHES } else { definition.extra as u32 };
        let bits = bit_count(definition.max_entries, hashes);
        Ok(Self {
            arena: Arc::clone(arena),
            words: Words::new(bits / 64)?,
            bit_mask: (bits - 1) as u32,
            hashes,
            value_size: definition.value_size as usize,
        })
    }

    /// Visits the word and mask of each of the value's bits, until `visit` says `false`.
    fn all_bits(&self, source: Source<'_>, visit: impl Fn(&AtomicU64, u64) -> bool) -> bool {
        let padded = match self.value_size.next_multiple_of(lookup3::BLOCK) {
            size @ ..=SMALL_VALUE => &mut [0; SMALL_VALUE][..size],
            size => &mut vec![0; size][..],
        };
        source.copy_to(&self.arena, &mut padded[..self.value_size]);
        (0..self.hashes).all(|seed| {
            let bit = lookup3::hash(padded, self.value_size, seed) & self.bit_mask;
            visit(&self.words[bit as usize / 64], 1 << (bit % 64))
        })
    }
}

impl Store for Bloom {
    fn push(&self, value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags != update::ANY {
            return Err(Errno::EINVAL);
        }
        self.all_bits(value, |word, mask| {
            if word.load(Relaxed) & mask == 0 {
                word.fetch_or(mask, Relaxed);
            }
            true
        });
        Ok(())
    }

    fn peek(&self, at: Addr) -> Result<(), Errno> {
        let value = Source::Program { addr: at, worker: 0 };
        let maybe = self.all_bits(value, |word, mask| word.load(Relaxed) & mask != 0);
        if maybe { Ok(()) } else { Err(Errno::ENOENT) }
    }

    fn bitmap(&self) -> Option<Vec<u8>> {
        Some(self.words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect())
    }

    fn restore_bitmap(&self, bits: &[u8]) -> Result<(), Errno> {
        if bits.len() != self.words.len() * 8 {
            return Err(Errno::EINVAL);
        }
        for (word, &bytes) in self.words.iter().zip(bits.as_chunks().0) {
            // Storing zero over zero would make the page cost memory.
            if word.load(Relaxed).to_le_bytes() != bytes {
                word.store(u64::from_le_bytes(bytes), Relaxed);
            }
        }
        Ok(())
    }
}
