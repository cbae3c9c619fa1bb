//! What a tc program's calls in a test run would have done to its packet.

use xdplane_abi::helper;
use xdplane_abi::verdict::tc;
use xdplane_kernel::SkbCall;
use xdplane_maps::{Destination, Target};
use xdplane_vm::skb::{Neighbour, SkbFields};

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
            fields.neighbour = Neighbour::new(&bytes);
        } else if helper == &helper::CLONE_REDIRECT {
            effects.clones.push((interface(arguments[1] as u32, arguments[2]), bytes));
        } else if helper == &helper::SKB_SET_TUNNEL_KEY {
            fields.tunnel.set(&bytes, arguments[3] as u8);
        } else if helper == &helper::SKB_VLAN_PUSH {
            effects.pushed_tag = true;
        } else {
            fields.tunnel.set_options(bytes);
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
