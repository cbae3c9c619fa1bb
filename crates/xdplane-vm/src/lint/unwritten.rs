//! The places where unwritten stack may matter, put into words.

use std::collections::BTreeMap;

use super::Lint;
use crate::analysis::Analysis;
use crate::analysis::unwritten::{Step, Tracking};
use crate::runtime::unwritten::{Sink, Unwritten};

impl Analysis<'_> {
    /// In the order of the code.
    pub(crate) fn unwritten_lints(&self, wanted: fn(Sink) -> bool) -> Vec<Lint> {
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
        let lint = |((pc, sink), (unwritten, certain)): ((usize, Sink), (Unwritten, usize))| {
            let certain = certain >= copies[pc] && sink != Sink::Test;
            let message = unwritten.problem(certain);
            Lint { certain, ..self.lint(pc, "unwritten", message, sink.help()) }
        };
        found.into_iter().map(lint).collect()
    }
}
