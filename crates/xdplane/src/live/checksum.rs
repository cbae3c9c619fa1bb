//! Completes the checksums that a veth's peer left to hardware offload.
//!
//! AF_XDP is not told which packets those are. We recognise them because their checksum field holds
//! only the sum of the pseudo-header. Any other wrong checksum is left as it is.

use etherparse::checksum::Sum16BitWords;
use etherparse::{NetSlice, SlicedPacket, TransportSlice};

/// The offset and the correct value of an incomplete TCP or UDP checksum.
pub(super) fn unfinished(frame: &[u8]) -> Option<(usize, [u8; 2])> {
    let packet = SlicedPacket::from_ethernet(frame).ok()?;
    let (segment, protocol, field) = match packet.transport? {
        TransportSlice::Tcp(tcp) => (tcp.slice(), 6, 16),
        TransportSlice::Udp(udp) => (udp.slice(), 17, 6),
        _ => return None,
    };
    let mut sum = Sum16BitWords::new().add_2bytes([0, protocol]);
    let mut sum = sum.add_4bytes((segment.len() as u32).to_be_bytes());
    let pseudo_header = match packet.net? {
        NetSlice::Ipv4(ip) => {
            sum.add_4bytes(ip.header().source()).add_4bytes(ip.header().destination())
        }
        NetSlice::Ipv6(ip) => {
            sum.add_slice(&ip.header().source()).add_slice(&ip.header().destination())
        }
        _ => return None,
    };
    if segment[field..field + 2] != (!pseudo_header.ones_complement()).to_ne_bytes() {
        return None;
    }
    let finished = Sum16BitWords::new().add_slice(segment).to_ones_complement_with_no_zero();
    Some((segment.as_ptr().addr() - frame.as_ptr().addr() + field, finished.to_ne_bytes()))
}
