//! Finds the part of an Ethernet frame that a `cgroup_skb` program sees.

use std::ops::Range;

use xdplane_arena::Arena;

use crate::runtime::Frame;
use crate::runtime::skb::Vlan;
use crate::runtime::skb::headers::{IPV4, IPV6};

const MOST_TAGS: u32 = 2;

/// The IP packet in a frame. By the time that Linux filters one, its VLAN tags and Ethernet's
/// padding are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpPacket {
    pub(crate) offset: u32,
    pub(crate) len: u32,
    pub(crate) is_ipv6: bool,
}

impl IpPacket {
    /// `None` unless the frame holds a whole IPv4 or IPv6 header.
    pub fn in_bytes(frame: &[u8]) -> Option<Self> {
        Self::in_saved(frame, frame.len() as u32)
    }

    /// The same for a frame of `len` bytes, of which a capture has only the first.
    pub fn in_saved(saved: &[u8], len: u32) -> Option<Self> {
        let byte = |at: usize| saved.get(at).copied().unwrap_or_default();
        Self::find(len, |at| std::array::from_fn(|index| byte(at as usize + index)))
    }

    /// As [`in_bytes`](Self::in_bytes), for a frame in the arena.
    #[inline(always)]
    pub fn in_frame(arena: &Arena, frame: &Frame) -> Option<Self> {
        Self::find(frame.size(), |at| {
            let mut bytes = [0; 8];
            arena.read(frame.data + at, &mut bytes);
            bytes
        })
    }

    /// Where it is in its frame.
    pub fn range(self) -> Range<usize> {
        self.offset as usize..(self.offset + self.len) as usize
    }

    /// The type that its Ethernet header gives.
    #[inline]
    pub fn ether_type(self) -> u16 {
        if self.is_ipv6 { IPV6 } else { IPV4 }
    }

    /// The 8 bytes that `read` gives from an EtherType on include the length in either IP header.
    #[inline(always)]
    fn find(size: u32, read: impl Fn(u32) -> [u8; 8]) -> Option<Self> {
        let mut offset = 14;
        loop {
            let captured = size.checked_sub(offset)?;
            let words = u64::from_be_bytes(read(offset - 2));
            let word = |at: u32| u32::from((words >> (48 - 8 * at)) as u16);
            // Segmentation offload and jumbograms leave a zero, but so does an empty packet.
            let (claimed, shortest, is_ipv6) = match word(0) as u16 {
                IPV4 if captured >= 20 => (word(4), 20, false),
                IPV6 if captured >= 40 => (40 + word(6), 41, true),
                tag if Vlan::PROTOCOLS.contains(&tag) && offset < 14 + 4 * MOST_TAGS => {
                    offset += 4;
                    continue;
                }
                _ => return None,
            };
            let len = if claimed < shortest { captured } else { claimed.min(captured) };
            return Some(Self { offset, len, is_ipv6 });
        }
    }
}
