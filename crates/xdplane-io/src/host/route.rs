//! The routes of every table.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::netlink::{Attributes, Message, Request, bytes_at, u32_at};
use super::routing::{Routing, ip, is_ipv6};
use super::while_trying;

/// The flag of a path that is not in use.
const DEAD: u8 = 1;

/// One way to a prefix. A route with several paths is one of these for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The table that holds it.
    pub table: u32,
    /// The prefix's first address.
    pub destination: IpAddr,
    /// The prefix's length.
    pub prefix_len: u8,
    /// What becomes of a packet.
    pub kind: RouteKind,
    /// The lowest wins.
    pub metric: u32,
    /// The address to send from, if the route names one.
    pub source: Option<IpAddr>,
    /// Its MTU, if that is locked.
    pub locked_mtu: Option<u32>,
    /// Where it leads.
    pub path: Path,
}

/// The types of `ip route`. Broadcast, multicast and anycast count as local.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Linux's")]
pub enum RouteKind {
    Unicast,
    Local,
    Blackhole,
    Unreachable,
    Prohibit,
    Throw,
}

/// A route's next hop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// The interface to leave by.
    pub interface: Option<u32>,
    /// The router, unless the destination is on that link.
    pub gateway: Option<IpAddr>,
    /// Whether packets go into a tunnel.
    pub encapsulates: bool,
}

/// What `ip nexthop` shows, which routes can name by its id.
enum NextHop {
    One(Path),
    Group(Vec<u32>),
}

impl Routing {
    /// Shows each live path of each route, but for routes chosen by source address or TOS. One
    /// that changes meanwhile may be missed, so watch for changes first.
    pub fn routes(&mut self, mut each: impl FnMut(Route)) -> io::Result<()> {
        // Linux announces the end of a link or address before it removes their routes, under a
        // lock that this request waits for, and that a list of routes does not.
        let next_hops = self.next_hops();
        let request = Request::dump(libc::RTM_GETROUTE, &[0; 12]);
        let asked = self.0.ask(request, |message| {
            if let Some(route) = without_path(message) {
                paths(message, &next_hops, |path| each(Route { path, ..route }));
            }
        });
        asked.map(drop).map_err(while_trying("list the host's routes"))
    }

    /// A kernel that refuses the request has none.
    fn next_hops(&mut self) -> HashMap<u32, NextHop> {
        const RTM_GETNEXTHOP: u16 = 106;
        const ID: u16 = 1;
        const GROUP: u16 = 2;
        const INTERFACE: u16 = 5;
        const GATEWAY: u16 = 6;
        const ENCAPSULATION: u16 = 7;
        let parse = |message: Message<'_>| {
            let attributes = message.attributes(8);
            let next_hop = match attributes.get(GROUP) {
                Some(all) => NextHop::Group(all.chunks(8).flat_map(|id| u32_at(id, 0)).collect()),
                None => NextHop::One(Path {
                    interface: attributes.u32(INTERFACE),
                    gateway: attributes.get(GATEWAY).and_then(ip),
                    encapsulates: attributes.get(ENCAPSULATION).is_some(),
                }),
            };
            Some((attributes.u32(ID)?, next_hop))
        };
        let all = self.0.dump(&Request::dump(RTM_GETNEXTHOP, &[0; 8]), parse);
        all.into_iter().flatten().collect()
    }
}

fn without_path(message: Message<'_>) -> Option<Route> {
    const LOCK: u16 = 1;
    const MTU: u16 = 2;
    let [family, prefix_len, source_len, tos, table, _, _, kind] = bytes_at(message.body, 0)?;
    let is_cached = u32_at(message.body, 8)? & libc::RTM_F_CLONED != 0;
    if source_len != 0 || tos != 0 || is_cached {
        return None;
    }
    let everything: IpAddr =
        if is_ipv6(family)? { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let attributes = message.attributes(12);
    let metrics = attributes.nested(libc::RTA_METRICS);
    let is_locked = metrics.u32(LOCK).is_some_and(|locks| locks & 1 << MTU != 0);
    Some(Route {
        table: attributes.u32(libc::RTA_TABLE).unwrap_or(table.into()),
        destination: attributes.get(libc::RTA_DST).map_or(Some(everything), ip)?,
        prefix_len,
        kind: match kind {
            libc::RTN_UNICAST => RouteKind::Unicast,
            libc::RTN_BLACKHOLE => RouteKind::Blackhole,
            libc::RTN_UNREACHABLE => RouteKind::Unreachable,
            libc::RTN_PROHIBIT => RouteKind::Prohibit,
            libc::RTN_THROW => RouteKind::Throw,
            _ => RouteKind::Local,
        },
        metric: attributes.u32(libc::RTA_PRIORITY).unwrap_or(0),
        source: attributes.get(libc::RTA_PREFSRC).and_then(ip),
        locked_mtu: metrics.u32(MTU).filter(|_| is_locked),
        path: Path::default(),
    })
}

fn paths(message: Message<'_>, next_hops: &HashMap<u32, NextHop>, mut each: impl FnMut(Path)) {
    const NEXT_HOP_ID: u16 = 30;
    let attributes = message.attributes(12);
    if let Some(mut rest) = attributes.get(libc::RTA_MULTIPATH) {
        // Each is a `struct rtnexthop`, then attributes.
        while let Some([low, high, flags]) = bytes_at(rest, 0)
            && let len = usize::from(u16::from_ne_bytes([low, high]))
            && let Some(own) = rest.get(8..len)
        {
            if flags & DEAD == 0 {
                each(path(u32_at(rest, 4), Attributes(own)));
            }
            rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        }
    } else if u32_at(message.body, 8).is_some_and(|flags| flags & u32::from(DEAD) == 0) {
        match attributes.u32(NEXT_HOP_ID).and_then(|id| next_hops.get(&id)) {
            None => each(path(attributes.u32(libc::RTA_OIF), attributes)),
            Some(NextHop::One(path)) => each(*path),
            Some(NextHop::Group(ids)) => {
                for id in ids {
                    if let Some(NextHop::One(path)) = next_hops.get(id) {
                        each(*path);
                    }
                }
            }
        }
    }
}

fn path(interface: Option<u32>, attributes: Attributes<'_>) -> Path {
    /// A family, then a gateway of that family.
    const VIA: u16 = 18;
    const ENCAPSULATION: u16 = 21;
    let gateway = attributes.get(libc::RTA_GATEWAY).or_else(|| attributes.get(VIA)?.get(2..));
    let encapsulates = attributes.get(ENCAPSULATION).is_some();
    Path { interface, gateway: gateway.and_then(ip), encapsulates }
}
