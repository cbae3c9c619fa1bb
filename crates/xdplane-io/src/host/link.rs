//! Network interfaces.

use std::io;

use rustix::io::Errno;

use super::netlink::{self, Attributes, Message, Request, Socket, bytes_at, text, u32_at};
use super::sys::{self, RawName};
use super::{Queues, while_trying};

/// An interface, as it was when asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// Its number, which is unique within the namespace.
    pub index: u32,
    /// Its main name.
    pub name: String,
    /// The most bytes after the Ethernet header.
    pub mtu: u32,
    /// Zero if it has no address of six bytes.
    pub mac: [u8; 6],
    /// Whether it has been set up.
    pub is_up: bool,
    /// Whether it is up and has a signal.
    pub has_carrier: bool,
    /// False for loopback too.
    pub is_ethernet: bool,
    /// The type of a virtual interface, such as `veth`.
    pub kind: Option<String>,
    /// The bridge, bond or the like that it is a port of.
    pub master: Option<u32>,
    /// The interface of this namespace that it is stacked on, as a VLAN or a macvlan is.
    pub parent: Option<u32>,
    /// Whether it is a bridge that sorts packets by their VLAN tags.
    pub filters_vlans: bool,
    /// The most queues that it can have.
    pub most_queues: Queues,
    /// The attached XDP programs, at most one for each mode.
    pub xdp: Vec<XdpProgram>,
    /// What it has carried and lost.
    pub counters: Counters,
    pub(super) raw_name: RawName,
    pub(super) other_names: Vec<String>,
    /// As `ip link set promisc` chose, whatever packet sockets have asked for.
    pub(super) is_promiscuous: bool,
}

/// An XDP program on an interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XdpProgram {
    /// The kernel's number for the program.
    pub id: u32,
    /// Where it runs.
    pub mode: XdpMode,
}

/// Where an XDP program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XdpMode {
    /// In the driver.
    Native,
    /// In the network stack, on a socket buffer.
    Generic,
    /// On the card.
    Offloaded,
}

/// An interface's totals, as `ip -s link` names them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Linux's")]
pub struct Counters {
    pub rx_packets: u64,
    pub tx_packets: u64,
    pub rx_bytes: u64,
    pub tx_bytes: u64,
    pub rx_errors: u64,
    pub tx_errors: u64,
    pub rx_dropped: u64,
    pub tx_dropped: u64,
    /// Packets for which the card had no buffer.
    pub rx_missed: u64,
}

const STRUCTURE_LEN: usize = 16;
const BRIDGE_VLAN_FILTERING: u16 = 7;

