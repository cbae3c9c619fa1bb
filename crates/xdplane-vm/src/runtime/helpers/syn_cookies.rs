//! SYN cookies that need no socket.
//!
//! They take what Linux's take and expire as Linux's do, but their secret is the environment's
//! seed, so the numbers differ from any kernel's. A cookie is the peer's sequence number plus 30
//! bits of a keyed hash over the connection, the minute and the segment size, whose index fills
//! the 2 low bits.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;
use xdplane_abi::{Errno, helper};
use xdplane_arena::{Addr, Arena};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{FaultKind, Machine};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::TCP_RAW_GEN_SYNCOOKIE_IPV4, |machine, args| make(machine, args, &IPV4)),
    (&helper::TCP_RAW_GEN_SYNCOOKIE_IPV6, |machine, args| make(machine, args, &IPV6)),
    (&helper::TCP_RAW_CHECK_SYNCOOKIE_IPV4, |machine, args| check(machine, args, &IPV4)),
    (&helper::TCP_RAW_CHECK_SYNCOOKIE_IPV6, |machine, args| check(machine, args, &IPV6)),
];

const TCP_HEADER: u32 = 20;
const MINUTE: u64 = 60_000_000_000;

struct Family {
    header: u32,
    /// Where the source and destination addresses start. They end the header.
    addresses: u32,
    /// The segment sizes that a cookie can stand for.
    sizes: [u16; 4],
}

const IPV4: Family = Family { header: 20, addresses: 12, sizes: [536, 1300, 1440, 1460] };
const IPV6: Family = Family { header: 40, addresses: 8, sizes: [1220, 1420, 1440, 8940] };

struct Segment<'a> {
    arena: &'a Arena,
    ip: Addr,
    tcp: Addr,
    family: &'static Family,
    secret: u64,
}

impl<'a> Segment<'a> {
    #[inline(always)]
    fn find(
        machine: &Machine<'a>,
        [ip, tcp]: [u64; 2],
        len: u32,
        family: &'static Family,
    ) -> Result<Self, FaultKind> {
        let (ip, tcp) = (
            machine.memory(ip, family.header, AccessKind::Read)?,
            machine.memory(tcp, len, AccessKind::Read)?,
        );
        Ok(Self { arena: machine.arena(), ip, tcp, family, secret: machine.resources.seed })
    }

    fn tcp_byte(&self, at: u32) -> u8 {
        self.arena.load(self.tcp + at, 1) as u8
    }

    /// The sequence number and the acknowledgement number.
    fn numbers(&self) -> [u32; 2] {
        let both = self.arena.load_word(self.tcp + 4).swap_bytes();
        [(both >> 32) as u32, both as u32]
    }

    /// The hash is of the header from its addresses on, padded to 40 bytes, the ports and the index.
    #[inline(always)]
    fn cookie(&self, sequence: u32, minute: u64, size_index: u32) -> u32 {
        let (&Family { header, addresses, .. }, mut hasher) =
            (self.family, SipHasher24::new_with_keys(self.secret, minute));
        for at in (addresses..).step_by(8).take((IPV6.header - addresses) as usize / 8) {
            hasher.write_u64(if at < header { self.arena.load_word(self.ip + at) } else { 0 });
        }
        if addresses % 8 != 0 {
            hasher.write_u32(0);
        }
        hasher.write_u32(self.arena.load_word(self.tcp) as u32);
        hasher.write_u8(size_index as u8);
        sequence.wrapping_add((hasher.finish() as u32) << 2 | size_index)
    }

    /// The last nonzero MSS option before the options end or stop making sense.
    fn wanted_size(&self, end: u32) -> u16 {
        let (mut at, mut size) = (TCP_HEADER, 0);
        while at < end {
            let [kind, len, high, low, ..] = self.arena.load_word(self.tcp + at).to_le_bytes();
            at += match (kind, len) {
                (1, _) => 1,
                (2.., 2..) if at + u32::from(len) <= end => len.into(),
                _ => break,
            };
            if (kind, len) == (2, 4) && [high, low] != [0, 0] {
                size = u16::from_be_bytes([high, low]);
            }
        }
        size
    }
}

#[inline(always)]
fn make(machine: &Machine<'_>, [ip, tcp, len, ..]: Args, family: &'static Family) -> Outcome {
    let len = len as u32;
    let segment = Segment::find(machine, [ip, tcp], len, family)?;
    if len < TCP_HEADER || len != u32::from(segment.tcp_byte(12) >> 4) * 4 {
        return Ok(Errno::EINVAL.negated());
    }
    let wanted = segment.wanted_size(len);
    let index = family.sizes[1..].iter().filter(|&&size| size <= wanted).count();
    let cookie = segment.cookie(segment.numbers()[0], machine.frame.time / MINUTE, index as u32);
    Ok(u64::from(family.sizes[index]) << 32 | u64::from(cookie))
}

/// A cookie holds for the rest of its minute and all of the next.
#[inline(always)]
fn check(machine: &Machine<'_>, [ip, tcp, ..]: Args, family: &'static Family) -> Outcome {
    let segment = Segment::find(machine, [ip, tcp], TCP_HEADER, family)?;
    let [sequence, cookie] = segment.numbers().map(|it| it.wrapping_sub(1));
    let (now, index) = (machine.frame.time / MINUTE, cookie.wrapping_sub(sequence) & 3);
    let is_ours = (now.saturating_sub(1)..=now)
        .rev()
        .any(|minute| segment.cookie(sequence, minute, index) == cookie);
    Ok(if is_ours { 0 } else { Errno::EACCES.negated() })
}
