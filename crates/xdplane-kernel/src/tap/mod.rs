//! Copies packets, with their verdicts, from wherever Linux lets a program see both.
//!
//! A [`Tap`] owns a ring buffer, and generates the programs that fill it. `seat` puts them into a
//! wrapper of ours, `traced` around another tool's program, and `socket` on a bare interface.
//! `code` has what they share. All of them stop when their owner's descriptors are closed.

mod code;
mod seat;
mod socket;
mod traced;

use xdplane_abi::MapType;
use xdplane_abi::program_type::LoadType;
use xdplane_object::{Insn, LinkedProgram, MapSpec};

use crate::host::cpus::Cpu;
use crate::load::program::logged;
use crate::sys::{self, Fd, ProgramRequest};
use crate::{Error, Listener, Map, Refusal, Result};
use code::record;
pub use seat::{Seat, TapPoint};

const RING_BYTES: u32 = 8 << 20;

/// Which packets a tap copies.
#[derive(Clone, Debug)]
pub struct TapOptions {
    /// Only those that match it.
    pub expression: Option<xdplane_cbpf::Program>,
    /// The most bytes of each.
    pub snap_len: u32,
    /// One in this many on each CPU.
    pub sample: u32,
    /// As the programs left them, and not as they arrived.
    pub after: bool,
}

/// One place at which a tap copies packets.
#[derive(Clone, Copy, Debug)]
pub struct TapPlace {
    /// What its copies have as their [`source`](PacketCopy::source).
    pub source: u32,
    /// Only packets of the interface with this index.
    pub ifindex: Option<u32>,
    /// Only packets with these verdicts. Bit `n` is for the field `n` of a wrapper's counts.
    pub verdicts: u8,
}

/// One packet, or its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PacketCopy {
    /// That of its [`TapPlace`].
    pub source: u32,
    /// When it got its verdict, in nanoseconds of the monotonic clock.
    pub time: u64,
    /// What the program returned. On a bare interface, the packet's `PACKET_*` type.
    pub code: u32,
    /// The id of the wrapper's member that decided, or 0.
    pub decider: u32,
    /// The receive queue, for XDP.
    pub queue: u32,
    /// The CPU that ran the program.
    pub cpu: u32,
    /// The length of the whole frame.
    pub len: u32,
    /// Its bytes as on the wire, with any VLAN tag that Linux had taken out.
    pub data: Vec<u8>,
}

/// Keeps a tap's program attached to another program or to an interface.
#[derive(Debug)]
pub struct TapLink(#[expect(dead_code, reason = "closing it detaches the program")] Vec<Fd>);

/// A ring buffer of copies.
#[derive(Debug)]
pub struct Tap {
    options: TapOptions,
    ring: Map,
    listener: Listener,
    /// One word, which counts the copies that found no room.
    lost: Map,
    cpu: Cpu,
}

impl Tap {
    /// A tap that is not attached anywhere yet.
    pub fn new(options: TapOptions) -> Result<Self> {
        crate::probe()?;
        let (cpu, mut listener) = (Cpu::choose(None)?, Listener::default());
        let ring =
            MapSpec { key_size: 0, ..spec("xdplane_copies", MapType::RINGBUF, 0, RING_BYTES) };
        let ring = Map::create(&ring, None, cpu)?;
        let lost = Map::create(&spec("xdplane_missed", MapType::ARRAY, 8, 1), None, cpu)?;
        listener.listen(std::slice::from_ref(&ring))?;
        Ok(Self { options, ring, listener, lost, cpu })
    }

    /// Takes the copies that have come. The programs wake nobody, as that would slow the packets,
    /// so call it every few milliseconds.
    pub fn drain(&mut self) -> impl Iterator<Item = PacketCopy> {
        let snap_len = self.options.snap_len as usize;
        self.listener.drain().filter_map(move |(_, event)| PacketCopy::parse(event.bytes, snap_len))
    }

    /// How many copies have been lost.
    pub fn lost(&self) -> u64 {
        let value = self.lost.lookup(&[0; 4]).ok().flatten();
        value.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_ne_bytes)
    }

    /// Where each CPU keeps a copy until its verdict is known. A per-CPU map has too little room.
    fn stash(&self) -> Result<Map> {
        let size = record::DATA as u32 + self.options.snap_len;
        let size = size.next_multiple_of(64);
        Map::create(
            &spec("xdplane_stash", MapType::ARRAY, size, self.cpu.limit as u32),
            None,
            self.cpu,
        )
    }
}

impl PacketCopy {
    fn parse(bytes: &[u8], snap_len: usize) -> Option<Self> {
        const TAG: usize = 12;
        let at = |offset: i16| bytes.get((offset - record::START) as usize..);
        let word = |offset| Some(u32::from_ne_bytes(*at(offset)?.first_chunk()?));
        let (mut data, mut len) = (at(record::DATA)?.to_vec(), word(record::LEN)?);
        if let protocol @ 1.. = word(record::VLAN_PROTOCOL)? as u16 {
            let tag = [protocol.to_ne_bytes(), (word(record::VLAN_TCI)? as u16).to_be_bytes()];
            if data.len() >= TAG {
                data.splice(TAG..TAG, tag.concat());
                data.truncate(snap_len);
            }
            len += 4;
        }
        Some(Self {
            source: word(record::SOURCE)?,
            time: u64::from_ne_bytes(*at(record::TIME)?.first_chunk()?),
            code: word(record::CODE)?,
            decider: word(record::DECIDER)?,
            queue: word(record::QUEUE)?,
            cpu: word(record::CPU)?,
            len,
            data,
        })
    }
}

fn spec(name: &str, kind: MapType, value_size: u32, max_entries: u32) -> MapSpec {
    MapSpec { name: name.into(), kind, key_size: 4, value_size, max_entries, ..MapSpec::default() }
}

/// Loads one of a tap's programs. `base` has what differs by the place that it is for.
fn load(name: &str, insns: Vec<Insn>, load_type: LoadType, base: ProgramRequest) -> Result<Fd> {
    let (license, load_type) = ("Dual MIT/GPL", Some(load_type));
    let request = ProgramRequest { name, insns: &insns, license, load_type, ..base };
    let loaded = logged(|log| sys::load_program(&request, log));
    loaded.map_err(|(errno, log)| match log.is_empty() {
        true => Error::system(format!("load `{name}`"), errno),
        false if log.contains("invalid func unknown#") => {
            Error::Unsupported("this kernel is too old for a tap, which needs Linux 5.18".into())
        }
        false => {
            let program = LinkedProgram { name: name.into(), insns, ..LinkedProgram::default() };
            Error::Refused(Box::new(Refusal::new(&program, errno, log)))
        }
    })
}
