//! The counters of `count`.

use std::cmp::Reverse;

use anyhow::Result;
use xdplane::{Engine, Map};

use crate::format::Table;

pub struct Count(Map);

impl Count {
    /// `prefix` qualifies its names in a chain.
    pub fn new(engine: &Engine, prefix: &str) -> Result<Self> {
        Ok(Self(engine.map(&format!("{prefix}protocols"))?))
    }

    /// Those with any packets, by number.
    pub fn protocols(&self) -> Vec<(u8, u64)> {
        let packets = |number: u8| self.0.sum(u32::from(number).to_ne_bytes()).ok().flatten();
        let counted = (0..=u8::MAX).filter_map(|number| Some((number, packets(number)?)));
        counted.filter(|&(_, packets)| packets > 0).collect()
    }

    pub fn table(&self, ran: u64) -> Table {
        let mut protocols = self.protocols();
        protocols.sort_by_key(|&(_, packets)| Reverse(packets));
        let others = ran.saturating_sub(protocols.iter().map(|(_, packets)| packets).sum());
        let label = |number| format!("{number:>3} {}", protocol_name(number).unwrap_or_default());
        let rows = protocols.into_iter().map(|(number, packets)| (label(number), packets));
        Table::of_shares("Protocol", rows.chain([("    not IP".into(), others)]), ran)
    }
}

/// The names of the protocols that are met in practice.
pub fn protocol_name(number: u8) -> Option<&'static str> {
    Some(match number {
        0 => "IPv6 hop-by-hop",
        1 => "ICMP",
        2 => "IGMP",
        4 => "IP in IP",
        6 => "TCP",
        17 => "UDP",
        33 => "DCCP",
        41 => "IPv6 in IP",
        43 => "IPv6 routing",
        44 => "IPv6 fragment",
        46 => "RSVP",
        47 => "GRE",
        50 => "ESP",
        51 => "AH",
        58 => "ICMPv6",
        59 => "IPv6 no next header",
        60 => "IPv6 options",
        88 => "EIGRP",
        89 => "OSPF",
        103 => "PIM",
        112 => "VRRP",
        115 => "L2TP",
        132 => "SCTP",
        136 => "UDP-Lite",
        137 => "MPLS in IP",
        _ => return None,
    })
}
