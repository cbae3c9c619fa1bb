//! Chooses how to walk a program, and tries it on several versions.

use crate::code::Code;
use crate::input::Program;
use crate::linux::{INSN_LIMIT, Linux};
use crate::outcome::{Finding, Outcome, Verdict};
use crate::rules::{Rule, Rules};
use crate::walk::{Strategy, walk};

/// Linux 7.3 accepts a program if any amount of merging or unrolling shows that it is safe. These
/// are tried in turn until one accepts, or refuses without having forgotten anything.
const ATTEMPTS: [Strategy; 5] = [
    Strategy { budget: 100_000, forgets_changes: true, widens_after: Some(70) },
    Strategy { budget: 100_000, forgets_changes: false, widens_after: Some(1) },
    Strategy { budget: 200_000, forgets_changes: true, widens_after: None },
    Strategy { budget: 200_000, forgets_changes: false, widens_after: Some(1600) },
    Strategy { budget: 1_200_000, forgets_changes: false, widens_after: None },
];

/// Says whether a version of Linux would load a program for a user with all privileges.
pub fn verify(program: &Program, linux: Linux) -> Outcome {
    verify_by(program, &Rules::of(linux))
}

/// The oldest version from which on every version accepts a program, if the latest one does.
/// [`Linux::OLDEST`] means that version or an older one.
pub fn oldest_linux(program: &Program) -> Option<Linux> {
    let mut oldest = None;
    for linux in Linux::releases().rev() {
        if oldest.is_some_and(|oldest| oldest <= linux) {
            continue;
        }
        let rules = Rules::of(linux);
        if verify_by(program, &rules).verdict != Verdict::Accepted {
            break;
        }
        oldest = Some(rules.oldest_alike());
    }
    oldest
}

fn verify_by(program: &Program, rules: &Rules) -> Outcome {
    let code = match Code::new(program, rules) {
        Ok(code) => code,
        Err(finding) => {
            return Outcome {
                verdict: Err(finding).into(),
                verified_insns: 0,
                states: 0,
                stack_depth: 0,
            };
        }
    };
    if !rules.has(Rule::Merging) {
        return walk(
            &code,
            Strategy { budget: INSN_LIMIT, forgets_changes: true, widens_after: None },
        )
        .outcome;
    }
    let mut doubtful: Option<Outcome> = None;
    for strategy in ATTEMPTS {
        let walked = walk(&code, strategy);
        match &walked.outcome.verdict {
            Verdict::Accepted => return walked.outcome,
            _ if !walked.is_exhausted && !walked.has_generalised => return walked.outcome,
            _ if walked.is_exhausted && doubtful.is_some() => {}
            _ => doubtful = Some(walked.outcome),
        }
    }
    let mut outcome = doubtful.expect("there is at least one attempt");
    if let Verdict::Refused(finding) = outcome.verdict {
        let message =
            format!("there are too many paths to follow them all; with some merged, {finding}");
        let doubt =
            Finding { at: finding.at, cause: finding.cause, ..*Finding::unknown(0, message) };
        outcome.verdict = Verdict::Undecided(Box::new(doubt));
    }
    outcome
}
