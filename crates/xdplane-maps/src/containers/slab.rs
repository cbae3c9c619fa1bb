//! A map's values: numbered slots in the arena.

use std::ops::Range;
use std::sync::Arc;

use xdplane_abi::map_type::flags;
use xdplane_abi::{Errno, timer};
use xdplane_arena::{Addr, Arena, Block, is_worth_huge_pages};

use crate::{CreateError, Definition, Timers, spin_lock};

/// Two cache lines, since processors fetch them in pairs.
const WORKER_ALIGNMENT: u64 = 128;
const CACHE_LINE: u32 = 64;
const PAGE: u32 = 4096;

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

impl Source<'_> {
    /// Whose free slots an update uses. The host shares the first worker's.
    #[inline]
    pub(crate) fn worker(self) -> u32 {
        match self {
            Self::Program { worker, .. } => worker,
            Self::Host(_) => 0,
        }
    }

    /// The same without its first `len` bytes.
    #[inline]
    pub(crate) fn skip(self, len: usize) -> Self {
        match self {
            Self::Program { addr, worker } => {
                Self::Program { addr: addr.wrapping_add(len as u32), worker }
            }
            Self::Host(bytes) => Self::Host(bytes.get(len..).unwrap_or_default()),
        }
    }

    /// Copies the first value to `out`, with zeroes for any bytes that the host left out.
    #[inline]
    pub(crate) fn copy_to(self, arena: &Arena, out: &mut [u8]) {
        match self {
            Self::Program { addr, .. } => arena.read(addr, out),
            Self::Host(bytes) => {
                let (given, missing) = out.split_at_mut(bytes.len().min(out.len()));
                given.copy_from_slice(&bytes[..given.len()]);
                missing.fill(0);
            }
        }
    }
}

/// A value is at `start + worker * worker_stride + slot * stride`.
#[derive(Clone, Copy, Debug)]
pub struct SlabLayout {
    /// The address of slot 0 for worker 0.
    pub start: Addr,
    /// At least the value's size, and a multiple of 8.
    pub stride: u32,
    /// Zero where workers share the values.
    pub worker_stride: u32,
}

impl SlabLayout {
    /// The same, indexed by a link or an entry's number, which is its slot plus one.
    pub fn by_link(self) -> Self {
        Self { start: self.start.wrapping_sub(self.stride), ..self }
    }

    #[inline]
    pub(crate) fn address(self, slot: u32, worker: u32) -> Addr {
        self.start + worker * self.worker_stride + slot * self.stride
    }
}

/// The size of a slab that is yet to be allocated.
#[derive(Clone, Copy)]
struct Shape {
    slots: u64,
    stride: u32,
    one_copy: u64,
    copies: u32,
}

impl Shape {
    fn of(definition: &Definition, slots: u64, workers: u32, stride: u32) -> Self {
        let one_copy = (slots * u64::from(stride)).next_multiple_of(WORKER_ALIGNMENT);
        let copies = if definition.kind.is_per_cpu() { workers } else { 1 };
        Self { slots, stride, one_copy, copies }
    }

    fn len(self) -> u64 {
        self.one_copy.saturating_mul(self.copies.into())
    }
}

/// Each worker's copies lie together, so that workers share no cache line.
#[derive(Debug)]
pub(crate) struct Slab {
    block: Block,
    layout: SlabLayout,
    value_size: u32,
    copies: u32,
    spin_lock: Option<u32>,
    /// The bytes of its spin lock and its timer, in order. No copy of a value includes them.
    opaque: Vec<Range<u32>>,
    pub(crate) timers: Option<Box<Timers>>,
}

