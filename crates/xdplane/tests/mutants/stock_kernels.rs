//! The stock kernels confirm the rules for their releases. Emulation is slow, so the host saves a
//! sample with our answers, and a guest adds only its kernel's.

use std::fs;
use std::path::{Path, PathBuf};

use xdplane::check::Linux;

use crate::population::{self, Mutant};
use crate::{check, in_parallel, veristat};

const RELEASES: [Linux; 2] = [Linux::new(6, 1), Linux::new(6, 12)];
/// The mutants in the sample, and those of them that the short form takes.
const MUTANTS: usize = 200;
const FEW_MUTANTS: usize = 30;

/// The cases of `versions.c`, and then mutants.
fn sample_file() -> PathBuf {
    population::folder().join("sample.json")
}

/// An object's file name, its story, and our exit code for each of [`RELEASES`].
type Case = (String, String, [u8; 2]);

pub fn write_sample(members: &[Mutant]) {
    let Some(versions) = population::version_cases() else { return };
    // For these libbpf would read all the kernel's types, which takes seconds in a guest.
    let is_quick = |mutant: &&Mutant| {
        let source = fs::read_to_string(mutant.object.with_extension("c")).unwrap();
        !source.contains("preserve_access_index") && !source.contains(".ksyms")
    };
    // The members are in random order, after the unchanged ones.
    let mutants = members.iter().rev().filter(is_quick).take(MUTANTS);
    let mutants: Vec<_> = mutants.map(|it| (it.object.clone(), it.story.clone())).collect();
    let case = |(object, story): &(PathBuf, String)| -> Case {
        let codes = RELEASES.map(|linux| check(object, Some(linux)).0);
        (object.file_name().unwrap().display().to_string(), story.clone(), codes)
    };
    let sample = [versions, mutants].map(|cases| in_parallel(&cases, case));
    fs::write(sample_file(), serde_json::to_vec(&sample).unwrap()).unwrap();
}

/// The stories of the cases on which the kernel and our exit code disagree.
fn disagreements(veristat: &Path, cases: &[(PathBuf, &str, u8)]) -> Vec<String> {
    let objects: Vec<_> = cases.iter().map(|(object, ..)| object.as_path()).collect();
    let answers = veristat::ask(veristat, &objects).into_iter().zip(cases);
    // An object that cannot be read gets exit code 2 before any release's rules apply.
    let wrong = answers.filter(|(linux, (.., code))| (*code == 0) != linux.is_accepted);
    wrong
        .map(|(linux, (object, story, code))| {
            format!("{object:?}: {story}: exit {code}: {linux:?}")
        })
        .collect()
}

#[test]
fn the_running_kernel_confirms_the_cases_on_which_releases_differ() {
    let Some((veristat, cases)) = veristat::find().zip(population::version_cases()) else { return };
    let cases = in_parallel(&Vec::from_iter(&cases), |&(object, story)| {
        (object.clone(), story.as_str(), check(object, None).0)
    });
    assert_eq!(disagreements(&veristat, &cases), [""; 0]);
}

fn confirm(mutants: usize) {
    let Some(veristat) = xdplane_testkit::net::guest::inside().and_then(|()| veristat::find())
    else {
        return;
    };
    let Ok(sample) = fs::read(sample_file()) else {
        return xdplane_testkit::skip("run `cargo test --test mutants` first").unwrap_or(());
    };
    let running: Linux = xdplane_kernel::release().parse().unwrap();
    let release = RELEASES.iter().position(|&linux| linux == running).expect("a stock kernel");
    let [versions, all]: [Vec<Case>; 2] = serde_json::from_slice(&sample).unwrap();
    assert!(versions.iter().filter(|(.., [old, new])| old != new).count() >= 8);
    for (what, cases, allowed) in
        [("cases", &versions[..], 0), ("mutants", &all[..mutants], mutants / 50)]
    {
        let cases = cases.iter().map(|(name, story, codes)| {
            (population::folder().join(name), story.as_str(), codes[release])
        });
        let cases: Vec<_> = cases.collect();
        let wrong = disagreements(&veristat, &cases);
        println!(
            "Linux {running} confirms {} of {} {what}",
            cases.len() - wrong.len(),
            cases.len()
        );
        wrong.iter().for_each(|wrong| println!("{wrong}"));
        assert!(wrong.len() <= allowed);
    }
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_guest_confirms_a_few() {
    confirm(FEW_MUTANTS);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_guest_confirms_the_whole_sample() {
    confirm(MUTANTS);
}
