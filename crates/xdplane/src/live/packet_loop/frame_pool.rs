//! A lane's frames, and the only way to see their bytes.
//!
//! Whoever holds a [`Piece`] owns its frame: the piece came from a port or from
//! [`FramePool::copy_in`], and is given up to a port or to [`FramePool::recycle`]. No copy of it is kept.

#![allow(unsafe_code)]

use std::sync::Arc;

use xdplane_arena::{Addr, Arena};
use xdplane_io::port::{Piece, Umem};

/// The bytes of a piece that the caller owns.
#[inline]
pub(in crate::live) fn bytes<'a>(arena: &'a Arena, piece: &'a Piece) -> &'a [u8] {
    // SAFETY: every piece lies within the arena, which is mapped. Its owner is borrowed, so neither
    // gives the frame away nor runs a program on it meanwhile.
    unsafe {
        std::slice::from_raw_parts(arena.base().add(piece.addr as usize), piece.size() as usize)
    }
}

/// As [`bytes`], for changing them.
#[inline]
pub(in crate::live) fn bytes_mut<'a>(arena: &'a Arena, piece: &'a mut Piece) -> &'a mut [u8] {
    let (start, len) = (arena.base().wrapping_add(piece.addr as usize), piece.size() as usize);
    // SAFETY: as in `bytes`. No other piece overlaps this one, which is borrowed mutably.
    unsafe { std::slice::from_raw_parts_mut(start, len) }
}

#[derive(Debug)]
pub(in crate::live) struct FramePool {
    pub umem: Arc<Umem>,
    /// An address in each frame that nobody holds.
    pub free: Vec<Addr>,
}

impl FramePool {
    pub fn new(umem: Umem) -> Self {
        Self { free: umem.frames().rev().collect(), umem: Arc::new(umem) }
    }

    #[inline]
    pub fn recycle(&mut self, pieces: &[Piece]) {
        self.free.extend(pieces.iter().map(|piece| piece.addr));
    }

    /// Appends a packet's bytes.
    pub fn gather(&self, packet: &[Piece], into: &mut Vec<u8>) {
        packet.iter().for_each(|piece| into.extend_from_slice(bytes(self.umem.arena(), piece)));
    }

    /// Copies a packet into free frames and appends its pieces, unless there are too few.
    #[inline]
    pub fn copy_in(&mut self, packet: &[u8], pieces: &mut Vec<Piece>) -> bool {
        let parts = packet.chunks(self.umem.piece_size() as usize);
        let Some(kept) = self.free.len().checked_sub(parts.len()) else { return false };
        for ((left, part), addr) in (0..parts.len()).rev().zip(parts).zip(self.free.drain(kept..)) {
            let start = self.umem.frame_of(addr) + Umem::HEADROOM;
            let mut piece = Piece::new(start, part.len() as u32).continued(left > 0);
            bytes_mut(self.umem.arena(), &mut piece).copy_from_slice(part);
            pieces.push(piece);
        }
        true
    }
}
