//! What a NIC reports with a packet, worked out from the frame as it arrives.

use xdplane_arena::Addr;

/// The key that the specification of receive-side scaling gives with its examples.
const KEY: [u8; 40] = [
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0,
    0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30, 0xf2, 0x0c,
    0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
];

/// The bits of `enum xdp_rss_hash_type`.
const OVER_IPV4: u32 = 1;
const OVER_IPV6: u32 = 1 << 1;
const OVER_PORTS: u32 = 1 << 3;
const OVER_TCP: u32 = 1 << 4;
const OVER_UDP: u32 = 1 << 5;

const MOST_TAGS: usize = 2;

/// The receive metadata of one frame.
#[derive(Clone, Copy, Debug)]
pub struct RxMetadata {
    /// The EtherType and the control information of its outer VLAN tag.
    pub vlan_tag: Option<[u16; 2]>,
    /// The addresses and any ports, and then zeroes, which do not change a Toeplitz hash.
    hashed: [u8; 36],
    /// Zero if it has no hash.
    hash_type: u32,
    /// How many of the frame's bytes decide the hash.
    pub(crate) used: u32,
}

impl RxMetadata {
    /// No more of a frame matters.
    pub(crate) const MOST_BYTES: usize = 14 + 4 * MOST_TAGS + 60 + 4;

    /// That of an Ethernet frame.
    pub fn of(frame: &[u8]) -> Self {
        let word = |at: usize| Some(u16::from_be_bytes(*frame.get(at..)?.first_chunk()?));
        let is_tag = |at| matches!(word(at), Some(0x8100 | 0x88a8));
        let vlan_tag = word(12).zip(word(14)).filter(|_| is_tag(12)).map(Into::into);
        let start = 14 + 4 * (0..MOST_TAGS).take_while(|tag| is_tag(12 + 4 * tag)).count();
        let mut this = Self { vlan_tag, hashed: [0; 36], hash_type: 0, used: start as u32 };
        let ip = frame.get(start..).unwrap_or_default();
        let (addresses, protocol, header_len) = match word(start - 2) {
            Some(0x0800) if ip.len() >= 20 => {
                this.hash_type = OVER_IPV4;
                let is_whole = word(start + 6).is_some_and(|fragment| fragment & 0x3fff == 0);
                (&ip[12..20], is_whole.then_some(ip[9]), (4 * usize::from(ip[0] & 15)).max(20))
            }
            Some(0x86dd) if ip.len() >= 40 => {
                this.hash_type = OVER_IPV6;
                (&ip[8..40], Some(ip[6]), 40)
            }
            _ => return this,
        };
        this.hashed[..addresses.len()].copy_from_slice(addresses);
        this.used += header_len as u32;
        if let (Some(protocol @ (6 | 17)), Some(ports)) =
            (protocol, ip.get(header_len..header_len + 4))
        {
            this.hashed[addresses.len()..][..4].copy_from_slice(ports);
            this.hash_type |= OVER_PORTS | if protocol == 6 { OVER_TCP } else { OVER_UDP };
            this.used += 4;
        }
        this
    }

    /// The Toeplitz hash of an IP packet, and its `enum xdp_rss_hash_type`.
    pub fn hash(&self) -> Option<[u32; 2]> {
        let mut hash = 0;
        for (byte, key) in self.hashed.iter().zip(KEY.windows(5)).filter(|(byte, _)| **byte != 0) {
            let window = key.iter().fold(0, |window, &byte| window << 8 | u64::from(byte));
            for bit in 0..8 {
                hash ^= (window >> (8 - bit)) as u32 * u32::from(byte >> (7 - bit) & 1);
            }
        }
        (self.hash_type != 0).then_some([hash, self.hash_type])
    }
}

/// A frame's metadata, with where the frame started. The program may move and change it.
pub(crate) type Arrival = (Addr, RxMetadata);
