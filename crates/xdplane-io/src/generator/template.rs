//! A ready packet, and the few stores that give a copy of it other addresses.
//!
//! Every kind of packet is readdressed by the same steps at different offsets, so a mix of
//! protocols costs no mispredicted branches.

use super::flow::{Flow, MAX_HEADERS_LEN, Protocol, Shape};

/// How many bytes stamping writes at least, even past the end of a shorter frame.
pub(super) const STAMP_LEN: usize = (MAX_HEADERS_LEN as usize).next_multiple_of(16);

#[derive(Clone)]
pub(super) struct Template {
    pub headers: [u8; STAMP_LEN],
    /// The flow's number on the first pass.
    pub flow: u32,
    /// Where the frame starts when a whole pass is laid out.
    pub offset: u32,
    /// Its place in a pass over all the templates.
    pub turn: u16,
    pub len: u16,
    pub server: u8,
    source_at: u8,
    destination_at: u8,
    checksums: [Checksum; 2],
}

/// A checksum that covers the addresses.
#[derive(Clone, Copy)]
struct Checksum {
    at: u8,
    /// The one's-complement sum of everything else that it covers.
    rest: u16,
    /// What to write for a result of zero, which to UDP would mean "no checksum".
    zero: u16,
}

impl Template {
    /// `packet` is what [`Flow::write_next`] wrote for a frame of `len` bytes.
    pub fn new(packet: &[u8], len: u16, flow: &Flow, number: u32, turn: u16) -> Self {
        let mut headers = [0; STAMP_LEN];
        let headers_len = usize::from(flow.shape.headers_len());
        headers[..headers_len].copy_from_slice(&packet[..headers_len]);
        let [source_at, destination_at] = address_offsets(flow.shape);
        let checksums = checksum_offsets(flow.shape).map(|at| {
            // One that the packet lacks goes where the source address will then overwrite it.
            let at = at.unwrap_or(source_at);
            let field = [headers[usize::from(at)], headers[usize::from(at) + 1]];
            let is_udp = flow.shape.protocol == Protocol::Udp && at > flow.shape.transport_at();
            Checksum { at, rest: !u16::from_be_bytes(field), zero: if is_udp { 0xffff } else { 0 } }
        });
        Self {
            headers,
            flow: number,
            offset: 0,
            turn,
            len,
            server: flow.server,
            source_at,
            destination_at,
            checksums,
        }
    }

    /// Gives the template itself these addresses, so that a plain copy is a valid packet.
    pub fn set_addresses(&mut self, addresses: (u32, u32)) {
        let mut headers = self.headers;
        self.readdress(&mut headers, addresses);
        self.headers = headers;
    }

    /// The room that [`stamp`](Self::stamp) needs.
    #[inline]
    pub fn footprint(&self) -> usize {
        usize::from(self.len).max(STAMP_LEN)
    }

    /// Copies the frame to the start of `out`.
    #[inline]
    pub fn stamp(&self, out: &mut [u8]) {
        out[..STAMP_LEN].copy_from_slice(&self.headers);
        // Small frames matter most for speed, so spare them the call to `memset`.
        if usize::from(self.len) > STAMP_LEN {
            out[STAMP_LEN..self.len.into()].fill(0);
        }
    }

    /// Changes the addresses of the copy at the start of `out`. They are whole for IPv4 and ARP,
    /// and the last four bytes for IPv6.
    #[inline]
    pub fn readdress(&self, out: &mut [u8], (source, destination): (u32, u32)) {
        let sum = (source >> 16) + (source & 0xffff) + (destination >> 16) + (destination & 0xffff);
        for checksum in &self.checksums {
            put(out, checksum.at, checksum.with(sum).to_be_bytes());
        }
        put(out, self.source_at, source.to_be_bytes());
        put(out, self.destination_at, destination.to_be_bytes());
    }
}

#[inline]
fn put<const N: usize>(headers: &mut [u8], at: u8, bytes: [u8; N]) {
    headers[usize::from(at)..usize::from(at) + N].copy_from_slice(&bytes);
}

impl Checksum {
    #[inline]
    fn with(&self, addresses: u32) -> u16 {
        let sum = addresses + u32::from(self.rest);
        // Adding the swapped halves leaves their sum, carry included, in the upper half.
        match !(sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16 {
            0 => self.zero,
            checksum => checksum,
        }
    }
}

fn address_offsets(shape: Shape) -> [u8; 2] {
    let offsets = match shape {
        Shape { protocol: Protocol::Arp, .. } => [14, 24],
        Shape { ipv6: true, .. } => [20, 36],
        Shape { ipv6: false, .. } => [12, 16],
    };
    offsets.map(|offset| shape.network_at() + offset)
}

/// Where the network and the transport checksums are, if they cover the addresses.
fn checksum_offsets(shape: Shape) -> [Option<u8>; 2] {
    let is_ipv4 = !shape.ipv6 && shape.protocol != Protocol::Arp;
    let transport = match shape.protocol {
        Protocol::Tcp => Some(16),
        Protocol::Udp => Some(6),
        Protocol::Icmp if shape.ipv6 => Some(2),
        Protocol::Icmp | Protocol::Arp => None,
    };
    [is_ipv4.then(|| shape.network_at() + 10), transport.map(|at| shape.transport_at() + at)]
}
