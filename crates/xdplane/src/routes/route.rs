//! One route, as `ip route` prints it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use xdplane_vm::{NextHop, Route, Unknown};

use super::json;
use super::links::Links;
use super::settings::Settings;
use super::tables::{self, RouteEntry, Selective, Tables};
use super::words::{self, Problem, Words, mismatch};

#[rustfmt::skip]
const TYPES: &[&str] = &[
    "unicast", "local", "broadcast", "multicast", "anycast", "blackhole", "unreachable", "prohibit",
    "throw",
];

/// Words that decide nothing here: first those that have a value, then those that stand alone.
#[rustfmt::skip]
const IGNORED_PAIRS: &[&str] = &[
    "proto", "protocol", "scope", "nhid", "weight", "expires", "error", "realm", "realms", "advmss",
    "hoplimit", "window", "rtt", "rttvar", "rto_min", "ssthresh", "cwnd", "initcwnd", "initrwnd",
    "reordering", "features", "quickack", "congctl", "fastopen_no_cookie", "ttl-propagate",
];
#[rustfmt::skip]
const IGNORED_FLAGS: &[&str] = &[
    "onlink", "pervasive", "notify", "offload", "trap", "rt_offload", "rt_trap",
    "rt_offload_failed", "unresolved",
];

const IPV6_METRIC: u32 = 1024;

/// A mistyped address counts too, so that the error can be about the address.
pub(super) fn can_start_with(word: &str) -> bool {
    let is_numeric = word.chars().all(|c| c.is_ascii_hexdigit() || ".:/".contains(c));
    word == "default" || TYPES.contains(&word) || is_numeric && word.contains(['.', ':'])
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Path {
    interface: Option<u32>,
    gateway: Option<IpAddr>,
    encapsulates: bool,
    is_dead: bool,
    is_link_down: bool,
}

#[derive(Default)]
pub(super) struct RouteLine<'a> {
    kind: Option<&'a str>,
    /// `None` for `default`.
    prefix: Option<IpNet>,
    /// Something on the line that only an IPv6 route has.
    looks_like_ipv6: bool,
    table: Option<u32>,
    metric: Option<u32>,
    mtu: Option<u32>,
    /// It has an MTU that may or may not be locked.
    perhaps_mtu: bool,
    source: Option<IpAddr>,
    from: Option<IpNet>,
    has_tos: bool,
    earlier_paths: Vec<Path>,
    path: Path,
}

impl<'a> RouteLine<'a> {
    pub fn new(mut words: Words<'a>, links: &Links) -> Result<Self, Problem> {
        let kind = words.take_any(TYPES);
        let prefix = match words.value(kind.unwrap_or_default())? {
            "default" => None,
            word => Some(words::prefix(word)?),
        };
        if let Some(network) = prefix.map(|net| net.trunc()).filter(|&net| Some(net) != prefix) {
            return Err(format!("the prefix has bits set beyond its length; write {network}"));
        }
        let mut route = Self { kind, prefix, ..Self::default() };
        route.extend(words, links).map(|()| route)
    }

    /// Reads the rest of the first line, or a `nexthop` line.
    pub fn extend(&mut self, mut words: Words<'_>, links: &Links) -> Result<(), Problem> {
        while let Some(word) = words.next() {
            match word {
                "dev" => self.path.interface = Some(links.index_of(words.value(word)?)?),
                "via" => self.read_gateway(&mut words)?,
                "src" => self.source = Some(words.address(word)?),
                "metric" => self.metric = Some(words.number(word)?),
                "table" => self.table = Some(tables::number(words.value(word)?)?),
                "mtu" => self.read_mtu(&mut words)?,
                "pref" => self.looks_like_ipv6 = words.value(word).map(|_| true)?,
                "nexthop" => self.earlier_paths.push(std::mem::take(&mut self.path)),
                "dead" => self.path.is_dead = true,
                "encap" => self.read_tunnel(&mut words),
                "linkdown" => self.path.is_link_down = true,
                "from" => self.from = Some(words::prefix(words.value(word)?)?),
                "tos" | "dsfield" => self.has_tos = words.value(word).map(|_| true)?,
                json::MTU_PERHAPS_LOCKED => self.perhaps_mtu = words.number("mtu")? > 0,
                _ if IGNORED_FLAGS.contains(&word) => {}
                _ if IGNORED_PAIRS.contains(&word) => {
                    words.take_any(&["lock"]);
                    words.value(word)?;
                }
                _ => {
                    return Err(mismatch(word, "part of a route, as via, dev, metric and mtu are"));
                }
            }
        }
        Ok(())
    }

