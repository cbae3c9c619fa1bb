//! The network that the host really has, copied so that a packet's lookup makes no system call.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Mutex, OnceLock};
use std::{fmt, io};

use ipnet::IpNet;
use xdplane_io::host::{self, Changes, Forwarding, Link, RouteKind, Routing};
use xdplane_vm::{Interface, Network, NextHop, Route};

use super::links::Links;
use super::mirror::{Mirror, Subscription};
use super::neighbours::Neighbours;
use super::tables::{RouteEntry, Tables};

/// Follows the namespace of the thread that made it. Routes and neighbours, of which there may be
/// a million, are read only once a program needs them.
pub(crate) struct HostNetwork {
    interfaces: Mirror<Interfaces>,
    /// Made at the start, while the thread is in the right namespace.
    unused: Mutex<Option<[Subscription; 2]>>,
    forwarding: OnceLock<io::Result<(Mirror<Tables>, Mirror<Neighbours>)>>,
}

struct Interfaces {
    by_index: BTreeMap<u32, Interface>,
    forwarding: BTreeSet<Forwarding>,
}

impl HostNetwork {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            interfaces: Subscription::new()?.mirror(Changes::LINKS, interfaces)?,
            unused: Mutex::new(Some([Subscription::new()?, Subscription::new()?])),
            forwarding: OnceLock::new(),
        })
    }

    fn forwarding(&self) -> Result<&(Mirror<Tables>, Mirror<Neighbours>), &io::Error> {
        let start = || {
            let unused = self.unused.lock().ok().and_then(|mut unused| unused.take());
            let [first, second] = unused.ok_or_else(|| io::Error::other("an attempt failed"))?;
            Ok((
                first.mirror(Changes { neighbours: false, ..Changes::ALL }, tables)?,
                second.mirror(Changes { neighbours: true, ..Changes::LINKS }, neighbours)?,
            ))
        };
        self.forwarding.get_or_init(start).as_ref()
    }
}

impl Network for HostNetwork {
    fn interface(&self, index: u32) -> Option<Interface> {
        self.interfaces.read(|all| all.by_index.get(&index).copied())
    }

    fn forwards(&self, interface: u32, destination: IpAddr) -> Option<bool> {
        let forwarding = Forwarding { interface, is_ipv6: destination.is_ipv6() };
        self.interfaces.read(|all| {
            all.by_index.contains_key(&interface).then(|| all.forwarding.contains(&forwarding))
        })
    }

    fn prepare_routes(&self) -> Result<(), String> {
        self.forwarding().map(drop).map_err(io::Error::to_string)
    }

    fn route(&self, destination: IpAddr, table: Option<u32>, out: Option<u32>) -> Option<Route> {
        self.forwarding().ok()?.0.read(|tables| tables.route(destination, table, out))
    }

    fn neighbour(&self, interface: u32, address: IpAddr) -> Option<[u8; 6]> {
        self.forwarding().ok()?.1.read(|all| all.get(&(interface, address)).copied())
    }
}

impl fmt::Debug for HostNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostNetwork").finish_non_exhaustive()
    }
}

fn interfaces(routing: &mut Routing) -> io::Result<Interfaces> {
    let forwarding: BTreeSet<_> = routing.forwarding()?.into_iter().collect();
    let interface = |Link { index, mtu, mac, .. }| {
        let forwards = forwarding.contains(&Forwarding { interface: index, is_ipv6: false });
        (index, Interface { mtu, mac, forwards })
    };
    Ok(Interfaces { by_index: Link::all()?.into_iter().map(interface).collect(), forwarding })
}

fn neighbours(routing: &mut Routing) -> io::Result<Neighbours> {
    Ok(routing.neighbours()?.iter().map(|one| ((one.interface, one.ip), one.mac)).collect())
}

fn tables(routing: &mut Routing) -> io::Result<Tables> {
    let (mut links, mut tables) = (Links::default(), Tables::default());
    for address in routing.addresses()? {
        if let Ok(net) = IpNet::new(address.ip, address.prefix_len) {
            links.add_unnamed(address.interface, net);
        }
    }
    routing.routes(|route| {
        let prefix = IpNet::new(route.destination, route.prefix_len).ok();
        if let Some((prefix, entry)) = prefix.zip(entry(&route, &links)) {
            tables.add(route.table, prefix, entry);
        }
    })?;
    Ok(tables)
}

fn entry(found: &host::Route, links: &Links) -> Option<RouteEntry> {
    let host::Route { metric, locked_mtu: mtu, .. } = *found;
    let host::Path { interface, gateway, encapsulates } = found.path;
    let (route, interface) = match found.kind {
        RouteKind::Unicast => {
            let interface = interface?;
            let towards = gateway.filter(IpAddr::is_ipv4).unwrap_or(found.destination);
            let source = found.source.or_else(|| links.source(interface, towards));
            let hop = NextHop { interface, gateway, source, metric, mtu, encapsulates };
            (Some(Route::Forward(hop)), Some(interface))
        }
        RouteKind::Local => (Some(Route::Local), interface),
        RouteKind::Blackhole => (Some(Route::Blackhole), None),
        RouteKind::Unreachable => (Some(Route::Unreachable), None),
        RouteKind::Prohibit => (Some(Route::Prohibit), None),
        RouteKind::Throw => (None, None),
    };
    Some(RouteEntry { metric, route, interface, unknown: None })
}
