//! What the engine builds around a frame before a program of some type runs on it.
//!
//! The types themselves are data, in [`xdplane_abi::program_type`]. Each names one of the buffers
//! that this module makes.

mod ip_packet;
mod ip_skb;
mod socket;
mod tc;

pub use ip_packet::IpPacket;
use xdplane_abi::program_type::Buffer;
use xdplane_arena::Arena;

use crate::analysis::{ImageWords, ProgramInfo};
use crate::isa::Code;
use crate::runtime::{CpuState, Frame, Resources};

/// A program that is about to run a batch.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub arena: &'a Arena,
    pub resources: &'a Resources,
    /// Its id.
    pub program: u32,
    pub code: &'a Code,
    pub info: &'a ProgramInfo,
    /// Whether a packet may leave something behind that the backend does not clean up.
    pub needs_cleanup: bool,
    /// What must be written of each context.
    pub image: ImageWords,
    /// The part of that which the analysis has seen in use. The interpreter gets more.
    pub needed: ImageWords,
}

impl Batch<'_> {
    /// `run` runs the program on frames as they are, and sets each verdict to the return code.
    #[inline]
    pub(crate) fn run(
        self,
        cpu: &mut CpuState,
        frames: &mut [Frame],
        mut run: impl FnMut(&mut CpuState, &mut [Frame]),
    ) {
        cpu.start_batch();
        match self.code.program_type().buffer {
            Buffer::IpSkb => ip_skb::run(self, cpu, frames, &mut run),
            Buffer::Skb => tc::run(self, cpu, frames, &mut run),
            Buffer::Xdp => self.run_frames(cpu, frames, run),
        }
        cpu.end_batch();
    }

    /// Runs the frames from [`CpuState::next_packet`] on: together, unless each needs attention.
    #[inline]
    fn run_frames(
        self,
        cpu: &mut CpuState,
        frames: &mut [Frame],
        mut run: impl FnMut(&mut CpuState, &mut [Frame]),
    ) {
        for &(offset, word) in &cpu.skb.given {
            self.arena.store(cpu.image_of(0) + offset, 4, word.into());
        }
        if !self.needs_cleanup && !cpu.has_truncated_packets() {
            return run(cpu, frames);
        }
        for (index, frame) in (cpu.next_packet()..).zip(frames) {
            cpu.start_packet(index);
            run(cpu, std::slice::from_mut(frame));
            cpu.clean_up(index, frame);
        }
    }
}
