//! The socket of a packet that has none: what its headers say of one.

use xdplane_abi::program_type::layout::{sk_buff, sock};
use xdplane_arena::{Addr, Arena};

use super::IpPacket;
use crate::analysis::ImageWords;
use crate::runtime::skb::headers::{SCTP, TCP, UDP, UDP_LITE, big_endian, transport};

/// Where the socket starts in the image.
const SOCKET: u32 = sk_buff::SIZE;

const ICMP: u32 = 1;
const ICMPV6: u32 = 58;

const ESTABLISHED: u32 = 1;
const SYN_SENT: u32 = 2;
const CLOSED: u32 = 7;
const LISTENING: u32 = 10;

/// One end of a socket.
#[derive(Clone, Copy, Default)]
struct End {
    /// Where its address is in the packet.
    address: Option<Addr>,
    port: u16,
}

pub(super) struct Endpoints {
    family: u32,
    local: End,
    remote: End,
    /// `SOCK_STREAM` and the like.
    kind: u32,
    protocol: u32,
    state: u32,
}

impl Endpoints {
    /// The socket of a test run on a frame that is not IP.
    pub const NONE: Self = {
        let end = End { address: None, port: 0 };
        Self { family: 0, local: end, remote: end, kind: 0, protocol: 0, state: CLOSED }
    };

    /// Linux's test run takes the source for the local end in either direction, and reads no port.
    pub fn of_test_run(data: Addr, IpPacket { is_ipv6, .. }: IpPacket) -> Self {
        let [local, remote] = if is_ipv6 { [8, 24] } else { [12, 16] }
            .map(|offset| End { address: Some(data + offset), port: 0 });
        Self { family: family(is_ipv6), local, remote, ..Self::NONE }
    }

    /// A connected socket, unless the packet is of a TCP handshake.
    pub fn implied(arena: &Arena, data: Addr, packet: IpPacket, egress: bool) -> Self {
        let (protocol, header) = transport(arena, data, packet.len, packet.is_ipv6);
        let kind = match protocol {
            TCP | SCTP => 1,
            UDP | UDP_LITE | ICMP | ICMPV6 => 2,
            _ => 3,
        };
        let mut ends =
            Self { kind, protocol, state: ESTABLISHED, ..Self::of_test_run(data, packet) };
        let has = |len: u32| header.filter(|header| header + len <= packet.len);
        if let Some(header) = has(4).filter(|_| matches!(protocol, TCP | UDP | SCTP | UDP_LITE)) {
            ends.local.port = big_endian(arena, data + header);
            ends.remote.port = big_endian(arena, data + header + 2);
        }
        if !egress {
            std::mem::swap(&mut ends.local, &mut ends.remote);
        }
        if let Some(header) = has(14).filter(|_| protocol == TCP) {
            let flags = arena.load(data + header + 13, 1);
            match (flags & 0x02 != 0, flags & 0x10 != 0) {
                (false, _) => {}
                // A listener receives the SYN and sends the answer to it.
                (true, acknowledges) if acknowledges == egress => {
                    (ends.state, ends.remote) = (LISTENING, End::default());
                }
                (true, _) => ends.state = SYN_SENT,
            }
        }
        ends
    }

    /// Whether any of these words belong to the socket, or to the context's copies of its fields.
    #[inline]
    pub fn are_in(words: ImageWords) -> bool {
        words.has_any(sk_buff::REMOTE_IP4, sk_buff::LOCAL_PORT + 4 - sk_buff::REMOTE_IP4)
            || words.has_any(SOCKET, sock::SIZE)
    }

    /// Fills in those of them that are `used`.
    #[inline(always)]
    pub fn write(&self, arena: &Arena, image: Addr, used: ImageWords) {
        let set = |offset, number: u32| {
            if used.has_any(offset, 4) {
                arena.store(image + offset, 4, number.into());
            }
        };
        set(sk_buff::LOCAL_PORT, self.local.port.into());
        set(sk_buff::REMOTE_PORT, u32::from(self.remote.port).to_be());
        set(SOCKET + sock::FAMILY, self.family);
        set(SOCKET + sock::TYPE, self.kind);
        set(SOCKET + sock::PROTOCOL, self.protocol);
        set(SOCKET + sock::SRC_PORT, self.local.port.into());
        set(SOCKET + sock::DST_PORT, self.remote.port.to_be().into());
        set(SOCKET + sock::STATE, self.state);
        set(SOCKET + sock::RX_QUEUE_MAPPING, u32::MAX);
        // Each field is an IPv4 address and an IPv6 one, of which the other family's is zero.
        let copy = |end: End, [ipv4, ipv6]: [u32; 2]| {
            if !used.has_any(ipv4, 4) && !used.has_any(ipv6, 16) {
                return;
            }
            let (short, long) = match end.address {
                Some(at) if self.family == family(true) => {
                    (0, [arena.load(at, 8), arena.load(at + 8, 8)])
                }
                Some(at) => (arena.load(at, 4), [0; 2]),
                None => (0, [0; 2]),
            };
            arena.store(image + ipv4, 4, short);
            for (at, word) in [(0, long[0]), (4, long[0] >> 32), (8, long[1]), (12, long[1] >> 32)]
            {
                arena.store(image + ipv6 + at, 4, word);
            }
        };
        copy(self.local, [SOCKET + sock::SRC_IP4, SOCKET + sock::SRC_IP6]);
        copy(self.remote, [SOCKET + sock::DST_IP4, SOCKET + sock::DST_IP6]);
        copy(self.local, [sk_buff::LOCAL_IP4, sk_buff::LOCAL_IP6]);
        copy(self.remote, [sk_buff::REMOTE_IP4, sk_buff::REMOTE_IP6]);
    }
}

/// `AF_INET` or `AF_INET6`.
#[inline]
pub(super) fn family(is_ipv6: bool) -> u32 {
    if is_ipv6 { 10 } else { 2 }
}

/// How many bytes of the frame at `start` go into the context, or into the socket as well.
pub(super) fn bytes_needed(arena: &Arena, start: Addr, packet: IpPacket, for_socket: bool) -> u32 {
    const UP_TO_LENGTH: u32 = 6;
    let addresses = if packet.is_ipv6 { 40 } else { 20 };
    let len = match transport(arena, start + packet.offset, packet.len, packet.is_ipv6) {
        _ if !for_socket => UP_TO_LENGTH,
        (TCP, Some(header)) => header + 14,
        (UDP | SCTP | UDP_LITE, Some(header)) => header + 4,
        (_, header) => header.unwrap_or(addresses).max(addresses),
    };
    packet.offset + len.min(packet.len)
}
