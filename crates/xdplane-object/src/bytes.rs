//! Checked reads of little-endian words and C strings.

use crate::limits::MAX_NAME_BYTES;

/// The `u32` at a byte offset.
pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The `u64` at a byte offset.
pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The text before the first NUL. Cutting it at a fixed length keeps many names that share one
/// huge string from costing quadratic time.
pub fn c_string(bytes: &[u8]) -> &str {
    let bytes = &bytes[..bytes.len().min(MAX_NAME_BYTES)];
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    bytes[..end].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A cursor over a run of `u32`s.
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    /// The next `N` words.
    pub fn take<const N: usize>(&mut self) -> Option<[u32; N]> {
        let (words, _) = self.bytes(N * 4)?.as_chunks();
        Some(std::array::from_fn(|index| u32::from_le_bytes(words[index])))
    }

    /// The next `len` bytes.
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// Whether everything has been read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
