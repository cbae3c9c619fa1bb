//! The fields of the frame and of the worker's state that generated code reads and writes.

use std::mem::offset_of;

use crate::runtime::{CpuState, Frame};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Data,
    End,
    Verdict,
    Fragments,
    Metadata,
    Head,
    Time,
    Target,

    Interface,
    Queue,
    Egress,
    BootTime,
    Random,
    Thread,
    Lock,
    LockProgram,
    LockPc,
    FirstTruncated,
    SpillStack,
    SpillWords,
}

impl Field {
    pub(crate) fn is_of_frame(self) -> bool {
        self <= Self::Target
    }

    /// Its offset in its structure, and its size.
    pub(crate) fn layout(self) -> (usize, u32) {
        match self {
            Self::Data => (offset_of!(Frame, data), 4),
            Self::End => (offset_of!(Frame, end), 4),
            Self::Verdict => (offset_of!(Frame, verdict), 4),
            Self::Fragments => (offset_of!(Frame, fragments), 4),
            Self::Metadata => (offset_of!(Frame, metadata), 4),
            Self::Head => (offset_of!(Frame, head), 4),
            Self::Time => (offset_of!(Frame, time), 8),
            Self::Target => (offset_of!(Frame, target), 8),
            Self::Interface => (offset_of!(CpuState, rx.interface), 4),
            Self::Queue => (offset_of!(CpuState, rx.queue), 4),
            Self::Egress => (offset_of!(CpuState, rx.egress), 4),
            Self::BootTime => (offset_of!(CpuState, rx.boot_time), 8),
            Self::Random => (offset_of!(CpuState, random), 8),
            Self::Thread => (offset_of!(CpuState, thread), size_of::<usize>() as u32),
            Self::Lock => (offset_of!(CpuState, lock), 4),
            Self::LockProgram => (offset_of!(CpuState, locked_at.program), 4),
            Self::LockPc => (offset_of!(CpuState, locked_at.pc), size_of::<usize>() as u32),
            Self::FirstTruncated => (offset_of!(CpuState, truncated.now.start), 4),
            Self::SpillStack => (offset_of!(CpuState, spills.stack), 4),
            Self::SpillWords => (offset_of!(CpuState, spills.words), 8),
        }
    }
}
