//! The kernel functions that look up, create and change tracked connections.

use std::net::{IpAddr, SocketAddr};

use xdplane_abi::conntrack::{nf_conn, status};
use xdplane_abi::{Errno, helper};
use xdplane_arena::Addr;
use xdplane_object::jiffies;

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::pointer;
use crate::runtime::conntrack::{Connection, Entry, Expiry, Shared, Tuple, Zone};
use crate::runtime::{FaultKind, Machine, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::XDP_CT_LOOKUP, look_up),
    (&helper::SKB_CT_LOOKUP, look_up),
    (&helper::XDP_CT_ALLOC, allocate),
    (&helper::SKB_CT_ALLOC, allocate),
    (&helper::CT_INSERT_ENTRY, insert),
    (&helper::CT_RELEASE, release),
    (&helper::CT_SET_TIMEOUT, |machine, args| set_timeout(machine, args, Stage::Allocated)),
    (&helper::CT_CHANGE_TIMEOUT, |machine, args| set_timeout(machine, args, Stage::Inserted)),
    (&helper::CT_SET_STATUS, |machine, args| set_status(machine, args, Stage::Allocated)),
    (&helper::CT_CHANGE_STATUS, |machine, args| set_status(machine, args, Stage::Inserted)),
    (&helper::CT_SET_NAT_INFO, set_nat_info),
];

const TCP: u8 = 6;
const UDP: u8 = 17;
/// How many seconds a new connection lasts, unless the program says otherwise.
const FIRST_TIMEOUT: u32 = 10;
/// In place of a network namespace's id: the packet's own.
const CURRENT_NAMESPACE: i32 = -1;

/// Where the fields of `struct bpf_ct_opts` are. It ended before the zone until Linux 6.11.
mod options {
    pub(super) const NAMESPACE: u32 = 0;
    pub(super) const ERROR: u32 = 4;
    pub(super) const PROTOCOL: u32 = 8;
    pub(super) const DIRECTION: u32 = 9;
    pub(super) const ZONE: u32 = 10;
    pub(super) const ZONE_DIRECTIONS: u32 = 12;
    pub(super) const OLD_SIZE: u32 = 12;
    pub(super) const SIZE: u32 = 16;
}

/// Linux's verifier tells these apart by type: `struct nf_conn___init` and `struct nf_conn`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Allocated,
    Inserted,
}

/// The arguments of a lookup or an allocation.
struct Request {
    /// `None` for a null pointer.
    tuple: Option<Addr>,
    tuple_size: u32,
    options: Addr,
    options_size: u32,
}

impl Request {
    fn new(
        machine: &Machine<'_>,
        [context, tuple, tuple_size, options, options_size]: Args,
    ) -> Result<Self, FaultKind> {
        machine.context(context)?;
        let (tuple_size, options_size) = (tuple_size as u32, options_size as u32);
        let addr = machine.memory(tuple, tuple_size, AccessKind::Read)?;
        let options = machine.memory(options, options_size, AccessKind::Write)?;
        Ok(Self { tuple: (tuple != 0).then_some(addr), tuple_size, options, options_size })
    }

    /// Where a lookup has a bad protocol and a bad namespace, Linux reports the protocol.
    fn parse(&self, machine: &mut Machine<'_>, is_lookup: bool) -> Result<(Tuple, Zone), Errno> {
        let arena = machine.arena();
        let field = |offset, size| arena.load(self.options + offset, size);
        let has_zone = self.options_size == options::SIZE;
        let is_well_formed = match self.options_size {
            options::SIZE => field(options::ZONE_DIRECTIONS, 4) >> 8 == 0,
            options::OLD_SIZE => field(options::ZONE, 2) == 0,
            _ => false,
        };
        let start = self.tuple.filter(|_| is_well_formed).ok_or(Errno::EINVAL)?;
        let (namespace, protocol) =
            (field(options::NAMESPACE, 4) as i32, field(options::PROTOCOL, 1) as u8);
        let has_ports = matches!(protocol, TCP | UDP);
        if namespace < CURRENT_NAMESPACE && (has_ports || !is_lookup) {
            return Err(Errno::EINVAL);
        }
        let width = match self.tuple_size {
            _ if !has_ports => return Err(Errno::EPROTO),
            12 => 4,
            36 => 16,
            _ => return Err(Errno::EAFNOSUPPORT),
        };
        if namespace != CURRENT_NAMESPACE {
            note_if_unknown(machine);
            return Err(Errno::ENONET);
        }
        let end = |index: u32| {
            let port = (arena.load(start + 2 * width + 2 * index, 2) as u16).swap_bytes();
            SocketAddr::new(address(machine, start + index * width, width == 4), port)
        };
        let mut zone = Zone::DEFAULT;
        if has_zone {
            zone.id = field(options::ZONE, 2) as u16;
            match field(options::ZONE_DIRECTIONS, 1) as u8 {
                0 => {
                    arena.store(self.options + options::ZONE_DIRECTIONS, 1, zone.directions.into())
                }
                directions => zone.directions = directions,
            }
        }
        Ok((Tuple { source: end(0), destination: end(1), protocol }, zone))
    }

