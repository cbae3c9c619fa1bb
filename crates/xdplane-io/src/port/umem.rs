//! The frames that one worker's ports share.

use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use xdplane_arena::{Addr, Arena, Block, Error};

use super::xsk::Registration;

const HUGE_PAGE_POLICY: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
const HUGE_PAGE: u32 = 2 << 20;
/// A multiple of every page size.
const PAGE: u32 = 1 << 16;
const CACHE_LINE: u32 = 64;
/// Strides are multiples of 8 and offsets have 32 bits, so this many make a reciprocal exact.
const RECIPROCAL_BITS: u32 = 40;

/// How frames are laid out.
#[derive(Clone, Copy, Debug)]
pub struct UmemConfig {
    /// How many there are.
    pub frames: u32,
    /// The bytes of one: a multiple of 8, from 2,048 to 4,096.
    pub frame_size: u32,
    /// Leaves a cache line between frames. Otherwise all of a batch's headers fall in one set of
    /// the cache, and push each other out. AF_XDP then needs unaligned chunks, and copy mode.
    pub staggered: bool,
    /// Aligns them for [`Umem::prefer_huge_pages`].
    pub huge_pages: bool,
}

/// Equal frames in an arena, where programs can address them and the kernel can be given them.
#[derive(Debug)]
pub struct Umem {
    block: Block,
    frame_size: u32,
    frames: u32,
    stride: u32,
    reciprocal: u64,
    pub(super) registrations: Mutex<Vec<Registration>>,
}

impl Umem {
    /// The bytes that Linux leaves before each packet that it receives.
    pub const HEADROOM: u32 = 256;

    /// Allocates frames. They cost no memory until a port is opened on them.
    pub fn new(arena: &Arc<Arena>, config: UmemConfig) -> Result<Self, Error> {
        let UmemConfig { frames, frame_size, staggered, huge_pages } = config;
        let stride = frame_size + if staggered { CACHE_LINE } else { 0 };
        let page = if huge_pages { HUGE_PAGE } else { PAGE };
        let len = (u64::from(frames) * u64::from(stride)).next_multiple_of(page.into());
        let reciprocal = (1u64 << RECIPROCAL_BITS).div_ceil((stride / 8).into());
        Ok(Self {
            block: Block::aligned(arena, len, page)?,
            frame_size,
            frames,
            stride,
            reciprocal,
            registrations: Mutex::default(),
        })
    }

    /// Asks for transparent huge pages, before any port is opened.
    pub fn prefer_huge_pages(&self) -> io::Result<()> {
        match fs::read_to_string(HUGE_PAGE_POLICY).unwrap_or_default().contains("[never]") {
            true => Err(io::Error::other(format!("{HUGE_PAGE_POLICY} says never"))),
            false => self.block.prefer_huge_pages(),
        }
    }

    /// The arena that holds the frames.
    #[inline]
    pub fn arena(&self) -> &Arena {
        self.block.arena()
    }

    /// The first frame's address.
    #[inline]
    pub fn start(&self) -> Addr {
        self.block.start()
    }

    /// The bytes of all the frames.
    #[inline]
    pub fn size(&self) -> u32 {
        self.frames * self.stride
    }

    /// The bytes of one frame.
    #[inline]
    pub fn frame_size(&self) -> u32 {
        self.frame_size
    }

    /// The most bytes of a packet in one frame.
    #[inline]
    pub fn frame_capacity(&self) -> u32 {
        self.frame_size - Self::HEADROOM
    }

    /// Every frame's address.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Addr> + ExactSizeIterator {
        (0..self.frames).map(|index| self.start() + index * self.stride)
    }

    /// Whether `addr` is in one of the frames.
    #[inline]
    pub fn contains(&self, addr: Addr) -> bool {
        addr.wrapping_sub(self.start()) < self.size()
    }

    /// The number of the frame that holds `addr`.
    #[inline]
    pub fn index_of(&self, addr: Addr) -> u32 {
        ((u64::from((addr - self.start()) / 8) * self.reciprocal) >> RECIPROCAL_BITS) as u32
    }

    /// The start of the frame that holds `addr`.
    #[inline]
    pub fn frame_of(&self, addr: Addr) -> Addr {
        self.start() + self.index_of(addr) * self.stride
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_every_frame_lead_back_to_it() {
        let arena = Arena::new().unwrap();
        for (frame_size, staggered) in [(2048, false), (3000, false), (4096, false), (4096, true)] {
            let config = UmemConfig { frames: 1_000_000, frame_size, staggered, huge_pages: false };
            let umem = Umem::new(&arena, config).unwrap();
            let leads_back =
                |frame| [frame, frame + frame_size - 1].map(|at| umem.frame_of(at)) == [frame; 2];
            assert!(umem.frames().all(leads_back), "{config:?}");
        }
    }
}
