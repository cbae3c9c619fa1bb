//! What a tc program's calls in a test run would have done to its packet.

use std::net::IpAddr;

use xdplane_abi::helper;
use xdplane_abi::verdict::tc;
use xdplane_kernel::SkbCall;
use xdplane_maps::{Destination, Target};
use xdplane_vm::skb::{SkbFields, Tunnel};

#[derive(Default)]
pub(super) struct Effects {
    pub target: Target,
    pub clones: Vec<(Target, Vec<u8>)>,
    pub pushed_tag: bool,
}

/// Also sets the tunnel and the next hop in `fields`.
pub(super) fn apply(calls: Vec<SkbCall>, fields: &mut SkbFields) -> Effects {
    let mut effects = Effects::default();
    let has_succeeded = |call: &SkbCall| call.result == 0 || call.result == i64::from(tc::REDIRECT);
    for SkbCall { helper, arguments, bytes, .. } in calls.into_iter().filter(has_succeeded) {
        let index = arguments[0] as u32;
        if helper == &helper::REDIRECT {
            effects.target = interface(index, arguments[1]);
        } else if helper == &helper::REDIRECT_PEER {
            effects.target = Target::new(Destination::Peer(index));
        } else if helper == &helper::REDIRECT_NEIGH {
            effects.target = Target::new(Destination::Neighbour(index));
            fields.next_hop = next_hop(&bytes);
        } else if helper == &helper::CLONE_REDIRECT {
            effects.clones.push((interface(arguments[1] as u32, arguments[2]), bytes));
        } else if helper == &helper::SKB_SET_TUNNEL_KEY {
            fields.tunnel = Some(tunnel(bytes, arguments[3] as u8));
        } else if helper == &helper::SKB_VLAN_PUSH {
            effects.pushed_tag = true;
        } else if let Some(tunnel) = &mut fields.tunnel {
            tunnel.options = bytes;
        }
    }
    effects
}

fn interface(index: u32, flags: u64) -> Target {
    Target::new(if flags == 0 {
        Destination::Interface(index)
    } else {
        Destination::Ingress(index)
    })
}

/// From a `struct bpf_redir_neigh`.
fn next_hop(bytes: &[u8]) -> Option<IpAddr> {
    const AF_INET6: u32 = 10;
    let (family, address) = bytes.split_first_chunk()?;
    match u32::from_ne_bytes(*family) {
        AF_INET6 => Some((*address.first_chunk::<16>()?).into()),
        _ => Some((*address.first_chunk::<4>()?).into()),
    }
}

/// From a `struct bpf_tunnel_key`, which may be of an older and shorter form.
fn tunnel(mut key: Vec<u8>, flags: u8) -> Tunnel {
    const IPV6: u8 = 1;
    key.resize(44, 0);
    let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| key[at + byte]));
    let address = |at: usize| match flags & IPV6 {
        0 => IpAddr::from(word(at).to_be_bytes()),
        _ => IpAddr::from(std::array::from_fn::<u8, 16, _>(|byte| key[at + byte])),
    };
    Tunnel {
        id: word(0),
        remote: address(4),
        tos: key[20],
        ttl: key[21],
        label: word(24) & 0xf_ffff,
        local: address(28),
        flags,
        options: Vec::new(),
    }
}
