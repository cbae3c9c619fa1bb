//! Real programs, which Linux 6.12 and the running kernel accept.

use std::path::PathBuf;

use xdplane_object::ProgramKind;
use xdplane_testkit::{corpus, corpus_6_12};
use xdplane_verifier::{Linux, Verdict};

use crate::subject::Subject;

/// They read the packet's metadata from the device, so they load only when they are bound to one.
const NEED_A_DEVICE: &str = "xdp_metadata.o";

#[test]
fn every_program_of_the_corpus_is_accepted() {
    let folders =
        ["samples", "selftests", "xdp-tools"].map(corpus).into_iter().chain([corpus_6_12("")]);
    let Some(folders) = folders.collect::<Option<Vec<PathBuf>>>() else { return };
    let paths = folders
        .iter()
        .flat_map(|folder| folder.read_dir().unwrap())
        .map(|entry| entry.unwrap().path());
    let (mut accepted, mut wrong) = (0, Vec::new());
    for path in paths
        .filter(|path| path.extension() == Some("o".as_ref()) && !path.ends_with(NEED_A_DEVICE))
    {
        let subject = Subject::parse(&std::fs::read(&path).unwrap());
        let is_known = |index: &usize| {
            matches!(
                subject.0.programs[*index].kind,
                ProgramKind::Xdp { .. } | ProgramKind::Skb { .. }
            )
        };
        for index in (0..subject.0.programs.len()).filter(is_known) {
            for linux in [Linux::new(6, 12), Linux::LATEST] {
                let (outcome, name) =
                    (subject.verify(index, linux), &subject.0.programs[index].name);
                match outcome.verdict {
                    Verdict::Accepted => accepted += 1,
                    other => wrong.push(format!("{}:{name} on {linux}: {other:?}", path.display())),
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(accepted > 350, "only {accepted} were tried");
}
