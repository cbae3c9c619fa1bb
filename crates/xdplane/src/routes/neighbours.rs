//! Neighbours, as `ip neigh` prints them.

use std::collections::HashMap;
use std::net::IpAddr;

use rustc_hash::FxBuildHasher;

use super::links::Links;
use super::words::{self, Problem, Words};

const RESOLVED: [&str; 6] = ["REACHABLE", "STALE", "DELAY", "PROBE", "PERMANENT", "NOARP"];
const UNRESOLVED: [&str; 4] = ["INCOMPLETE", "FAILED", "NONE", "proxy"];

/// An interface and an address on its link, with the MAC address.
type Neighbour = ((u32, IpAddr), [u8; 6]);

/// It is searched for every forwarded packet, so it has a quick hash.
pub(super) type Neighbours = HashMap<(u32, IpAddr), [u8; 6], FxBuildHasher>;

/// Whether the word shows that its line is a neighbour, and not a route to one host.
pub(super) fn is_telltale(word: &str) -> bool {
    word == "lladdr" || RESOLVED.contains(&word) || UNRESOLVED.contains(&word)
}

/// `None` for a neighbour whose MAC address is not known.
pub(super) fn parse(mut words: Words<'_>, links: &Links) -> Result<Option<Neighbour>, Problem> {
    let address = words::parse(words.next().unwrap_or_default(), "one neighbour's address")?;
    let (mut interface, mut mac, mut is_resolved) = (None, [0; 6], true);
    while let Some(word) = words.next() {
        match word {
            "dev" => interface = Some(links.index_of(words.value(word)?)?),
            "lladdr" => mac = words.mac(word)?,
            _ => is_resolved &= !UNRESOLVED.contains(&word),
        }
    }
    let interface = interface.ok_or("a neighbour needs an interface; add `dev NAME`")?;
    Ok(is_resolved.then_some(((interface, address), mac)))
}
