//! A ring buffer, in the layout that readers expect of Linux.

use std::fs::File;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use xdplane_abi::Errno;
use xdplane_abi::map_type::room_in_ring;

use super::attr::{require, require_or};
use super::objects::Waker;
use super::{MapRequest, reopen};
use crate::sys::PAGE;
use crate::sys::memory::Shared;

const CONSUMER: u64 = 0;
const PRODUCER: u64 = PAGE;
const DATA: u64 = 2 * PAGE;

/// Linux maps the data twice in a row, so that a record which wraps is in one piece. Here the second
/// half is memory of its own, so such a record is written twice: running on, and wrapping round.
pub(crate) struct Ring {
    memory: Shared,
    capacity: u64,
    /// The copy in the shared memory is never read back.
    produced: AtomicU64,
    is_mapped: AtomicBool,
    pub waker: Mutex<Waker>,
}

impl Ring {
    pub fn new(capacity: u32) -> std::io::Result<Self> {
        let capacity = u64::from(capacity);
        let (produced, is_mapped, waker) = Default::default();
        let memory = Shared::new("bpf-map", DATA + 2 * capacity)?;
        Ok(Self { memory, capacity, produced, is_mapped, waker })
    }

    pub fn memory(&self, MapRequest { offset, len, writes }: MapRequest) -> Result<File, Errno> {
        require_or(!writes || offset == CONSUMER && len <= PAGE, Errno::EPERM)?;
        require(offset.saturating_add(len) <= DATA + 2 * self.capacity)?;
        self.is_mapped.store(true, Relaxed);
        reopen(&self.memory.file, writes)
    }

    /// The bytes that the reader has yet to take, whatever it has stored as its position.
    pub fn unread(&self) -> u64 {
        let consumed = self.memory.word(CONSUMER).load(Acquire);
        self.produced.load(Relaxed).wrapping_sub(consumed).min(self.capacity)
    }

    /// Whether it has a reader, and is more than half full.
    pub fn is_behind(&self) -> bool {
        self.is_mapped.load(Relaxed) && self.unread() > self.capacity / 2
    }

    /// Returns whether there was room.
    pub fn push(&self, record: &[u8]) -> bool {
        let (room, produced) = (room_in_ring(record.len() as u64), self.produced.load(Relaxed));
        if self.unread() + room >= self.capacity {
            return false;
        }
        let start = DATA + produced % self.capacity;
        self.memory.word(start).store(record.len() as u64, Relaxed);
        self.memory.store(record, |offset| start + 8 + offset);
        if produced % self.capacity + room > self.capacity {
            // cilium/ebpf wraps its position again after the header.
            self.memory.store(record, |offset| DATA + (produced + 8 + offset) % self.capacity);
        }
        self.produced.store(produced + room, Relaxed);
        self.memory.word(PRODUCER).store(produced + room, Release);
        true
    }
}
