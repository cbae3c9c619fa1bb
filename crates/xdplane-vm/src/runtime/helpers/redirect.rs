//! Helpers that choose where a packet goes. They note it in the frame for whoever sends it on.

use xdplane_abi::helper;
use xdplane_abi::map_type::{Operation, TargetKind};
use xdplane_abi::verdict::xdp;
use xdplane_maps::{Destination, Target};

use super::{Args, Functions, Outcome};
use crate::runtime::Machine;

pub(super) static FUNCTIONS: Functions =
    &[(&helper::REDIRECT, redirect), (&helper::REDIRECT_MAP, redirect_map)];

const ABORTED: u64 = xdp::ABORTED as u64;
pub(crate) const REDIRECT: u64 = xdp::REDIRECT as u64;

/// The verdict to give if the map has no such entry.
pub(crate) const FALLBACK: u64 = 3;
const BROADCAST: u64 = 1 << 3;
const EXCLUDE_INGRESS: u64 = 1 << 4;

fn redirect(machine: &mut Machine<'_>, [index, flags, ..]: Args) -> Outcome {
    if flags != 0 {
        return Ok(ABORTED);
    }
    machine.frame.target = Target::new(Destination::Interface(index as u32));
    Ok(REDIRECT)
}

fn redirect_map(machine: &mut Machine<'_>, [handle, key, flags, ..]: Args) -> Outcome {
    let map = machine.map(handle, Operation::Redirect)?;
    if !accepts(map, flags) {
        return Ok(ABORTED);
    }
    let target = broadcast(handle as u32, flags).unwrap_or_else(|| map.target(key as u32));
    machine.frame.target = target;
    Ok(if target == Target::default() { flags & FALLBACK } else { REDIRECT })
}

pub(crate) fn accepts(map: &xdplane_maps::Map, flags: u64) -> bool {
    let allowed = match map.definition().kind.targets() {
        Some(TargetKind::Interface) => FALLBACK | BROADCAST | EXCLUDE_INGRESS,
        _ => FALLBACK,
    };
    flags & !allowed == 0
}

/// The target, if the flags ask for all of a map's interfaces.
pub fn broadcast(map: u32, flags: u64) -> Option<Target> {
    match (flags & BROADCAST, flags & EXCLUDE_INGRESS) {
        (0, _) => None,
        (_, 0) => Some(Target::new(Destination::Broadcast(map))),
        _ => Some(Target::new(Destination::BroadcastToOthers(map))),
    }
}
