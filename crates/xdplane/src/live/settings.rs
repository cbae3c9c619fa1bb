//! The settings that apply to all of a plane's interfaces.

use std::ops::RangeInclusive;

use crate::attach::Mode;
use rustix::thread::{CpuSet, sched_getaffinity};
use xdplane_abi::remedy::Remedy;

use super::Record;

/// Linux accepts no UMEM frame below 2 KiB or above a page.
const FRAME_SIZES: RangeInclusive<u32> = 2048..=4096;

pub(super) const RING_SIZES: RangeInclusive<u32> = 64..=1 << 16;

/// Where a packet goes when the program returns `XDP_PASS`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// Into the host's stack, as if it had just come in on its interface.
    #[default]
    Host,
    /// Nowhere.
    Drop,
    /// Out of the interface with this name.
    Interface(String),
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub pass: Pass,
    pub workers: Option<usize>,
    pub cpus: Vec<usize>,
    pub frame_size: u32,
    pub ring_size: u32,
    /// A ring size that was not given shrinks until the frames of all queues fit.
    pub ring_size_is_given: bool,
    pub unaligned: bool,
    pub multi_buffer: Option<bool>,
    pub zero_copy: Option<bool>,
    pub mode: Option<Mode>,
    pub busy_poll: bool,
    pub promiscuous: bool,
    pub huge_pages: bool,
    pub limit: Option<u64>,
    pub record: Record,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            pass: Pass::default(),
            workers: None,
            cpus: Vec::new(),
            frame_size: *FRAME_SIZES.end(),
            ring_size: 2048,
            ring_size_is_given: false,
            unaligned: false,
            multi_buffer: None,
            zero_copy: None,
            mode: None,
            busy_poll: false,
            promiscuous: false,
            huge_pages: false,
            limit: None,
            record: Record::default(),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        let Self { frame_size, ring_size, .. } = *self;
        let is_odd = !frame_size.is_power_of_two();
        if !FRAME_SIZES.contains(&frame_size) || !frame_size.is_multiple_of(8) {
            return Err(format!(
                "a frame has 2,048 to 4,096 bytes, in steps of 8, not {frame_size}; longer packets \
                 span several"
            ));
        } else if is_odd && !self.unaligned {
            return Err(format!(
                "frames of {frame_size} bytes need unaligned chunks ({})",
                Remedy::Unaligned
            ));
        } else if is_odd && self.zero_copy == Some(true) {
            return Err(format!(
                "frames of {frame_size} bytes cross pages, which zero-copy cannot; use 2048 or 4096"
            ));
        } else if !RING_SIZES.contains(&ring_size) || !ring_size.is_power_of_two() {
            return Err(format!(
                "a ring's size is a power of two from 64 to 65,536, not {ring_size}"
            ));
        }
        let allowed = allowed_cpus();
        match self.cpus.iter().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => {
                Err(format!("this process may not use CPU {cpu}; choose from {allowed:?}"))
            }
            None => Ok(()),
        }
    }

    /// The number of frames that a queue keeps for receiving. It exceeds the ring size, so that a
    /// full RX ring and an empty fill ring are counted as different losses.
    pub fn receive_quota(&self) -> u32 {
        self.ring_size + 4 * super::BATCH as u32
    }
}

pub(super) fn allowed_cpus() -> Vec<usize> {
    // Ask for the process's affinity, because the calling thread may be pinned.
    let allowed = sched_getaffinity(Some(rustix::process::getpid())).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}
