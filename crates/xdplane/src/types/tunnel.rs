//! The tunnel that a tc program has chosen for a packet.

use std::fmt;
use std::net::IpAddr;

/// What a tunnel device in external mode is to put around a packet. It displays as
/// `id 7 to 192.0.2.1`, followed by each other field that is set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tunnel {
    /// The VNI or the key.
    pub id: u32,
    /// The far end.
    pub remote: IpAddr,
    /// The near end, if the program chose one.
    pub local: Option<IpAddr>,
    /// The outer header's type of service.
    pub tos: u8,
    /// Its time to live.
    pub ttl: u8,
    /// Its IPv6 flow label.
    pub label: u32,
    /// The flags that `bpf_skb_set_tunnel_key` was given.
    pub flags: u64,
    /// What `bpf_skb_set_tunnel_opt` was given.
    pub options: Vec<u8>,
}

impl Tunnel {
    pub(crate) fn new(tunnel: xdplane_vm::skb::Tunnel) -> Self {
        let xdplane_vm::skb::Tunnel { id, remote, local, tos, ttl, label, flags, options } = tunnel;
        let local = Some(local).filter(|address| !address.is_unspecified());
        Self { id, remote, local, tos, ttl, label, flags: flags.into(), options }
    }
}

impl fmt::Display for Tunnel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, remote, local, tos, ttl, label, flags, options } = self;
        write!(f, "id {id} to {remote}")?;
        local.iter().try_for_each(|local| write!(f, " from {local}"))?;
        let numbers = [
            ("tos", (*tos).into()),
            ("ttl", (*ttl).into()),
            ("label", (*label).into()),
            ("flags", *flags),
        ];
        for (name, value) in numbers.into_iter().filter(|&(_, value)| value != 0) {
            write!(f, ", {name} {value}")?;
        }
        if options.is_empty() { Ok(()) } else { write!(f, ", options {}", hex::encode(options)) }
    }
}
