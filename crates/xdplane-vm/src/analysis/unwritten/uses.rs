//! The places where unwritten stack may matter, put into words.

use std::collections::BTreeMap;

use xdplane_object::Line;

use super::{Step, Tracking};
use crate::analysis::Analysis;
use crate::runtime::unwritten::{Sink, Unwritten};

/// An instruction that may use stack which the program has not written.
#[derive(Clone, Debug)]
pub struct UnwrittenUse {
    /// As in a [`Fault`](crate::Fault).
    pub pc: usize,
    /// `file.c:LINE`, or the function and the instruction.
    pub place: String,
    /// Its source, where the object says.
    pub line: Option<Line>,
    /// The stack is unwritten on every path, and that is sure to matter.
    pub certain: bool,
    /// Only the packet's way depends on it. It reaches no map, event or packet.
    pub only_steers: bool,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: &'static str,
}

impl Analysis<'_> {
    /// In the order of the code.
    pub(crate) fn unwritten_uses(&self, wanted: fn(Sink) -> bool) -> Vec<UnwrittenUse> {
        let Some(tracking) = Tracking::new(self, wanted) else { return Vec::new() };
        // An instruction has a copy for each call, and must use unwritten stack in all to be certain.
        let mut copies = vec![0; self.code.ops.len() + 1];
        let reached = self.graph.order.iter().filter(|&&id| self.entry(id).is_some());
        for block in reached.map(|&id| &self.graph.blocks[id]) {
            let has_exit = !matches!(block.exit, crate::cfg::Exit::FallThrough);
            (block.body.start..block.body.end + usize::from(has_exit))
                .for_each(|pc| copies[pc] += 1);
        }
        let mut found = BTreeMap::new();
        for (pc, step) in tracking.blocks.iter().flatten() {
            let Step::Check(sink, words) = step else { continue };
            let sure = Unwritten::find(*sink, words.iter().map(|word| word.must));
            let possible = Unwritten::find(*sink, words.iter().map(|word| word.may));
            let Some(unwritten) = sure.or(possible) else { continue };
            let (_, certain) = found.entry((*pc, *sink)).or_insert((unwritten, 0));
            *certain += usize::from(sure.is_some());
        }
        let describe = |((pc, sink), (unwritten, certain)): ((usize, Sink), (Unwritten, usize))| {
            let certain = certain >= copies[pc] && sink != Sink::Test;
            let message = unwritten.problem(certain);
            let (place, line) = (self.code.place(pc), self.code.line(pc).cloned());
            let only_steers = matches!(sink, Sink::Verdict | Sink::Argument | Sink::Decision);
            UnwrittenUse { pc, place, line, certain, only_steers, message, help: sink.help() }
        };
        found.into_iter().map(describe).collect()
    }
}
