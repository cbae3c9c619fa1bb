//! Walks the blocks of a pcapng file.
//!
//! Every block is its type, its length, a body, and its length again. Only the options of
//! interfaces and the flags of packets are read, so nothing odd in any other can stop a replay.

use super::interface::{Interface, options};
use super::link::{Context, Link};
use super::order::{ByteOrder, array};
use super::walk::{MAX_RECORD_LEN, Oversized, Pause, WINDOW, Walk};
use crate::{Damage, Precision, Record, Skip, Status};

/// The type of a section header, which reads the same in both byte orders.
pub(super) const MAGIC: [u8; 4] = SECTION.to_le_bytes();

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;

/// Journal entries, three forms of Sysdig event and two of custom block: Wireshark lists them
/// among the packets, so they use up frame numbers.
const NUMBERED: [u32; 6] = [9, 0x204, 0x216, 0x221, 0x0000_0bad, 0x4000_0bad];

const EMPTY_BLOCK_LEN: usize = 12;
const TRAILER_LEN: usize = 4;
const PACKET_HEADER_LEN: usize = 28;
const SIMPLE_HEADER_LEN: usize = 12;
/// The option that holds a packet's flags, with its header.
const FLAGS_LEN: usize = 8;
const MAX_INTERFACES: usize = 65_536;

pub(super) struct PcapNg {
    order: ByteOrder,
    /// Those of the current section.
    interfaces: Vec<Interface>,
    /// The finest of any interface so far.
    precision: Option<Precision>,
    last_timestamp: u64,
}

impl PcapNg {
    pub fn new() -> Self {
        Self {
            order: ByteOrder::Little,
            interfaces: Vec::new(),
            precision: None,
            last_timestamp: 0,
        }
    }

    /// `None` until an interface has been described.
    pub fn precision(&self) -> Option<Precision> {
        self.precision
    }

    pub fn walk(&mut self, walk: &mut Walk) -> Result<Pause, Damage> {
        loop {
            match self.order {
                ByteOrder::Little => self.walk_ordinary_packets(walk, ByteOrder::Little),
                ByteOrder::Big => self.walk_ordinary_packets(walk, ByteOrder::Big),
            }
            if let Some(pause) = self.step(walk)? {
                return Ok(pause);
            }
        }
    }

    /// The fast path: a run of whole, sound, enhanced packet blocks. `step` does all the rest.
    #[inline(always)]
    fn walk_ordinary_packets(&mut self, walk: &mut Walk, order: ByteOrder) {
        let (buffer, records) = (&mut *walk.buffer, &mut *walk.records);
        let (mut at, mut frames) = (walk.at, walk.frames);
        let mut last_timestamp = self.last_timestamp;
        let context = Context { order, wanted: walk.wanted, filter: walk.filter };
        while let Some(header) = buffer.get(at..at + PACKET_HEADER_LEN) {
            let [kind, len, id, _] = order.u32x4(header, 0);
            let (len, captured) = (len as usize, order.u32(header, 20) as usize);
            let Some(interface) = self.interfaces.get(id as usize) else { break };
            let ordinary = kind == ENHANCED_PACKET
                && len.is_multiple_of(4)
                && (captured.saturating_add(PACKET_HEADER_LEN + TRAILER_LEN)..=WINDOW)
                    .contains(&len)
                && buffer.get(at + len - TRAILER_LEN..at + len) == Some(&header[4..8]);
            if !ordinary {
                break;
            }
            let packet = timed_packet(header, order, interface, at, frames + 1);
            let link = match len - captured < PACKET_HEADER_LEN + FLAGS_LEN + TRAILER_LEN {
                true => interface.link,
                false => flagged(interface.link, &buffer[at..at + len], order),
            };
            link.deliver(buffer, packet, context, records);
            (at, frames, last_timestamp) = (at + len, frames + 1, packet.timestamp);
        }
        (walk.at, walk.frames, self.last_timestamp) = (at, frames, last_timestamp);
    }

    /// Deals with one block of any kind, or says why not.
    fn step(&mut self, walk: &mut Walk) -> Result<Option<Pause>, Damage> {
        let rest = &walk.buffer[walk.at..];
        let Some(head) = rest.first_chunk() else { return Ok(Some(Pause::Incomplete)) };
        let (kind, len) = self.block_header(head)?;
        let trailer = array(head, 4);
        let Some(block) = rest.get(..WINDOW.min(len as usize)) else {
            return Ok(Some(Pause::Incomplete));
        };
        let whole = block.len() == len as usize;
        if whole && !block.ends_with(&trailer) {
            return Err(Damage::BlockEnd(len));
        }
        let visible_end = walk.at + block.len();
        let mut skipped = None;
        match self.read_block(kind, block, walk.at, walk.frames + 1)? {
            Some((link, packet)) if packet.range().end <= visible_end => {
                let context =
                    Context { order: self.order, wanted: walk.wanted, filter: walk.filter };
                link.deliver(walk.buffer, packet, context, walk.records);
                walk.frames += 1;
            }
            Some((_, packet)) => skipped = Some(packet.skipped(Skip::TooLong)),
            None => {}
        }
        let numbered = skipped.is_some() || NUMBERED.contains(&kind);
        if !whole {
            let block = Oversized { len, trailer: Some(trailer), numbered, packet: skipped };
            return Ok(Some(Pause::Oversized(block)));
        }
        walk.frames += u64::from(numbered);
        walk.at = visible_end;
        Ok(None)
    }

