//! Addresses, neighbours, and which interfaces forward.

use std::net::IpAddr;
use std::{fmt, io};

use super::netlink::{Message, Request, Socket, bytes_at, u32_at};
use super::while_trying;

/// Reads what decides where the host forwards a packet.
pub struct Routing(pub(super) Socket);

/// One of the host's IP addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The interface that has it.
    pub interface: u32,
    /// The address itself.
    pub ip: IpAddr,
    /// The length of its subnet's prefix.
    pub prefix_len: u8,
}

/// A neighbour whose link address is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// The interface that leads to it.
    pub interface: u32,
    /// Its IP address.
    pub ip: IpAddr,
    /// Zero on a link that has no such addresses.
    pub mac: [u8; 6],
}

/// An interface that forwards what it receives of one IP version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Forwarding {
    /// The interface.
    pub interface: u32,
    /// The version.
    pub is_ipv6: bool,
}

impl Routing {
    /// A reader for the calling thread's namespace.
    pub fn new() -> io::Result<Self> {
        Socket::new().map(Self)
    }

    /// The addresses that the host can send from, in Linux's order of preference.
    pub fn addresses(&mut self) -> io::Result<Vec<Address>> {
        let parse = |message: Message<'_>| {
            let [family, prefix_len, flags] = bytes_at(message.body, 0)?;
            let attributes = message.attributes(8);
            let own = attributes.get(libc::IFA_LOCAL).or(attributes.get(libc::IFA_ADDRESS))?;
            let ip = ip(own).filter(|_| is_ipv6(family).is_some())?;
            let is_usable = u32::from(flags) & libc::IFA_F_TENTATIVE == 0;
            is_usable.then_some(Address { interface: u32_at(message.body, 4)?, ip, prefix_len })
        };
        let request = Request::dump(libc::RTM_GETADDR, &[0; 8]);
        self.0.dump(&request, parse).map_err(while_trying("list the host's addresses"))
    }

    /// The neighbours that packets can be sent to.
    pub fn neighbours(&mut self) -> io::Result<Vec<Neighbour>> {
        const UNRESOLVED: u16 = libc::NUD_INCOMPLETE | libc::NUD_FAILED;
        let parse = |message: Message<'_>| {
            is_ipv6(*message.body.first()?)?;
            let state = u16::from_ne_bytes(bytes_at(message.body, 8)?);
            let attributes = message.attributes(12);
            let mac = attributes.get(libc::NDA_LLADDR).and_then(|mac| bytes_at(mac, 0));
            (state & !UNRESOLVED != 0).then_some(Neighbour {
                interface: u32_at(message.body, 4)?,
                ip: ip(attributes.get(libc::NDA_DST)?)?,
                mac: mac.unwrap_or_default(),
            })
        };
        let request = Request::dump(libc::RTM_GETNEIGH, &[0; 12]);
        self.0.dump(&request, parse).map_err(while_trying("list the host's neighbours"))
    }

    /// The interfaces that forward.
    pub fn forwarding(&mut self) -> io::Result<Vec<Forwarding>> {
        const INTERFACE: u16 = 1;
        const FORWARDING: u16 = 2;
        let parse = |message: Message<'_>| {
            let (is_ipv6, attributes) = (is_ipv6(*message.body.first()?)?, message.attributes(4));
            // Negative numbers stand for the settings `all` and `default`.
            let interface = attributes.u32(INTERFACE).filter(|&index| index as i32 > 0)?;
            (attributes.u32(FORWARDING)? != 0).then_some(Forwarding { interface, is_ipv6 })
        };
        let request = Request::dump(libc::RTM_GETNETCONF, &[0; 4]);
        self.0.dump(&request, parse).map_err(while_trying("find which interfaces forward"))
    }
}

impl fmt::Debug for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routing").finish_non_exhaustive()
    }
}

/// `None` for a family that is not IP.
pub(super) fn is_ipv6(family: u8) -> Option<bool> {
    match family.into() {
        libc::AF_INET => Some(false),
        libc::AF_INET6 => Some(true),
        _ => None,
    }
}

pub(super) fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
