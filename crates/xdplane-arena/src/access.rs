//! Reading and writing memory that workers share.
//!
//! Programs race on map values by design, so no ordinary Rust reference to them is ever formed:
//! every access here is to an atomic word, and an aligned number is never torn. Any [`Addr`] is
//! safe, because the whole arena and its upper guard are mapped.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::AtomicU64;
use crate::{Addr, Arena, narrow};

impl Arena {
    #[inline]
    pub(crate) fn at(&self, addr: Addr) -> *mut u8 {
        self.base().wrapping_add(addr as usize)
    }

    /// Loads a little-endian number of 1 to 8 bytes.
    #[inline]
    pub fn load(&self, addr: Addr, size: u32) -> u64 {
        match (size, addr & (size - 1)) {
            (8, 0) => self.word(addr).load(Relaxed),
            (4, 0) => narrow::load::<4>(self.word(addr), addr),
            (2, 0) => narrow::load::<2>(self.word(addr), addr),
            (1, _) => narrow::load::<1>(self.word(addr), addr),
            _ if addr % 8 + size > 8 => self.load_word(addr) & u64::MAX >> (64 - 8 * size),
            _ => self.word(addr).load(Relaxed) >> (8 * (addr % 8)) & u64::MAX >> (64 - 8 * size),
        }
    }

    /// Stores the low 1, 2, 4 or 8 bytes of `number`.
    #[inline]
    pub fn store(&self, addr: Addr, size: u32, number: u64) {
        match (size, addr & (size - 1)) {
            (8, 0) => self.word(addr).store(number, Relaxed),
            (4, 0) => narrow::store::<4>(self.word(addr), addr, number),
            (2, 0) => narrow::store::<2>(self.word(addr), addr, number),
            _ => (0..size).for_each(|i| {
                let at = addr.wrapping_add(i);
                narrow::store::<1>(self.word(at), at, number >> (8 * i));
            }),
        }
    }

    /// Atomically replaces an aligned number of 4 or 8 bytes, and returns the old one.
    pub fn update(&self, addr: Addr, size: u32, change: impl Fn(u64) -> u64) -> u64 {
        narrow::update(self.word(addr), addr, if size == 8 { 8 } else { 4 }, SeqCst, change)
    }

    /// `count` words, starting with the one that contains `addr`.
    #[inline]
    pub fn words(&self, addr: Addr, count: u8) -> &[AtomicU64] {
        cfg_select! {
            loom => { self.model.words(addr, count) }
            _ => {
                // SAFETY: they are aligned, and end within the upper guard at the latest. The owner
                // of a `Buffer` has promised that no slice of it overlaps them.
                unsafe { std::slice::from_raw_parts(self.at(addr & !7).cast(), count.into()) }
            }
        }
    }

    #[inline(always)]
    fn word(&self, addr: Addr) -> &AtomicU64 {
        &self.words(addr, 1)[0]
    }

    /// The 8 bytes at any address, from the one or two aligned words that hold them.
    #[inline]
    pub fn load_word(&self, addr: Addr) -> u64 {
        let low = self.word(addr).load(Relaxed);
        match 8 * (addr % 8) {
            0 => low,
            shift => {
                let high = self.word(addr.wrapping_add(8)).load(Relaxed);
                low >> shift | high << (64 - shift)
            }
        }
    }

    /// Copies out of the arena.
    #[inline]
    pub fn read(&self, addr: Addr, out: &mut [u8]) {
        let (words, rest) = out.as_chunks_mut();
        for (nth, word) in words.iter_mut().enumerate() {
            *word = self.load_word(addr.wrapping_add(8 * nth as u32)).to_le_bytes();
        }
        // A load that is wider than the program's recent store would stall the processor.
        let mut at = addr.wrapping_add(8 * words.len() as u32);
        let (halves, bytes) = rest.as_chunks_mut();
        if let [half] = halves {
            *half = (self.load(at, 4) as u32).to_le_bytes();
            at = at.wrapping_add(4);
        }
        (0..).zip(bytes).for_each(|(i, byte)| *byte = self.load(at.wrapping_add(i), 1) as u8);
    }

