//! Copies a batch's packets for the interface's taps.
//!
//! A chain does not say which of its members decided, and making it do so would slow every packet.
//! So while a tap may want a chain's packets they run one at a time, and the counters tell.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use xdplane_io::port::Descriptor;
use xdplane_object::btf::TypeId;
use xdplane_object::chain::Counts;
use xdplane_vm::Frame;

use super::program::{ProgramState, RunContext};
use super::{InterfaceState, LiveWorker, frame_pool};
use crate::live::clock;
use crate::packet::tapped::{Seen, Tapped};
use crate::{Engine, Hook, Verdict};

/// The programs that can decide on a packet.
#[derive(Debug, Default)]
pub(in crate::live) struct Members {
    /// Each with the key of its counters.
    names: Vec<(u32, Arc<str>)>,
    /// Only a chain has them.
    counters: Option<Arc<xdplane_maps::Map>>,
    slots: HashMap<TypeId, u32>,
}

/// A packet's position in its batch, its length and its first bytes.
type Arrival = (usize, u32, Vec<u8>);

/// What is known of a batch before it runs.
pub(super) struct Before {
    /// For each tap that needs them, the packets that match.
    arrivals: Vec<Option<Vec<Arrival>>>,
    counts: Vec<[u64; Counts::UNKNOWN + 1]>,
}

impl Members {
    pub fn of(engine: &Engine) -> Arc<Self> {
        let counters = engine.object.counters().and_then(|index| engine.map_at(index).ok());
        let members = engine.object.chain().iter();
        Arc::new(Self {
            names: members.map(|member| (member.slot, member.name.as_str().into())).collect(),
            counters: counters.and_then(|map| map.store.vm().cloned()),
            slots: engine.object.slots_by_function(),
        })
    }
}

impl ProgramState {
    /// This worker's count of each verdict of each member of a chain.
    fn counts(&self) -> Vec<[u64; Counts::UNKNOWN + 1]> {
        let Some(counters) = &self.members.counters else { return Vec::new() };
        let (arena, slots) = (&self.vm.environment().arena, self.members.names.iter());
        let values = slots.filter_map(|it| counters.lookup(&it.0.to_ne_bytes(), self.cpu.index()));
        values.map(|at| std::array::from_fn(|field| arena.load(at + 8 * field as u32, 8))).collect()
    }

    /// The member that decided on the one packet that has run since the counts were `before`.
    fn decider(&self, before: &Before, verdict: u32) -> Option<Arc<str>> {
        let Members { names, counters, slots } = &*self.members;
        let position = match (counters, self.cpu.faults.first()) {
            (None, _) => 0,
            (_, Some(fault)) => {
                let slot = slots.get(&self.vm.interrupted(fault)?.type_id?)?;
                names.iter().position(|(own, _)| own == slot)?
            }
            (_, None) => {
                let (now, field) = (self.counts(), Counts::UNKNOWN.min(verdict as usize));
                let last = (0..now.len()).rfind(|&at| now[at] != before.counts[at])?;
                (now[last][field] != before.counts[last][field]).then_some(last)?
            }
        };
        Some(Arc::clone(&names.get(position)?.1))
    }
}

impl LiveWorker {
    /// Whether a batch of packets in one frame each must run one at a time.
    #[cold]
    pub(super) fn splits_for_taps(&self, cx: RunContext<'_>, batch: &[Descriptor]) -> bool {
        let InterfaceState { runner: Some(runner), taps, .. } = &self.ifaces[cx.iface] else {
            return false;
        };
        let packets = || batch.iter().map(|it| frame_pool::bytes(self.pool.umem.arena(), it));
        let may_change = |after: bool| after && runner.vm.writes_packets();
        runner.members.counters.is_some()
            && taps.iter().any(|tap| {
                may_change(tap.selection.after) || packets().any(|packet| tap.matches(packet))
            })
    }

    #[cold]
    pub(super) fn tap_arrivals(
        &self,
        cx: RunContext<'_>,
        frames: &[Frame],
        rest: &[Descriptor],
    ) -> Option<Before> {
        let InterfaceState { runner, taps, .. } = &self.ifaces[cx.iface];
        let runner = runner.as_ref()?;
        let arrivals = taps.iter().map(|tap| {
            let save = |(index, frame)| {
                self.with_bytes(frame, rest, |bytes| {
                    let saved = &bytes[..bytes.len().min(tap.selection.saved_len() as usize)];
                    tap.matches(bytes).then(|| (index, bytes.len() as u32, saved.to_vec()))
                })
            };
            let is_early = !tap.selection.after && runner.vm.writes_packets();
            is_early.then(|| frames.iter().enumerate().filter_map(save).collect())
        });
        Some(Before { arrivals: arrivals.collect(), counts: runner.counts() })
    }

    #[cold]
    pub(super) fn tap_verdicts(
        &self,
        cx: RunContext<'_>,
        (frames, rest): (&[Frame], &[Descriptor]),
        mut before: Before,
    ) {
        let InterfaceState { runner: Some(runner), taps, .. } = &self.ifaces[cx.iface] else {
            return;
        };
        let (time, arrivals) =
            (Duration::from_nanos(clock::wall()), std::mem::take(&mut before.arrivals));
        let copy = |frame: &Frame, len, data| Tapped {
            time,
            seen: Seen::At(Hook::Xdp, frame.verdict),
            program: runner.decider(&before, frame.verdict),
            queue: cx.queue,
            cpu: self.index as u32,
            len,
            data,
        };
        for (tap, arrivals) in taps.iter().zip(arrivals) {
            let wants = |frame: &Frame| tap.selection.wants(Verdict::from_code(frame.verdict));
            if let Some(arrivals) = arrivals {
                let wanted = arrivals.into_iter().filter(|it| wants(&frames[it.0]));
                wanted.for_each(|(index, len, data)| tap.offer(|| copy(&frames[index], len, data)));
                continue;
            }
            for frame in frames.iter().filter(|frame| wants(frame)) {
                self.with_bytes(frame, rest, |bytes| {
                    let saved = &bytes[..bytes.len().min(tap.selection.saved_len() as usize)];
                    if tap.matches(bytes) {
                        tap.offer(|| copy(frame, bytes.len() as u32, saved.to_vec()));
                    }
                });
            }
        }
    }

    fn with_bytes<T>(
        &self,
        frame: &Frame,
        rest: &[Descriptor],
        use_them: impl FnOnce(&[u8]) -> T,
    ) -> T {
        let len = if rest.is_empty() { frame.size() } else { frame.end - frame.data };
        let first = Descriptor::new(frame.data, len);
        let mut bytes = Cow::from(frame_pool::bytes(self.pool.umem.arena(), &first));
        if !rest.is_empty() {
            self.pool.gather(rest, bytes.to_mut());
        }
        use_them(&bytes)
    }
}