    /// Returns a reference to the entry, or else null with the error in the options.
    fn answer(&self, machine: &mut Machine<'_>, result: Result<Shared, Errno>) -> Outcome {
        match result {
            Ok(entry) => {
                let (arena, origin) = (&machine.resources.arena, machine.origin);
                let addr = machine.cpu.connections.acquire(arena, &entry, origin)?;
                show(machine, addr, &entry);
                return Ok(pointer::to_start_of(addr));
            }
            Err(errno) if self.options_size >= options::ERROR + 4 => {
                machine.arena().store(self.options + options::ERROR, 4, errno.negated());
            }
            Err(_) => {}
        }
        Ok(0)
    }
}

fn address(machine: &Machine<'_>, at: Addr, is_ipv4: bool) -> IpAddr {
    let (mut short, mut long) = ([0; 4], [0; 16]);
    machine.arena().read(at, if is_ipv4 { &mut short } else { &mut long });
    if is_ipv4 { short.into() } else { long.into() }
}

/// For a result that the host's own connections could change.
fn note_if_unknown(machine: &mut Machine<'_>) {
    if !machine.resources.connections.is_known() {
        machine.depends_on(Unknown::Connections);
    }
}

fn show(machine: &mut Machine<'_>, addr: Addr, entry: &Shared) {
    let (entry, resources) = (*entry.lock(), machine.resources);
    let timeout = match entry.expiry {
        Expiry::Unconfirmed(timeout) => timeout,
        _ => {
            let uptime =
                resources.connections.expiry_of(&entry).saturating_sub(machine.cpu.rx.boot_time);
            jiffies(uptime, resources.hz) as u32
        }
    };
    machine.cpu.connections.show(&resources.arena, addr, &entry.connection, timeout);
}

/// The connection that a function was handed, and the address of its copy.
fn held(
    machine: &mut Machine<'_>,
    pointer: u64,
    stage: Stage,
) -> Result<(Shared, Addr), FaultKind> {
    let (addr, arena) =
        (machine.memory(pointer, nf_conn::SIZE, AccessKind::Write)?, machine.arena());
    let entry = machine.cpu.connections.collect(arena, addr)?;
    let is_inserted = entry.lock().connection.status & status::CONFIRMED != 0;
    match (stage, is_inserted) {
        (Stage::Allocated, true) => Err(FaultKind::argument(
            "a connection that is in the table; it takes one that has only been allocated",
        )),
        (Stage::Inserted, false) => Err(FaultKind::argument(
            "a connection that is not in the table yet; give it to bpf_ct_insert_entry first",
        )),
        _ => Ok((entry, addr)),
    }
}

fn look_up(machine: &mut Machine<'_>, args: Args) -> Outcome {
    let request = Request::new(machine, args)?;
    let found = request.parse(machine, true).and_then(|(tuple, zone)| {
        let Some((entry, direction)) =
            machine.resources.connections.find(tuple, zone, machine.frame.time)
        else {
            note_if_unknown(machine);
            return Err(Errno::ENOENT);
        };
        machine.arena().store(request.options + options::DIRECTION, 1, direction as u64);
        Ok(entry)
    });
    request.answer(machine, found)
}

fn allocate(machine: &mut Machine<'_>, args: Args) -> Outcome {
    let request = Request::new(machine, args)?;
    let made = request.parse(machine, false).and_then(|(tuple, zone)| {
        if !machine.resources.connections.has_room(machine.frame.time) {
            machine.depends_on(Unknown::ConnectionLimit);
            return Err(Errno::ENOMEM);
        }
        let tuples = [tuple, tuple.reversed()];
        let connection = Connection { tuples, zone, status: 0, mark: 0, tcp_state: 0 };
        let expiry = Expiry::Unconfirmed(FIRST_TIMEOUT.saturating_mul(machine.resources.hz));
        Ok(Shared::new(Entry { connection, expiry }))
    });
    request.answer(machine, made)
}

fn after_jiffies(machine: &Machine<'_>, count: u32) -> Expiry {
    let nanoseconds =
        (u64::from(count) * 1_000_000_000).div_ceil(machine.resources.hz.max(1).into());
    Expiry::At(machine.frame.time.saturating_add(nanoseconds))
}

