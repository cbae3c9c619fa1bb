//! Copies of packets, each with the room to grow that Linux would give it.

use std::ops::Range;
use std::sync::Arc;

use xdplane_arena::{Addr, Arena, Buffer};
use xdplane_vm::{Environment, Frame};

use crate::{Error, Result};

/// The captured bytes of a frame, which may be truncated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Captured<'a> {
    pub bytes: &'a [u8],
    /// The frame's length on the wire.
    pub len: u32,
}

impl<'a> Captured<'a> {
    #[inline]
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, len: bytes.len().try_into().unwrap_or(u32::MAX) }
    }
}

/// Whose rules decide how far a packet can grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Xdp,
    /// Those of XDP and of tc.
    Pipeline,
}

impl Room {
    /// The bytes for a packet of `len` bytes, so that the next starts on a cache line.
    #[inline]
    pub fn around(self, len: u32) -> usize {
        match self {
            Self::Xdp => Frame::room_for(len).next_multiple_of(64) as usize,
            // A further line keeps the frames from all starting in one set of the cache.
            Self::Pipeline => Frame::room_for_skb(len).next_multiple_of(64) as usize + 64,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Staging {
    arena: Arc<Arena>,
    buffer: Buffer,
    used: usize,
    room: Room,
    /// The bytes that each packet lacks, for those that came by
    /// [`push_captured`](Self::push_captured).
    pub truncated: Vec<Range<Addr>>,
}

impl Staging {
    /// 64 ordinary frames, or any that an interface can carry.
    const SIZE: usize = 256 << 10;

    pub(crate) fn new(environment: &Environment) -> Result<Self> {
        Self::with_room(environment, Room::Xdp)
    }

    pub(crate) fn with_room(environment: &Environment, room: Room) -> Result<Self> {
        let arena = Arc::clone(&environment.arena);
        let buffer = allocate(&arena, Self::SIZE.max(32 * room.around(0)))?;
        Ok(Self { arena, buffer, used: 0, room, truncated: Vec::new() })
    }

    pub(crate) fn clear(&mut self) {
        self.used = 0;
        self.truncated.clear();
    }

    /// Empties it, and makes sure that a packet of `len` bytes fits.
    #[inline]
    pub(crate) fn clear_for(&mut self, len: u32) -> Result<()> {
        self.clear();
        if self.room.around(len) > self.buffer.len() {
            self.buffer = allocate(&self.arena, self.room.around(len))?;
        }
        Ok(())
    }

    /// Adds a packet in one buffer, unless there is no room left.
    #[inline]
    pub(crate) fn push(&mut self, packet: &[u8], time: u64) -> Option<Frame> {
        self.place(Captured::whole(packet), time)
    }

    /// As [`push`](Self::push), with zeroes for any bytes that were not captured.
    pub(crate) fn push_captured(&mut self, packet: Captured<'_>, time: u64) -> Option<Frame> {
        let frame = self.place(packet, time)?;
        let truncated = frame.data + packet.bytes.len() as u32..frame.end;
        let start = self.buffer.start();
        self.buffer[(truncated.start - start) as usize..(truncated.end - start) as usize].fill(0);
        self.truncated.push(truncated);
        Some(frame)
    }

    #[inline]
    fn place(&mut self, Captured { bytes, len }: Captured<'_>, time: u64) -> Option<Frame> {
        let head = self.buffer.start() + self.used as u32;
        let room = self.buffer.get_mut(self.used..self.used + self.room.around(len))?;
        let (headroom, rest) = room.split_at_mut(Frame::HEADROOM as usize);
        headroom.fill(0);
        rest[..bytes.len()].copy_from_slice(bytes);
        self.used += room.len();
        Some(Frame { head, ..Frame::new(head + Frame::HEADROOM, len, time) })
    }

    /// Replaces its contents with a copy of a frame from another arena.
    pub(crate) fn copy_from(&mut self, arena: &Arena, frame: &Frame) -> Frame {
        arena.read(frame.data, &mut self.buffer[..frame.size() as usize]);
        Frame::new(self.buffer.start(), frame.size(), frame.time)
    }

    /// Where a frame that came from here starts in the buffer.
    #[inline]
    fn offset(&self, frame: &Frame) -> u32 {
        frame.data - self.buffer.start()
    }

    /// The bytes of a frame that came from here.
    #[inline]
    pub(crate) fn bytes(&self, frame: &Frame) -> &[u8] {
        &self.buffer[self.offset(frame) as usize..][..frame.size() as usize]
    }

    pub(crate) fn metadata(&self, frame: &Frame) -> &[u8] {
        let data = self.offset(frame) as usize;
        &self.buffer[data - frame.metadata as usize..data]
    }

    /// How many bytes of the frame with this index come before the first that was not saved.
    #[inline]
    pub(crate) fn saved_len(&self, index: usize, frame: &Frame) -> u32 {
        let truncated = self.truncated.get(index).filter(|truncated| !truncated.is_empty());
        truncated.map_or(u32::MAX, |it| it.start.saturating_sub(frame.data)).min(frame.size())
    }
}

#[expect(unsafe_code)]
fn allocate(arena: &Arc<Arena>, len: usize) -> Result<Buffer> {
    // SAFETY: only the thread that owns the staging runs its frames, and it holds no slice then.
    unsafe { Buffer::new(arena, len) }.map_err(Error::from_arena)
}
