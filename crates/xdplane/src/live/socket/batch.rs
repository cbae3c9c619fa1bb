//! The packets that a socket's owner has in hand.

use std::sync::Arc;
use std::{fmt, mem};

use xdplane_arena::{Addr, Arena, Block};
use xdplane_io::port::{self, MAX_PIECES, Piece};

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
        self.0.held.pieces.len()
    }

    /// Whether the wait ended with no packet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The Ethernet frames, in the order that they arrived.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let HeldFrames { arena, pieces, .. } = &self.0.held;
        let arena = &**arena;
        pieces.iter().map(move |piece| frame_pool::bytes(arena, piece))
    }

    /// As [`iter`](Self::iter), for changing them where they lie.
    #[inline]
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [u8]> {
        let HeldFrames { arena, pieces, .. } = &mut self.0.held;
        let arena = &**arena;
        pieces.iter_mut().map(move |piece| frame_pool::bytes_mut(arena, piece))
    }

    /// Drops the packets for which `keep` says `false`.
    #[inline]
    pub fn retain(&mut self, keep: impl FnMut(&mut [u8]) -> bool) {
        self.0.held.retain(keep);
    }

    /// Sends these very frames out of the queue that they came from. It does not wait: what there
    /// is no room for is counted as lost.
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

    /// As [`send_back`](Self::send_back), out of another socket's queue. Nothing is copied if the
    /// two belong to one plane and have the same queue number. They meet that socket's filters.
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

/// The frames of a socket's latest batch.
pub(super) struct HeldFrames {
    arena: Arc<Arena>,
    /// One for each packet.
    pieces: Vec<Piece>,
    dropped: Vec<Piece>,
    /// Where packets of several frames are copied, to be one slice. Their frames go back at once.
    joined: Option<Block>,
    has_joined: bool,
}

impl HeldFrames {
    pub fn new(plane: &Plane, multi_buffer: bool) -> Result<Self> {
        let (arena, settings) = (Arc::clone(plane.arena()), &plane.common().settings);
        // All that can wait for a socket, with the batch that goes over its limit.
        let most_pieces = settings.ring_size as usize + BATCH + 2 * MAX_PIECES;
        let joined = multi_buffer
            .then(|| Block::new(&arena, most_pieces as u64 * u64::from(settings.frame_size)));
        let joined = joined.transpose().map_err(Error::from_arena)?;
        Ok(Self { arena, pieces: Vec::new(), dropped: Vec::new(), joined, has_joined: false })
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Where each packet starts, and its length.
    pub fn locations(&self) -> (&Arena, impl Iterator<Item = (Addr, u32)>) {
        (&self.arena, self.pieces.iter().map(|piece| (piece.addr, piece.size())))
    }

    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut [u8]) -> bool) {
        let Self { arena, pieces, dropped, .. } = self;
        dropped.extend(pieces.extract_if(.., |piece| !keep(frame_pool::bytes_mut(arena, piece))));
    }

    pub fn pieces_mut(&mut self) -> &mut Vec<Piece> {
        &mut self.pieces
    }

    #[inline]
    pub fn give_back(&mut self, pool: &mut FramePool) {
        self.pieces.append(&mut self.dropped);
        if mem::take(&mut self.has_joined) {
            self.pieces.retain(|piece| pool.umem.contains(piece.addr));
        }
        pool.recycle(&self.pieces);
        self.pieces.clear();
    }

    /// Makes one piece of each packet, and says whether there are any.
    #[inline]
    pub fn make_whole(&mut self, pool: &mut FramePool) -> bool {
        if self.joined.is_some() && self.pieces.iter().any(|piece| piece.has_more()) {
            self.join(pool);
        }
        !self.pieces.is_empty()
    }

    #[cold]
    fn join(&mut self, pool: &mut FramePool) {
        let Some(joined) = &self.joined else { return };
        let mut used = 0;
        let whole = port::packets(&self.pieces).map(|packet| {
            if let [only] = packet {
                return *only;
            }
            let start = used;
            for part in packet {
                self.arena.copy(part.addr, joined.start() + used, part.size());
                used += part.size();
            }
            pool.recycle(packet);
            Piece::new(joined.start() + start, used - start)
        });
        (self.pieces, self.has_joined) = (whole.collect(), true);
    }

    #[inline]
    fn send(&mut self, worker: &mut LiveWorker, at: usize) {
        if self.has_joined {
            for piece in &self.pieces {
                match worker.pool.umem.contains(piece.addr) {
                    true => worker.send_from(at, &[*piece]),
                    false => {
                        worker.send_or_lose_copies(at, [frame_pool::bytes(&self.arena, piece)])
                    }
                }
            }
        } else {
            worker.send_from(at, &self.pieces);
        }
        self.pieces.clear();
        worker.flush();
    }
}