/// A `struct ifinfomsg` that sets `flags` and leaves the others alone.
pub(super) fn structure(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

impl Link {
    /// Finds an interface by any of its names. The error's kind is `NotFound` if there is none.
    pub fn by_name(name: &str) -> io::Result<Self> {
        const LONGEST_ALTERNATIVE: usize = 127;
        let what = format!("{name:?}");
        if name.is_empty() || name.len() > LONGEST_ALTERNATIVE || name.contains('\0') {
            return Err(missing(&what));
        }
        let is_short = name.len() < libc::IFNAMSIZ;
        let kind = if is_short { libc::IFLA_IFNAME } else { libc::IFLA_ALT_IFNAME };
        Self::one(Request::get(libc::RTM_GETLINK, &structure(0, 0)).with_text(kind, name), &what)
    }

    /// Finds an interface by its number. The error's kind is `NotFound` if there is none.
    pub fn by_index(index: u32) -> io::Result<Self> {
        let what = format!("number {index}");
        if index == 0 || i32::try_from(index).is_err() {
            return Err(missing(&what));
        }
        Self::one(Request::get(libc::RTM_GETLINK, &structure(index, 0)), &what)
    }

    /// Every interface, in the order of their numbers.
    pub fn all() -> io::Result<Vec<Self>> {
        let mut socket = Socket::new()?;
        let request = Request::dump(libc::RTM_GETLINK, &structure(0, 0));
        let mut all =
            socket.dump(&request, Self::parse).map_err(while_trying("list interfaces"))?;
        all.sort_by_key(|link| link.index);
        Ok(all)
    }

    /// Those of `all` that receive through it: its bridge or bond, the VLANs and macvlans on it,
    /// and so on upwards.
    pub fn uppers<'a>(&self, all: &'a [Self]) -> Vec<&'a Self> {
        let is_switch = |link: &Self| link.kind.as_deref() == Some("openvswitch");
        let (mut uppers, mut lower, mut done) = (Vec::<&Self>::new(), self, 0);
        loop {
            for link in all {
                // All of Open vSwitch's ports have one master, whatever their bridge.
                let is_above = lower.master == Some(link.index)
                    || link.parent == Some(lower.index)
                    || is_switch(lower) && is_switch(link);
                let is_new = uppers.iter().all(|known| known.index != link.index);
                if is_above && is_new && link.index != self.index {
                    uppers.push(link);
                }
            }
            let Some(&next) = uppers.get(done) else { return uppers };
            (lower, done) = (next, done + 1);
        }
    }

    /// Those of `all` that it receives through.
    pub fn lowers<'a>(&self, all: &'a [Self]) -> Vec<&'a Self> {
        let is_lower = |it: &&Self| it.uppers(all).iter().any(|upper| upper.index == self.index);
        all.iter().filter(is_lower).collect()
    }

    /// The name of its driver, as `ethtool -i` prints it.
    pub fn driver(&self) -> Option<String> {
        const GET_DRIVER: u32 = 0x03;
        let reply = sys::ethtool(Socket::new().ok()?, &self.raw_name, &[GET_DRIVER]).ok()?;
        Some(text(&reply.bytes()[4..36]))
    }

    /// The driver's own counters as they are now, as `ethtool -S` prints them. Empty if it has none.
    pub fn driver_statistics(&self) -> io::Result<Vec<(String, u64)>> {
        const GET_NAMES: [u32; 2] = [0x1b, 1];
        const GET_VALUES: [u32; 2] = [0x1d, 0];
        let socket = Socket::new()?;
        let ask = |command: [u32; 2]| sys::ethtool(&socket, &self.raw_name, &command);
        let (names, values) = match ask(GET_NAMES).and_then(|names| Ok((names, ask(GET_VALUES)?))) {
            Err(error) if netlink::errno(&error) == Some(Errno::OPNOTSUPP) => return Ok(Vec::new()),
            replies => replies.map_err(while_trying("read the driver's statistics"))?,
        };
        let (names, values) = (names.bytes(), values.bytes());
        let count = u32_at(names, 8).filter(|&count| Some(count) == u32_at(values, 4));
        let count =
            count.ok_or_else(|| io::Error::other("the driver's statistics just changed"))?;
        let values = values[8..].as_chunks().0.iter().map(|&value| u64::from_ne_bytes(value));
        Ok(names[12..].chunks(32).map(text).zip(values).take(count as usize).collect())
    }

    fn one(request: Request, what: &str) -> io::Result<Self> {
        let (mut socket, mut found) = (Socket::new()?, None);
        match socket.ask(request, |message| found = Self::parse(message)) {
            Err(error) if netlink::errno(&error) != Some(Errno::NODEV) => {
                Err(while_trying(&format!("look up interface {what}"))(error))
            }
            _ => found.ok_or_else(|| missing(what)),
        }
    }

    fn parse(message: Message<'_>) -> Option<Self> {
        let attributes = message.attributes(STRUCTURE_LEN);
        let (name, flags) = (attributes.get(libc::IFLA_IFNAME)?, u32_at(message.body, 8)?);
        let mac = attributes.get(libc::IFLA_ADDRESS).and_then(|mac| mac.try_into().ok());
        let info = attributes.nested(libc::IFLA_LINKINFO);
        let kind = info.get(libc::IFLA_INFO_KIND).map(text);
        let filtering = info.nested(libc::IFLA_INFO_DATA).get(BRIDGE_VLAN_FILTERING);
        let most = |queues| attributes.u32(queues).unwrap_or(1);
        // The same attribute names the other end of a pair.
        let is_stacked = !matches!(kind.as_deref(), Some("veth" | "netkit"))
            && attributes.get(libc::IFLA_LINK_NETNSID).is_none();
        Some(Self {
            index: u32_at(message.body, 4)?,
            name: text(name),
            mtu: attributes.u32(libc::IFLA_MTU)?,
            mac: mac.unwrap_or_default(),
            is_up: flags & libc::IFF_UP as u32 != 0,
            has_carrier: flags & libc::IFF_LOWER_UP as u32 != 0,
            is_ethernet: u16::from_ne_bytes(bytes_at(message.body, 2)?) == libc::ARPHRD_ETHER,
            filters_vlans: kind.as_deref() == Some("bridge") && filtering == Some(&[1]),
            kind,
            master: attributes.u32(libc::IFLA_MASTER),
            parent: attributes.u32(libc::IFLA_LINK).filter(|&index| is_stacked && index != 0),
            most_queues: Queues {
                rx: most(libc::IFLA_NUM_RX_QUEUES),
                tx: most(libc::IFLA_NUM_TX_QUEUES),
            },
            xdp: programs(attributes.nested(libc::IFLA_XDP)),
            counters: counters(attributes.get(libc::IFLA_STATS64).unwrap_or_default()),
            raw_name: sys::raw_name(name),
            other_names: attributes.nested(libc::IFLA_PROP_LIST).map(|it| text(it.1)).collect(),
            is_promiscuous: flags & libc::IFF_PROMISC as u32 != 0,
        })
    }
}

fn missing(what: &str) -> io::Error {
    let text = format!("there is no interface {what} in this network namespace; see `ip link`");
    io::Error::new(io::ErrorKind::NotFound, text)
}

fn programs(xdp: Attributes<'_>) -> Vec<XdpProgram> {
    const IDS: [(u16, XdpMode); 3] =
        [(5, XdpMode::Native), (6, XdpMode::Generic), (7, XdpMode::Offloaded)];
    IDS.iter().filter_map(|&(kind, mode)| Some(XdpProgram { id: xdp.u32(kind)?, mode })).collect()
}

/// Reads a `struct rtnl_link_stats64`.
fn counters(bytes: &[u8]) -> Counters {
    let field = |index: usize| bytes_at(bytes, index * 8).map_or(0, u64::from_ne_bytes);
    Counters {
        rx_packets: field(0),
        tx_packets: field(1),
        rx_bytes: field(2),
        tx_bytes: field(3),
        rx_errors: field(4),
        tx_errors: field(5),
        rx_dropped: field(6),
        tx_dropped: field(7),
        rx_missed: field(15),
    }
}
