//! Notes what some helpers need to know of a batch as it arrives, before any program has changed it.

use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::helper::Source;

use super::{Cpu, Program};
use crate::runtime::{Frame, RxMetadata};

/// The bits of `Resources::noted_on_arrival`.
const METADATA: u8 = 1;
const FIRST_TIME: u8 = 2;

impl Program {
    /// Any program of the environment may lead to this one by a tail call, so it asks for all.
    pub(super) fn ask_for_arrivals(self) -> Self {
        let wanted = self.helpers().map(|helper| match helper.reads {
            Some(Source::RxMetadata) => METADATA,
            Some(Source::Connections) if !self.environment.is_live => FIRST_TIME,
            _ => 0,
        });
        self.environment.noted_on_arrival.fetch_or(wanted.fold(0, |all, it| all | it), Relaxed);
        self
    }

    #[inline]
    pub(super) fn note_arrivals(&self, cpu: &mut Cpu, frames: &[Frame]) {
        match self.environment.noted_on_arrival.load(Relaxed) {
            0 => {}
            wanted => self.note(wanted, cpu, frames),
        }
    }

    #[cold]
    fn note(&self, wanted: u8, cpu: &mut Cpu, frames: &[Frame]) {
        if let Some(first) = frames.first().filter(|_| wanted & FIRST_TIME != 0) {
            self.environment.connections.start_at(first.time);
        }
        if wanted & METADATA != 0 {
            let arrival = |frame: &Frame| {
                let len = RxMetadata::MOST_BYTES.min((frame.end - frame.data) as usize);
                let head = &mut [0; RxMetadata::MOST_BYTES][..len];
                self.environment.arena.read(frame.data, head);
                (frame.data, RxMetadata::of(head))
            };
            cpu.arrivals.clear();
            cpu.arrivals.extend(frames.iter().map(arrival));
        }
    }
}
