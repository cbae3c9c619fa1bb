//! Lints about the packet's bounds.

use super::history::Check;
use super::memory::bytes;
use super::{Lint, Linter};
use crate::analysis::Pointer;
use crate::isa::MemOperand;
use crate::limits::MAX_LINEAR_BYTES;

/// Linux learns nothing from a check of a pointer that may lie further into the packet.
const FURTHEST_OFFSET: i64 = 0xffff;

impl Linter<'_> {
    pub(super) fn packet(&self, pointer: Pointer, place: MemOperand) -> Option<Lint> {
        let Pointer { id, offset, .. } = pointer;
        let end = i64::from(place.offset) + i64::from(place.size);
        let needs = id.delta.saturating_add(end);
        let checks = || self.history.checks.iter().filter(|check| check.id == id.number);
        if checks().any(|check| check.of_metadata && check.passed && check.reach >= needs) {
            return None;
        }
        let room = pointer.room(self.state.min_len);
        if offset.smin < -i64::from(place.offset) {
            return Some(self.before_packet(pointer));
        } else if room >= Some(end) {
            return (offset.smax.saturating_add(end) > FURTHEST_OFFSET).then(|| {
                let message =
                    "the offset into the packet may pass 65,535, where checks do not count";
                self.lint("packet-bounds", message, "bound the offset before adding it")
            });
        }
        let checks = || checks().filter(|check| !check.of_metadata);
        let best = checks().filter(|check| check.passed).max_by_key(|check| check.reach);
        let failed = checks().rfind(|check| !check.passed && check.reach >= needs);
        Some(Lint { reach: needs, ..self.short_check(needs, id.number != 0, best, failed) })
    }

    fn short_check(
        &self,
        needs: i64,
        is_variable: bool,
        best: Option<&Check>,
        failed: Option<&Check>,
    ) -> Lint {
        let beyond = if is_variable { " past a variable offset" } else { "" };
        let label = format!("needs {}{beyond}", bytes(needs));
        let earlier = self.history.checks.iter().rfind(|check| check.passed);
        let (check, finding) = match (failed, best, earlier) {
            (Some(check), ..) => (Some(check), "has failed on the way there".into()),
            (_, Some(check), _) if check.reach >= needs => {
                (Some(check), "came before ctx->data was read again".into())
            }
            (_, Some(check), _) => (Some(check), format!("proves {}", check.reach)),
            (.., Some(check)) if is_variable => (Some(check), "does not cover that offset".into()),
            (.., Some(check)) => (Some(check), "is of another pointer".into()),
            _ => (None, String::new()),
        };
        let proof = match check {
            Some(check) => format!("the check on {} {finding}", self.name(check.pc)),
            None => "no check against data_end comes first".into(),
        };
        let help = match (failed, self.history.moved) {
            (Some(_), _) => "return where the check fails, or turn it round",
            _ if best.is_some_and(|check| check.reach >= needs) => {
                "keep the checked pointer in a variable, or check the new one too"
            }
            (_, Some(_)) if check.is_none() => {
                "checks do not outlast a move of the packet; check again"
            }
            _ => {
                "check the whole header first, as in `if ((void *)(header + 1) > data_end) return XDP_DROP;`"
            }
        };
        self.lint("packet-bounds", format!("{} {label}; {proof}", self.name(self.pc)), help)
            .labelled(label)
            .because(self.cause(check.map(|check| check.pc), format!("this check {finding}")))
    }

    fn before_packet(&self, Pointer { offset, id, .. }: Pointer) -> Lint {
        let is_metadata = offset.smin == id.delta.wrapping_sub(MAX_LINEAR_BYTES.into());
        let (message, help) = match is_metadata {
            true => ("no check covers these bytes of metadata", "compare their end with ctx->data"),
            false => (
                "the offset into the packet may be negative",
                "keep the offset in an unsigned variable, and bound it before adding it",
            ),
        };
        self.lint("packet-bounds", message, help)
    }
}
