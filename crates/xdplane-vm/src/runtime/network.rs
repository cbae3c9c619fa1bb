//! The host's network, as far as helpers can ask about it.

use std::net::IpAddr;

use super::Unknown;

/// Interfaces, routes and neighbours.
pub trait Network: std::fmt::Debug + Send + Sync {
    /// The interface with that index.
    fn interface(&self, index: u32) -> Option<Interface>;
    /// The best route to `destination`, in one table or else by the usual rules. `out` asks for
    /// one that leaves by that interface.
    fn route(&self, destination: IpAddr, table: Option<u32>, out: Option<u32>) -> Option<Route>;
    /// The MAC address of a host on an interface's link.
    fn neighbour(&self, interface: u32, address: IpAddr) -> Option<[u8; 6]>;

    /// Whether an interface forwards packets of this IP version, if it exists.
    fn forwards(&self, interface: u32, _destination: IpAddr) -> Option<bool> {
        self.interface(interface).map(|interface| interface.forwards)
    }

    /// The route for all that a program asks, and why the host's answer may be another.
    fn look_up(&self, lookup: &Lookup) -> (Option<Route>, Option<Unknown>) {
        let out = lookup.is_output.then_some(lookup.interface);
        (self.route(lookup.destination, lookup.table, out), None)
    }

    /// Whether packets arrive on this interface only because the real one is not known.
    fn stands_in(&self, _interface: u32) -> bool {
        false
    }

    /// Whether some interfaces forward packets of this IP version, and others do not.
    fn forwarding_differs(&self, _destination: IpAddr) -> bool {
        false
    }

    /// Whether this is the network of the host in question, and not a stand-in.
    fn is_known(&self) -> bool {
        true
    }

    /// Does now what the first question about a route would otherwise have to.
    fn prepare_routes(&self) -> Result<(), String> {
        Ok(())
    }
}

/// A program's question about a route.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Lookup {
    /// Where the packet comes from.
    pub source: IpAddr,
    /// Where it goes.
    pub destination: IpAddr,
    /// The interface that it arrived on, or that it is to leave by.
    pub interface: u32,
    /// Whether it is the latter.
    pub is_output: bool,
    /// The one table to look in, in place of the rules.
    pub table: Option<u32>,
    /// IPv4's type of service.
    pub tos: u8,
    /// The mark that rules see.
    pub mark: u32,
    /// Whether it asks for the address to send from.
    pub wants_source: bool,
}

/// A network interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The most bytes after the Ethernet header.
    pub mtu: u32,
    /// Its own address.
    pub mac: [u8; 6],
    /// Whether packets that arrive on it may be forwarded.
    pub forwards: bool,
}

/// What to do with packets for a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Send them on.
    Forward(NextHop),
    /// They are for this host, or for broadcast or multicast.
    Local,
    /// Drop them silently.
    Blackhole,
    /// Answer that the destination is unreachable.
    Unreachable,
    /// Answer that it is prohibited.
    Prohibit,
}

/// Where a forwarded packet goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextHop {
    /// The interface to send it out of.
    pub interface: u32,
    /// The router, unless the destination is on that link.
    pub gateway: Option<IpAddr>,
    /// The address that this host would send from.
    pub source: Option<IpAddr>,
    /// The route's priority.
    pub metric: u32,
    /// The route's own MTU, if it has one.
    pub mtu: Option<u32>,
    /// Whether the route puts packets into a tunnel.
    pub encapsulates: bool,
}

/// What Linux's test run sees on a host that is no router: packets arrive on loopback.
#[derive(Clone, Copy, Debug)]
pub struct LoopbackOnly;

impl LoopbackOnly {
    /// Linux's loopback interface.
    pub const INTERFACE: Interface = Interface { mtu: 65_536, mac: [0; 6], forwards: false };
}

impl Network for LoopbackOnly {
    fn is_known(&self) -> bool {
        false
    }

    fn interface(&self, index: u32) -> Option<Interface> {
        (index == super::rx_info::IFINDEX).then_some(Self::INTERFACE)
    }

    fn route(&self, _: IpAddr, _: Option<u32>, _: Option<u32>) -> Option<Route> {
        None
    }

    fn neighbour(&self, _: u32, _: IpAddr) -> Option<[u8; 6]> {
        None
    }
}
