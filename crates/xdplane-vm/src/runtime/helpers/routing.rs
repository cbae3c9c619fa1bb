//! `bpf_check_mtu` and `bpf_fib_lookup`, answered by the environment's [`Network`].

use std::net::IpAddr;

use xdplane_abi::{Errno, helper};

use super::packet::ETHERNET_HEADER;
use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::skb::{Vlan, headers};
use crate::runtime::{Lookup, Machine, Network, NextHop, Route, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::FIB_LOOKUP, fib_lookup),
    (&helper::CHECK_MTU, check_mtu),
    (&helper::TC_FIB_LOOKUP, fib_lookup_for_skb),
    (&helper::TC_CHECK_MTU, check_mtu_for_skb),
];

/// What `bpf_check_mtu` has found for the interface that this batch arrived on. Generated code
/// answers the batch's other packets from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mtu {
    /// Zero until it is known.
    pub bytes: u32,
    /// Whether a packet that uses it is to be marked, and why.
    pub marks: bool,
    pub reason: Unknown,
}

impl Mtu {
    pub(crate) const NONE: Self = Self { bytes: 0, marks: false, reason: Unknown::Routes };
}

fn check_mtu(machine: &mut Machine<'_>, [context, interface, len, change, flags]: Args) -> Outcome {
    let (frame, arena) = (machine.context(context)?, machine.arena());
    let len = machine.memory(len, 4, AccessKind::Write)?;
    if flags != 0 {
        return Ok(Errno::EINVAL.negated());
    }
    need_network(machine);
    let index = if interface as u32 == 0 { machine.cpu.rx.interface } else { interface as u32 };
    let Some(interface) = machine.resources.network.interface(index) else {
        return Ok(Errno::ENODEV.negated());
    };
    let network = &machine.resources.network;
    let (is_known, stands_in) = (network.is_known(), network.stands_in(index));
    if stands_in {
        machine.depends_on(Unknown::IngressInterface);
    }
    if index == machine.cpu.rx.interface && (is_known || !stands_in) {
        let reason = if stands_in { Unknown::IngressInterface } else { Unknown::Routes };
        machine.cpu.mtu = Mtu { bytes: interface.mtu, marks: stands_in || !is_known, reason };
    }
    let payload = match arena.load(len, 4) as i32 {
        0 => i64::from(frame.end - frame.data) - ETHERNET_HEADER,
        given => given.into(),
    };
    arena.store(len, 4, interface.mtu.into());
    Ok((payload + i64::from(change as i32) > interface.mtu.into()).into())
}

/// A packet that Linux will cut into segments always fits, unless the segments are asked about.
fn check_mtu_for_skb(
    machine: &mut Machine<'_>,
    [context, interface, len, change, flags]: Args,
) -> Outcome {
    const SEGMENTS: u64 = 1;
    const TOO_LONG: u64 = 1;
    let (is_gso, arena) = (machine.skb(context)?.fields.is_gso, machine.arena());
    let given = arena.load(machine.memory(len, 4, AccessKind::Write)?, 4);
    if flags > SEGMENTS || flags == SEGMENTS && (change as u32 != 0 || given != 0) {
        return Ok(Errno::EINVAL.negated());
    }
    let fragments = if given == 0 { machine.frame.fragments } else { 0 };
    let change = (change as u32).wrapping_add(fragments).into();
    let result = check_mtu(machine, [context, interface, len, change, 0])?;
    if result != TOO_LONG || !is_gso {
        return Ok(result);
    }
    if flags == SEGMENTS {
        machine.depends_on(Unknown::Segmentation);
    }
    Ok(0)
}

fn need_network(machine: &mut Machine<'_>) {
    if !machine.resources.network.is_known() {
        machine.depends_on(Unknown::Routes);
    }
}

mod flag {
    pub(super) const DIRECT: u32 = 1;
    pub(super) const OUTPUT: u32 = 1 << 1;
    pub(super) const SKIP_NEIGHBOUR: u32 = 1 << 2;
    pub(super) const TABLE: u32 = 1 << 3;
    pub(super) const SOURCE: u32 = 1 << 4;
    pub(super) const MARK: u32 = 1 << 5;
    pub(super) const ALL: u32 = (1 << 6) - 1;
}

