//! The key and the options that a tunnel device puts around a packet.

use std::net::IpAddr;

/// The flags of `bpf_skb_set_tunnel_key`.
pub(crate) mod flag {
    pub(crate) const IPV6: u8 = 1;
    pub(crate) const ZERO_CHECKSUM: u8 = 1 << 1;
    pub(crate) const DO_NOT_FRAGMENT: u8 = 1 << 2;
    pub(crate) const SEQUENCE: u8 = 1 << 3;
    pub(crate) const NO_KEY: u8 = 1 << 4;
    pub(crate) const ALL: u8 = (1 << 5) - 1;
}

/// `struct bpf_tunnel_key`.
pub(crate) mod key {
    pub(crate) const ID: u32 = 0;
    pub(crate) const REMOTE: u32 = 4;
    pub(crate) const TOS: u32 = 20;
    pub(crate) const TTL: u32 = 21;
    pub(crate) const FLAGS: u32 = 22;
    pub(crate) const LABEL: u32 = 24;
    pub(crate) const LOCAL: u32 = 28;
    pub(crate) const SIZE: u32 = 44;
    /// The structure has grown, and each size that it has had is still valid.
    pub(crate) const SIZES: [u32; 5] = [SIZE, LOCAL, LABEL, FLAGS, SHORTEST];
    pub(crate) const SHORTEST: u32 = 8;
}

/// The key as the program gave it, so that setting it is only a copy.
#[derive(Clone, Debug, Default)]
pub struct TunnelKey {
    /// The structure, padded with zeroes. The flags and the state are in the last word's upper half.
    pub(crate) words: [u64; Self::WORDS],
    /// They count only if the state says so.
    options: Vec<u8>,
}

/// What `bpf_skb_set_tunnel_key` and `bpf_skb_set_tunnel_opt` have set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tunnel {
    /// The VNI or the key.
    pub id: u32,
    /// The far end.
    pub remote: IpAddr,
    /// The near end, unless it is unspecified.
    pub local: IpAddr,
    /// The outer header's type of service.
    pub tos: u8,
    /// Its time to live.
    pub ttl: u8,
    /// Its IPv6 flow label.
    pub label: u32,
    /// The flags that `bpf_skb_set_tunnel_key` was given.
    pub flags: u8,
    /// Geneve's options, for example.
    pub options: Vec<u8>,
}

impl TunnelKey {
    pub(crate) const WORDS: usize = 6;
    /// Of the last word.
    pub(crate) const FLAGS_SHIFT: u32 = 32;
    pub(crate) const IS_SET: u64 = 1 << 40;
    const HAS_OPTIONS: u64 = 1 << 41;

    /// Takes a `struct bpf_tunnel_key` of any size that Linux knows, and drops the options.
    pub fn set(&mut self, key: &[u8], flags: u8) {
        let mut bytes = [[0; 8]; Self::WORDS];
        let len = key.len().min(key::SIZE as usize);
        bytes.as_flattened_mut()[..len].copy_from_slice(&key[..len]);
        self.words = bytes.map(u64::from_le_bytes);
        self.words[Self::WORDS - 1] |= u64::from(flags) << Self::FLAGS_SHIFT | Self::IS_SET;
    }

    /// Adds options to a key that is set.
    pub fn set_options(&mut self, options: Vec<u8>) {
        self.words[Self::WORDS - 1] |= Self::HAS_OPTIONS;
        self.options = options;
    }

    pub(crate) fn is_set(&self) -> bool {
        self.words[Self::WORDS - 1] & Self::IS_SET != 0
    }

    /// Its fields, if it is set.
    pub fn get(&self) -> Option<Tunnel> {
        let last = self.is_set().then_some(self.words[Self::WORDS - 1])?;
        let (bytes, flags) = (self.words.map(u64::to_le_bytes), (last >> Self::FLAGS_SHIFT) as u8);
        let byte = |at: u32| bytes.as_flattened()[at as usize];
        let word = |at: u32| u32::from_le_bytes(std::array::from_fn(|i| byte(at + i as u32)));
        let address = |at: u32| match flags & flag::IPV6 {
            0 => IpAddr::from(word(at).to_be_bytes()),
            _ => IpAddr::from(std::array::from_fn::<u8, 16, _>(|i| byte(at + i as u32))),
        };
        Some(Tunnel {
            id: word(key::ID),
            remote: address(key::REMOTE),
            local: address(key::LOCAL),
            tos: byte(key::TOS),
            ttl: byte(key::TTL),
            label: word(key::LABEL) & 0xf_ffff,
            flags,
            options: if last & Self::HAS_OPTIONS == 0 { Vec::new() } else { self.options.clone() },
        })
    }
}
