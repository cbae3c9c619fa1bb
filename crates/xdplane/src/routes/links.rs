//! Interfaces and their addresses, as `ip link` and `ip addr` print them.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use xdplane_vm::{Interface, LoopbackOnly};

use super::words::{self, Problem, Words, quoted};

const LOOPBACK: Interface = Interface { forwards: true, ..LoopbackOnly::INTERFACE };
const ETHERNET: Interface = Interface { mtu: 1500, ..LOOPBACK };
/// Where replayed packets arrive.
const ARRIVAL: u32 = 1;

struct Link {
    name: String,
    interface: Interface,
    /// Those that a packet can be sent from.
    addresses: Vec<IpNet>,
}

#[derive(Default)]
pub(super) struct Links {
    by_index: BTreeMap<u32, Link>,
    by_name: HashMap<String, u32>,
    own: BTreeMap<IpNet, u32>,
    /// The first address to send from on any link, for IPv4 and for IPv6.
    any_source: [Option<IpAddr>; 2],
}

/// The number in a first word such as `2:`.
pub(super) fn index(word: &str) -> Option<u32> {
    word.strip_suffix(':')?.parse().ok().filter(|&index| index > 0)
}

pub(super) fn is_detail(word: &str) -> bool {
    word.starts_with("link/") || matches!(word, "inet" | "inet6" | "mtu")
}

impl Links {
    /// Reads a link's first line and returns its index. The same link may come more than once.
    pub fn add(&mut self, mut words: Words<'_>) -> Result<u32, Problem> {
        let head = words.next().and_then(index).zip(words.next());
        let (index, name) = head.ok_or("an interface needs a name, as in `2: eth0:`")?;
        let name = name.trim_end_matches(':').split('@').next().unwrap_or_default();
        let link = self.by_index.entry(index).or_insert_with(|| Link {
            name: name.into(),
            interface: if name == "lo" { LOOPBACK } else { ETHERNET },
            addresses: Vec::new(),
        });
        if *self.by_name.entry(name.into()).or_insert(index) != index || link.name != name {
            return Err("an earlier interface has this number or name; give each its own".into());
        }
        self.add_details(index, words).map(|()| index)
    }

    pub fn add_details(&mut self, index: u32, mut words: Words<'_>) -> Result<(), Problem> {
        while let (Some(word), Some(link)) = (words.next(), self.by_index.get_mut(&index)) {
            match word {
                "mtu" => link.interface.mtu = words.number(word)?,
                "link/ether" => link.interface.mac = words.mac(word)?,
                "inet" | "inet6" => self.add_address(index, words::prefix(words.value(word)?)?),
                // What follows is someone's free text, or a virtual function's address.
                "alias" | "vf" => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds an address for [`source`](Self::source) alone.
    #[cfg(target_os = "linux")]
    pub fn add_unnamed(&mut self, index: u32, net: IpNet) {
        let unnamed = Link { name: String::new(), interface: ETHERNET, addresses: Vec::new() };
        self.by_index.entry(index).or_insert(unnamed);
        self.add_address(index, net);
    }

    fn add_address(&mut self, index: u32, net: IpNet) {
        const MOST_SOURCES: usize = 64;
        let address = net.addr();
        self.own.insert(address.into(), index);
        if net.prefix_len() + 1 < net.max_prefix_len() {
            // A router also answers to each subnet's broadcast or anycast address.
            let shared = if address.is_ipv4() { net.broadcast() } else { net.network() };
            self.own.insert(shared.into(), index);
        }
        let is_link_local = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        let link = self.by_index.get_mut(&index).filter(|link| link.addresses.len() < MOST_SOURCES);
        let link = link.filter(|link| !link.addresses.contains(&net));
        if let Some(link) = link.filter(|_| !is_link_local && !address.is_loopback()) {
            link.addresses.push(net);
            self.any_source[usize::from(address.is_ipv6())].get_or_insert(address);
        }
    }

    /// The destinations that are this host's own, each with its link.
    pub fn own_prefixes(&self) -> impl Iterator<Item = (IpNet, u32)> {
        let loopback = (IpNet::new_assert(Ipv4Addr::new(127, 0, 0, 0).into(), 8), ARRIVAL);
        self.own.iter().map(|(&prefix, &link)| (prefix, link)).chain([loopback])
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        self.own.contains_key(&address.into())
    }

    pub fn interface(&self, index: u32) -> Option<Interface> {
        let named = self.by_index.get(&index).map(|link| link.interface);
        named.or((index == ARRIVAL).then_some(LOOPBACK))
    }

    pub fn indices(&self) -> impl Iterator<Item = u32> {
        self.by_index.keys().copied()
    }

    /// Replayed packets arrive on interface 1. If that is the loopback, it only stands in for
    /// another.
    pub fn stands_in(&self, index: u32) -> bool {
        index == ARRIVAL
            && self.by_index.get(&index).is_none_or(|link| link.name == "lo")
            && self.indices().any(|other| other != ARRIVAL)
    }

    pub fn index_of(&self, name: &str) -> Result<u32, Problem> {
        let implied = (name == "lo" && !self.by_index.contains_key(&ARRIVAL)).then_some(ARRIVAL);
        self.by_name.get(name).copied().or(implied).ok_or_else(|| {
            format!(
                "there is no interface {}; add the output of `ip link`, or a line such as `2: \
                 NAME: mtu 1500 link/ether 02:00:00:00:00:01`",
                quoted(name)
            )
        })
    }

    /// Linux chooses among them by lifetimes, labels and privacy settings, which are not modelled.
    pub fn has_several_ipv6_sources(&self, index: u32) -> bool {
        let count = |link: &Link| link.addresses.iter().filter(|it| it.addr().is_ipv6()).count();
        match self.by_index.get(&index).map_or(0, count) {
            0 => self.by_index.values().filter(|link| count(link) > 0).nth(1).is_some(),
            own => own > 1,
        }
    }

    /// The address to send from, towards a gateway or destination of the same family.
    pub fn source(&self, index: u32, towards: IpAddr) -> Option<IpAddr> {
        let addresses = self.by_index.get(&index).map_or(&[][..], |link| &link.addresses);
        let mut of_family =
            addresses.iter().filter(|net| net.addr().is_ipv6() == towards.is_ipv6());
        let best = of_family.clone().find(|net| net.contains(&towards)).or(of_family.next());
        best.map(IpNet::addr).or(self.any_source[usize::from(towards.is_ipv6())])
    }
}
