//! Routing tables: the longest prefix wins, then the lowest metric, then the first in the file.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use xdplane_vm::Route;

pub(super) const DEFAULT: u32 = 253;
pub(super) const MAIN: u32 = 254;
pub(super) const LOCAL: u32 = 255;

/// Routes to one prefix beyond this many could be reached only by asking for their interface.
const MOST_ALTERNATIVES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    pub metric: u32,
    /// `None` throws the lookup on to the next table.
    pub route: Option<Route>,
    pub interface: Option<u32>,
}

/// Each prefix has its entries in order of preference.
#[derive(Default)]
pub(super) struct Tables(BTreeMap<u32, JointPrefixMap<IpNet, Vec<Entry>>>);

impl Tables {
    /// Linux keeps IPv4's local routes within the main table, where a direct lookup meets them too.
    pub fn add(&mut self, table: u32, prefix: IpNet, entry: Entry) {
        let table = if table == LOCAL && prefix.addr().is_ipv4() { MAIN } else { table };
        let entries = self.0.entry(table).or_default().entry(prefix).or_default();
        if entries.contains(&entry) {
            return;
        }
        entries.reserve_exact(1);
        entries.insert(entries.partition_point(|other| other.metric <= entry.metric), entry);
        entries.truncate(MOST_ALTERNATIVES);
    }

    pub fn add_local(&mut self, prefix: IpNet, interface: Option<u32>) {
        self.add(LOCAL, prefix, Entry { metric: 0, route: Some(Route::Local), interface });
    }

    pub fn route(&self, to: IpAddr, table: Option<u32>, out: Option<u32>) -> Option<Route> {
        let order = match (table, to) {
            (Some(0), _) | (Some(LOCAL), IpAddr::V4(_)) => &[MAIN][..],
            (Some(_), _) => table.as_slice(),
            (None, IpAddr::V4(_)) => &[MAIN, DEFAULT],
            (None, IpAddr::V6(_)) => &[LOCAL, MAIN],
        };
        order.iter().find_map(|&table| self.best(table, to, out)?.route)
    }

    /// In IPv4 `out` rules routes out. In IPv6 it only decides between equals.
    fn best(&self, table: u32, to: IpAddr, out: Option<u32>) -> Option<&Entry> {
        let (table, host) = (self.0.get(&table)?, IpNet::from(to));
        let Some(out) = out else { return table.get_lpm(&host)?.1.first() };
        let suits = |entry: &&Entry| entry.interface.is_none_or(|interface| interface == out);
        if to.is_ipv4() {
            return table.cover_values(&host).filter_map(|all| all.iter().find(suits)).last();
        }
        let entries = table.get_lpm(&host)?.1;
        let first = entries.first()?;
        entries.iter().take_while(|entry| entry.metric == first.metric).find(suits).or(Some(first))
    }
}
