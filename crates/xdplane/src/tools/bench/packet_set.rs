//! Packets in an engine's arena, laid out to be run repeatedly.

use std::ops::Range;
use std::time::Duration;

use xdplane_arena::Block;
use xdplane_vm::Frame;

use super::sampling::timed;
use crate::{Engine, Error, Result};

const BATCH: usize = 64;
/// The frame of an AF_XDP socket.
const SCATTERED_FRAME: u32 = 2048;

/// How the packets are laid out in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One after another, each starting a cache line. A change to a packet stays.
    Packed,
    /// In frames of 2 KiB, in an order that defeats the hardware prefetcher.
    Scattered,
    /// Copied afresh for each batch, into frames with room to grow.
    Copied,
}

/// The packets, with a descriptor ready for each.
#[derive(Debug)]
pub struct PacketSet {
    layout: Layout,
    block: Block,
    frames: Vec<Frame>,
    /// A batch of frames for copies, and the bytes that each has.
    copies: (Block, u32),
}

impl PacketSet {
    /// Only `Copied` suits a program that resizes packets.
    pub fn new(engine: &Engine, packets: &[Vec<u8>], layout: Layout) -> Result<Self> {
        let arena = &engine.environment.arena;
        let block = |len| Block::aligned(arena, len, 2 << 20).map_err(Error::from_arena);
        let longest = packets.iter().map(Vec::len).max().unwrap_or_default() as u32;
        let (offsets, len) = place(packets, layout, longest);
        let (block, room) = (block(len)?, engine.workers[0].room().around(longest) as u32);
        // Live frames are in huge pages too. A refusal only costs speed.
        #[cfg(target_os = "linux")]
        let _ = block.prefer_huge_pages();
        let frames = offsets.into_iter().zip(packets).map(|(offset, packet)| {
            let data = block.start() + offset as u32;
            arena.write(data, packet);
            Frame::new(data, packet.len() as u32, 0)
        });
        let frames = frames.collect();
        let copies = Block::new(arena, u64::from(room) * BATCH as u64);
        Ok(Self { layout, block, frames, copies: (copies.map_err(Error::from_arena)?, room) })
    }

    /// How the packets are laid out.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The descriptors; for `Copied`, those of the originals.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Passes these packets to `batch`, with the index of each batch's first. Returns how long the
    /// batches took, not counting the time to copy them.
    #[inline]
    pub fn run(
        &mut self,
        packets: Range<usize>,
        mut batch: impl FnMut(usize, &mut [Frame]),
    ) -> Duration {
        let firsts = packets.clone().step_by(BATCH);
        let batches = firsts.zip(self.frames[packets].chunks_mut(BATCH));
        if self.layout != Layout::Copied {
            return timed(|| batches.for_each(|(first, frames)| batch(first, frames))).1;
        }
        let mut copies = [Frame::default(); BATCH];
        let times = batches.map(|(first, originals)| {
            copy(&self.copies, originals, &mut copies);
            timed(|| batch(first, &mut copies[..originals.len()])).1
        });
        times.sum()
    }

    /// The cost of reading the clock, if [`run`](Self::run) has to do so for each batch.
    pub fn run_harness(&mut self, packets: Range<usize>) -> Option<Duration> {
        let nothing = |_, frames: &mut [Frame]| _ = std::hint::black_box(frames);
        (self.layout == Layout::Copied).then(|| self.run(packets, nothing))
    }

    /// As [`run`](Self::run), and gives each packet's return code and bytes.
    pub fn results(
        &mut self,
        packets: Range<usize>,
        mut batch: impl FnMut(usize, &mut [Frame]),
    ) -> Vec<(u32, Vec<u8>)> {
        let mut results = Vec::with_capacity(packets.len());
        for first in packets.clone().step_by(BATCH) {
            // Headroom starts as zeros in a test run, and some programs leave part of it showing.
            let (mut done, (copies, room)) = (Vec::new(), &self.copies);
            copies.arena().zero(copies.start(), room * BATCH as u32);
            self.run(first..packets.end.min(first + BATCH), |first, frames| {
                batch(first, frames);
                done = frames.to_vec();
            });
            results.extend(done.iter().map(|frame| {
                let mut bytes = vec![0; frame.size() as usize];
                self.block.arena().read(frame.data, &mut bytes);
                (frame.verdict, bytes)
            }));
        }
        results
    }
}

fn copy((block, room): &(Block, u32), originals: &[Frame], copies: &mut [Frame]) {
    for ((original, copy), index) in originals.iter().zip(copies).zip(0..) {
        let head = block.start() + index * room;
        block.arena().copy(original.data, head + Frame::HEADROOM, original.size());
        *copy = Frame { head, ..Frame::new(head + Frame::HEADROOM, original.size(), 0) };
    }
}

/// Each packet's offset, and the bytes that all take.
fn place(packets: &[Vec<u8>], layout: Layout, longest: u32) -> (Vec<u64>, u64) {
    if layout == Layout::Scattered {
        let frame = u64::from(longest.next_multiple_of(SCATTERED_FRAME));
        let slots = packets.len().next_power_of_two() as u64;
        // Triangular numbers visit each slot once, and never take the same step twice.
        let offsets = (0..packets.len() as u64).map(|n| n * (n + 1) / 2 % slots * frame);
        return (offsets.collect(), slots * frame);
    }
    let mut end = 0;
    let offsets = packets.iter().map(|packet| {
        let offset = end;
        end += packet.len().next_multiple_of(64) as u64;
        offset
    });
    (offsets.collect(), end)
}