    /// `ip` names the gateway's family only where it is not the route's.
    fn read_gateway(&mut self, words: &mut Words<'_>) -> Result<(), Problem> {
        let family = words.take_any(&["inet", "inet6"]);
        let gateway = words.address("via")?;
        self.looks_like_ipv6 |= family.is_none() && gateway.is_ipv6();
        self.path.gateway = Some(gateway);
        Ok(())
    }

    /// Linux forwards by a route's MTU only if it is locked.
    fn read_mtu(&mut self, words: &mut Words<'_>) -> Result<(), Problem> {
        let is_locked = words.take_any(&["lock"]).is_some();
        self.mtu = Some(words.number("mtu")?).filter(|&mtu| is_locked && mtu > 0);
        Ok(())
    }

    fn read_tunnel(&mut self, words: &mut Words<'_>) {
        self.path.encapsulates = true;
        while words.peek().is_some_and(|word| !matches!(word, "via" | "dev")) {
            words.next();
        }
    }

    pub fn add_to(
        self,
        tables: &mut Tables,
        links: &Links,
        settings: &Settings,
    ) -> Result<(), Problem> {
        let everything = match self.looks_like_ipv6
            || self.source.or(self.from.map(|from| from.addr())).is_some_and(|ip| ip.is_ipv6())
        {
            true => IpNet::new_assert(Ipv6Addr::UNSPECIFIED.into(), 0),
            false => IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0),
        };
        let prefix = self.prefix.unwrap_or(everything);
        let metric = self.metric.unwrap_or(if prefix.addr().is_ipv6() { IPV6_METRIC } else { 0 });
        let table = self.table.unwrap_or(tables::MAIN);
        if self.from.is_some() || self.has_tos {
            tables.selective.push(Selective { table, prefix, from: self.from });
            return Ok(());
        }
        let is_live = |path: &&Path| {
            let is_ignored = |index| settings.ignores_link_down(index, prefix.addr());
            !(path.is_dead || path.is_link_down && path.interface.is_some_and(is_ignored))
        };
        let paths = || self.paths().filter(is_live);
        let has_open_source = |path: &Path| {
            (prefix.addr().is_ipv6() && self.source.is_none())
                && matches!(self.kind, None | Some("unicast"))
                && path.interface.is_some_and(|index| links.has_several_ipv6_sources(index))
        };
        let unknown = match paths().any(|path| Some(path) != paths().next()) {
            true => Some(Unknown::Multipath),
            false if self.perhaps_mtu => Some(Unknown::RouteMtu),
            false => paths().any(has_open_source).then_some(Unknown::SourceAddress),
        };
        let mut add = |route, interface| {
            tables.add(table, prefix, RouteEntry { metric, route, interface, unknown })
        };
        match self.kind {
            None | Some("unicast") => {
                for path in paths() {
                    let hop = self.next_hop(path, prefix, metric, links)?;
                    add(Some(Route::Forward(hop)), path.interface);
                }
            }
            Some("blackhole") => add(Some(Route::Blackhole), None),
            Some("unreachable") => add(Some(Route::Unreachable), None),
            Some("prohibit") => add(Some(Route::Prohibit), None),
            Some("throw") => add(None, None),
            Some(_) => add(Some(Route::Local), self.path.interface),
        }
        // `ip link` shows no addresses, but a route can send only from one of the host's own.
        if let Some(own) = self.source.filter(|&address| !links.has_address(address)) {
            tables.add_local(own.into(), self.path.interface);
        }
        Ok(())
    }

    /// What precedes the first `nexthop` is no path.
    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.earlier_paths.iter().skip(1).chain([&self.path])
    }

    fn next_hop(
        &self,
        &Path { interface, gateway, encapsulates, .. }: &Path,
        prefix: IpNet,
        metric: u32,
        links: &Links,
    ) -> Result<NextHop, Problem> {
        let interface = interface.ok_or("a route needs an interface; add `dev NAME`")?;
        let is_foreign = |address: &IpAddr| address.is_ipv6() != prefix.addr().is_ipv6();
        let foreign_gateway = gateway.filter(|ip| is_foreign(ip) && ip.is_ipv4());
        if let Some(address) = self.source.filter(is_foreign).or(foreign_gateway) {
            return Err(format!("{address} is not of the same IP version as {prefix}"));
        }
        let towards = gateway.filter(IpAddr::is_ipv4).unwrap_or(prefix.addr());
        let source = self.source.or_else(|| links.source(interface, towards));
        Ok(NextHop { interface, gateway, source, metric, mtu: self.mtu, encapsulates })
    }
}
