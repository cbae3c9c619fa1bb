//! Finds stack that a program uses and has not written, which recent kernels allow.

use xdplane_vm::UnwrittenUse;

use super::search::Witnesses;
use super::{Diagnostic, Label, Level};
use crate::SourceLine;

/// One diagnostic for each line that is sure to use it, or did so on a trial packet. The analysis
/// also suspects correct programs, in which it cannot tell that two branches go together.
pub(super) fn confirmed(
    program: &str,
    id: u32,
    uses: Vec<UnwrittenUse>,
    witnesses: &Witnesses,
) -> Vec<Diagnostic> {
    let mut found = Vec::<Diagnostic>::new();
    for UnwrittenUse { pc, place, line, certain, only_steers, message, help } in uses {
        let level = if only_steers { Level::NotVerified } else { Level::Fault };
        let packet = witnesses.get(&(id, pc)).cloned();
        if (certain || packet.is_some())
            && found.iter().all(|it| it.place(0) != Some(&place) || it.level > level)
        {
            let source = line.as_ref().map(SourceLine::new);
            found.push(Diagnostic {
                labels: vec![Label { place, source, text: String::new() }],
                help: Some(help.into()),
                packet,
                ..Diagnostic::new(level, "unwritten", program, message)
            });
        }
    }
    found
}
