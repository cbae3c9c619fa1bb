//! What Linux keeps beside a packet's bytes, as far as tc programs can see or change it.

use std::net::IpAddr;

use xdplane_abi::program_type::layout::sk_buff;
use xdplane_arena::{Addr, Arena};
use xdplane_maps::Target;

use super::TunnelKey;

/// The fields of a socket buffer that last from one tc program to the next. Generated code reads and
/// writes some of them, so those have fixed layouts.
#[derive(Clone, Debug, Default)]
pub struct SkbFields {
    /// The outer VLAN tag.
    pub vlan: Option<Vlan>,
    /// What a tunnel device is to put around the packet.
    pub tunnel: TunnelKey,
    /// The neighbour that `bpf_redirect_neigh` was given.
    pub neighbour: Neighbour,
    /// `skb->queue_mapping`
    pub queue_mapping: u16,
    /// `skb->tc_index`
    pub tc_index: u16,
    /// `skb->tc_classid`
    pub tc_classid: u16,
    /// `skb->cb`
    pub cb: [u32; 5],
    /// The EtherType after `vlan`, which need not be the one in the bytes.
    pub(crate) protocol: u16,
    pub(crate) packet_type: u8,
    pub(crate) tstamp_type: u8,
    pub(crate) hash: Hash,
    /// The offsets of the headers. The second is zero until a helper has added a tunnel.
    pub(crate) network: u32,
    pub(crate) transport: u32,
    pub(crate) is_encapsulated: bool,
    /// It is longer than the link allows, so it stands for several segments.
    pub(crate) is_gso: bool,
    /// How many checksums a program has declared verified.
    pub(crate) verified_checksums: u8,
    pub(crate) wire_len: u32,
}

/// `skb->hash`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Hash {
    #[default]
    None = Self::NONE,
    /// The NIC or the socket has given it one, which is worked out when a program needs it.
    OfFlow = 1,
    Is(u32) = Self::IS,
}

impl Hash {
    pub(crate) const NONE: u32 = 0;
    pub(crate) const IS: u32 = 2;
}

/// A `struct bpf_redir_neigh`, if the program has given one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbour {
    pub(crate) is_given: bool,
    bytes: [u8; Self::BYTES as usize],
}

impl Neighbour {
    pub(crate) const BYTES: u32 = 20;

    /// None, unless `bytes` start with a whole one.
    pub fn new(bytes: &[u8]) -> Self {
        bytes.first_chunk().map_or_else(Self::default, |&bytes| Self { is_given: true, bytes })
    }

    /// Its address.
    pub fn address(&self) -> Option<IpAddr> {
        const AF_INET6: u32 = 10;
        let (family, address) = self.bytes.split_first_chunk().filter(|_| self.is_given)?;
        Some(match u32::from_le_bytes(*family) {
            AF_INET6 => (*address.first_chunk::<16>()?).into(),
            _ => (*address.first_chunk::<4>()?).into(),
        })
    }
}

/// A VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vlan {
    /// Its EtherType.
    pub protocol: u16,
    /// Its priority and id.
    pub tci: u16,
}

impl Vlan {
    pub(crate) const BYTES: u32 = 4;
    /// 802.1Q, then 802.1ad.
    pub(crate) const PROTOCOLS: [u16; 2] = [0x8100, 0x88a8];

    /// As it lies in a frame.
    pub(crate) fn to_bytes(self) -> [u8; 4] {
        (u32::from(self.protocol) << 16 | u32::from(self.tci)).to_be_bytes()
    }
}

/// A copy of a packet that `bpf_clone_redirect` has sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cloned {
    /// The index of the packet in its batch.
    pub frame: usize,
    /// Where the copy goes.
    pub target: Target,
    /// The packet as it was at the call.
    pub bytes: Vec<u8>,
}

impl SkbFields {
    /// Gives `set` the offset and the value of each word of the context that helpers can change.
    #[inline(always)]
    pub(crate) fn for_each_word(&self, len: u32, mut set: impl FnMut(u32, u32)) {
        set(sk_buff::LEN, len);
        set(sk_buff::PKT_TYPE, self.packet_type.into());
        set(sk_buff::PROTOCOL, self.protocol.to_be().into());
        set(sk_buff::VLAN_PRESENT, self.vlan.is_some().into());
        set(sk_buff::VLAN_TCI, self.vlan.map_or(0, |vlan| vlan.tci).into());
        set(sk_buff::VLAN_PROTO, self.vlan.map_or(0, |vlan| vlan.protocol.to_be()).into());
        set(sk_buff::HASH, if let Hash::Is(hash) = self.hash { hash } else { 0 });
        set(sk_buff::TSTAMP_TYPE, self.tstamp_type.into());
    }
}

/// Where the image keeps the last valid `queue_mapping`: in a field that programs cannot read.
pub(crate) const VALID_QUEUE: u32 = sk_buff::FLOW_KEYS;

/// Takes in any store to a field that has only 16 bits in Linux. Leaves the field's true value in the
/// image, and returns it. A queue that does not fit is ignored.
pub(crate) fn settle(arena: &Arena, image: Addr, offset: u32) -> u16 {
    let field = image + (offset & !3);
    let mut value = arena.load(field, 4);
    if field == image + sk_buff::QUEUE_MAPPING {
        if value < u16::MAX.into() {
            arena.store(image + VALID_QUEUE, 4, value);
        }
        value = arena.load(image + VALID_QUEUE, 4);
    }
    arena.store(field, 4, value & 0xffff);
    value as u16
}
