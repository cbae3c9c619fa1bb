//! Runs a group's `cgroup_skb` programs on a socket's packets. This is the slow path.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{MappedMutexGuard, Mutex};
use xdplane_arena::{Addr, Arena, Buffer};
use xdplane_io::MIN_FRAME_LEN;
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Frame, RxInfo};

use super::batch::HeldFrames;
use crate::groups::{Group, Member};
use crate::live::{BATCH, Socket, clock};
use crate::{Direction, Error, ErrorKind, Result};

/// Room for a batch of ordinary packets, or for a few of the largest.
const COPIES_LEN: usize = 256 << 10;

pub(super) struct Filtered {
    member: Member,
    rx: RxInfo,
    /// Copies of the packets to send, because programs can run only on the arena.
    copies: Mutex<Buffer>,
    refused: [AtomicU64; 2],
    congestion: AtomicU64,
}

impl Filtered {
    pub fn new(group: &Group, arena: &std::sync::Arc<Arena>, interface: u32) -> Result<Self> {
        #[expect(unsafe_code)]
        // SAFETY: filters run on it only in `send_filtered`, which locks it and holds no slice.
        let copies = unsafe { Buffer::new(arena, COPIES_LEN) }.map_err(Error::from_arena)?.into();
        let clock::Offsets { boot: boot_offset, tai: tai_offset } = clock::Offsets::now();
        let rx = RxInfo { interface, boot_offset, tai_offset, ..RxInfo::default() };
        let (refused, congestion) = Default::default();
        Ok(Self { member: Member::new(group)?, rx, copies, refused, congestion })
    }

    #[inline(always)]
    pub fn applies(&self, direction: Direction) -> bool {
        self.member.is_filtered(direction)
    }

    /// Drops the packets that the filters refuse, and returns how many those were.
    #[inline(never)]
    pub fn drop_refused(&self, direction: Direction, held: &mut HeldFrames) -> usize {
        let (arena, locations) = held.locations();
        let skb_verdicts = self.run_filters(direction, arena, locations);
        let mut each = skb_verdicts.iter();
        held.retain(|_| each.next().is_some_and(|skb_verdict| !skb_verdict.refused));
        self.count(direction, &skb_verdicts)
    }

    fn run_filters(
        &self,
        direction: Direction,
        arena: &Arena,
        locations: impl Iterator<Item = (Addr, u32)>,
    ) -> MappedMutexGuard<'_, [SkbVerdict]> {
        let now = clock::monotonic();
        let frames = locations.map(|(start, len)| Frame::new(start, len, now));
        self.member.filter(direction, arena, self.rx, frames)
    }

    fn count(&self, direction: Direction, skb_verdicts: &[SkbVerdict]) -> usize {
        let refused = skb_verdicts.iter().filter(|skb_verdict| skb_verdict.refused).count();
        let congested = skb_verdicts.iter().filter(|skb_verdict| skb_verdict.congestion).count();
        self.refused[direction as usize].fetch_add(refused as u64, Relaxed);
        self.congestion.fetch_add(congested as u64, Relaxed);
        refused
    }
}

impl Socket {
    /// The group that it was bound in, if any.
    pub fn group(&self) -> Option<&Group> {
        self.filtered.as_ref().map(|filtered| filtered.member.group())
    }

    /// How many packets its group's filters have refused.
    pub fn refused(&self, direction: Direction) -> u64 {
        self.filtered.as_ref().map_or(0, |it| it.refused[direction as usize].load(Relaxed))
    }

    /// For how many packets an egress filter has asked it to slow down.
    pub fn congestion(&self) -> u64 {
        self.filtered.as_ref().map_or(0, |filtered| filtered.congestion.load(Relaxed))
    }

    /// The fast-path test: `None` unless the socket's group has an effective filter.
    #[inline(always)]
    pub(super) fn filters(&self, direction: Direction) -> Option<&Filtered> {
        self.filtered.as_ref().filter(|filtered| filtered.applies(direction))
    }

    /// Sends what the filters allow, and returns how many packets they refused.
    #[inline(never)]
    pub(super) fn send_filtered(
        &self,
        filtered: &Filtered,
        mut packets: &[impl AsRef<[u8]>],
    ) -> Result<usize> {
        let (mut copies, mut refused) = (filtered.copies.lock(), 0);
        let lengths = MIN_FRAME_LEN..=self.longest();
        while let [first, ..] = packets {
            // The offset and the length of each copy.
            let (mut locations, mut count, mut used) = ([(0, 0); BATCH], 0, 0);
            let (start, bytes) = (copies.start(), &mut copies[..]);
            for (packet, location) in packets.iter().map(AsRef::as_ref).zip(&mut locations) {
                let room = bytes.get_mut(used..used + packet.len());
                let Some(room) = room.filter(|room| lengths.contains(&room.len())) else { break };
                room.copy_from_slice(packet);
                *location = (used as u32, packet.len() as u32);
                (count, used) = (count + 1, (used + packet.len() + 63) & !63);
            }
            if count == 0 {
                return Err(self.bad_length(first.as_ref().len(), *lengths.end()));
            }
            packets = &packets[count..];
            let in_arena = locations[..count].iter().map(|&(offset, len)| (start + offset, len));
            let skb_verdicts =
                filtered.run_filters(Direction::Egress, self.plane().arena(), in_arena);
            refused += filtered.count(Direction::Egress, &skb_verdicts);
            let (mut allowed, mut kept, bytes) = ([&[][..]; BATCH], 0, &copies[..]);
            for (&(offset, len), skb_verdict) in locations.iter().zip(&*skb_verdicts) {
                allowed[kept] = &bytes[offset as usize..offset as usize + len as usize];
                kept += usize::from(!skb_verdict.refused);
            }
            drop(skb_verdicts);
            self.count_refused(count - kept);
            self.send_batch(&allowed[..kept])?;
        }
        Ok(refused)
    }

    /// Fails if the filters refused any packet.
    #[inline]
    pub(super) fn unless_refused(&self, refused: usize) -> Result<()> {
        if refused == 0 { Ok(()) } else { Err(self.refusal(refused)) }
    }

    #[cold]
    fn refusal(&self, refused: usize) -> Error {
        let group = self.group().map(Group::path).unwrap_or_default();
        let packets = if refused == 1 { "packet" } else { "packets" };
        let problem = format!("an egress filter of group {group} refused {refused} {packets}");
        self.error(ErrorKind::Filtered, problem)
    }
}
