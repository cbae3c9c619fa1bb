//! The kernel functions that ask the driver about a packet.

use xdplane_abi::{Errno, helper};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::Machine;
use crate::runtime::rx_metadata::RxMetadata;

pub(super) static FUNCTIONS: Functions = &[
    (&helper::XDP_METADATA_RX_TIMESTAMP, timestamp),
    (&helper::XDP_METADATA_RX_HASH, |machine, args| {
        answer(machine, args, 4, |it| (it.used, it.hash().map(|words| words.map(u64::from))))
    }),
    (&helper::XDP_METADATA_RX_VLAN_TAG, |machine, args| {
        let stored = |[protocol, tag]: [u16; 2]| [protocol.swap_bytes(), tag].map(u64::from);
        answer(machine, args, 2, |it| (16, it.vlan_tag.map(stored)))
    }),
];

/// A NIC's clock is usually kept on atomic time.
fn timestamp(machine: &mut Machine<'_>, [context, to, ..]: Args) -> Outcome {
    let time = machine.context(context)?.time.wrapping_add(machine.cpu.rx.tai_offset);
    machine.arena().store(machine.memory(to, 8, AccessKind::Write)?, 8, time);
    Ok(0)
}

/// Stores two numbers of `size` bytes. `find` also says how many of the frame's bytes decide them.
fn answer(
    machine: &mut Machine<'_>,
    [context, first, second, ..]: Args,
    size: u32,
    find: impl FnOnce(&RxMetadata) -> (u32, Option<[u64; 2]>),
) -> Outcome {
    machine.context(context)?;
    let [first, second] = [first, second].map(|to| machine.memory(to, size, AccessKind::Write));
    let places = [first?, second?];
    let arrival = machine.cpu.arrivals.get(machine.cpu.packet as usize);
    let numbers = arrival.and_then(|(start, metadata)| {
        let (used, numbers) = find(metadata);
        machine.access_packet(*start, used);
        numbers
    });
    let Some(numbers) = numbers else { return Ok(Errno::ENODATA.negated()) };
    places
        .into_iter()
        .zip(numbers)
        .for_each(|(to, number)| machine.arena().store(to, size, number));
    Ok(0)
}
