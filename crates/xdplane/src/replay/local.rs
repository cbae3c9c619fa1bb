//! The addresses of the host on which a capture was made, which tell its packets' directions.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::types::bail;
use crate::{Direction, Result};

/// IP prefixes and MAC addresses.
#[derive(Clone, Debug, Default)]
pub(crate) struct LocalAddresses {
    prefixes: Vec<IpNet>,
    pub macs: Vec<[u8; 6]>,
}

impl LocalAddresses {
    pub fn add(&mut self, text: &str) -> Result<()> {
        let prefix = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        match (prefix, mac(text)) {
            (Ok(prefix), _) => self.prefixes.push(prefix),
            (_, Some(mac)) => self.macs.push(mac),
            _ => bail!(
                BadArgument,
                "`{text}` is not an IP address, a prefix such as 10.0.0.0/8, or a MAC address such \
                 as 02:00:00:00:00:01"
            ),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.prefixes.is_empty() && self.macs.is_empty()
    }

    /// A frame from one of the addresses is outgoing, and any other incoming. `None` without any.
    pub fn direction_of(&self, frame: &[u8]) -> Option<Direction> {
        let is_in_prefix =
            |[source, _]: [IpAddr; 2]| self.prefixes.iter().any(|it| it.contains(&source));
        let is_ours = self.macs.iter().any(|mac| frame.get(6..12) == Some(mac))
            || xdplane_io::addresses(frame).is_some_and(is_in_prefix);
        (!self.is_empty()).then_some(Direction::new(is_ours))
    }
}

fn mac(text: &str) -> Option<[u8; 6]> {
    let byte = |digits: &str| hex::decode(digits).ok()?.try_into().ok().map(u8::from_be_bytes);
    text.split([':', '-']).map(byte).collect::<Option<Vec<_>>>()?.try_into().ok()
}
