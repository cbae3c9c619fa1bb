//! The state that all workers of a plane share.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::CrossWorkerQueue;
use crate::live::record::Backlog;
use crate::live::settings::Settings;

/// Bounds the notices and outputs that are kept, in case nobody collects them.
const MOST_KEPT: usize = 256;

#[derive(Debug)]
pub(in crate::live) struct Shared {
    pub settings: Settings,
    /// One for each worker.
    pub inboxes: Vec<CrossWorkerQueue>,
    pub backlog: Backlog,
    /// The interfaces that programs have redirected to, and that the plane does not have.
    pub wanted_outputs: Mutex<BTreeSet<u32>>,
    pub finished_checksums: AtomicBool,
    notices: Mutex<Vec<String>>,
    /// How many more packets the limit allows.
    allowance: AtomicU64,
    numbered: AtomicU64,
}

impl Shared {
    pub fn new(settings: Settings, inboxes: Vec<CrossWorkerQueue>) -> Self {
        Self {
            allowance: settings.limit.unwrap_or(0).into(),
            backlog: Backlog::new(settings.record),
            settings,
            inboxes,
            wanted_outputs: Mutex::default(),
            finished_checksums: AtomicBool::new(false),
            notices: Mutex::default(),
            numbered: AtomicU64::new(0),
        }
    }

    /// Calls `take` with the number of packets that it may receive. It returns how many it did.
    #[inline]
    pub fn within_limit(&self, most: usize, take: impl FnOnce(usize) -> usize) -> usize {
        if self.settings.limit.is_none() {
            return take(most);
        }
        let left = self.allowance.update(Relaxed, Relaxed, |left| left.saturating_sub(most as u64));
        let allowed = left.min(most as u64) as usize;
        let taken = if allowed > 0 { take(allowed) } else { 0 };
        self.allowance.fetch_add((allowed - taken) as u64, Relaxed);
        taken
    }

    /// Also true, briefly, while another worker holds the rest of the allowance.
    pub fn is_at_limit(&self) -> bool {
        self.settings.limit.is_some() && self.allowance.load(Relaxed) == 0
    }

    /// Reserves `count` packet numbers, which start at 1, and returns the first.
    pub fn number(&self, count: usize) -> u64 {
        self.numbered.fetch_add(count as u64, Relaxed) + 1
    }

    pub fn want_output(&self, index: u32) {
        let mut wanted = self.wanted_outputs.lock();
        if wanted.len() < MOST_KEPT {
            wanted.insert(index);
        }
    }

    pub fn notify(&self, notice: String) {
        let mut notices = self.notices.lock();
        if notices.len() == MOST_KEPT {
            notices.remove(0);
        }
        notices.push(notice);
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }
}
