//! A program for every rule, in the folder `rules`.
//!
//! The comment after a program's name gives its verdict: `ok`, or the code of the finding. Each
//! `, 6.8: VERDICT` after that gives the verdict from that version on.

use xdplane_testkit::compile;
use xdplane_verifier::{Linux, Verdict, oldest_linux};

use crate::subject::{Subject, running_linux};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/verifier/rules");

/// The verdict that a comment gives for a version.
fn expected(comment: &str, linux: Linux) -> &str {
    let applies = |part| match str::split_once(part, ": ") {
        Some((since, verdict)) => (linux >= since.parse().unwrap()).then_some(verdict),
        None => Some(part),
    };
    comment.rsplit(", ").find_map(applies).unwrap()
}

fn check(file: &str) {
    let source = std::fs::read_to_string(format!("{FOLDER}/{file}.c")).unwrap();
    let cpu = if source.contains("ASM(") { "-mcpu=v4" } else { "-mcpu=v3" };
    let Some(bytes) = compile(&source, &[cpu, "-I", FOLDER]) else { return };
    let (subject, running) = (Subject::parse(&bytes), running_linux());
    let mut wrong = Vec::new();
    for (index, program) in subject.0.programs.iter().enumerate() {
        let name = &program.name;
        let is_own = |line: &&str| {
            line.contains(&format!("({name}) // ")) || line.contains(&format!(" {name}(void) // "))
        };
        let comment = source.lines().find(is_own).unwrap().split_once("// ").unwrap().1;
        let named = comment.split(", ").filter_map(|part| part.split_once(':')?.0.parse().ok());
        let mut versions: Vec<_> =
            named.chain([Linux::OLDEST, Linux::new(6, 12), Linux::LATEST]).collect();
        versions.sort();
        versions.dedup();
        for linux in versions {
            let (found, why) = match subject.verify(index, linux).verdict {
                Verdict::Accepted => ("ok", String::new()),
                Verdict::Refused(finding) | Verdict::Undecided(finding) => {
                    (finding.code, finding.message)
                }
            };
            if found != expected(comment, linux) {
                wrong.push(format!(
                    "{name} on {linux}: {found}, not {}: {why}",
                    expected(comment, linux)
                ));
            }
        }
        let oldest =
            Linux::releases().rev().take_while(|&linux| expected(comment, linux) == "ok").last();
        let found = subject.with(index, oldest_linux);
        if found != oldest {
            wrong.push(format!("{name}: the oldest kernel is {found:?}, not {oldest:?}"));
        }
        if let Some(linux) = running {
            let loaded = subject.load(index);
            if loaded.is_ok() != (expected(comment, linux) == "ok") {
                wrong.push(format!("{name}: the kernel says {loaded:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{file}.c:\n{}", wrong.join("\n"));
}

macro_rules! files {
    ($($file:ident)*) => {$(
        #[test]
        fn $file() {
            check(stringify!($file));
        }
    )*};
}

files!(calls functions licence loops memory numbers packets resources);
