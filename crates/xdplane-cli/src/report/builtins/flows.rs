//! The table of `flows`. The layouts are those of `struct flow` and `struct totals` in its source.

use std::cmp::Reverse;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use xdplane::Map;

use super::protocols::protocol_name;
use crate::format::Table;
use crate::format::numbers::{counted, grouped};

const LARGEST_SHOWN: usize = 5;

/// `untracked` is the value of the global of that name.
pub fn describe(map: &Map, untracked: &[u8]) -> Result<String> {
    let (keys, mut largest) = (map.keys()?, Vec::new());
    for key in &keys {
        let flow = map.get(key)?.and_then(|totals| Flow::decode(key, &totals));
        largest.push(flow.context("the map of flows has an unknown layout")?);
        largest.sort();
        largest.truncate(LARGEST_SHOWN);
    }
    let row = |flow: Flow| [flow.to_string(), grouped(flow.packets.0), grouped(flow.bytes.0)];
    let mut lines = vec![counted(keys.len() as u64, "flow")];
    lines
        .extend(Table::new(["Largest", "Packets", "Bytes"], largest.into_iter().map(row)).render());
    if let Some(untracked @ 1..) = field(untracked, 0).map(u64::from_ne_bytes) {
        let (packets, map) = (counted(untracked, "packet"), map.name());
        lines.push(format!("{packets} found the map full; raise it with --map-size {map}=N"));
    }
    Ok(lines.join("\n"))
}

/// Sorts the largest first. Ties are ordered by their other fields, not by the map's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    bytes: Reverse<u64>,
    packets: Reverse<u64>,
    protocol: u8,
    source: SocketAddr,
    destination: SocketAddr,
}

impl Flow {
    fn decode(key: &[u8], totals: &[u8]) -> Option<Self> {
        let endpoint = |address_at, port_at| {
            let address: IpAddr = Ipv6Addr::from(field::<16>(key, address_at)?).to_canonical();
            Some(SocketAddr::new(address, u16::from_be_bytes(field(key, port_at)?)))
        };
        Some(Self {
            packets: Reverse(u64::from_ne_bytes(field(totals, 0)?)),
            bytes: Reverse(u64::from_ne_bytes(field(totals, 8)?)),
            source: endpoint(0, 32)?,
            destination: endpoint(16, 34)?,
            protocol: *key.get(36)?,
        })
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match protocol_name(self.protocol) {
            Some(name) => f.write_str(name)?,
            None => write!(f, "proto {}", self.protocol)?,
        }
        match (self.source, self.destination) {
            (from, to) if (from.port(), to.port()) == (0, 0) => {
                write!(f, " {} > {}", from.ip(), to.ip())
            }
            (from, to) => write!(f, " {from} > {to}"),
        }
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
