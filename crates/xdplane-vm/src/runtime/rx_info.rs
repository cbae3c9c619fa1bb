//! What the packets of one batch have in common.

use super::Frame;

/// The interface that every replayed packet arrives on, as in Linux's test run.
pub(super) const IFINDEX: u32 = 1;

/// Where and when a batch came in. The default is what Linux's test run shows a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RxInfo {
    /// The index of the interface.
    pub interface: u32,
    /// Its receive queue.
    pub queue: u32,
    /// For a program in a devmap, the index of the interface that the packets will leave by.
    pub egress: u32,
    /// How many bytes from its `head` on a packet of one buffer can grow to fill.
    pub room: u32,
    /// The frame's `time` at which the clocks that count from boot read zero.
    pub boot_time: u64,
    /// How many nanoseconds the clock that counts suspension is ahead of a frame's `time`.
    pub boot_offset: u64,
    /// The same for atomic time.
    pub tai_offset: u64,
}

impl Default for RxInfo {
    fn default() -> Self {
        let room = Frame::HEADROOM + Frame::LINEAR;
        Self {
            interface: IFINDEX,
            queue: 0,
            egress: 0,
            room,
            boot_time: 0,
            boot_offset: 0,
            tai_offset: 0,
        }
    }
}
