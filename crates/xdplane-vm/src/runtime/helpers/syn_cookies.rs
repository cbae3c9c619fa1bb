//! SYN cookies that need no socket.
//!
//! They take what Linux's take and expire as Linux's do, but their secret is the environment's
//! seed, so the numbers differ from any kernel's. A cookie is the peer's sequence number plus 30
//! bits of a keyed hash over the connection, the minute and the segment size, whose index fills
//! the 2 low bits.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;
use xdplane_abi::{Errno, helper};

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
    addresses: usize,
    /// The segment sizes that a cookie can stand for.
    sizes: [u16; 4],
}

const IPV4: Family = Family { header: 20, addresses: 12, sizes: [536, 1300, 1440, 1460] };
const IPV6: Family = Family { header: 40, addresses: 8, sizes: [1220, 1420, 1440, 8940] };

struct Segment {
    ip: [u8; 40],
    tcp: [u8; 60],
    family: &'static Family,
    secret: u64,
}

impl Segment {
    fn read(
        machine: &Machine<'_>,
        [ip, tcp]: [u64; 2],
        len: u32,
        family: &'static Family,
    ) -> Result<Self, FaultKind> {
        let mut segment =
            Self { ip: [0; 40], tcp: [0; 60], family, secret: machine.resources.seed };
        let (ip, tcp) = (
            machine.memory(ip, family.header, AccessKind::Read)?,
            machine.memory(tcp, len, AccessKind::Read)?,
        );
        machine.arena().read(ip, &mut segment.ip[..family.header as usize]);
        machine.arena().read(tcp, &mut segment.tcp[..len.min(60) as usize]);
        Ok(segment)
    }

    fn tcp_word(&self, at: usize) -> u32 {
        u32::from_be_bytes(std::array::from_fn(|i| self.tcp[at + i]))
    }

    fn cookie(&self, sequence: u32, minute: u64, size_index: u32) -> u32 {
        let mut hasher = SipHasher24::new_with_keys(self.secret, minute);
        hasher.write(&self.ip[self.family.addresses..]);
        hasher.write(&self.tcp[..4]);
        hasher.write(&[size_index as u8]);
        sequence.wrapping_add((hasher.finish() as u32) << 2 | size_index)
    }
}

/// The last nonzero MSS option before the options end or stop making sense.
fn segment_size(mut options: &[u8]) -> u16 {
    let mut size = 0;
    loop {
        let len = match *options {
            [1, ..] => 1,
            [2, 4, high, low, ..] => {
                size =
                    Some(u16::from_be_bytes([high, low])).filter(|&new| new != 0).unwrap_or(size);
                4
            }
            [2..=255, len @ 2..=255, ..] if usize::from(len) <= options.len() => len.into(),
            _ => return size,
        };
        options = &options[len..];
    }
}

fn make(machine: &Machine<'_>, [ip, tcp, len, ..]: Args, family: &'static Family) -> Outcome {
    let len = len as u32;
    let segment = Segment::read(machine, [ip, tcp], len, family)?;
    if len < TCP_HEADER || len != u32::from(segment.tcp[12] >> 4) * 4 {
        return Ok(Errno::EINVAL.negated());
    }
    let wanted = segment_size(&segment.tcp[TCP_HEADER as usize..len as usize]);
    let index = family.sizes.iter().rposition(|&size| size <= wanted).unwrap_or(0);
    let cookie = segment.cookie(segment.tcp_word(4), machine.frame.time / MINUTE, index as u32);
    Ok(u64::from(family.sizes[index]) << 32 | u64::from(cookie))
}

/// A cookie holds for the rest of its minute and all of the next.
fn check(machine: &Machine<'_>, [ip, tcp, ..]: Args, family: &'static Family) -> Outcome {
    let segment = Segment::read(machine, [ip, tcp], TCP_HEADER, family)?;
    let [sequence, cookie] = [4, 8].map(|at| segment.tcp_word(at).wrapping_sub(1));
    let (now, index) = (machine.frame.time / MINUTE, cookie.wrapping_sub(sequence) & 3);
    let is_ours = (now.saturating_sub(1)..=now)
        .any(|minute| segment.cookie(sequence, minute, index) == cookie);
    Ok(if is_ours { 0 } else { Errno::EACCES.negated() })
}
