//! A packet as a program runs on it.

use xdplane_arena::Addr;
use xdplane_maps::Target;

/// A packet in the arena, and after a run its verdict. It lives outside the arena, so a program
/// cannot change its own bounds.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Frame {
    /// The first byte.
    pub data: Addr,
    /// Past the last byte that the program can address directly.
    pub end: Addr,
    /// What the program returned; zero (ABORTED) after a fault.
    pub verdict: u32,
    /// How many more bytes follow `end`, in a multi-buffer frame.
    pub fragments: u32,
    /// How many bytes of metadata precede `data`.
    pub metadata: u32,
    /// Where the headroom starts. Only programs that resize packets use it.
    pub head: Addr,
    /// When the packet arrived, in nanoseconds.
    pub time: u64,
    /// Where the latest redirect helper would send it.
    pub target: Target,
}

impl Frame {
    /// The most bytes in a buffer of one page, and so in the first buffer of a multi-buffer frame.
    pub const LINEAR: u32 = 3520;

    /// The bytes before a packet that it can grow into.
    pub const HEADROOM: u32 = 216;

    /// The size of a page, and of a fragment.
    pub(crate) const FRAGMENT: u32 = 4096;

    /// The bytes from `head` on that a program can spread a packet of `len` bytes over.
    ///
    /// Linux gives a packet a page or, where generic XDP needs more, a power of two. It keeps the
    /// same amount of either for itself.
    #[inline]
    pub fn room_for(len: u32) -> u32 {
        const KEPT: u32 = Frame::FRAGMENT - Frame::LINEAR;
        (len + KEPT).next_power_of_two().max(Self::FRAGMENT) - KEPT + Self::HEADROOM
    }

    /// The same for a tc program, which can make a packet much longer. This is never less.
    #[inline]
    pub fn room_for_skb(len: u32) -> u32 {
        Self::skb_room(Self::room_for(len))
    }

    /// The room that a socket buffer is sure to have, given that `used` bytes from `head` on are in it.
    #[inline]
    pub(crate) fn skb_room(used: u32) -> u32 {
        used.max(4 * Self::FRAGMENT).next_power_of_two()
    }

    /// Describes the `len` bytes at `data`, in one buffer, with no room around them.
    #[inline]
    pub fn new(data: Addr, len: u32, time: u64) -> Self {
        let (end, target) = (data + len, Target(0));
        Self { data, end, verdict: 0, fragments: 0, metadata: 0, head: data, time, target }
    }

    /// The same packet with at most `linear` bytes in its first buffer, and the rest in fragments.
    #[inline]
    pub fn split_at(self, linear: u32) -> Self {
        let (len, linear) = (self.size(), self.size().min(linear));
        Self { end: self.data + linear, fragments: len - linear, ..self }
    }

    /// The packet's whole length.
    #[inline]
    pub fn size(&self) -> u32 {
        self.end - self.data + self.fragments
    }
}
