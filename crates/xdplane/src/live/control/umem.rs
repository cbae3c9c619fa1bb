//! Sizes and allocates each worker's UMEM.

use std::sync::Arc;

use xdplane_abi::remedy::Remedy;
use xdplane_arena::Arena;
use xdplane_io::port::{Umem, UmemConfig};

use crate::live::settings::{RING_SIZES, Settings};
use crate::{Error, Result};

/// The most memory that the default ring size may cost. Maps need the other half of the arena.
const BUDGET: u64 = 2 << 30;
/// For each socket, Linux keeps this much bookkeeping for every frame of the UMEM.
const KERNEL_BYTES_PER_FRAME: u64 = 128;

/// How many queues each worker serves, given each interface's number of queues.
pub(super) fn shares(queues: &[u32], workers: usize) -> Vec<u32> {
    let share =
        |worker| queues.iter().map(|all| all.saturating_sub(worker).div_ceil(workers as u32)).sum();
    (0..workers as u32).map(share).map(|share: u32| share.max(1)).collect()
}

/// Halves the default ring size until the frames of all workers fit the budget.
pub(super) fn fit_rings(settings: &mut Settings, shares: &[u32], is_real: bool) {
    let cost = |settings: &Settings| {
        let of_worker = |&queues: &u32| {
            let kept = if is_real { KERNEL_BYTES_PER_FRAME * u64::from(queues) } else { 0 };
            u64::from(count(queues, settings)) * (u64::from(settings.frame_size) + kept)
        };
        shares.iter().map(of_worker).sum::<u64>()
    };
    while !settings.ring_size_is_given
        && settings.ring_size > *RING_SIZES.start()
        && cost(settings) > BUDGET
    {
        settings.ring_size /= 2;
    }
}

fn count(queues: u32, settings: &Settings) -> u32 {
    (2 * settings.receive_quota()).saturating_mul(queues)
}

pub(super) fn allocate(
    arena: &Arc<Arena>,
    queues: u32,
    settings: &Settings,
    staggered: bool,
) -> Result<Umem> {
    let (Settings { frame_size, huge_pages, .. }, frames) = (settings, count(queues, settings));
    let layout = UmemConfig { frames, frame_size: *frame_size, staggered, huge_pages: *huge_pages };
    Umem::new(arena, layout).map_err(|error| {
        let error = Error::from_arena(error);
        error.followed_by(format!("; lower {} or {}", Remedy::RingSize, Remedy::FrameSize))
    })
}