fn insert(machine: &mut Machine<'_>, [connection, ..]: Args) -> Outcome {
    let (entry, addr) = held(machine, connection, Stage::Allocated)?;
    {
        let entry = &mut *entry.lock();
        entry.connection.status |= status::CONFIRMED;
        if let Expiry::Unconfirmed(timeout) = entry.expiry {
            entry.expiry = after_jiffies(machine, timeout);
        }
    }
    if !machine.resources.connections.insert(&entry, machine.frame.time) {
        machine.cpu.connections.release(addr);
        return Ok(0);
    }
    note_if_unknown(machine);
    show(machine, addr, &entry);
    Ok(pointer::to_start_of(addr))
}

fn release(machine: &mut Machine<'_>, [connection, ..]: Args) -> Outcome {
    let (_, addr) = held(machine, connection, Stage::Inserted)?;
    machine.cpu.connections.release(addr);
    Ok(0)
}

/// Lets `work` change a connection, and returns its status.
fn change(
    machine: &mut Machine<'_>,
    connection: u64,
    stage: Stage,
    work: impl FnOnce(&mut Entry) -> Result<(), Errno>,
) -> Outcome {
    let (entry, addr) = held(machine, connection, stage)?;
    let result = work(&mut entry.lock());
    show(machine, addr, &entry);
    Ok(Errno::status(result))
}

fn set_timeout(
    machine: &mut Machine<'_>,
    [connection, milliseconds, ..]: Args,
    stage: Stage,
) -> Outcome {
    // Linux takes a negative time for the longest.
    let milliseconds = u32::try_from(milliseconds as i32).ok();
    let count =
        milliseconds.map(|it| (u64::from(it) * u64::from(machine.resources.hz)).div_ceil(1000));
    let count = count.and_then(|count| i32::try_from(count).ok()).unwrap_or(i32::MAX) as u32;
    let when_inserted = after_jiffies(machine, count);
    change(machine, connection, stage, |entry| {
        entry.expiry = match stage {
            Stage::Allocated => Expiry::Unconfirmed(count),
            _ if entry.connection.status & status::FIXED_TIMEOUT != 0 => return Err(Errno::EPERM),
            Stage::Inserted => when_inserted,
        };
        Ok(())
    })
}

fn set_status(machine: &mut Machine<'_>, [connection, wanted, ..]: Args, stage: Stage) -> Outcome {
    use status::*;
    change(machine, connection, stage, |Entry { connection, .. }| {
        let (old, wanted) = (connection.status, wanted as u32);
        if (old ^ wanted) & (EXPECTED | CONFIRMED | DYING) != 0
            || old & !wanted & (SEEN_REPLY | ASSURED) != 0
        {
            return Err(Errno::EBUSY);
        }
        // No bit is ever cleared, and the others are ignored.
        connection.status |= wanted & (SEEN_REPLY | ASSURED | FIXED_TIMEOUT | HELPER);
        Ok(())
    })
}

/// Translating the source changes where replies go, and translating the destination where they
/// come from. Without a port the old one stays, unless another connection is in the way.
fn set_nat_info(machine: &mut Machine<'_>, [connection, to, port, which, _]: Args) -> Outcome {
    let to = machine.memory(to, 16, AccessKind::Read)?;
    let (entry, addr) = held(machine, connection, Stage::Allocated)?;
    let mut changed = entry.lock().connection;
    let (before, reply) = (changed.tuples[1], &mut changed.tuples[1]);
    let (end, [translated, done]) = match which as u32 {
        0 => (&mut reply.destination, [status::SRC_NAT, status::SRC_NAT_DONE]),
        1 => (&mut reply.source, [status::DST_NAT, status::DST_NAT_DONE]),
        _ => return Ok(Errno::EINVAL.negated()),
    };
    if changed.status & done != 0 {
        return Ok(Errno::ENOMEM.negated());
    }
    let has_port = port as i32 > 0;
    *end = SocketAddr::new(
        address(machine, to, end.is_ipv4()),
        if has_port { port as u16 } else { end.port() },
    );
    changed.status |= done | if *reply == before { 0 } else { translated };
    let is_taken = || {
        machine
            .resources
            .connections
            .find(changed.tuples[1], changed.zone, machine.frame.time)
            .is_some()
    };
    if !has_port && translated == status::SRC_NAT && is_taken() {
        machine.depends_on(Unknown::NatPort);
    }
    entry.lock().connection = changed;
    show(machine, addr, &entry);
    Ok(0)
}