mod answer {
    pub(super) const BLACKHOLE: u64 = 1;
    pub(super) const UNREACHABLE: u64 = 2;
    pub(super) const PROHIBIT: u64 = 3;
    pub(super) const NOT_FORWARDED: u64 = 4;
    pub(super) const FORWARDING_DISABLED: u64 = 5;
    pub(super) const TUNNEL: u64 = 6;
    pub(super) const NO_NEIGHBOUR: u64 = 7;
    pub(super) const FRAGMENTATION_NEEDED: u64 = 8;
    pub(super) const NO_SOURCE_ADDRESS: u64 = 9;
}

const MAIN_TABLE: u32 = 254;
const IPV4: u8 = 2;
const IPV6: u8 = 10;

/// `struct bpf_fib_lookup`. Several fields mean one thing going in and another coming out.
struct Query([u8; 64]);

impl Query {
    const FAMILY: usize = 0;
    const LENGTH_OR_MTU: usize = 6;
    const INTERFACE: usize = 8;
    const TOS_OR_METRIC: usize = 12;
    const SOURCE: usize = 16;
    const DESTINATION: usize = 32;
    const TABLE_OR_VLAN: usize = 48;
    const MARK_OR_SOURCE_MAC: usize = 52;
    const DESTINATION_MAC: usize = 58;

    fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        self.0[at..].as_chunks().0[0]
    }

    fn set(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn address(&self, at: usize) -> Option<IpAddr> {
        match self.0[Self::FAMILY] {
            IPV4 => Some(self.get::<4>(at).into()),
            IPV6 => Some(self.get::<16>(at).into()),
            _ => None,
        }
    }

    fn set_address(&mut self, at: usize, address: IpAddr) {
        match address {
            IpAddr::V4(address) => self.set(at, &address.octets()),
            IpAddr::V6(address) => self.set(at, &address.octets()),
        }
    }

    /// Finds the route. The error is the helper's result.
    fn route(
        &mut self,
        network: &dyn Network,
        flags: u32,
        unknown: &mut Option<Unknown>,
    ) -> Result<(NextHop, IpAddr), u64> {
        let ends = self.address(Self::SOURCE).zip(self.address(Self::DESTINATION));
        let (source, destination) = ends.ok_or(Errno::EAFNOSUPPORT.negated())?;
        if [source, destination].into_iter().any(stays_on_its_link) {
            return Err(answer::NOT_FORWARDED);
        }
        let interface = u32::from_le_bytes(self.get(Self::INTERFACE));
        if network.stands_in(interface) && network.forwarding_differs(destination) {
            *unknown = Some(Unknown::IngressInterface);
        }
        if !network.forwards(interface, destination).ok_or(Errno::ENODEV.negated())? {
            return Err(answer::FORWARDING_DISABLED);
        }
        let mut table = (flags & flag::DIRECT != 0).then_some(MAIN_TABLE);
        if table.is_some() && flags & flag::TABLE != 0 {
            table = Some(u32::from_le_bytes(self.get(Self::TABLE_OR_VLAN)));
            self.set(Self::TABLE_OR_VLAN, &[0; 4]);
        }
        let mark = u32::from_le_bytes(self.get(Self::MARK_OR_SOURCE_MAC));
        let (route, uncertain) = network.look_up(&Lookup {
            source,
            destination,
            interface,
            is_output: flags & flag::OUTPUT != 0,
            table,
            tos: self.0[Self::TOS_OR_METRIC],
            mark: if flags & flag::MARK != 0 { mark } else { 0 },
            wants_source: flags & flag::SOURCE != 0,
        });
        *unknown = unknown.or(uncertain);
        match route {
            Some(Route::Forward(hop)) => Ok((hop, destination)),
            Some(Route::Blackhole) => Err(answer::BLACKHOLE),
            Some(Route::Unreachable) => Err(answer::UNREACHABLE),
            Some(Route::Prohibit) => Err(answer::PROHIBIT),
            Some(Route::Local) | None => Err(answer::NOT_FORWARDED),
        }
    }

    fn answer(
        &mut self,
        network: &dyn Network,
        flags: u32,
        unknown: &mut Option<Unknown>,
    ) -> Result<(), u64> {
        let (hop, destination) = self.route(network, flags, unknown)?;
        let departure = network.interface(hop.interface).ok_or(answer::NOT_FORWARDED)?;
        let mtu = u16::try_from(hop.mtu.unwrap_or(departure.mtu)).unwrap_or(u16::MAX);
        if u16::from_le_bytes(self.get(Self::LENGTH_OR_MTU)) > mtu {
            self.set(Self::LENGTH_OR_MTU, &mtu.to_le_bytes());
            return Err(answer::FRAGMENTATION_NEEDED);
        }
        if hop.encapsulates {
            return Err(answer::TUNNEL);
        }
        let next = hop.gateway.unwrap_or(destination);
        self.set(Self::FAMILY, &[if next.is_ipv4() { IPV4 } else { IPV6 }]);
        self.set_address(Self::DESTINATION, next);
        self.set(Self::TOS_OR_METRIC, &hop.metric.to_le_bytes());
        self.set(Self::INTERFACE, &hop.interface.to_le_bytes());
        match hop.source {
            _ if flags & flag::SOURCE == 0 => {}
            Some(source) => self.set_address(Self::SOURCE, source),
            None if destination.is_ipv4() => self.set(Self::SOURCE, &[0; 4]),
            None => return Err(answer::NO_SOURCE_ADDRESS),
        }
        if flags & flag::SKIP_NEIGHBOUR == 0 {
            let mac = network.neighbour(hop.interface, next).ok_or(answer::NO_NEIGHBOUR)?;
            self.set(Self::DESTINATION_MAC, &mac);
            self.set(Self::MARK_OR_SOURCE_MAC, &departure.mac);
        }
        self.set(Self::TABLE_OR_VLAN, &[0; 4]);
        self.set(Self::LENGTH_OR_MTU, &mtu.to_le_bytes());
        Ok(())
    }
}

