//! What the instructions that a program can reach add up to.

use std::collections::BTreeSet;

use crate::LoadError;
use crate::analysis::{Access, Analysis, reach};
use crate::helpers::PacketEffect;
use crate::isa::{Code, Op, Pc, Touch};
use crate::machine::context::Field;

#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// Tail calls aside, since that depends on their targets.
    pub packet: PacketEffect,
    /// The offset past the last byte of the packet that it can touch, its tail calls included.
    pub reach: u32,
    pub makes_tail_calls: bool,
    /// See `Helper::lingers`.
    pub lingers: bool,
    /// Its batch loop settles what lingers. That of a filter, or with tail calls, gets one packet
    /// at a time instead.
    pub settles_itself: bool,
    /// A filter reads what only a real socket knows for certain.
    pub reads_socket: bool,
    pub helpers: BTreeSet<String>,
    pub maps: BTreeSet<u32>,
}

impl Survey {
    /// Refuses a program that can reach something that the engine lacks.
    pub(crate) fn new(analysis: &Analysis<'_>) -> Result<Self, LoadError> {
        let (mut survey, mut unsupported) = (Self::default(), BTreeSet::new());
        analysis.for_each(|pc, op, state| {
            survey.reach = survey.reach.max(reach::of(state, op));
            let mut note = |base, access: Access, touch| {
                if touch != Touch::Read && state.may_be_packet(base, &access) {
                    survey.packet = survey.packet.max(PacketEffect::Writes);
                }
            };
            if let Some((place, touch)) = op.memory() {
                note(place.base, state.access(place, touch), touch);
            }
            match op {
                Op::Load { from, .. }
                    if let Access::Context(Field::Image { offset, .. }) =
                        state.access(from, Touch::Read) =>
                {
                    survey.reads_socket |= crate::filter::fields::is_of_socket(offset);
                }
                Op::Helper(helper) => {
                    let pointers = state.helper_accesses(helper);
                    pointers.into_iter().for_each(|arg| note(arg.reg, arg.access, arg.touch));
                    match helper.is_tail_call() {
                        true => survey.makes_tail_calls = true,
                        false => survey.packet = survey.packet.max(helper.packet),
                    }
                    survey.lingers |= helper.lingers;
                    survey.helpers.insert(helper.name.to_string());
                }
                Op::MapHandle { map, .. } | Op::Global { map, .. } => drop(survey.maps.insert(map)),
                Op::Unsupported { reason, .. } => drop(unsupported.insert((pc, reason))),
                _ => {}
            }
        });
        // Offsets count from a start that moves, or is not the frame's.
        let moves = survey.packet == PacketEffect::Resizes || analysis.code.filters().is_some();
        if moves || survey.makes_tail_calls {
            survey.reach = reach::ANYWHERE;
        }
        survey.settles_itself = !survey.makes_tail_calls && analysis.code.filters().is_none();
        if unsupported.is_empty() { Ok(survey) } else { Err(refusal(analysis.code, &unsupported)) }
    }
}

/// Names each reason once, at its first place.
fn refusal(code: &Code, unsupported: &BTreeSet<(Pc, usize)>) -> LoadError {
    const MOST_SHOWN: usize = 20;
    let mut seen = BTreeSet::new();
    let reasons = unsupported.iter().map(|&(pc, reason)| (pc, &code.unsupported[reason]));
    let distinct = reasons.filter(|&(_, reason)| seen.insert(reason)).take(MOST_SHOWN);
    LoadError::Unsupported(
        distinct.map(|(pc, reason)| format!("{}: {reason}", code.place(pc))).collect(),
    )
}
