//! Where a redirected packet goes.

use std::fmt;
use std::net::IpAddr;

/// Where a packet with the verdict REDIRECT goes. It displays as `interface 3`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redirect {
    /// The interface, CPU or socket.
    pub destination: Destination,
    /// The functions that the map's entries name, which run on the packet there.
    pub programs: Vec<String>,
    /// The address of the [neighbour](Destination::Neighbour), if the program gave one.
    pub next_hop: Option<IpAddr>,
}

/// A copy of a packet that a tc program sent with `bpf_clone_redirect`. It displays as
/// `60 bytes to interface 3`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClonedPacket {
    /// Where it goes.
    pub redirect: Redirect,
    /// The packet as it was at the call.
    pub data: Vec<u8>,
}

/// What a [`Redirect`] leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Destination {
    /// No helper chose a target, or the last one found none. Linux drops the packet.
    Nowhere,
    /// The interface with this index.
    Interface(u32),
    /// The interfaces with these indices, in rising order, each of which gets a copy.
    Broadcast(Vec<u32>),
    /// This CPU.
    Cpu(u32),
    /// The AF_XDP socket on this queue.
    Socket(u32),
    /// The host's stack, as if the packet had arrived on the interface with this index.
    Ingress(u32),
    /// The other end of the veth or netkit pair whose near end has this index.
    Peer(u32),
    /// The interface with this index, once Linux has filled in the neighbour's MAC address.
    Neighbour(u32),
    /// An entry of an inner map in the kernel, whose test run does not say which.
    Unreported,
}

impl Destination {
    /// The index of the one interface that it names, if it does.
    pub fn ifindex(&self) -> Option<u32> {
        match *self {
            Self::Interface(it) | Self::Ingress(it) | Self::Peer(it) | Self::Neighbour(it) => {
                Some(it)
            }
            _ => None,
        }
    }
}

impl fmt::Display for ClonedPacket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes to {}", self.data.len(), self.redirect)
    }
}

impl fmt::Display for Redirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.destination {
            Destination::Nowhere => f.write_str("nowhere"),
            Destination::Interface(index) => write!(f, "interface {index}"),
            Destination::Broadcast(indices) => write!(f, "interfaces {indices:?}"),
            Destination::Cpu(cpu) => write!(f, "CPU {cpu}"),
            Destination::Socket(queue) => write!(f, "socket {queue}"),
            Destination::Ingress(index) => write!(f, "the ingress of interface {index}"),
            Destination::Peer(index) => write!(f, "the peer of interface {index}"),
            Destination::Neighbour(index) => write!(f, "a neighbour on interface {index}"),
            Destination::Unreported => f.write_str("an entry of an inner map"),
        }?;
        self.next_hop.iter().try_for_each(|address| write!(f, ", via {address}"))?;
        self.programs.iter().try_for_each(|program| write!(f, ", then {program}"))
    }
}
