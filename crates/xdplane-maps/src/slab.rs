//! A map's values: numbered slots in the arena.

use std::sync::Arc;

use xdplane_arena::{Addr, Arena, Block};

use crate::{CreateError, Definition};

/// Two cache lines, since processors fetch them in pairs.
const WORKER_ALIGNMENT: u64 = 128;

/// Where a new value comes from.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A program's memory. In a per-CPU map only that worker's copy changes.
    Program {
        /// Where the value is.
        addr: Addr,
        /// Who runs the program.
        worker: u32,
    },
    /// The host: one value for each copy, end to end. Bytes missing at the end stay as they are
    /// in an existing entry, and are zero in a new one.
    Host(&'a [u8]),
}

/// A value is at `start + worker * worker_stride + slot * stride`.
#[derive(Clone, Copy, Debug)]
pub struct SlabLayout {
    /// The address of slot 0 for worker 0.
    pub start: Addr,
    /// The value's size, rounded up to 8.
    pub stride: u32,
    /// Zero where workers share the values.
    pub worker_stride: u32,
}

impl SlabLayout {
    #[inline]
    pub(crate) fn address(self, slot: u32, worker: u32) -> Addr {
        self.start + worker * self.worker_stride + slot * self.stride
    }
}

/// Each worker's copies lie together, so that workers share no cache line.
#[derive(Debug)]
pub(crate) struct Slab {
    block: Block,
    layout: SlabLayout,
    value_size: u32,
    copies: u32,
}

impl Slab {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        slots: u64,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let value_size = definition.value_size;
        let copies = if definition.kind.is_per_cpu() { workers } else { 1 };
        let stride = value_size.next_multiple_of(8);
        let one_copy = (slots * u64::from(stride)).next_multiple_of(WORKER_ALIGNMENT);
        let block = Block::new(arena, one_copy.saturating_mul(copies.into()))?;
        block.set_bounds(definition.bounds());
        let worker_stride = if copies > 1 { one_copy as u32 } else { 0 };
        let layout = SlabLayout { start: block.start(), stride, worker_stride };
        Ok(Self { block, layout, value_size, copies })
    }

    pub(crate) fn layout(&self) -> SlabLayout {
        self.layout
    }

    pub(crate) fn copies(&self) -> u32 {
        self.copies
    }

    #[inline]
    pub(crate) fn address(&self, slot: u32, worker: u32) -> Addr {
        self.layout.address(slot, worker)
    }

    pub(crate) fn read(&self, slot: u32) -> Vec<u8> {
        let mut values = vec![0; self.value_size as usize * self.copies as usize];
        for (worker, value) in (0..).zip(values.chunks_mut(self.value_size as usize)) {
            self.block.arena().read(self.address(slot, worker), value);
        }
        values
    }

    pub(crate) fn write(&self, slot: u32, source: Source<'_>) {
        let arena = self.block.arena();
        match source {
            Source::Program { addr, worker } => {
                arena.copy(addr, self.address(slot, worker), self.value_size);
            }
            Source::Host(values) => {
                for (worker, value) in (0..self.copies).zip(values.chunks(self.value_size as usize))
                {
                    arena.write(self.address(slot, worker), value);
                }
            }
        }
    }

    /// Writes the first value of a slot that may have been another key's.
    pub(crate) fn initialise(&self, slot: u32, source: Source<'_>) {
        // The source may be this very slot, deleted a moment ago: never clear what is about to be
        // overwritten.
        let overwritten = match source {
            Source::Program { worker, .. } => Some(worker % self.copies),
            Source::Host(_) => None,
        };
        for worker in (0..self.copies).filter(|&worker| Some(worker) != overwritten) {
            self.block.arena().zero(self.address(slot, worker), self.value_size);
        }
        self.write(slot, source);
    }
}
