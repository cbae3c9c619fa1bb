//! Routing tables: the longest prefix wins, then the lowest metric, then the first in the file.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use xdplane_vm::{Lookup, Route, Unknown};

use super::words::{Problem, quoted};

pub(super) const DEFAULT: u32 = 253;
pub(super) const MAIN: u32 = 254;
pub(super) const LOCAL: u32 = 255;

/// Routes to one prefix beyond this many could be reached only by asking for their interface.
const MOST_ALTERNATIVES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct RouteEntry {
    pub metric: u32,
    /// `None` for a `throw` route, which continues the lookup in the next table.
    pub route: Option<Route>,
    pub interface: Option<u32>,
    /// Why a host may answer otherwise.
    pub unknown: Option<Unknown>,
}

/// A route, and why the host's answer may differ.
pub(super) type Answer = (Option<Route>, Option<Unknown>);

/// A route that only packets from some sources, or with a TOS, take.
pub(super) struct Selective {
    pub table: u32,
    pub prefix: IpNet,
    /// `None` if it goes by the TOS.
    pub from: Option<IpNet>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// Each prefix has its entries in order of preference.
    all: BTreeMap<u32, JointPrefixMap<IpNet, Vec<RouteEntry>>>,
    pub selective: Vec<Selective>,
    /// Linux keeps IPv4's local routes within the main table, where a direct lookup meets them too,
    /// until IPv4 has a rule beyond the usual ones. Set this before adding routes.
    pub keeps_local_apart: bool,
}

pub(super) fn number(word: &str) -> Result<u32, Problem> {
    match word {
        "main" => Ok(MAIN),
        "local" => Ok(LOCAL),
        "default" => Ok(DEFAULT),
        _ => word.parse().map_err(|_| {
            format!(
                "programs know tables by number; replace {} with its number, as `ip -N` does",
                quoted(word)
            )
        }),
    }
}

impl RouteEntry {
    fn has_gateway(&self) -> bool {
        matches!(self.route, Some(Route::Forward(hop)) if hop.gateway.is_some())
    }
}

impl Tables {
    fn is_within_main(&self, table: u32, address: IpAddr) -> bool {
        table == LOCAL && address.is_ipv4() && !self.keeps_local_apart
    }

    pub fn add(&mut self, table: u32, prefix: IpNet, mut entry: RouteEntry) {
        let table = if self.is_within_main(table, prefix.addr()) { MAIN } else { table };
        let entries = self.all.entry(table).or_default().entry(prefix).or_default();
        if entries.iter().any(|other| RouteEntry { unknown: entry.unknown, ..*other } == entry) {
            return;
        }
        // IPv6 chooses among routers of one metric by a hash, or by which of them answers.
        if prefix.addr().is_ipv6() && entry.has_gateway() {
            for peer in
                entries.iter_mut().filter(|it| it.metric == entry.metric && it.has_gateway())
            {
                [peer.unknown, entry.unknown] = [Some(Unknown::Multipath); 2];
            }
        }
        entries.reserve_exact(1);
        entries.insert(entries.partition_point(|other| other.metric <= entry.metric), entry);
        entries.truncate(MOST_ALTERNATIVES);
    }

    pub fn add_local(&mut self, prefix: IpNet, interface: Option<u32>) {
        let entry = RouteEntry { metric: 0, route: Some(Route::Local), interface, unknown: None };
        self.add(LOCAL, prefix, entry);
    }

    /// A table of which nothing was given may be empty, or may have been left out.
    pub fn is_known(&self, table: u32) -> bool {
        (DEFAULT..=LOCAL).contains(&table) || self.all.contains_key(&table)
    }

    pub fn route(&self, to: IpAddr, table: Option<u32>, out: Option<u32>) -> Option<Route> {
        self.order(&table, to).iter().find_map(|&table| self.best(table, to, out)?.route)
    }

    /// In the lookup's own table, or else by the usual rules.
    pub fn look_up(&self, lookup: &Lookup) -> Answer {
        let mut tables = self.order(&lookup.table, lookup.destination).iter();
        tables.find_map(|&table| self.in_table(table, lookup)).unwrap_or_default()
    }

    /// `None` if the table leaves the lookup to the next.
    pub fn in_table(&self, table: u32, lookup: &Lookup) -> Option<Answer> {
        let (to, out) = (lookup.destination, lookup.is_output.then_some(lookup.interface));
        let (route, unknown) =
            self.best(table, to, out).map(|it| (it.route, it.unknown)).unwrap_or_default();
        let unknown = unknown.filter(|&why| why != Unknown::SourceAddress || lookup.wants_source);
        let may_select = |it: &Selective| {
            (it.table == table && it.prefix.contains(&to))
                && it.from.map_or(lookup.tos != 0, |from| from.contains(&lookup.source))
        };
        let is_selected = route != Some(Route::Local) && self.selective.iter().any(may_select);
        let unknown = unknown.or(is_selected.then_some(Unknown::RoutingPolicy));
        (route.is_some() || unknown.is_some()).then_some((route, unknown))
    }

    /// In IPv4, `out` excludes other interfaces' routes. In IPv6 it only breaks ties.
    fn best(&self, table: u32, to: IpAddr, out: Option<u32>) -> Option<&RouteEntry> {
        let (table, host) = (self.all.get(&table)?, IpNet::from(to));
        let Some(out) = out else { return table.get_lpm(&host)?.1.first() };
        let suits = |entry: &&RouteEntry| entry.interface.is_none_or(|interface| interface == out);
        if to.is_ipv4() {
            return table.cover_values(&host).filter_map(|all| all.iter().find(suits)).last();
        }
        let entries = table.get_lpm(&host)?.1;
        let first = entries.first()?;
        entries.iter().take_while(|entry| entry.metric == first.metric).find(suits).or(Some(first))
    }

    /// The tables to look in, for one that was asked for or by the usual rules.
    fn order<'a>(&self, table: &'a Option<u32>, to: IpAddr) -> &'a [u32] {
        match (*table, to) {
            (Some(table), _) if table == 0 || self.is_within_main(table, to) => &[MAIN],
            (Some(_), _) => table.as_slice(),
            (None, IpAddr::V4(_)) => &[MAIN, DEFAULT],
            (None, IpAddr::V6(_)) => &[LOCAL, MAIN],
        }
    }
}
