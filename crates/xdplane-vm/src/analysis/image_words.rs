//! Which parts of a context's image a program uses.

/// A set of the 4-byte words of an [image](xdplane_abi::program_type::layout).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ImageWords(u128);

impl ImageWords {
    pub(crate) const ALL: Self = Self(u128::MAX >> 1);
    /// The offset of a word past the image, which stands for a certain use of `gso_size` or `gso_segs`.
    pub(crate) const SEGMENTS: u32 = 4 * 127;

    /// The words that hold any of these bytes, of which there is at least one.
    #[inline]
    pub(crate) const fn of(offset: u32, len: u32) -> Self {
        Self(u128::MAX << (offset / 4) & u128::MAX >> (127 - (offset + len - 1) / 4))
    }

    #[inline]
    pub(crate) fn has_any(self, offset: u32, len: u32) -> bool {
        self.0 & Self::of(offset, len).0 != 0
    }

    #[inline]
    pub(crate) fn is_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    #[must_use]
    #[inline]
    pub(crate) fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[must_use]
    pub(crate) const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
