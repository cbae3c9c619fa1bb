//! The samples of a user ring buffer.
//!
//! Samples wait outside the arena. One program at a time may drain them, and each is copied to the
//! map's one buffer in the arena for its callback to read.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use xdplane_abi::Errno;
use xdplane_abi::map_type::room_in_ring;
use xdplane_arena::{Addr, Arena, Block, Bounds, Error};

/// The most bytes that a dynptr can describe.
const MAX_SAMPLE: u32 = (1 << 24) - 1;

/// The samples that the host has sent to programs.
#[derive(Debug)]
pub struct UserRing {
    capacity: u64,
    samples: Mutex<VecDeque<Vec<u8>>>,
    /// The bytes that they would take in Linux's ring. It changes only under the lock.
    used: AtomicU64,
    is_draining: AtomicBool,
    buffer: Block,
}

impl UserRing {
    pub(crate) fn new(arena: &Arc<Arena>, capacity: u32) -> Result<Self, Error> {
        let size = capacity.min(MAX_SAMPLE);
        let buffer = Block::new(arena, size.into())?;
        buffer.set_bounds(Bounds { readable: size, writable: size });
        Ok(Self {
            capacity: capacity.into(),
            samples: Mutex::default(),
            used: AtomicU64::new(0),
            is_draining: AtomicBool::new(false),
            buffer,
        })
    }

    /// The bytes of the ring that are in use.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Returns whether there are samples. If so, the caller has the ring to itself until it calls
    /// [`end_drain`](Self::end_drain).
    pub fn start_drain(&self) -> Result<bool, Errno> {
        // Most packets find nothing, and so write nothing that other workers read.
        if self.used() == 0 && !self.is_draining.load(Relaxed) {
            return Ok(false);
        }
        if self.is_draining.swap(true, Acquire) { Err(Errno::EBUSY) } else { Ok(true) }
    }

    /// Moves the oldest sample to the arena, and returns its address and its length.
    pub fn take(&self) -> Option<(Addr, u32)> {
        let mut samples = self.lock();
        let sample = samples.pop_front()?;
        self.used.fetch_sub(room_in_ring(sample.len() as u64), Relaxed);
        drop(samples);
        self.buffer.arena().write(self.buffer.start(), &sample);
        Some((self.buffer.start(), sample.len() as u32))
    }

    /// Lets others drain the ring.
    pub fn end_drain(&self) {
        self.is_draining.store(false, Release);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Vec<u8>>> {
        self.samples.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn len(&self) -> u32 {
        self.lock().len() as u32
    }

    pub(crate) fn push(&self, sample: &[u8]) -> Result<(), Errno> {
        let (mut samples, room) = (self.lock(), room_in_ring(sample.len() as u64));
        if sample.len() > MAX_SAMPLE as usize || self.used() + room > self.capacity {
            return Err(Errno::ENOSPC);
        }
        samples.push_back(sample.into());
        self.used.fetch_add(room, Relaxed);
        Ok(())
    }

    pub(crate) fn items(&self) -> Vec<Vec<u8>> {
        self.lock().iter().cloned().collect()
    }
}
