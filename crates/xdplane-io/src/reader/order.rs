//! Integers in a file's byte order.

/// A byte order. Its methods panic past the end of `bytes`, so callers check lengths first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    #[inline(always)]
    pub fn u16(self, bytes: &[u8], at: usize) -> u16 {
        let value = u16::from_le_bytes(array(bytes, at));
        if self == Self::Big { value.swap_bytes() } else { value }
    }

    #[inline(always)]
    pub fn u32(self, bytes: &[u8], at: usize) -> u32 {
        let value = u32::from_le_bytes(array(bytes, at));
        if self == Self::Big { value.swap_bytes() } else { value }
    }

    /// Four consecutive words. `array::map` would be neater, but is not inlined.
    #[inline(always)]
    pub fn u32x4(self, bytes: &[u8], at: usize) -> [u32; 4] {
        [
            self.u32(bytes, at),
            self.u32(bytes, at + 4),
            self.u32(bytes, at + 8),
            self.u32(bytes, at + 12),
        ]
    }

    pub fn i64(self, bytes: &[u8], at: usize) -> i64 {
        let value = i64::from_le_bytes(array(bytes, at));
        if self == Self::Big { value.swap_bytes() } else { value }
    }
}

#[inline(always)]
pub(super) fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}