    /// Copies into the arena.
    pub fn write(&self, addr: Addr, bytes: &[u8]) {
        self.fill(addr, bytes.len() as u32, |offset, size| {
            let rest = &bytes[offset as usize..];
            let short = || {
                rest[..size as usize].iter().rev().fold(0, |it, &byte| it << 8 | u64::from(byte))
            };
            rest.first_chunk().map_or_else(short, |&word| u64::from_le_bytes(word))
        });
    }

    /// Copies within the arena. The ranges may overlap.
    #[inline]
    pub fn copy(&self, from: Addr, to: Addr, len: u32) {
        if !(from | to | len).is_multiple_of(8) || to.wrapping_sub(from) < len {
            return self.copy_unaligned(from, to, len);
        }
        for offset in (0..len / 8).map(|nth| 8 * nth) {
            let word = self.word(from.wrapping_add(offset)).load(Relaxed);
            self.word(to.wrapping_add(offset)).store(word, Relaxed);
        }
    }

    fn copy_unaligned(&self, from: Addr, to: Addr, len: u32) {
        let chunk = |offset: u32, size| self.load(from.wrapping_add(offset), size);
        if to.wrapping_sub(from) >= len {
            return self.fill(to, len, chunk);
        }
        // Backwards, a word at a time. Each is loaded before any of it is overwritten.
        for offset in (0..len).step_by(8).rev() {
            let size = (len - offset).min(8);
            let word = chunk(offset, size);
            self.fill(to.wrapping_add(offset), size, |at, _| word >> (8 * at));
        }
    }

    /// Clears `len` bytes.
    #[inline]
    pub fn zero(&self, addr: Addr, len: u32) {
        self.fill(addr, len, |_, _| 0);
    }

    /// Sets `len` bytes to `byte`.
    pub fn set(&self, addr: Addr, len: u32, byte: u8) {
        self.fill(addr, len, |_, _| u64::from_ne_bytes([byte; 8]));
    }

    /// Stores `len` bytes in the fewest aligned chunks. `chunk` gets each one's offset and size.
    #[inline]
    fn fill(&self, addr: Addr, len: u32, chunk: impl Fn(u32, u32) -> u64) {
        let mut offset = 0;
        while let Some(fits) = (len - offset).checked_ilog2() {
            let at = addr.wrapping_add(offset);
            let size = 1 << fits.min(at.trailing_zeros()).min(3);
            if size < 8 {
                self.store(at, size, chunk(offset, size));
                offset += size;
                continue;
            }
            for _ in 0..(len - offset) / 8 {
                self.word(addr.wrapping_add(offset)).store(chunk(offset, 8), Relaxed);
                offset += 8;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn copies_match_a_slice_at_every_alignment_and_overlap() {
        let arena = Arena::new().unwrap();
        let pattern: Vec<u8> = (1..=48).collect();
        for (from, to, len) in (0..16 * 16 * 24).map(|i| (i % 16, i / 16 % 16, i / 256)) {
            let mut expected = pattern.clone();
            expected.copy_within(from as usize..(from + len) as usize, to as usize);
            let mut found = [0; 48];
            arena.write(3, &pattern);
            arena.copy(3 + from, 3 + to, len);
            arena.read(3, &mut found);
            assert_eq!(found[..], expected, "{len} bytes from {from} to {to}");
        }
    }

    #[test]
    fn the_last_address_is_safe() {
        let arena = Arena::new().unwrap();
        arena.store(Addr::MAX, 8, 0x0807_0605_0403_0201);
        assert_eq!(arena.load(Addr::MAX, 8), 0x0807_0605_0403_0201);
    }
}
