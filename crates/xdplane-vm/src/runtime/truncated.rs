//! Notices when a program accesses bytes that a capture did not save.

use std::ops::Range;
use std::sync::OnceLock;

use xdplane_arena::Addr;

use super::{CpuState, Machine, Origin, Unknown};

/// The bytes that a capture did not save, in a batch of [truncated packets](crate::Program::run_truncated).
#[derive(Debug)]
pub(crate) struct Truncated {
    /// Those of each frame. Empty in any other batch.
    pub all: Vec<Range<Addr>>,
    /// Those of the running packet.
    pub now: Range<Addr>,
    /// The first instruction that accessed them.
    accessed_at: OnceLock<Origin>,
}

impl Truncated {
    /// No access ends past its start.
    const NONE: Range<Addr> = Addr::MAX..Addr::MAX;

    /// How many bytes from `start` on come before them.
    pub(crate) fn saved_from(&self, start: Addr) -> u32 {
        if self.now.is_empty() { u32::MAX } else { self.now.start.saturating_sub(start) }
    }
}

impl Default for Truncated {
    fn default() -> Self {
        Self { all: Vec::new(), now: Self::NONE, accessed_at: OnceLock::new() }
    }
}

impl CpuState {
    #[inline]
    pub(crate) fn has_truncated_packets(&self) -> bool {
        !self.truncated.all.is_empty()
    }

    /// Starts a packet of a batch that runs one packet at a time.
    #[inline]
    pub(crate) fn start_packet(&mut self, index: usize) {
        self.set_next_packet(index);
        if let Some(truncated) = self.truncated.all.get(index).filter(|bytes| !bytes.is_empty()) {
            self.truncated.now = truncated.clone();
        }
    }

    /// Notes that `origin` accesses these bytes of the packet.
    #[inline]
    pub(crate) fn access_packet(&self, origin: Origin, start: Addr, size: u32) {
        let Truncated { now, accessed_at, .. } = &self.truncated;
        if start.max(now.start) < start.saturating_add(size).min(now.end) {
            accessed_at.get_or_init(|| origin);
        }
    }

    /// Marks the packet that has just ended, if it has accessed those bytes.
    #[inline]
    pub(super) fn end_truncated_packet(&mut self, index: usize) {
        if self.truncated.now != Truncated::NONE {
            self.truncated.all[index] = std::mem::replace(&mut self.truncated.now, Truncated::NONE);
            if let Some(origin) = self.truncated.accessed_at.take() {
                self.mark(index as u32, origin, Unknown::TruncatedBytes);
            }
        }
    }
}

impl Machine<'_> {
    /// Notes that the running instruction accesses these bytes of the packet.
    #[inline]
    pub(crate) fn access_packet(&self, start: Addr, size: u32) {
        self.cpu.access_packet(self.origin, start, size);
    }
}
