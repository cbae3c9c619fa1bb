//! Taps on programs that run in the engine.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::packet::tapped::{Copies, Selection, Tapped};

/// Beyond this backlog, copies are lost.
const MOST_BYTES: usize = 16 << 20;

/// The copies that the workers have made for one reader.
#[derive(Debug)]
pub(crate) struct TapQueue {
    pub selection: Selection,
    /// With their size.
    waiting: Mutex<(Vec<Tapped>, usize)>,
    matched: AtomicU64,
    lost: AtomicU64,
}

impl TapQueue {
    pub fn new(selection: &Selection) -> Arc<Self> {
        let (waiting, matched, lost) = Default::default();
        Arc::new(Self { selection: selection.clone(), waiting, matched, lost })
    }

    pub(super) fn matches(&self, frame: &[u8]) -> bool {
        self.selection.expression.as_ref().is_none_or(|it| it.matches(frame))
    }

    /// Counts a matching packet, and adds its `copy` unless sampling skips it.
    pub(super) fn offer(&self, copy: impl FnOnce() -> Tapped) {
        if !self.matched.fetch_add(1, Relaxed).is_multiple_of(self.selection.sample.max(1).into()) {
            return;
        }
        let (packets, bytes) = &mut *self.waiting.lock();
        if *bytes > MOST_BYTES {
            self.lost.fetch_add(1, Relaxed);
        } else {
            let copy = copy();
            *bytes += size_of::<Tapped>() + copy.data.len();
            packets.push(copy);
        }
    }

    pub fn take(&self) -> Copies {
        let (packets, _) = std::mem::take(&mut *self.waiting.lock());
        Copies { packets, lost: self.lost.load(Relaxed), ..Copies::default() }
    }
}
