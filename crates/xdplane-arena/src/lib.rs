//! The memory that programs can address.
//!
//! An [`Arena`] is 4 GiB of address space between two guards. Generated code reaches it only as
//! `base + u32(register) + i16 offset`, so no register value, and no mistake in the analysis that
//! removes checks, can reach the host. Frames, stacks and map values live inside. What must stay
//! true (links, free lists, bounds) lives outside, in [`Words`] or ordinary Rust memory.
//!
//! The safe API reaches the arena only through atomic words, so it is sound for any address and any
//! race. The one way to get a byte slice is a [`Buffer`], whose constructor is `unsafe`.
//!
//! Pages cost memory only once they are touched.

#![allow(unsafe_code)]

mod access;
mod batch_mutex;
mod block;
mod granules;
#[cfg(not(loom))]
mod low_mapping;
#[cfg(loom)]
mod model;
mod narrow;
mod pages;
pub mod sync;
mod touched;
#[cfg(not(loom))]
mod words;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{MmapOptions, MmapRaw};

pub use batch_mutex::{BatchGuard, BatchMutex, BatchScope};
pub use block::{Block, Buffer};
use granules::Granules;
#[cfg(loom)]
pub use model::Words;
pub use pages::{is_worth_huge_pages, prefetch, prefetch_to_write};
#[cfg(not(loom))]
pub use words::Words;

/// An offset into an arena.
pub type Addr = u32;

/// The size of an arena.
pub const SIZE: u64 = 1 << 32;

/// Nothing is allocated below this address, so a null pointer plus a field's offset hits nothing.
pub const NULL_ZONE: Addr = 1 << 20;

/// Blocks are made of granules of `1 << GRANULE_SHIFT` bytes, a multiple of every page size.
pub const GRANULE_SHIFT: u32 = 16;

/// Where the table of [`Bounds`] starts, from [`Arena::base`]: a pair of `u32` for each granule.
/// It lies below the lower guard, out of any program's reach.
pub const BOUNDS_TABLE: i32 = -((GUARD + BOUNDS_TABLE_SIZE) as i32);

/// An address may pass the arena's end by less than this before its offset is added. So the sum of a
/// packet's start and a 16-bit length needs no truncation.
pub const OVERRUN: u64 = 1 << 17;

/// Covers that, an instruction's 16-bit offset and the widest access.
const GUARD: usize = OVERRUN as usize + (1 << 16);
const BOUNDS_TABLE_SIZE: usize = (SIZE >> GRANULE_SHIFT) as usize * 8;

/// How many bytes of each value in a block a program may read and write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// Zero where the block holds no values.
    pub readable: u32,
    /// Zero where the values are read-only.
    pub writable: u32,
}

/// An allocation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused the address space.
    #[error(
        "cannot reserve {} MiB of address space: {cause}. Little of it becomes real memory, so \
         lift the limit (ulimit -v, vm.overcommit_memory)", bytes >> 20
    )]
    Reserve {
        /// What was asked for.
        bytes: u64,
        /// The system's answer.
        cause: std::io::Error,
    },
    /// The arena has no room.
    #[error(
        "it needs {} MiB, but an engine holds at most 4 GiB of map values and frames, of which {} \
         MiB are free", needed.div_ceil(1 << 20), free >> 20
    )]
    Full {
        /// Bytes asked for.
        needed: u64,
        /// Bytes not yet allocated.
        free: u64,
    },
}

/// One engine's addressable memory.
#[derive(Debug)]
pub struct Arena {
    /// The bounds table, a guard, the arena, a guard. The guards are writable like the rest: a
    /// stray access must be harmless without a signal handler.
    mapping: MmapRaw,
    granules: Mutex<Granules>,
    /// The bytes that no spare block may take.
    kept_free: AtomicU64,
    #[cfg(loom)]
    model: model::Memory,
}

impl Arena {
    /// Reserves the address space.
    pub fn new() -> Result<Arc<Self>, Error> {
        let mapping = reserve((BOUNDS_TABLE_SIZE + 2 * GUARD) as u64 + SIZE)?;
        // The last granule stays free, so that adding an offset to a valid address never wraps.
        let usable = NULL_ZONE >> GRANULE_SHIFT..(SIZE >> GRANULE_SHIFT) as u32 - 1;
        let (granules, kept_free) =
            (Mutex::new(Granules::new(usable)), AtomicU64::new(3 * SIZE / 4));
        Ok(Arc::new(Self {
            mapping,
            granules,
            kept_free,
            #[cfg(loom)]
            model: model::Memory::new(),
        }))
    }

    /// Announces how many bytes of map values will be allocated, so that [optional](Block::spare)
    /// blocks never make those fail. Optional blocks leave that much plus a quarter of the arena
    /// free, and at least three quarters.
    pub fn keep_free(&self, bytes: u64) {
        self.kept_free.fetch_max(bytes.saturating_add(SIZE / 4), Ordering::Relaxed);
    }

    /// The host address of [`Addr`] zero.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(BOUNDS_TABLE_SIZE + GUARD)
    }

    /// The bounds of the value that starts at `value`.
    #[inline]
    pub fn bounds(&self, value: Addr) -> Bounds {
        let [readable, writable] = self.bounds_entry(value >> GRANULE_SHIFT);
        Bounds {
            readable: readable.load(Ordering::Relaxed),
            writable: writable.load(Ordering::Relaxed),
        }
    }

    fn bounds_entry(&self, granule: u32) -> &[AtomicU32; 2] {
        let table = self.mapping.as_ptr().cast::<[AtomicU32; 2]>();
        // SAFETY: the table starts the page-aligned mapping, has an entry for each value of a
        // u16, and is only ever accessed atomically.
        unsafe { &*table.add(usize::from(granule as u16)) }
    }

    fn granules(&self) -> MutexGuard<'_, Granules> {
        self.granules.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn reserve(bytes: u64) -> Result<MmapRaw, Error> {
    let len = usize::try_from(bytes).unwrap_or(usize::MAX);
    let mapping = MmapOptions::new().len(len).no_reserve_swap().map_anon();
    mapping.map(MmapRaw::from).map_err(|cause| Error::Reserve { bytes, cause })
}
