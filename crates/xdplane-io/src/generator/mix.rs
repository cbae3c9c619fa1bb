//! The shares of protocols in generated traffic.

use std::fmt;
use std::str::FromStr;

use super::TrafficError;

const NAMES: [&str; 6] = ["tcp", "udp", "icmp", "arp", "ipv6", "vlan"];
const MAX_WEIGHT: u32 = 1_000_000;

/// Which protocols traffic holds, written as in `udp=60,tcp=30,icmp=10,ipv6=20,vlan=5`.
///
/// - `tcp`, `udp`, `icmp` and `arp` take weights, which need not add up to 100. Those left out get
///   none; if all are left out, the default weights apply.
/// - `ipv6` and `vlan` take the percentage of flows that use IPv6, or a VLAN tag. Left out, it is 0.
/// - A name alone means 100, so `udp` is all UDP over IPv4, and `tcp,udp,ipv6` an even mix on IPv6.
///
/// The default is `tcp=60,udp=35,icmp=4,arp=1,ipv6=20,vlan=10`. A flow keeps to one protocol, so
/// the shares are only as fine as the number of flows allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mix {
    pub(super) tcp: u32,
    pub(super) udp: u32,
    pub(super) icmp: u32,
    pub(super) arp: u32,
    pub(super) ipv6: u32,
    pub(super) vlan: u32,
}

impl Default for Mix {
    fn default() -> Self {
        Self { tcp: 60, udp: 35, icmp: 4, arp: 1, ipv6: 20, vlan: 10 }
    }
}

impl Mix {
    pub(super) fn ip_weight(&self) -> u32 {
        self.tcp + self.udp + self.icmp
    }
}

impl FromStr for Mix {
    type Err = TrafficError;

    fn from_str(text: &str) -> Result<Self, TrafficError> {
        let mut shares = [None; NAMES.len()];
        for part in text.split(',') {
            let (index, share) = parse_part(part.trim())?;
            if shares[index].replace(share).is_some() {
                return Err(TrafficError::MixRepeat(NAMES[index].into()));
            }
        }
        let [tcp, udp, icmp, arp, ipv6, vlan] = shares.map(|share| share.unwrap_or(0));
        match shares {
            [None, None, None, None, ..] => Ok(Self { ipv6, vlan, ..Self::default() }),
            _ if tcp + udp + icmp + arp == 0 => Err(TrafficError::MixEmpty),
            _ => Ok(Self { tcp, udp, icmp, arp, ipv6, vlan }),
        }
    }
}

/// The name's place in `NAMES`, and its number.
fn parse_part(part: &str) -> Result<(usize, u32), TrafficError> {
    let (name, number) = part.split_once('=').unwrap_or((part, "100"));
    let index = NAMES
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| TrafficError::MixName(name.into()))?;
    let max = if matches!(NAMES[index], "ipv6" | "vlan") { 100 } else { MAX_WEIGHT };
    match number.trim().trim_end_matches('%').parse() {
        Ok(share) if share <= max => Ok((index, share)),
        _ => Err(TrafficError::MixShare { part: part.into(), max }),
    }
}

impl fmt::Display for Mix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shares = [self.tcp, self.udp, self.icmp, self.arp, self.ipv6, self.vlan];
        let present = NAMES.iter().zip(shares).filter(|&(_, share)| share > 0);
        let parts: Vec<_> = present.map(|(name, share)| format!("{name}={share}")).collect();
        f.write_str(&parts.join(","))
    }
}
