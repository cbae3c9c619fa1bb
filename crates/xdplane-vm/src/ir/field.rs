//! The fields of the frame and of the worker's state that generated code reads and writes.

use std::mem::offset_of;

use crate::runtime::{CpuState, Frame};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    DynptrKey,
    Thread,
    Lock,
    LockProgram,
    LockPc,
    Room,
    FirstTruncated,
    SpillStack,
    SpillWords,
    Packet,
    Cgroup,
    SkbFields,
    SkbFieldsLen,
    EventFrame,
    EventFrameStart,
    EventBytes,
    EventBytesLen,
    EventBytesCapacity,
    Entries,
    EntriesLen,
    EntriesCapacity,
    Records,
    OpenRecord,
    OpenEntry,
    Marks,
    MarksLen,
    MarksCapacity,
    Marked,
    Mtu,
    MtuMarks,
    MtuReason,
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
            Self::DynptrKey => (offset_of!(CpuState, dynptr_key), 8),
            Self::Thread => (offset_of!(CpuState, thread), size_of::<usize>() as u32),
            Self::Lock => (offset_of!(CpuState, lock), 4),
            Self::LockProgram => (offset_of!(CpuState, locked_at.program), 4),
            Self::LockPc => (offset_of!(CpuState, locked_at.pc), size_of::<usize>() as u32),
            Self::FirstTruncated => (offset_of!(CpuState, truncated.now.start), 4),
            Self::Room => (offset_of!(CpuState, rx.room), 4),
            Self::SpillStack => (offset_of!(CpuState, spills.stack), 4),
            Self::SpillWords => (offset_of!(CpuState, spills.words), 8),
            Self::Packet => (offset_of!(CpuState, packet), 4),
            Self::Cgroup => (offset_of!(CpuState, skb.cgroup), 8),
            Self::SkbFields => (offset_of!(CpuState, skb.fields_address), 8),
            Self::SkbFieldsLen => (offset_of!(CpuState, skb.fields_len), 8),
            Self::EventFrame => (offset_of!(CpuState, events.frame), 4),
            Self::EventFrameStart => (offset_of!(CpuState, events.frame_start), 8),
            Self::EventBytes => (offset_of!(CpuState, events.bytes.address), 8),
            Self::EventBytesLen => (offset_of!(CpuState, events.bytes.len), 8),
            Self::EventBytesCapacity => (offset_of!(CpuState, events.bytes.capacity), 8),
            Self::Entries => (offset_of!(CpuState, events.entries.address), 8),
            Self::EntriesLen => (offset_of!(CpuState, events.entries.len), 8),
            Self::EntriesCapacity => (offset_of!(CpuState, events.entries.capacity), 8),
            Self::Records => (offset_of!(CpuState, events.records), 4),
            Self::OpenRecord => (offset_of!(CpuState, events.open), 4),
            Self::OpenEntry => (offset_of!(CpuState, events.open_entry), 8),
            Self::Marks => (offset_of!(CpuState, marks.address), 8),
            Self::MarksLen => (offset_of!(CpuState, marks.len), 8),
            Self::MarksCapacity => (offset_of!(CpuState, marks.capacity), 8),
            Self::Marked => (offset_of!(CpuState, marked), 4),
            Self::Mtu => (offset_of!(CpuState, mtu.bytes), 4),
            Self::MtuMarks => (offset_of!(CpuState, mtu.marks), 1),
            Self::MtuReason => (offset_of!(CpuState, mtu.reason), 1),
        }
    }
}
