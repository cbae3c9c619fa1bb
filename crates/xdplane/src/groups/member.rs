//! A socket's membership of its group, with the fast-path test and the call to the filters.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use xdplane_arena::Arena;
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Frame, RxInfo};

use super::Group;
use super::filter::Call;
use crate::{Direction, Result};

#[derive(Debug)]
pub(crate) struct Member {
    group: Group,
    cookie: u64,
    /// The latest batch.
    batch: Mutex<(Vec<Frame>, Vec<SkbVerdict>)>,
}

impl Member {
    pub fn new(group: &Group) -> Result<Self> {
        static COOKIES: AtomicU64 = AtomicU64::new(1);
        group.change(|tree| tree.get_mut(group.id()).map(|record| record.sockets += 1))?;
        let cookie = COOKIES.fetch_add(1, Ordering::Relaxed);
        Ok(Self { group: group.clone(), cookie, batch: Mutex::default() })
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The fast path: all that a socket pays while its own group has no effective filter.
    #[inline(always)]
    pub fn is_filtered(&self, direction: Direction) -> bool {
        self.group.node.is_filtered[direction as usize].load(Ordering::Acquire)
    }

    /// Runs the group's effective filters on a batch, and returns a result for each frame.
    #[inline(never)]
    pub fn filter(
        &self,
        direction: Direction,
        arena: &Arena,
        rx: RxInfo,
        frames: impl Iterator<Item = Frame>,
    ) -> MappedMutexGuard<'_, [SkbVerdict]> {
        let mut batch = self.batch.lock();
        let (all, skb_verdicts) = &mut *batch;
        all.clear();
        all.extend(frames);
        skb_verdicts.clear();
        skb_verdicts.resize(all.len(), SkbVerdict::default());
        let node = &self.group.node;
        let call = Call { direction, ancestry: &node.ancestry, cookie: self.cookie, arena, rx };
        let effective = node.effective[direction as usize].load();
        // Filters may share a map, so run them all on one packet before the next.
        let step = if effective.len() > 1 { 1 } else { all.len().max(1) };
        for (frames, skb_verdicts) in all.chunks_mut(step).zip(skb_verdicts.chunks_mut(step)) {
            for (attached_to, filter) in effective.iter() {
                filter.run(&call, *attached_to, frames, skb_verdicts);
            }
        }
        MutexGuard::map(batch, |(_, skb_verdicts)| &mut skb_verdicts[..])
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // A group that has a socket cannot have been removed.
        let _ = self.group.change(|tree| tree.get_mut(self.group.id()).map(|it| it.sockets -= 1));
    }
}
