//! The host's network, as far as helpers can ask about it.

use std::net::IpAddr;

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

    /// Whether this is the network of the host in question, and not a stand-in.
    fn is_known(&self) -> bool {
        true
    }

    /// Does now what the first question about a route would otherwise have to.
    fn prepare_routes(&self) -> Result<(), String> {
        Ok(())
    }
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
        (index == super::context::IFINDEX).then_some(Self::INTERFACE)
    }

    fn route(&self, _: IpAddr, _: Option<u32>, _: Option<u32>) -> Option<Route> {
        None
    }

    fn neighbour(&self, _: u32, _: IpAddr) -> Option<[u8; 6]> {
        None
    }
}