impl Slab {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        slots: u64,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let shape =
            Shape::of(definition, slots, workers, definition.value_size.next_multiple_of(8));
        // Values that another process may map start on a page, and share none with anything else.
        let block = match definition.flags & flags::MMAPABLE {
            0 => Block::new(arena, shape.len())?,
            _ => Block::aligned(arena, shape.len().next_multiple_of(PAGE.into()), PAGE)?,
        };
        Ok(Self::in_block(block, shape, 0, definition))
    }

    /// A slab that is used from its first slot on, and can [grow](Self::grow_to) onto huge pages.
    pub(crate) fn growing(
        arena: &Arc<Arena>,
        definition: &Definition,
        slots: u64,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let shape =
            Shape::of(definition, slots, workers, definition.value_size.next_multiple_of(8));
        match Block::spare(arena, shape.len()) {
            Some(block) => Ok(Self::in_block(block, shape, 0, definition)),
            None => Self::new(arena, definition, slots, workers),
        }
    }

    /// The same with room for its key's words before each value, so that a lookup finds both in one
    /// cache line. `None` where there is no one value, or the arena has no room to spare.
    pub(crate) fn with_keys(
        arena: &Arc<Arena>,
        definition: &Definition,
        slots: u64,
        workers: u32,
    ) -> Option<Self> {
        let key = definition.key_size.next_multiple_of(8);
        let both = key.checked_add(definition.value_size).filter(|&both| both <= 2 * CACHE_LINE)?;
        let shape = Shape::of(definition, slots, workers, both.next_power_of_two());
        let block = (shape.copies == 1).then(|| Block::spare(arena, shape.len()))??;
        Some(Self::in_block(block, shape, key, definition))
    }

    fn in_block(block: Block, shape: Shape, before_value: u32, definition: &Definition) -> Self {
        let Shape { slots, stride, one_copy, copies } = shape;
        let start = block.start() + before_value;
        let Definition { value_size, spin_lock, timer, .. } = *definition;
        let fields = [(spin_lock, spin_lock::SIZE), (timer, timer::SIZE)].into_iter();
        let mut opaque = Vec::from_iter(fields.filter_map(|(at, size)| Some(at?..at? + size)));
        opaque.sort_by_key(|field| field.start);
        let timers = timer.map(|_| Box::new(Timers::new(slots as u32)));
        block.set_bounds(definition.bounds());
        let worker_stride = if copies > 1 { one_copy as u32 } else { 0 };
        let layout = SlabLayout { start, stride, worker_stride };
        Self { block, layout, value_size, copies, spin_lock, opaque, timers }
    }

    /// Moves to huge pages if the first `touched` slots, which are in use, are worth it.
    pub(crate) fn grow_to(&self, touched: u32) {
        if is_worth_huge_pages(u64::from(touched) * u64::from(self.layout.stride)) {
            let part = |worker| self.address(0, worker)..self.address(touched, worker);
            self.block.use_huge_pages((0..self.copies).map(part));
        }
    }

    /// `slot` need not exist.
    #[inline]
    pub(crate) fn prefetch(&self, slot: u32, worker: u32) {
        let offset = slot.wrapping_mul(self.layout.stride);
        self.block.arena().prefetch(self.address(0, worker).wrapping_add(offset));
    }

    /// The same for a value that the worker `writes`, or only reads.
    #[inline]
    pub(crate) fn prefetch_for(&self, slot: u32, worker: u32, writes: bool) {
        match writes {
            true => self.block.arena().prefetch_to_write(self.address(slot, worker)),
            false => self.prefetch(slot, worker),
        }
    }

    /// Those of the first `count` slots in which some copy is not all zeroes, in order. The slab
    /// must have no keys. Pages that were never touched are not read.
    pub(crate) fn nonzero_slots(&self, count: u32) -> Vec<u32> {
        let (arena, mut slots) = (self.block.arena(), Vec::new());
        for worker in 0..self.copies {
            let start = self.address(0, worker);
            for mut part in arena.touched(start..self.address(count, worker)) {
                while let Some(word) = part.clone().step_by(8).find(|&it| arena.load(it, 8) != 0) {
                    let slot = (word - start) / self.layout.stride;
                    slots.push(slot);
                    part.start = self.address(slot + 1, worker);
                }
            }
        }
        slots.sort();
        slots.dedup();
        slots
    }

    /// The first eight bytes of a shared value.
    #[inline]
    pub(crate) fn word(&self, slot: u32) -> u64 {
        self.block.arena().load(self.address(slot, 0), 8)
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

    pub(crate) fn has_lock(&self) -> bool {
        self.spin_lock.is_some()
    }

    /// Cancels the timer of a value that is being deleted or replaced.
    #[inline]
    pub(crate) fn free_timer(&self, slot: u32) {
        if let Some(timers) = &self.timers {
            timers.free(slot);
        }
    }

    /// Calls `each` with the parts of a value's first `len` bytes that are not opaque.
    #[inline]
    fn plain_parts(&self, len: u32, mut each: impl FnMut(Range<u32>)) {
        let mut start = 0;
        for field in &self.opaque {
            each(start..len.min(field.start));
            start = len.min(field.end);
        }
        each(start..len);
    }

    pub(crate) fn read(&self, slot: u32) -> Vec<u8> {
        let mut values = vec![0; self.value_size as usize * self.copies as usize];
        for (worker, value) in (0..).zip(values.chunks_mut(self.value_size as usize)) {
            let from = self.address(slot, worker);
            self.plain_parts(self.value_size, |Range { start, end }| {
                self.block.arena().read(from + start, &mut value[start as usize..end as usize]);
            });
        }
        values
    }

    pub(crate) fn write(&self, slot: u32, source: Source<'_>) {
        let arena = self.block.arena();
        match source {
            Source::Program { addr, worker } => {
                let to = self.address(slot, worker);
                self.plain_parts(self.value_size, |Range { start, end }| {
                    arena.copy(addr.wrapping_add(start), to + start, end - start);
                });
            }
            Source::Host(values) => {
                for (worker, value) in (0..self.copies).zip(values.chunks(self.value_size as usize))
                {
                    let to = self.address(slot, worker);
                    self.plain_parts(value.len() as u32, |Range { start, end }| {
                        arena.write(to + start, &value[start as usize..end as usize]);
                    });
                }
            }
        }
    }

    /// Writes while holding the value's spin lock.
    pub(crate) fn write_locked(&self, slot: u32, source: Source<'_>) -> Result<(), Errno> {
        let lock = self.address(slot, 0) + self.spin_lock.ok_or(Errno::EINVAL)?;
        if !spin_lock::lock(self.block.arena(), lock) {
            return Err(Errno::EBUSY);
        }
        self.write(slot, source);
        spin_lock::unlock(self.block.arena(), lock);
        Ok(())
    }

    /// Writes the first value of a slot that may have been another key's.
    #[inline]
    pub(crate) fn initialise(&self, slot: u32, source: Source<'_>) {
        match (source, self.copies, &self.opaque[..]) {
            // The same result as below, which would add a seventh to an update's instructions.
            (Source::Program { addr, .. }, 1, []) => {
                self.block.arena().copy(addr, self.address(slot, 0), self.value_size);
            }
            _ => self.clear_and_write(slot, source),
        }
    }

    fn clear_and_write(&self, slot: u32, source: Source<'_>) {
        // The source may be this very slot, deleted a moment ago: never clear what is about to be
        // overwritten.
        let overwritten = match source {
            Source::Program { worker, .. } => Some(worker % self.copies),
            Source::Host(_) => None,
        };
        for worker in (0..self.copies).filter(|&worker| Some(worker) != overwritten) {
            self.block.arena().zero(self.address(slot, worker), self.value_size);
        }
        if let Some(lock) = self.spin_lock {
            self.block.arena().zero(self.address(slot, 0) + lock, spin_lock::SIZE);
        }
        // An LRU map gives the slot of an evicted entry straight to the new one.
        self.free_timer(slot);
        self.write(slot, source);
    }
}
