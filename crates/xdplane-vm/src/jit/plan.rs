//! What must be decided for the whole program before any code is generated.

use std::collections::HashMap;
use std::ops::Range as Bytes;

use super::bases;
use crate::analysis::{Access, Analysis, Pointer, Region, StackBytes, State, Value};
use crate::graph::InstanceId;
use crate::helpers::Helper;
use crate::isa::Op;
use crate::limits::STACK_SIZE;

/// Up to this many bytes are copied out of registers for a helper. More stay in memory.
pub(super) const MOST_FLUSHED: usize = 64;

/// A run of bytes in a stack frame.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub bytes: Bytes<u32>,
    /// In memory, because some access cannot say which bytes it means. Otherwise the span is a
    /// cell: at most 8 bytes in one SSA variable.
    pub resident: bool,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Instructions that can be reached.
    pub size: usize,
    /// Whether something checks the tag of a pointer to a map value. If not, none is made.
    pub tags: bool,
    /// Whether some pointer must be checked against its base. If not, none is followed.
    pub bases: bool,
    /// Whether this is the code for cut packets, which gets one packet at a time.
    pub watches_unsaved: bool,
    /// Whether it must settle the packets for which it calls a helper that lingers.
    pub settles: bool,
    /// Whether any span is resident.
    pub has_resident: bool,
    /// The used bytes of each instance's frame, in order.
    frames: HashMap<InstanceId, Vec<Span>>,
}

/// How some bytes of a frame are used. Where uses overlap, the last of these decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// By a load or store, or a helper.
    Exact,
    /// As a word of a key. One cell for the word takes fewer registers than one for each field.
    KeyWord,
    Resident,
}

#[derive(Default)]
struct Uses {
    spans: HashMap<InstanceId, Vec<(Bytes<u32>, Use)>>,
    /// A bit for each depth at which any frame may be reached through an unknown pointer.
    exposed_depths: u32,
}

impl Plan {
    pub(super) fn new(analysis: &Analysis<'_>, watches_unsaved: bool) -> Self {
        let (mut plan, mut uses) = (Self { watches_unsaved, ..Self::default() }, Uses::default());
        let mut makes_tail_calls = false;
        analysis.for_each(|_, op, state| {
            plan.size += 1;
            plan.bases |= bases::doubtful(state, op).next().is_some();
            if let Some((place, touch)) = op.memory() {
                let access = state.access(place, touch);
                plan.tags |= matches!(access, Access::Value | Access::Unknown { .. });
                uses.add(state, access, None);
            } else if let Op::Helper(helper) = op {
                plan.settles |= helper.lingers;
                makes_tail_calls |= helper.is_tail_call();
                for arg in state.helper_accesses(helper) {
                    plan.tags |= matches!(arg.access, Access::Unknown { .. })
                        || !matches!(
                            state.reg(arg.reg),
                            Value::Pointer(Pointer {
                                region: Region::Stack { .. } | Region::Packet { .. },
                                ..
                            })
                        );
                    uses.add(state, arg.access, Some(helper));
                }
            }
        });
        for (id, instance) in analysis.graph.instances.iter().enumerate() {
            if uses.exposed_depths >> instance.depth & 1 != 0 {
                uses.add_span(id, 0..STACK_SIZE, Use::Resident);
            }
        }
        plan.tags |= plan.bases;
        plan.settles &= !watches_unsaved && !makes_tail_calls && analysis.code.filters().is_none();
        plan.frames = uses.spans.into_iter().map(|(id, uses)| (id, partition(&uses))).collect();
        plan.has_resident = plan.frames.values().flatten().any(|span| span.resident);
        plan
    }

    pub(super) fn has_cells(&self, within: &StackBytes) -> bool {
        self.spans(within.instance, &within.bytes).iter().any(|span| !span.resident)
    }

    /// The spans that overlap `bytes` of an instance's frame.
    pub(super) fn spans(&self, instance: InstanceId, bytes: &Bytes<u32>) -> &[Span] {
        let spans = self.frames.get(&instance).map_or(&[][..], Vec::as_slice);
        let first = spans.partition_point(|span| span.bytes.end <= bytes.start);
        &spans[first..spans.partition_point(|span| span.bytes.start < bytes.end).max(first)]
    }
}

impl Uses {
    fn add(&mut self, state: &State, access: Access, by: Option<&Helper>) {
        let is_fixed = matches!(access, Access::Slot(_));
        match access {
            Access::Slot(key)
                if by.is_some_and(Helper::is_lookup) && key.bytes.len() <= MOST_FLUSHED =>
            {
                key.words().for_each(|word| self.add_span(word.instance, word.bytes, Use::KeyWord));
            }
            Access::Slot(within) | Access::Stack { within, .. } => {
                let StackBytes { instance, bytes, .. } = within;
                let resident = if by.is_some() { bytes.len() > MOST_FLUSHED } else { !is_fixed };
                self.add_span(instance, bytes, if resident { Use::Resident } else { Use::Exact });
            }
            Access::Unknown { may_be_stack: true } => {
                for (depth, instance) in state.instances().enumerate() {
                    match instance {
                        Some(instance) => self.add_span(instance, 0..STACK_SIZE, Use::Resident),
                        None => self.exposed_depths |= 1 << depth,
                    }
                }
            }
            _ => {}
        }
    }

    fn add_span(&mut self, instance: InstanceId, bytes: Bytes<u32>, how: Use) {
        self.spans.entry(instance).or_default().push((bytes, how));
    }
}

/// Cuts a frame between words, and wherever a use starts or ends unless a weightier one spans it.
fn partition(uses: &[(Bytes<u32>, Use)]) -> Vec<Span> {
    let mut weightiest = [None; STACK_SIZE as usize];
    let mut cuts = [None; STACK_SIZE as usize + 1];
    for (bytes, how) in uses {
        let (start, end) = (bytes.start as usize, bytes.end as usize);
        (cuts[start], cuts[end]) = (cuts[start].max(Some(*how)), cuts[end].max(Some(*how)));
        weightiest[start..end].iter_mut().for_each(|byte| *byte = (*byte).max(Some(*how)));
    }
    let mut spans: Vec<Span> = Vec::new();
    for (offset, how) in (0..).zip(weightiest).filter_map(|(i, byte)| Some((i, byte?))) {
        let resident = how == Use::Resident;
        let continues = resident || cuts[offset as usize] < Some(how) && offset % 8 != 0;
        match spans.last_mut() {
            Some(last) if continues && last.bytes.end == offset && last.resident == resident => {
                last.bytes.end += 1;
            }
            _ => spans.push(Span { bytes: offset..offset + 1, resident }),
        }
    }
    spans
}
