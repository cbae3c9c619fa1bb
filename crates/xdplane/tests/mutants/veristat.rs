//! The running kernel's answer, through libbpf, so that no code of ours has a part in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Debug)]
pub struct Answer {
    pub is_accepted: bool,
    pub verified_instructions: u32,
    /// The verifier's message. It is empty if the load failed before the verifier ran.
    pub message: String,
}

pub fn find() -> Option<PathBuf> {
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&format!("the kernel cannot be asked: {error}"));
    }
    xdplane_testkit::corpus_6_12("../bin/veristat")
}

/// An object is accepted if all its programs are.
pub fn ask(veristat: &Path, objects: &[&Path]) -> Vec<Answer> {
    let options = ["--verbose", "--log-level=4", "--log-size=65536", "--output-format=csv"];
    // veristat prints its buffer even if the kernel wrote nothing, so malloc must clear it.
    let mut command = Command::new(veristat);
    let output =
        command.env("MALLOC_PERTURB_", "255").args(options).args(objects).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || objects.is_empty(), "veristat: {errors}");
    let output = String::from_utf8_lossy(&output.stdout);
    let mut answers = HashMap::<_, Answer>::new();
    for part in output.split("PROCESSING ").skip(1) {
        let (heading, log) = part.split_once('\n').unwrap();
        let (path, _program) = heading.split_once(", ").unwrap().0.rsplit_once('/').unwrap();
        let count = log.split_once("processed ").and_then(|(_, rest)| rest.split(' ').next());
        let is_message = |line: &&str| !line.is_empty() && !line.starts_with("verification time");
        let answer = Answer {
            is_accepted: heading.contains("VERDICT: success"),
            verified_instructions: count.and_then(|count| count.parse().ok()).unwrap_or(0),
            message: log.lines().take_while(is_message).collect::<Vec<_>>().join("; "),
        };
        if answers.get(Path::new(path)).is_none_or(|earlier| earlier.is_accepted) {
            answers.insert(Path::new(path), answer);
        }
    }
    // veristat passes over an object that libbpf cannot open.
    let unopened = Answer { is_accepted: false, verified_instructions: 0, message: String::new() };
    objects.iter().map(|object| answers.get(object).unwrap_or(&unopened).clone()).collect()
}
