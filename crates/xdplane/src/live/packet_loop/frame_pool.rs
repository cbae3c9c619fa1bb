//! A worker's pool of UMEM frames, and the only access to their bytes.
//!
//! Whoever holds a [`Descriptor`] owns its frame: the descriptor came from a port or from
//! [`FramePool::copy_in`], and is given up to a port or to [`FramePool::recycle`]. No copy of it is
//! kept.

#![allow(unsafe_code)]

use std::sync::Arc;

use xdplane_arena::{Addr, Arena};
use xdplane_io::port::{Descriptor, Umem};

/// The bytes of a descriptor that the caller owns.
#[inline]
pub(in crate::live) fn bytes<'a>(arena: &'a Arena, descriptor: &'a Descriptor) -> &'a [u8] {
    // SAFETY: every descriptor lies within the arena, which is mapped. Its owner is borrowed, so
    // neither gives the frame away nor runs a program on it in the meantime.
    unsafe {
        std::slice::from_raw_parts(
            arena.base().add(descriptor.addr as usize),
            descriptor.size() as usize,
        )
    }
}

/// As [`bytes`], for changing them.
#[inline]
pub(in crate::live) fn bytes_mut<'a>(
    arena: &'a Arena,
    descriptor: &'a mut Descriptor,
) -> &'a mut [u8] {
    let (start, len) =
        (arena.base().wrapping_add(descriptor.addr as usize), descriptor.size() as usize);
    // SAFETY: as in `bytes`. No other descriptor overlaps this one, which is borrowed mutably.
    unsafe { std::slice::from_raw_parts_mut(start, len) }
}

#[derive(Debug)]
pub(in crate::live) struct FramePool {
    pub umem: Arc<Umem>,
    /// An address within each free frame.
    pub free: Vec<Addr>,
}

impl FramePool {
    pub fn new(umem: Umem) -> Self {
        Self { free: umem.frames().rev().collect(), umem: Arc::new(umem) }
    }

    #[inline]
    pub fn recycle(&mut self, descriptors: &[Descriptor]) {
        self.free.extend(descriptors.iter().map(|descriptor| descriptor.addr));
    }

    pub fn gather(&self, packet: &[Descriptor], into: &mut Vec<u8>) {
        packet
            .iter()
            .for_each(|descriptor| into.extend_from_slice(bytes(self.umem.arena(), descriptor)));
    }

    /// Copies a packet into free frames and appends its descriptors, unless there are too few.
    #[inline]
    pub fn copy_in(&mut self, packet: &[u8], descriptors: &mut Vec<Descriptor>) -> bool {
        if !(1..=self.umem.frame_capacity() as usize).contains(&packet.len()) {
            return self.copy_in_parts(packet, descriptors);
        }
        self.free.pop().map(|addr| descriptors.push(fill(&self.umem, addr, packet))).is_some()
    }

    #[cold]
    fn copy_in_parts(&mut self, packet: &[u8], descriptors: &mut Vec<Descriptor>) -> bool {
        let parts = packet.chunks(self.umem.frame_capacity() as usize);
        let Some(kept) = self.free.len().checked_sub(parts.len()) else { return false };
        for ((left, part), addr) in (0..parts.len()).rev().zip(parts).zip(self.free.drain(kept..)) {
            descriptors.push(fill(&self.umem, addr, part).continued(left > 0));
        }
        true
    }
}

/// Copies `part` into the frame at `addr`, which has just been taken from the free list.
#[inline(always)]
fn fill(umem: &Umem, addr: Addr, part: &[u8]) -> Descriptor {
    let mut descriptor = Descriptor::new(umem.frame_of(addr) + Umem::HEADROOM, part.len() as u32);
    bytes_mut(umem.arena(), &mut descriptor).copy_from_slice(part);
    descriptor
}
