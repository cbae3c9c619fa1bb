//! Helpers that choose where a packet goes. As in Linux's test run, only the verdict shows.

use xdplane_maps::{Kind, Operation};

use super::Arg::{Map, Number};
use super::{Args, Helper, Outcome};
use crate::machine::Machine;

pub(super) const HELPERS: &[Helper] = &[
    Helper::new(23, &[Number, Number], redirect),
    Helper::new(51, &[Map, Number, Number], redirect_map),
];

const ABORTED: u64 = 0;
const REDIRECT: u64 = 4;

/// The verdict to give if the map has no such entry.
const FALLBACK: u64 = 3;
const BROADCAST: u64 = 1 << 3;
const EXCLUDE_INGRESS: u64 = 1 << 4;

fn redirect(_: &mut Machine<'_>, [_, flags, ..]: Args) -> Outcome {
    Ok(if flags == 0 { REDIRECT } else { ABORTED })
}

fn redirect_map(machine: &mut Machine<'_>, [map, key, flags, ..]: Args) -> Outcome {
    let map = machine.map(map, Operation::Redirect)?;
    let allowed = match map.definition().kind {
        Kind::DEVMAP | Kind::DEVMAP_HASH => FALLBACK | BROADCAST | EXCLUDE_INGRESS,
        _ => FALLBACK,
    };
    Ok(if flags & !allowed != 0 {
        ABORTED
    } else if flags & BROADCAST != 0 || map.contains(&(key as u32).to_le_bytes()) {
        REDIRECT
    } else {
        flags & FALLBACK
    })
}