    /// The type and the checked length. A section header first sets the byte order.
    fn block_header(&mut self, head: &[u8; EMPTY_BLOCK_LEN]) -> Result<(u32, u32), Damage> {
        if head.starts_with(&MAGIC) {
            self.order = match ByteOrder::Big.u32(head, 8) {
                0x1a2b_3c4d => ByteOrder::Big,
                0x4d3c_2b1a => ByteOrder::Little,
                _ => return Err(Damage::ByteOrder),
            };
        }
        let (kind, len) = (self.order.u32(head, 0), self.order.u32(head, 4));
        let possible = match kind {
            SECTION => 28..=MAX_RECORD_LEN,
            // Any of its options may matter, so all must be in view.
            INTERFACE => 20..=WINDOW as u32,
            ENHANCED_PACKET | OBSOLETE_PACKET => 32..=MAX_RECORD_LEN,
            SIMPLE_PACKET => 16..=MAX_RECORD_LEN,
            _ => 12..=MAX_RECORD_LEN,
        };
        if !possible.contains(&len) || !len.is_multiple_of(4) {
            return Err(Damage::BlockLen(len));
        }
        Ok((kind, len))
    }

    /// Takes in a block, or the start of an oversized one, and returns its packet if it has one.
    fn read_block(
        &mut self,
        kind: u32,
        block: &[u8],
        at: usize,
        number: u64,
    ) -> Result<Option<(Link, Record)>, Damage> {
        let id = match kind {
            SECTION => return self.start_section(block).map(|()| None),
            INTERFACE => return self.add_interface(block).map(|()| None),
            ENHANCED_PACKET => self.order.u32(block, 8),
            OBSOLETE_PACKET => self.order.u16(block, 8).into(),
            SIMPLE_PACKET => 0,
            _ => return Ok(None),
        };
        let interface = self.interfaces.get(id as usize).ok_or(Damage::UnknownInterface(id))?;
        let packet = match kind {
            SIMPLE_PACKET => self.simple_packet(block, interface, at, number),
            _ => timed_packet(block, self.order, interface, at, number),
        };
        let header_len = packet.offset as usize - at;
        if packet.len as usize > self.order.u32(block, 4) as usize - header_len - TRAILER_LEN {
            return Err(Damage::Overrun(packet.len));
        }
        self.last_timestamp = packet.timestamp;
        let link = interface.link;
        Ok(Some((
            if kind == SIMPLE_PACKET { link } else { flagged(link, block, self.order) },
            packet,
        )))
    }

    fn start_section(&mut self, block: &[u8]) -> Result<(), Damage> {
        let (major, minor) = (self.order.u16(block, 12), self.order.u16(block, 14));
        if major != 1 {
            return Err(Damage::Version(major, minor));
        }
        self.interfaces.clear();
        Ok(())
    }

    fn add_interface(&mut self, block: &[u8]) -> Result<(), Damage> {
        if self.interfaces.len() == MAX_INTERFACES {
            return Err(Damage::TooManyInterfaces(MAX_INTERFACES));
        }
        let interface = Interface::parse(&block[8..block.len() - TRAILER_LEN], self.order);
        self.precision = self.precision.max(Some(interface.clock.precision()));
        self.interfaces.push(interface);
        Ok(())
    }

    /// A simple block stores no time, and leaves its captured length to the snap length.
    fn simple_packet(&self, block: &[u8], interface: &Interface, at: usize, number: u64) -> Record {
        let original_len = self.order.u32(block, 8);
        let limit = if interface.snap_len == 0 { u32::MAX } else { interface.snap_len };
        Record {
            number,
            timestamp: self.last_timestamp,
            offset: (at + SIMPLE_HEADER_LEN) as u32,
            len: original_len.min(limit),
            original_len,
            status: Status::Unmarked,
        }
    }
}

/// The link as the flags of an enhanced or obsolete block describe it, if it has any.
fn flagged(link: Link, block: &[u8], order: ByteOrder) -> Link {
    const FLAGS: u16 = 2;
    let start = PACKET_HEADER_LEN + (order.u32(block, 20) as usize).next_multiple_of(4);
    let mut all = options(block.get(start..block.len() - TRAILER_LEN).unwrap_or_default(), order);
    let flags = all.find(|&(code, value)| code == FLAGS && value.len() == 4);
    flags.map_or(link, |(_, value)| link.with_flags(order.u32(value, 0)))
}

/// The packet of an enhanced or obsolete block; the two differ only in how they name the interface.
#[inline(always)]
fn timed_packet(
    header: &[u8],
    order: ByteOrder,
    interface: &Interface,
    at: usize,
    number: u64,
) -> Record {
    let [high, low, len, original_len] = order.u32x4(header, 12);
    Record {
        number,
        timestamp: interface.clock.nanos(u64::from(high) << 32 | u64::from(low)),
        offset: (at + PACKET_HEADER_LEN) as u32,
        len,
        original_len: original_len.max(len),
        status: Status::Unmarked,
    }
}
