//! A packet whose link headers are being taken off, and the Ethernet header that replaces them.

use crate::{Direction, Skip};

pub(super) const IPV4: u16 = 0x0800;
pub(super) const IPV6: u16 = 0x86dd;
pub(super) const VLAN: u16 = 0x8100;

/// Locally administered addresses, for those that the capture does not give.
pub(super) const SOURCE: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub(super) const DESTINATION: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// The header that the rest of a packet needs, or `None` if that is an Ethernet frame already.
pub(super) type Decoded = Result<Option<Header>, Skip>;

pub(super) struct Packet<'a> {
    /// The saved bytes that are left.
    pub bytes: &'a [u8],
    /// Where they start in the packet.
    pub at: usize,
    /// How many there would be without a snap length. Never fewer.
    pub wire_len: usize,
    pub direction: Option<Direction>,
    pub link_type: u16,
    /// The file and a link header may both declare the one check sequence.
    had_fcs: bool,
}

impl<'a> Packet<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], wire_len: u32) -> Self {
        let wire_len = wire_len as usize;
        Self { bytes, at: 0, wire_len, direction: None, link_type: 0, had_fcs: false }
    }

    #[inline]
    pub fn peek<const N: usize>(&self) -> Result<&'a [u8; N], Skip> {
        self.bytes.first_chunk().ok_or(Skip::TooShort)
    }

    #[inline]
    pub fn take<const N: usize>(&mut self) -> Result<&'a [u8; N], Skip> {
        let taken = self.peek()?;
        self.advance(N).map(|_| taken)
    }

    /// Passes over `len` bytes, and returns them.
    #[inline]
    pub fn advance(&mut self, len: usize) -> Result<&'a [u8], Skip> {
        let taken;
        (taken, self.bytes) = self.bytes.split_at_checked(len).ok_or(Skip::TooShort)?;
        (self.at, self.wire_len) = (self.at + len, self.wire_len - len);
        Ok(taken)
    }

    /// Goes by a length that a link header gives. What lies beyond it is padding.
    #[inline]
    pub fn set_wire_len(&mut self, len: usize) {
        (self.bytes, self.wire_len) = (&self.bytes[..len.min(self.bytes.len())], len);
    }

    #[inline]
    pub fn remove_fcs(&mut self, len: usize) {
        if len > 0 && !self.had_fcs {
            self.set_wire_len(self.wire_len.saturating_sub(len));
            self.had_fcs = true;
        }
    }

    pub fn mark(&mut self, is_outgoing: bool) {
        self.direction = Some(if is_outgoing { Direction::Outgoing } else { Direction::Incoming });
    }

    /// The header for a rest that starts with an IP header.
    pub fn ip(&self) -> Decoded {
        Header::anonymous(self.ip_version()?)
    }

    pub fn ip_version(&self) -> Result<u16, Skip> {
        match self.peek::<1>()?[0] >> 4 {
            4 => Ok(IPV4),
            6 => Ok(IPV6),
            _ => Err(Skip::NotIp),
        }
    }

    /// It is the link's own business, as a beacon is.
    pub fn no_payload(&self) -> Skip {
        Skip::NoPayload(self.link_type)
    }

    /// It holds a packet, or part of one, in a form that cannot be read.
    pub fn encoded(&self) -> Skip {
        Skip::Encoded(self.link_type)
    }
}

pub(super) struct Header {
    pub destination: [u8; 6],
    pub source: [u8; 6],
    /// A VLAN tag. Only a link header of four bytes or more leaves room for one.
    pub tag: Option<[u16; 2]>,
    pub ether_type: u16,
}

impl Header {
    pub fn new(destination: [u8; 6], source: [u8; 6], ether_type: u16) -> Self {
        Self { destination, source, tag: None, ether_type }
    }

    pub fn anonymous(ether_type: u16) -> Decoded {
        Ok(Some(Self::new(DESTINATION, SOURCE, ether_type)))
    }

    pub fn len(&self) -> usize {
        if self.tag.is_some() { 18 } else { 14 }
    }

    /// `out` has [`len`](Self::len) bytes.
    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        out[..6].copy_from_slice(&self.destination);
        out[6..12].copy_from_slice(&self.source);
        if let Some([protocol, control]) = self.tag {
            out[12..14].copy_from_slice(&protocol.to_be_bytes());
            out[14..16].copy_from_slice(&control.to_be_bytes());
        }
        out[self.len() - 2..].copy_from_slice(&self.ether_type.to_be_bytes());
    }
}
