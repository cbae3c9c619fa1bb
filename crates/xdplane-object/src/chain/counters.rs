//! The per-CPU array in which a wrapper counts. Pinned maps outlive a release, so its layout stays.

use crate::limits::MAX_MEMBERS;

/// The words of a value. The first five are at their return codes.
pub(super) const FIELDS: [&str; 7] =
    ["aborted", "drop", "pass", "tx", "redirect", "unknown", "bytes"];

/// One value of the map of counters, summed over CPUs.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Packets, by return code.
    pub verdicts: [u64; 5],
    /// Packets with any other return code. They are not among `verdicts`.
    pub unknown: u64,
    /// The bytes of the packets as they arrived. Only [`Counts::TOTALS`] has them. An `allow` rule
    /// counts its matches here instead.
    pub bytes: u64,
}

impl Counts {
    /// The name of the map.
    pub const MAP: &str = "xdplane_counts";

    /// The key of the counts of the whole chain or pipeline, where the wrapper keeps them.
    pub const TOTALS: u32 = 0;

    /// The map's `max_entries`: the totals, a chain, and another that is replacing it.
    pub const SLOTS: u32 = 1 + 2 * MAX_MEMBERS as u32;

    /// The bytes of one CPU's value.
    pub const SIZE: usize = 8 * FIELDS.len();

    /// The word of a value that counts unknown codes. The words before it count their own codes.
    pub const UNKNOWN: usize = 5;

    /// The word that counts bytes.
    pub const BYTES: usize = 6;

    /// Adds up a value's copies, given one after another.
    pub fn sum(copies: &[u8]) -> Counts {
        let mut sums = [0u64; FIELDS.len()];
        for (field, word) in (0..FIELDS.len()).cycle().zip(copies.as_chunks().0) {
            sums[field] = sums[field].wrapping_add(u64::from_le_bytes(*word));
        }
        let [verdicts @ .., unknown, bytes] = sums;
        Counts { verdicts, unknown, bytes }
    }

    /// The sum of two sets of counts.
    #[must_use]
    pub fn plus(self, other: Counts) -> Counts {
        Counts {
            verdicts: std::array::from_fn(|code| {
                self.verdicts[code].wrapping_add(other.verdicts[code])
            }),
            unknown: self.unknown.wrapping_add(other.unknown),
            bytes: self.bytes.wrapping_add(other.bytes),
        }
    }

    /// All the packets.
    pub fn packets(&self) -> u64 {
        self.verdicts.iter().fold(self.unknown, |sum, &count| sum.wrapping_add(count))
    }
}
