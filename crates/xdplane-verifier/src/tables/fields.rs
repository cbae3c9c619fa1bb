//! The fields of the contexts and sockets that programs see.

use std::ops::Range;

use super::{CGROUP, Hook, SKB, Socket, TC, XDP};
use crate::linux::Linux;

/// Neighbouring fields that have the same rules.
#[derive(Debug)]
pub struct Fields {
    bytes: Range<i64>,
    /// The sizes of the reads that are allowed, as a set of bits.
    reads: u32,
    /// The size of a write, or with more bits its sizes.
    writes: u32,
    readers: u8,
    writers: u8,
    pub holds: Holds,
    pub since: Linux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Number,
    Data,
    DataEnd,
    Metadata,
    Socket,
    /// A number that only a program in a devmap may read.
    EgressInterface,
}

/// The bytes of `__sk_buff` from `family` to `local_port`.
pub const SOCKET_FIELDS: Range<i64> = 88..140;

const PARTS: u32 = 1 | 2 | 4;

const fn read(bytes: Range<i64>, reads: u32, readers: u8) -> Fields {
    Fields {
        bytes,
        reads,
        writes: 0,
        readers,
        writers: 0,
        holds: Holds::Number,
        since: Linux::OLDEST,
    }
}

const fn pointer(offset: i64, readers: u8, holds: Holds) -> Fields {
    Fields { holds, ..read(offset..offset + 4, 4, readers) }
}

impl Fields {
    const fn written(self, writes: u32, writers: u8) -> Fields {
        Fields { writes, writers, ..self }
    }
}

static XDP_MD: &[Fields] = &[
    pointer(0, XDP, Holds::Data),
    pointer(4, XDP, Holds::DataEnd),
    pointer(8, XDP, Holds::Metadata),
    read(12..20, 4, XDP),
    pointer(20, XDP, Holds::EgressInterface),
];

static SK_BUFF: &[Fields] = &[
    read(0..8, PARTS, SKB),                               // len, pkt_type
    read(8..12, PARTS, SKB).written(4, TC | CGROUP),      // mark
    read(12..16, PARTS, SKB).written(4, TC),              // queue_mapping
    read(16..32, PARTS, SKB),                             // protocol to vlan_proto
    read(32..36, PARTS, SKB).written(4, TC | CGROUP),     // priority
    read(36..44, PARTS, SKB),                             // ingress_ifindex, ifindex
    read(44..48, PARTS, SKB).written(4, TC),              // tc_index
    read(48..68, PARTS | 8, SKB).written(PARTS | 8, SKB), // cb
    read(68..72, PARTS, SKB),                             // hash
    read(72..76, PARTS, TC).written(4, TC),               // tc_classid
    pointer(76, TC | CGROUP, Holds::Data),
    pointer(80, TC | CGROUP, Holds::DataEnd),
    read(84..88, PARTS, SKB),      // napi_id
    read(88..92, PARTS, CGROUP),   // family
    read(92..132, 4, CGROUP),      // the addresses
    read(132..140, PARTS, CGROUP), // the ports
    pointer(140, TC, Holds::Metadata),
    read(152..160, 8, TC | CGROUP).written(8, TC | CGROUP), // tstamp
    read(160..164, PARTS, TC),                              // wire_len
    read(164..168, PARTS, SKB),                             // gso_segs
    Fields { holds: Holds::Socket, ..read(168..176, 8, SKB) },
    read(176..180, PARTS, SKB), // gso_size
    Fields { since: Linux::new(5, 18), ..read(180..181, 1, TC) }, // tstamp_type
    Fields { since: Linux::new(5, 16), ..read(184..192, 8, TC | CGROUP) }, // hwtstamp
];

/// The context's field for an access, if it allows that.
pub fn of_context(hook: Hook, offset: i64, size: u32, writes: bool) -> Option<&'static Fields> {
    let table = if hook == Hook::Xdp { XDP_MD } else { SK_BUFF };
    let fields = table.iter().find(|fields| fields.bytes.contains(&offset))?;
    let (sizes, hooks) = match writes {
        true => (fields.writes, fields.writers),
        false => (fields.reads, fields.readers),
    };
    let fits = offset % i64::from(size) == 0 && offset + i64::from(size) <= fields.bytes.end;
    (fits && sizes & size != 0 && hooks & hook as u8 != 0).then_some(fields)
}

/// Whether a view of a socket allows a read.
pub fn socket_has(view: Socket, offset: i64, size: u32) -> bool {
    let sizes = match (view, offset) {
        (Socket::Xdp, 0) | (Socket::Tcp, 0..80 | 96..112) => 4,
        (Socket::Tcp, 80..96) => 8,
        (Socket::Xdp | Socket::Tcp, _) | (Socket::Common, 8..24) => 0,
        (_, 4 | 8 | 12 | 24..=44 | 48 | 49 | 52..=72 | 76) => PARTS,
        (_, 0 | 16 | 20) => 4,
        _ => 0,
    };
    offset % i64::from(size) == 0 && sizes & size != 0
}
