//! What a register or an argument holds, without addresses, so that it is the same on every run.

use std::collections::HashMap;

use xdplane_abi::helper::Arg;
use xdplane_arena::Addr;

use crate::isa::AccessKind;
use crate::limits::STACK_SIZE;
use crate::pointer;
use crate::runtime::Machine;

/// The most bytes kept of a value or a buffer.
const MOST_BYTES: u32 = 1024;
/// How far from the packet a number still counts as a pointer into it.
const NEAR: i64 = 256;

/// The map values that the run has met, by address, each with its map and its key.
pub(super) type Values = HashMap<Addr, (u32, Vec<u8>)>;

/// What a register, an argument or a result is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum {
    /// No pointer, as far as can be told.
    Number(u64),
    /// The program's argument.
    Context,
    /// A pointer into the context, or to the packet's socket.
    InContext,
    /// The map with this index.
    Map(u32),
    /// A pointer this far from the packet's start.
    Packet(i64),
    /// A pointer just past the packet.
    PacketEnd,
    /// A pointer this far from the frame pointer of the function this many calls up.
    Stack(usize, i64),
    /// A pointer this far into a value or a record of this map.
    Into(u32, i64),
    /// A pointer this far into a tracked connection.
    Connection(i64),
    /// A pointer to a key of the call's map.
    Key(Vec<u8>),
    /// A pointer to a value of the call's map; cut short if it is very long.
    Value(Vec<u8>),
    /// A pointer to these bytes; cut short if they are very many.
    Bytes(Vec<u8>),
    /// A lookup's miss.
    Null,
    /// The id of the program that a tail call led to.
    Program(u32),
}

impl Datum {
    pub(super) fn of(number: u64, machine: &Machine<'_>, values: &Values) -> Self {
        let (tag, frame) = (pointer::tag(number), &machine.frame);
        let offset = i64::from(number as Addr) - i64::from(tag);
        let plain = if tag == pointer::FRAGMENTS_TAG { (number as Addr).into() } else { number };
        let in_packet = (plain as i64).wrapping_sub(frame.data.into());
        let mut depths = 0..=machine.depth;
        if number == pointer::CONTEXT {
            Self::Context
        } else if tag == pointer::CONTEXT_TAG {
            Self::InContext
        } else if let Some(map) = pointer::map_index(number) {
            Self::Map(map)
        } else if number == u64::from(frame.end) {
            Self::PacketEnd
        } else if (-NEAR..i64::from(frame.size()) + NEAR).contains(&in_packet) {
            Self::Packet(in_packet)
        } else if let Some(depth) = depths.find(|&depth| machine.cpu.stack_frame(depth) == tag) {
            Self::Stack(machine.depth - depth, offset - i64::from(STACK_SIZE))
        } else if let Some((map, _)) = values.get(&tag) {
            Self::Into(*map, offset)
        } else if machine.cpu.connections.has(tag) {
            Self::Connection(offset)
        } else {
            Self::Number(number)
        }
    }

    /// The memory behind an argument of a helper, if the helper has anything there to read.
    /// `next` is the argument after it.
    pub(super) fn behind(
        arg: Arg,
        [number, next]: [u64; 2],
        map: Option<u32>,
        machine: &Machine<'_>,
    ) -> Option<Self> {
        let map = || Some(machine.resources.map(map?)?.definition());
        let read = |size: u32| {
            let mut bytes = vec![0; size.min(MOST_BYTES) as usize];
            machine.arena().read(machine.memory(number, size, AccessKind::Read).ok()?, &mut bytes);
            Some(bytes)
        };
        match arg {
            Arg::Key => read(map()?.key_size).map(Self::Key),
            Arg::Value => read(map()?.value_size).map(Self::Value),
            Arg::Bytes if next as u32 > 0 => read(next as u32).map(Self::Bytes),
            Arg::Fixed(size) => read(size).map(Self::Bytes),
            Arg::Address => {
                let owned =
                    (0..machine.readable(number).min(MOST_BYTES)).map(|at| number as Addr + at);
                let len = owned
                    .map(|at| machine.arena().load(at, 1))
                    .position(|byte| !(0x20..0x7f).contains(&byte))?;
                read(len as u32 + 1).filter(|text| len > 1 && text[len] == 0).map(Self::Bytes)
            }
            _ => None,
        }
    }
}
