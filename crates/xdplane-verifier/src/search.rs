//! Chooses how to walk a program, and tries it on several versions.

use crate::code::Code;
use crate::input::Program;
use crate::linux::{INSN_LIMIT, Linux};
use crate::outcome::{Finding, Outcome, UNKNOWN, Verdict};
use crate::rules::{Rule, Rules};
use crate::walk::{Merging, Strategy, walk};

const fn exact(budget: u32) -> Strategy {
    Strategy { budget, merging: None }
}

const fn merged(budget: u32, apart: usize, rounds: u32) -> Strategy {
    Strategy { budget, merging: Some(Merging { apart, rounds }) }
}

/// Linux 7.3 accepts a program if any amount of merging or unrolling shows that it is safe. These
/// are tried in turn until one accepts, or finds a mistake without having forgotten anything.
const ATTEMPTS: [Strategy; 7] = [
    merged(50_000, 1, 1),
    exact(20_000),
    merged(200_000, 1, 100),
    merged(300_000, 1, 2000),
    merged(200_000, 8, 100),
    exact(300_000),
    merged(INSN_LIMIT, 1, u32::MAX),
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
        return walk(&code, exact(INSN_LIMIT)).outcome;
    }
    let mut doubtful: Option<Outcome> = None;
    // After a merging walk that has widened nothing, allowing more rounds changes nothing.
    let mut needs_no_more_rounds = None;
    for strategy in ATTEMPTS {
        let apart = strategy.merging.map(|merging| merging.apart);
        if apart.is_some() && apart == needs_no_more_rounds {
            continue;
        }
        let walked = walk(&code, strategy);
        if walked.outcome.verdict == Verdict::Accepted
            || !walked.is_exhausted && !walked.is_doubtful
        {
            return walked.outcome;
        } else if !walked.is_exhausted && !walked.has_widened {
            needs_no_more_rounds = needs_no_more_rounds.or(apart);
        }
        if !walked.is_exhausted || doubtful.is_none() {
            doubtful = Some(walked.outcome);
        }
    }
    let mut outcome = doubtful.expect("there is at least one attempt");
    if let Verdict::Refused(finding) = outcome.verdict {
        let message = format!(
            "there are too many paths to follow one by one, and with some of them merged, {finding}"
        );
        let doubt = Finding { code: UNKNOWN, message, ..*finding };
        outcome.verdict = Verdict::Undecided(Box::new(doubt));
    }
    outcome
}
