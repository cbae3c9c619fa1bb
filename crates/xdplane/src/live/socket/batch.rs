//! A batch of received packets that an application holds.

use std::sync::Arc;
use std::{fmt, mem};

use xdplane_arena::{Addr, Arena, Block};
use xdplane_io::port::{self, Descriptor, MAX_DESCRIPTORS};

use crate::live::packet_loop::LiveWorker;
use crate::live::packet_loop::frame_pool::{self, FramePool};
use crate::live::{BATCH, Plane, Socket};
use crate::{Direction, Error, Result};

/// Up to about 64 packets, in the frames that they arrived in. Those that are not sent on are
/// dropped.
pub struct Batch<'a>(&'a mut Socket);

impl<'a> Batch<'a> {
    pub(super) fn new(socket: &'a mut Socket) -> Self {
        Self(socket)
    }

    /// The number of packets.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.held.descriptors.len()
    }

    /// Whether the wait ended with no packet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The Ethernet frames, in the order that they arrived.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let HeldFrames { arena, descriptors, .. } = &self.0.held;
        let arena = &**arena;
        descriptors.iter().map(move |descriptor| frame_pool::bytes(arena, descriptor))
    }

    /// As [`iter`](Self::iter), for changing them in place.
    #[inline]
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [u8]> {
        let HeldFrames { arena, descriptors, .. } = &mut self.0.held;
        let arena = &**arena;
        descriptors.iter_mut().map(move |descriptor| frame_pool::bytes_mut(arena, descriptor))
    }

    /// Drops the packets for which `keep` says `false`.
    #[inline]
    pub fn retain(&mut self, keep: impl FnMut(&mut [u8]) -> bool) {
        self.0.held.retain(keep);
    }

    /// Sends these frames on the queue that they came from, without copying. It does not wait:
    /// packets that do not fit in the TX ring are counted as lost.
    ///
    /// # Errors
    /// [`Filtered`](crate::ErrorKind::Filtered) if the filters of the socket's group refused any.
    /// The others have been sent.
    #[inline]
    pub fn send_back(self) -> Result<()> {
        let Socket { worker, at, held, filtered, .. } = self.0;
        let filtered = filtered.as_ref().filter(|it| it.applies(Direction::Egress));
        let refused = filtered.map_or(0, |it| it.drop_refused(Direction::Egress, held));
        held.send(&mut worker.lock(), *at);
        self.0.count_refused(refused);
        self.0.unless_refused(refused)
    }

    /// As [`send_back`](Self::send_back), but on another socket's queue and through that socket's
    /// filters. Nothing is copied if both belong to one plane and have the same queue number.
    #[inline]
    pub fn forward(self, to: &Socket) -> Result<()> {
        let filtered = to.filters(Direction::Egress);
        let refused = filtered.map_or(0, |it| it.drop_refused(Direction::Egress, &mut self.0.held));
        to.count_refused(refused);
        let mut worker = to.worker.lock();
        if Arc::ptr_eq(&self.0.worker, &to.worker) {
            self.0.held.send(&mut worker, to.at);
        } else {
            worker.send_or_lose_copies(to.at, self.iter());
            worker.flush();
        }
        to.unless_refused(refused)
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

pub(super) struct HeldFrames {
    arena: Arc<Arena>,
    /// One for each packet.
    descriptors: Vec<Descriptor>,
    dropped: Vec<Descriptor>,
    /// Holds linear copies of multi-buffer packets, whose own frames are recycled at once.
    joined: Option<Block>,
    has_joined: bool,
}

impl HeldFrames {
    pub fn new(plane: &Plane, multi_buffer: bool) -> Result<Self> {
        let (arena, settings) = (Arc::clone(plane.arena()), &plane.common().settings);
        // A full socket queue, plus the batch that takes it over its limit.
        let max_descriptors = settings.ring_size as usize + BATCH + 2 * MAX_DESCRIPTORS;
        let joined = multi_buffer
            .then(|| Block::new(&arena, max_descriptors as u64 * u64::from(settings.frame_size)));
        let joined = joined.transpose().map_err(Error::from_arena)?;
        Ok(Self { arena, descriptors: Vec::new(), dropped: Vec::new(), joined, has_joined: false })
    }

    pub fn is_empty(&self) -> bool {
        self.descriptors.is_empty()
    }

    pub fn locations(&self) -> (&Arena, impl Iterator<Item = (Addr, u32)>) {
        (
            &self.arena,
            self.descriptors.iter().map(|descriptor| (descriptor.addr, descriptor.size())),
        )
    }

    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut [u8]) -> bool) {
        let Self { arena, descriptors, dropped, .. } = self;
        dropped.extend(
            descriptors
                .extract_if(.., |descriptor| !keep(frame_pool::bytes_mut(arena, descriptor))),
        );
    }

    pub fn descriptors_mut(&mut self) -> &mut Vec<Descriptor> {
        &mut self.descriptors
    }

    #[inline]
    pub fn give_back(&mut self, pool: &mut FramePool) {
        self.descriptors.append(&mut self.dropped);
        if mem::take(&mut self.has_joined) {
            self.descriptors.retain(|descriptor| pool.umem.contains(descriptor.addr));
        }
        pool.recycle(&self.descriptors);
        self.descriptors.clear();
    }

    /// Linearises multi-buffer packets, and returns whether there are any packets.
    #[inline]
    pub fn make_whole(&mut self, pool: &mut FramePool) -> bool {
        if self.joined.is_some() && self.descriptors.iter().any(|descriptor| descriptor.has_more())
        {
            self.join(pool);
        }
        !self.descriptors.is_empty()
    }

    #[cold]
    fn join(&mut self, pool: &mut FramePool) {
        let Some(joined) = &self.joined else { return };
        let mut used = 0;
        let whole = port::packets(&self.descriptors).map(|packet| {
            if let [only] = packet {
                return *only;
            }
            let start = used;
            for part in packet {
                self.arena.copy(part.addr, joined.start() + used, part.size());
                used += part.size();
            }
            pool.recycle(packet);
            Descriptor::new(joined.start() + start, used - start)
        });
        (self.descriptors, self.has_joined) = (whole.collect(), true);
    }

    #[inline]
    fn send(&mut self, worker: &mut LiveWorker, at: usize) {
        if self.has_joined {
            for descriptor in &self.descriptors {
                match worker.pool.umem.contains(descriptor.addr) {
                    true => worker.send_from(at, &[*descriptor]),
                    false => {
                        worker.send_or_lose_copies(at, [frame_pool::bytes(&self.arena, descriptor)])
                    }
                }
            }
        } else {
            worker.send_from(at, &self.descriptors);
        }
        self.descriptors.clear();
        worker.flush();
    }
}
