//! A program for every rule, in the folder `rules`.
//!
//! The comment after a program's name gives its verdict: `ok`, or the code of the finding. Each
//! `, 6.8: VERDICT` after that gives the verdict from that version on. A comment that starts
//! with a version says nothing about older ones.

use xdplane_testkit::compile;
use xdplane_verifier::{Linux, Verdict, oldest_linux};

use crate::subject::{Subject, running_linux};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/verifier/rules");

/// The verdict that a comment gives for a version.
fn expected(comment: &str, linux: Linux) -> Option<&str> {
    let applies = |part| match str::split_once(part, ": ") {
        Some((since, verdict)) => (linux >= since.parse().unwrap()).then_some(verdict),
        None => Some(part),
    };
    comment.rsplit(", ").find_map(applies)
}

/// The source of a file in the folder, and its object.
pub fn compiled(file: &str) -> Option<(String, Subject)> {
    let source = std::fs::read_to_string(format!("{FOLDER}/{file}.c")).unwrap();
    let cpu = if source.contains("ASM(") { "-mcpu=v4" } else { "-mcpu=v3" };
    let bytes = compile(&source, &[cpu, "-I", FOLDER])?;
    Some((source, Subject::parse(&bytes)))
}

fn check(file: &str) {
    let Some((source, subject)) = compiled(file) else { return };
    let running = running_linux();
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
        for (linux, verdict) in
            versions.into_iter().filter_map(|linux| Some((linux, expected(comment, linux)?)))
        {
            let (found, why) = match subject.verify(index, linux).verdict {
                Verdict::Accepted => ("ok", String::new()),
                Verdict::Refused(finding) | Verdict::Undecided(finding) => {
                    (finding.code, finding.message)
                }
            };
            if found != verdict {
                wrong.push(format!("{name} on {linux}: {found}, not {verdict}: {why}"));
            }
        }
        let is_ok = |linux| expected(comment, linux).map(|verdict| verdict == "ok");
        if is_ok(Linux::OLDEST).is_some() {
            let oldest =
                Linux::releases().rev().take_while(|&linux| is_ok(linux) == Some(true)).last();
            let found = subject.with(index, oldest_linux);
            if found != oldest {
                wrong.push(format!("{name}: the oldest kernel is {found:?}, not {oldest:?}"));
            }
        }
        if let Some(is_ok) = running.and_then(is_ok) {
            let loaded = subject.load(index);
            if loaded.is_ok() != is_ok {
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

files!(calls functions licence loops memory numbers packets parsers resources);
