//! Helpers that choose where a socket buffer goes, or send a copy of it.

use xdplane_abi::verdict::tc;
use xdplane_abi::{Errno, helper};
use xdplane_maps::{Destination, Target};

use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::Machine;
use crate::runtime::helpers::{Args, Functions, Outcome};
use crate::runtime::skb::{Cloned, Neighbour, Owner};

pub(in crate::runtime::helpers) static FUNCTIONS: Functions = &[
    (&helper::TC_REDIRECT, |machine, [index, flags, ..]| {
        Ok(choose(machine, destination(index as u32, flags)))
    }),
    (&helper::REDIRECT_PEER, redirect_to_peer),
    (&helper::REDIRECT_NEIGH, redirect_to_neighbour),
    (&helper::CLONE_REDIRECT, clone),
];

/// The most copies of one packet, and the most bytes in them.
const MAX_CLONES: usize = 1024;
const MAX_CLONED_BYTES: usize = 4 << 20;

/// What `bpf_redirect` makes of its arguments, unless the flags are invalid.
fn destination(index: u32, flags: u64) -> Option<Destination> {
    match flags {
        0 => Some(Destination::Interface(index)),
        1 => Some(Destination::Ingress(index)),
        _ => None,
    }
}

fn choose(machine: &mut Machine<'_>, destination: Option<Destination>) -> u64 {
    let Some(destination) = destination else { return tc::SHOT as u64 };
    machine.frame.target = Target::new(destination);
    tc::REDIRECT as u64
}

/// Linux drops a packet that is sent to a peer on egress.
fn redirect_to_peer(machine: &mut Machine<'_>, [index, flags, ..]: Args) -> Outcome {
    let state = &machine.cpu.skb;
    let is_lost = state.owner != Owner::TestRun && state.current.is_some_and(|it| it.egress);
    let to = if is_lost { Destination::Nowhere } else { Destination::Peer(index as u32) };
    Ok(choose(machine, (flags == 0).then_some(to)))
}

fn redirect_to_neighbour(
    machine: &mut Machine<'_>,
    [index, given, len, flags, _]: Args,
) -> Outcome {
    let (given, len) = (machine.memory(given, len as u32, AccessKind::Read)?, len as u32);
    if flags != 0 || (1..Neighbour::BYTES).contains(&len) {
        return Ok(choose(machine, None));
    }
    let bytes = &mut [0; Neighbour::BYTES as usize][..len.min(Neighbour::BYTES) as usize];
    machine.arena().read(given, bytes);
    machine.skb(pointer::CONTEXT)?.fields.neighbour = Neighbour::new(bytes);
    Ok(choose(machine, Some(Destination::Neighbour(index as u32))))
}

/// Like a redirect, it takes an interface to exist if the host's are not known.
fn clone(machine: &mut Machine<'_>, [context, index, flags, ..]: Args) -> Outcome {
    let (network, index) = (&machine.resources.network, index as u32);
    let exists = index != 0 && (!network.is_known() || network.interface(index).is_some());
    let skb = machine.skb(context)?;
    let Some(destination) = destination(index, flags).filter(|_| exists) else {
        return Ok(Errno::EINVAL.negated());
    };
    let (data, size, tag) = (skb.frame.data, skb.frame.size(), skb.fields.vlan);
    let frame = machine.cpu.packet as usize;
    let own = machine.cpu.skb.clones.iter().rev().take_while(|it| it.frame == frame);
    let (count, len) =
        own.fold((1, size as usize), |(count, len), it| (count + 1, len + it.bytes.len()));
    if count > MAX_CLONES || len > MAX_CLONED_BYTES {
        return Ok(Errno::ENOMEM.negated());
    }
    let mut bytes = vec![0; size as usize];
    machine.access_packet(data, size);
    machine.arena().read(data, &mut bytes);
    let tag = tag.filter(|_| machine.cpu.skb.owner != Owner::TestRun);
    bytes.splice(12..12, tag.into_iter().flat_map(|tag| tag.to_bytes()));
    machine.cpu.skb.clones.push(Cloned { frame, target: Target::new(destination), bytes });
    Ok(0)
}
