//! What a test run takes and gives of a socket buffer.

use xdplane_abi::program_type::layout::sk_buff;

/// Room for a `__sk_buff` that later kernels have added to.
pub type Words = [u32; 64];

/// The fields that a test run can both set and report, so that one program's can reach the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SkbContext {
    /// `skb->mark`
    pub mark: u32,
    /// `skb->priority`
    pub priority: u32,
    /// `skb->cb`
    pub cb: [u32; 5],
    /// `skb->tstamp`
    pub tstamp: u64,
}

impl SkbContext {
    pub(super) fn from_words(words: &Words) -> Self {
        let from = |offset: u32| &words[offset as usize / 4..];
        Self {
            mark: from(sk_buff::MARK)[0],
            priority: from(sk_buff::PRIORITY)[0],
            cb: std::array::from_fn(|at| from(sk_buff::CB)[at]),
            tstamp: u64::from(from(sk_buff::TSTAMP)[0]) | u64::from(from(sk_buff::TSTAMP)[1]) << 32,
        }
    }

    pub(super) fn words(self) -> Words {
        let mut words = [0; _];
        let mut set = |offset: u32, values: &[u32]| {
            words[offset as usize / 4..][..values.len()].copy_from_slice(values);
        };
        set(sk_buff::MARK, &[self.mark]);
        set(sk_buff::PRIORITY, &[self.priority]);
        set(sk_buff::CB, &self.cb);
        set(sk_buff::TSTAMP, &[self.tstamp as u32, (self.tstamp >> 32) as u32]);
        words
    }
}

/// The fewest bytes that such a frame must have for a test run to make a socket buffer of it.
pub fn shortest_skb(frame: &[u8]) -> usize {
    match frame.get(12..14) {
        Some([0x08, 0x00]) => 34,
        Some([0x86, 0xdd]) => 54,
        _ => 14,
    }
}
