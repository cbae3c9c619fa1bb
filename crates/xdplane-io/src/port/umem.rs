//! The frames that one worker's ports share.

use std::sync::Arc;
use std::{fs, io};

use xdplane_arena::{Addr, Arena, Block, Error};

const HUGE_PAGE_POLICY: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
const HUGE_PAGE: u32 = 2 << 20;
/// A multiple of every page size.
const PAGE: u32 = 1 << 16;

/// Equal frames in an arena, where programs can address them and the kernel can be given them.
#[derive(Debug)]
pub struct Umem {
    block: Block,
    frame_size: u32,
    frames: u32,
}

impl Umem {
    /// The bytes that Linux leaves before each packet that it receives.
    pub const HEADROOM: u32 = 256;

    /// Allocates frames. They cost no memory until a port is opened on them.
    pub fn new(arena: &Arc<Arena>, frames: u32, frame_size: u32) -> Result<Self, Error> {
        Self::aligned(arena, frames, frame_size, PAGE)
    }

    /// As [`new`](Self::new), in transparent huge pages. The second result is the system's answer.
    pub fn in_huge_pages(
        arena: &Arc<Arena>,
        frames: u32,
        frame_size: u32,
    ) -> Result<(Self, io::Result<()>), Error> {
        let umem = Self::aligned(arena, frames, frame_size, HUGE_PAGE)?;
        let policy = fs::read_to_string(HUGE_PAGE_POLICY).unwrap_or_default();
        let answer = match policy.contains("[never]") {
            true => Err(io::Error::other(format!("{HUGE_PAGE_POLICY} says never"))),
            false => umem.block.prefer_huge_pages(),
        };
        Ok((umem, answer))
    }

    fn aligned(arena: &Arc<Arena>, frames: u32, frame_size: u32, page: u32) -> Result<Self, Error> {
        let len = (u64::from(frames) * u64::from(frame_size)).next_multiple_of(page.into());
        Ok(Self { block: Block::aligned(arena, len, page)?, frame_size, frames })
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
        self.frames * self.frame_size
    }

    /// The bytes of one frame.
    #[inline]
    pub fn frame_size(&self) -> u32 {
        self.frame_size
    }

    /// The most bytes of a packet in one frame.
    #[inline]
    pub fn piece_size(&self) -> u32 {
        self.frame_size - Self::HEADROOM
    }

    /// Every frame's address.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Addr> + ExactSizeIterator {
        (0..self.frames).map(|index| self.start() + index * self.frame_size)
    }

    /// Whether `addr` is in one of the frames.
    #[inline]
    pub fn contains(&self, addr: Addr) -> bool {
        addr.wrapping_sub(self.start()) < self.size()
    }

    /// The start of the frame that holds `addr`.
    #[inline]
    pub fn frame_of(&self, addr: Addr) -> Addr {
        let offset = addr - self.start();
        match self.frame_size.is_power_of_two() {
            true => addr - (offset & (self.frame_size - 1)),
            false => addr - offset % self.frame_size,
        }
    }
}
