//! Finds the part of an Ethernet frame that a `cgroup_skb` program sees.

use std::ops::Range;

use xdplane_arena::{Addr, Arena};

use crate::runtime::Frame;

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const VLAN_TAGS: [u16; 2] = [0x8100, 0x88a8];
const MOST_TAGS: usize = 2;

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
        let byte = |at: u32| saved.get(at as usize).copied().unwrap_or_default();
        Self::find(len, |at| u16::from_be_bytes([byte(at), byte(at + 1)]))
    }

    /// As [`in_bytes`](Self::in_bytes), for a frame in the arena.
    #[inline]
    pub fn in_frame(arena: &Arena, frame: &Frame) -> Option<Self> {
        Self::find(frame.size(), |at| big_endian(arena, frame.data + at))
    }

    /// Where it is in its frame.
    pub fn range(self) -> Range<usize> {
        self.offset as usize..(self.offset + self.len) as usize
    }

    /// The type that its Ethernet header gives.
    pub fn ether_type(self) -> u16 {
        if self.is_ipv6 { IPV6 } else { IPV4 }
    }

    /// `word` is asked only for what lies within `size`.
    #[inline]
    fn find(size: u32, word: impl Fn(u32) -> u16) -> Option<Self> {
        let starts = (14..=size).step_by(4).take(1 + MOST_TAGS);
        let mut types = starts.map(|offset| (offset, word(offset - 2)));
        let (offset, ether_type) = types.find(|(_, kind)| !VLAN_TAGS.contains(kind))?;
        let captured = size - offset;
        let claimed = match ether_type {
            IPV4 if captured >= 20 => Some(u32::from(word(offset + 2))).filter(|&len| len >= 20),
            // Segmentation offload and jumbograms leave a zero, but so does an empty packet.
            IPV6 if captured >= 40 => {
                Some(40 + u32::from(word(offset + 4))).filter(|&len| len > 40)
            }
            _ => return None,
        };
        let len = claimed.map_or(captured, |claimed| claimed.min(captured));
        Some(Self { offset, len, is_ipv6: ether_type == IPV6 })
    }
}

#[inline]
pub(super) fn big_endian(arena: &Arena, at: Addr) -> u16 {
    (arena.load(at, 2) as u16).swap_bytes()
}