fn stays_on_its_link(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(v6) if v6.is_multicast() || v6.is_unicast_link_local() || v6.is_loopback())
}

fn fib_lookup(machine: &mut Machine<'_>, [context, query, len, flags, _]: Args) -> Outcome {
    machine.context(context)?;
    let (addr, flags) = (machine.memory(query, len as u32, AccessKind::Write)?, flags as u32);
    let mut query = Query([0; 64]);
    if (len as u32) < query.0.len() as u32 || flags & !flag::ALL != 0 {
        return Ok(Errno::EINVAL.negated());
    }
    machine.arena().read(addr, &mut query.0);
    if query.0[Query::FAMILY] == IPV4 || query.0[Query::FAMILY] == IPV6 {
        need_network(machine);
    }
    let (asked, mut unknown) = (query.0, None);
    let result = query.answer(&*machine.resources.network, flags, &mut unknown);
    unknown.into_iter().for_each(|what| machine.depends_on(what));
    if query.0 != asked {
        machine.arena().write(addr, &query.0);
    }
    Ok(result.err().unwrap_or(0))
}

/// If the program gives no length, the packet's own must suit the interface that it would leave by.
fn fib_lookup_for_skb(
    machine: &mut Machine<'_>,
    args @ [context, query, len, ..]: Args,
) -> Outcome {
    let (is_gso, arena) = (machine.skb(context)?.fields.is_gso, machine.arena());
    let query = machine.memory(query, len as u32, AccessKind::Write)?;
    let field = |offset: usize| query + offset as u32;
    let has_length = arena.load(field(Query::LENGTH_OR_MTU), 2) != 0;
    let result = fib_lookup(machine, args)?;
    let departure = (result == 0 && !has_length).then(|| {
        machine.resources.network.interface(arena.load(field(Query::INTERFACE), 4) as u32)
    });
    let Some(Some(departure)) = departure else { return Ok(result) };
    arena.store(field(Query::LENGTH_OR_MTU), 2, departure.mtu.into());
    let fits = machine.frame.size() <= departure.mtu + headers::ETHERNET + Vlan::BYTES;
    Ok(if fits || is_gso { 0 } else { answer::FRAGMENTATION_NEEDED })
}
